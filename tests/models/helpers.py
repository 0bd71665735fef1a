"""Inputs and builders that several modules' tests share."""

import pytest
import torch

from mvpqa.models.encoder.backbone import load_backbone
from mvpqa.models.inputs.tokenization import RowText
from mvpqa.models.scoring.prefix import TablePrefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs
from tests.tiny import CONFIGS, build_random_examples

CPU = torch.device("cpu")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODERNBERT = "answerdotai/ModernBERT-base"
ROBERTA = "FacebookAI/roberta-base"
# These form several length groups, and include rows that are longer than the relative-position table.
EXAMPLES = build_random_examples([[70, 66, 9], [5, 41], [69, 68, 30, 12, 4], [33, 70, 64, 8, 21], [25, 24]])
TEXTS = [
    [
        RowText("Where would you keep milk cold?", choice, "milk at location fridge")
        for choice in ("fridge", "an oven")
    ],
    [
        RowText("Why?", "because the café is shut"),
        RowText("Why?", "no"),
        RowText("Why?", "rain", "rain causes wet"),
    ],
]
parametrize_families = pytest.mark.parametrize("family", CONFIGS)
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def load_encoder(name, dtype=torch.float32, device=CPU):
    return load_backbone(name, torch.device(device), dtype).encoder


def build_scorer(encoder, config, **options):
    torch.manual_seed(1)
    table = torch.randn(config.tuned_layers, 2, config.prefix_length, encoder.hidden_size)
    return Scorer(config, TablePrefix(table), encoder.hidden_size, **options).to(encoder.device)


def compute_row_scores(scorer, encoder, examples=EXAMPLES):
    scores = scorer(encoder, ScorerInputs(examples), range(len(examples)))
    return scores[scores != -torch.inf]


def append_gradients(scorer, scores):
    weights = torch.linspace(-1, 1, len(scores), device=scores.device)
    return scores, *torch.autograd.grad(scores @ weights, list(scorer.parameters()))


def compute_scores_and_gradients(encoder, config, examples=EXAMPLES, **options):
    scorer = build_scorer(encoder, config, **options)
    return append_gradients(scorer, compute_row_scores(scorer, encoder, examples))
