from functools import partial
from itertools import accumulate

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForMaskedLM

from mvpqa.models.encoder.backbone import load_backbone, load_tokenizer
from mvpqa.models.encoder.families import get_position_offset
from mvpqa.models.errors import ModelError
from mvpqa.models.inputs.packing import PackedBatch, batch_by_token_count
from mvpqa.models.inputs.tokenization import RowTokenizer, count_tokens
from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.prefix import TablePrefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs
from tests.models import reference
from tests.models.helpers import (
    CPU,
    ROBERTA,
    TEXTS,
    build_scorer,
    compute_row_scores,
    load_encoder,
    parametrize_families,
)
from tests.tiny import build_random_examples


def encode_examples(name, layout, texts=TEXTS):
    return RowTokenizer(load_tokenizer(name), 512, layout).encode_questions(texts)[0]


def build_unimc_scorer(backbone, prefix_length):
    depth = len(backbone.encoder.layers)
    hidden_size = backbone.encoder.hidden_size
    table = torch.randn(depth, 2, prefix_length, hidden_size, generator=torch.Generator().manual_seed(0))
    scorer = Scorer(ScorerConfig("mask", depth, depth, prefix_length), TablePrefix(table), hidden_size)
    scorer.head.initialize_from_backbone(backbone.fingerprint)
    return scorer


@parametrize_families
def test_the_joint_layout_matches_transformers_on_concatenated_rows(tiny_checkpoint, family):
    examples = encode_examples(tiny_checkpoint(family), "joint")
    model = reference.load_model(tiny_checkpoint(family))
    encoder = load_encoder(tiny_checkpoint(family))
    expected = []
    for rows in examples:
        tokens = torch.from_numpy(np.concatenate([row.tokens for row in rows])).long()
        token_types = torch.cat([torch.arange(len(row)) >= row.choice_start for row in rows])
        states = model(tokens[None], token_type_ids=(token_types * encoder.has_token_types).long()[None])[0][
            0
        ]
        for row, row_states in zip(rows, states.split([*map(len, rows)]), strict=True):
            expected.append(torch.cat([row_states[0], row_states[row.choice_start : row.choice_end].mean(0)]))
    batch = PackedBatch(examples, "first+choice", CPU)
    actual = batch.pool(encoder(batch, encoder.embed(batch), 0, 3, readout_only=True))
    assert_close(actual, torch.stack(expected), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["bert", "roberta", pytest.param(ROBERTA, marks=pytest.mark.slow)])
def test_the_unimc_score_matches_transformers_yes_logit(tiny_checkpoint, name):
    name = name if name == ROBERTA else tiny_checkpoint(name)
    examples = encode_examples(name, "unimc")
    model = AutoModelForMaskedLM.from_pretrained(name).eval()
    backbone = load_backbone(name, CPU, torch.float32)
    actual = build_unimc_scorer(backbone, 0)(backbone.encoder, ScorerInputs(examples), range(len(examples)))
    yes_id = load_tokenizer(name).encode(" yes", add_special_tokens=False).ids[0]
    for rows, scores in zip(examples, actual, strict=True):
        tokens = torch.from_numpy(np.concatenate([row.tokens for row in rows])).long()
        lengths = [len(row.tokens[row.choice_span]) for row in rows]
        bounds = list(accumulate(lengths, initial=1))
        stem_length = len(tokens) - 1 - sum(lengths)
        positions = [
            0,
            *(1 + n for length in lengths for n in range(length)),
            *(1 + max(lengths) + n for n in range(stem_length)),
        ]
        mask = torch.zeros(len(tokens), len(tokens))
        mask[1 : bounds[-1], 1 : bounds[-1]] = torch.block_diag(*(torch.ones(n, n) for n in lengths)).log()
        token_types = [0] + [int(backbone.encoder.has_token_types)] * bounds[-1] + [0] * (stem_length - 1)
        logits = model(
            tokens[None],
            attention_mask=mask[None, None],
            token_type_ids=torch.tensor([token_types]),
            position_ids=torch.tensor([positions]) + get_position_offset(model.config),
        ).logits[0, bounds[:-1], yes_id]
        assert_close(scores[: len(rows)].log_softmax(0), logits.log_softmax(0), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v1", "deberta-v3"])
@pytest.mark.parametrize("fused", [False, True])
def test_unimc_scores_are_invariant_to_choice_order(tiny_checkpoint, family, fused):
    backbone = load_backbone(tiny_checkpoint(family), CPU, torch.float32)
    backbone.encoder.forward = partial(backbone.encoder.forward, fused=fused)
    scorer = build_unimc_scorer(backbone, 3)
    examples = encode_examples(tiny_checkpoint(family), "unimc", [TEXTS[1], TEXTS[1][::-1]])
    scores, reversed_scores = scorer(backbone.encoder, ScorerInputs(examples), [0, 1])
    assert_close(scores, reversed_scores.flip(0), atol=1e-4, rtol=1e-4)
    assert scores.std() > 0.01


@pytest.mark.parametrize("layout", ["joint", "unimc"])
def test_joint_scores_are_independent_of_the_batch(tiny_checkpoint, layout):
    encoder = load_encoder(tiny_checkpoint("deberta-v2"))
    scorer = build_scorer(encoder, ScorerConfig("first", 3, 3, 4))
    examples = encode_examples(tiny_checkpoint("deberta-v2"), layout)
    expected = torch.cat([compute_row_scores(scorer, encoder, [example]) for example in examples])
    assert_close(compute_row_scores(scorer, encoder, examples), expected)


def test_unimc_rejects_a_backbone_without_a_language_model_head(tiny_checkpoint, tmp_path):
    AutoModel.from_pretrained(tiny_checkpoint("bert")).save_pretrained(tmp_path)
    load_tokenizer(tiny_checkpoint("bert")).save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(ModelError, match="needs a masked-language-model head"):
        build_unimc_scorer(load_backbone(str(tmp_path), CPU, torch.float32), 0)


@given(st.lists(st.lists(st.integers(4, 60), min_size=2, max_size=5), max_size=12), st.integers(1, 400))
def test_batches_preserve_order_and_respect_max_tokens(lengths, max_tokens):
    examples = build_random_examples(lengths)
    batches = list(batch_by_token_count(examples, range(len(examples)), max_tokens))
    assert [n for batch in batches for n in batch] == list(range(len(examples)))
    assert all(
        len(batch) == 1 or sum(count_tokens(examples[n]) for n in batch) <= max_tokens for batch in batches
    )
