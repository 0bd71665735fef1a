"""Weighs the text model's logits against the graph's: [questions, choices], padded with -inf."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

# The weights that few or separable questions leave undecided. The text's is lower, since a head scores its
# own training questions higher than out of fold, and must not outweigh a corrected fact.
_PRIOR_WEIGHTS = 0.5, 1.0
_PRIOR_PENALTY = 4.0
# Either must still rank the choices where the other is silent.
_MIN_WEIGHT = 0.05


class Stacking(NamedTuple):
    text_weight: float
    graph_weight: float
    feature_weights: list[float]
    losses: Tensor  # Of each question.


def pad_scores(rows: Sequence[Sequence[float]]) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-torch.inf)


def pad_features(rows: Sequence[np.ndarray]) -> Tensor:
    """Stack each question's [choices, features], with zeros for the choices that it does not have."""
    return pad_sequence([*map(torch.from_numpy, rows)], batch_first=True)


def fit_stacking(
    text_scores: Tensor | None, graph_scores: Tensor, labels: Tensor, features: Tensor | None = None
) -> Stacking:
    """Return the weights under which the out-of-fold scores and the `features` best predict `labels`."""
    is_padding = graph_scores.isinf()
    text_scores = torch.zeros_like(graph_scores) if text_scores is None else text_scores
    scores = torch.stack([text_scores, graph_scores], dim=2).double().masked_fill(is_padding[..., None], 0)
    scores = scores if features is None else torch.cat([scores, features], dim=2)
    prior = scores.new_tensor([*_PRIOR_WEIGHTS, *[0] * (scores.shape[2] - 2)])
    variables = torch.cat([(prior[:2] - _MIN_WEIGHT).log(), prior[2:]]).requires_grad_()

    def compute_weights() -> Tensor:
        return torch.cat([variables[:2].exp() + _MIN_WEIGHT, variables[2:]])

    def compute_losses(weights: Tensor) -> Tensor:
        return functional.cross_entropy(
            (scores @ weights).masked_fill(is_padding, -torch.inf), labels, reduction="none"
        )

    def compute_objective() -> Tensor:
        variables.grad = None
        weights = compute_weights()
        total = compute_losses(weights).sum() + _PRIOR_PENALTY * (weights - prior).square().sum() / 2
        total.backward()
        return total.detach()

    torch.optim.LBFGS([variables], max_iter=50, line_search_fn="strong_wolfe").step(compute_objective)
    weights = compute_weights().detach()
    return Stacking(weights[0].item(), weights[1].item(), weights[2:].tolist(), compute_losses(weights))


def add_logits(probabilities: Tensor, logits: Sequence[float] | np.ndarray) -> Tensor:
    """Return the softmax of `logits` plus the logits behind `probabilities`."""
    floor = torch.finfo(probabilities.dtype).tiny
    return (probabilities.clamp(min=floor).log() + probabilities.new_tensor(logits)).softmax(-1)
