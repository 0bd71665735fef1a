from itertools import combinations

import numpy as np
import pytest

from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.inputs.tokenization import RowText, RowTokenizer
from mvpqa.models.mke.masking import Masker

TEXT = "unbelievably the swallowed hockeypuck travels downwards to the stomachs of sleepers"
PAIRS = [*combinations(range(30), 2)][::3]
# Each pair has an edge and its inverse.
SUBGRAPH = (
    np.arange(30) + 5,
    np.full(30, 4),
    np.array([(a, 0, b) for pair in PAIRS for a, b in (pair, pair[::-1])]),
)


def sample_masked_examples(tiny_checkpoint, family, sample_count, *, held_out=False):
    row_tokenizer = RowTokenizer(load_tokenizer(tiny_checkpoint(family)), 512)
    [[row]], _ = row_tokenizer.encode_questions([[RowText(TEXT, "yes")]])
    masker = Masker(row_tokenizer)
    return (
        row_tokenizer,
        row,
        [masker(row, SUBGRAPH, [seed], held_out=held_out) for seed in range(sample_count)],
    )


def get_node_pairs(edges):
    return {frozenset(pair) for pair in edges[:, ::2].tolist()}


@pytest.mark.parametrize("family", ["roberta", "deberta-v2"])
def test_whole_words_are_masked_but_no_special_token(tiny_checkpoint, family):
    row_tokenizer, row, examples = sample_masked_examples(tiny_checkpoint, family, 100)
    words = {*TEXT.split(), "yes", "."}
    for example in examples:
        spans = np.split(example.labels, np.flatnonzero(np.diff(example.positions) > 1) + 1)
        text = " ".join(row_tokenizer.tokenizer.decode(span.tolist(), False) for span in spans)
        masked_words = text.replace(".", " .").split()
        assert len(masked_words) == 2
        assert words.issuperset(masked_words)
        assert (
            np.delete(example.row.tokens, example.positions) == np.delete(row.tokens, example.positions)
        ).all()
    assert (
        0.7
        < np.mean(
            [example.row.tokens[example.positions[0]] == row_tokenizer.mask_token_id for example in examples]
        )
        < 0.9
    )


def test_hidden_edges_leak_through_neither_inverses_nor_training_examples(tiny_checkpoint):
    _, _, train_examples = sample_masked_examples(tiny_checkpoint, "bert", 20)
    _, _, [held_out] = sample_masked_examples(tiny_checkpoint, "bert", 1, held_out=True)
    assert 0.04 < len(get_node_pairs(held_out.links)) / len(PAIRS) < 0.16
    assert get_node_pairs(held_out.links).isdisjoint(get_node_pairs(held_out.subgraph[2]))
    for example in train_examples:
        assert get_node_pairs(held_out.links).isdisjoint(
            get_node_pairs(example.subgraph[2]) | get_node_pairs(example.links)
        )
        assert len(example.subgraph[2]) == 2 * len(get_node_pairs(example.subgraph[2]))
        assert get_node_pairs(SUBGRAPH[2]).isdisjoint(
            map(frozenset, example.negatives[example.negative_mask].tolist())
        )
    visible_fractions = [
        len(get_node_pairs(example.links) & get_node_pairs(example.subgraph[2]))
        / len(get_node_pairs(example.links))
        for example in train_examples
    ]
    assert 0.05 < np.mean(visible_fractions) < 0.15
