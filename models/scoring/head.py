"""The linear head, and its fitting by regularised logistic regression on frozen features.

Features are [questions, choices, F], with NaN for the choices that a question does not have.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

# These apply to the summed loss on standardised features, so one range suits every training set size.
PENALTIES = (30.0, 100.0, 300.0, 1000.0, 3000.0)
_FOLD_COUNT = 4


class LinearHead(nn.Module):
    """Scores standardised features. It has no bias, which a softmax over the choices would cancel."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(feature_count) * 0.02)
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.scale = nn.Buffer(torch.ones(feature_count))

    def forward(self, features: Tensor) -> Tensor:
        # A matrix product's rounding would depend on a row's index in the batch.
        return ((features - self.mean) / self.scale * self.weight).sum(-1)

    def fit(self, features: Tensor, labels: Tensor, penalty: float) -> None:
        inputs, mask, scale = _standardise_features(features)
        weight = _fit_weights(inputs, mask, labels, torch.ones(len(labels), 1), torch.tensor([penalty]))
        self.load_state_dict({"weight": weight[:, 0], "mean": features.nanmean((0, 1)), "scale": scale})


class CrossValidationResult(NamedTuple):
    loss: float
    accuracy: float
    penalty: float
    scores: Tensor  # [questions, choices], out of fold and padded with -inf.


def cross_validate_head(
    features: Tensor, labels: Tensor, penalties: Sequence[float] = PENALTIES
) -> CrossValidationResult:
    """Return the result of `penalties` with the lowest held-out loss, which is less noisy than accuracy."""
    inputs, mask, _ = _standardise_features(features)
    fold_ids = torch.arange(len(labels)) % _FOLD_COUNT
    is_held_out = (fold_ids[:, None] == torch.arange(_FOLD_COUNT)).repeat(1, len(penalties))
    fold_penalties = torch.tensor(penalties).repeat_interleave(_FOLD_COUNT)
    weights = _fit_weights(inputs, mask, labels, ~is_held_out, fold_penalties)
    scores = _compute_scores(inputs, mask, weights)

    def average_held_out(values: Tensor) -> list[float]:
        return ((values * is_held_out).unflatten(1, (-1, _FOLD_COUNT)).sum((0, 2)) / len(labels)).tolist()

    losses = average_held_out(_compute_losses(scores, labels))
    accuracies = average_held_out(scores.argmax(1) == labels[:, None])
    by_penalty = scores.unflatten(2, (-1, _FOLD_COUNT))[torch.arange(len(labels)), :, :, fold_ids].unbind(2)
    results = map(CrossValidationResult, losses, accuracies, penalties, by_penalty)
    return min(results, key=lambda result: result[:3])


def _standardise_features(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Centre `features` by question, as only differences matter. Also return the choice mask and scale."""
    mask = ~features[..., 0].isnan()
    centred = (features - features.nanmean(1, keepdim=True)).nan_to_num_()
    scale = torch.linalg.vector_norm(centred, dim=(0, 1)) / mask.sum().sqrt()
    scale = scale.clamp(min=1e-4)  # A constant feature's rounding errors must not become a signal.
    return centred.div_(scale), mask, scale


def _compute_scores(inputs: Tensor, mask: Tensor, weights: Tensor) -> Tensor:
    return (inputs @ weights).masked_fill(~mask[..., None], -math.inf)


def _compute_losses(scores: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(scores, labels[:, None].expand(-1, scores.shape[2]), reduction="none")


def _fit_weights(inputs: Tensor, mask: Tensor, labels: Tensor, is_train: Tensor, penalties: Tensor) -> Tensor:
    """Solve one logistic regression for each column of `is_train`, in shared passes over `inputs`."""
    # Each problem is rescaled to a similar curvature, which L-BFGS needs to solve them jointly.
    preconditioner = (penalties + len(labels) / 4).rsqrt()
    variables = torch.zeros(inputs.shape[2], len(penalties), requires_grad=True)
    optimizer = torch.optim.LBFGS([variables], max_iter=60, history_size=15, line_search_fn="strong_wolfe")

    def compute_objective() -> Tensor:
        optimizer.zero_grad()
        weights = variables * preconditioner
        losses = _compute_losses(_compute_scores(inputs, mask, weights), labels)
        total = (losses * is_train).sum() + (penalties * weights.square()).sum() / 2
        total.backward()
        return total.detach()

    optimizer.step(compute_objective)
    return variables.detach() * preconditioner
