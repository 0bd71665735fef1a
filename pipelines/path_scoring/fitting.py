"""Fits the path scorer's weights by L-BFGS, and cross-validates them."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logsumexp, softmax

from .design import Design
from .weights import LexicalMap, PathWeights, pool_path_scores

_FOLD_COUNT = 4
_MAX_TERMS = 2000
_MAX_SLOTS = 256
_MAX_ITERATIONS = 60
# The standard deviation of the Gaussian prior on the factor of the initial weights, whose mean is 1.
_SCALE_DEVIATION = 0.2


class Penalties(NamedTuple):
    """L2 penalties on the summed loss, so that one value suits every number of questions."""

    general: float
    lexical: float


def fit_weights(
    design: Design, labels: np.ndarray, initial: PathWeights, penalties: Penalties, is_train: np.ndarray
) -> PathWeights:
    """Return a multiple of `initial` plus a correction, fitted to the questions where `is_train` is set.

    Each question is used twice: with its right choice, and without it, where "none of these" is right.
    That gives scores a meaning of their own, which abstention needs.
    """
    is_train_term = is_train[design.query_question[design.term_query]]
    term_keys = np.unique(
        design.query_question[design.term_query[is_train_term]] << 33 | design.terms[is_train_term]
    )
    terms = _select_frequent(term_keys & 2**33 - 1, _MAX_TERMS)  # Counted once for each question.
    slots = design.slots[is_train[design.query_question[design.query_index]]]
    slots = _select_frequent(slots[slots != 0], _MAX_SLOTS)
    lexical_map = LexicalMap(design, terms, slots, np.float32)
    initial_scores = initial.score_paths(design)
    # Each variable is in units of its prior's deviation, so the penalty is half the squared norm.
    general_deviation = penalties.general**-0.5
    lexical_deviation = penalties.lexical**-0.5
    columns = [initial_scores * _SCALE_DEVIATION, *(v * general_deviation for v in design.general.values())]
    general_matrix = np.array(columns, dtype=np.float32)
    variables = torch.zeros(1 + len(columns) + len(terms) * len(slots))
    none_offset, general, lexical = np.split(variables.numpy(), [1, 1 + len(columns)])
    lexical = lexical.reshape(len(terms), len(slots))
    path_choice = design.group_choice[design.group_index]

    def compute_objective() -> float:
        # `einsum` avoids NumPy's BLAS, whose idle threads spin and starve those of PyTorch's L-BFGS.
        general_scores = np.einsum("f,fp", general, general_matrix)
        path_scores = initial_scores + general_scores + lexical_map.apply(lexical) * lexical_deviation
        pooled = pool_path_scores(design, path_scores)
        loss, gradient = _compute_loss(pooled.scores - (initial.none_score + none_offset), labels, is_train)
        path_gradient = (gradient.ravel()[path_choice] * pooled.derivatives).astype(np.float32)
        lexical_gradient = lexical_map.apply_transposed(path_gradient).ravel() * lexical_deviation
        parts = [-gradient.sum()], np.einsum("fp,p", general_matrix, path_gradient), lexical_gradient
        variables.grad = variables + torch.from_numpy(np.concatenate(parts, dtype=np.float32))
        return loss + float(variables @ variables) / 2

    options = {"max_iter": _MAX_ITERATIONS, "history_size": 10, "tolerance_change": 1e-3}
    torch.optim.LBFGS([variables], line_search_fn="strong_wolfe", **options).step(compute_objective)
    correction = PathWeights(
        dict(zip(design.general, (general[1:] * general_deviation).tolist(), strict=True)),
        terms,
        slots,
        lexical * lexical_deviation,
        initial.none_score + none_offset.item(),
    )
    return correction.add_scaled(initial, 1 + _SCALE_DEVIATION * general[0].item())


def cross_validate_weights(
    design: Design, labels: np.ndarray, initial: PathWeights, penalties: Penalties, fold_ids: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the held-out loss and each question's out-of-fold choice scores, by `fold_ids`."""
    scores = np.empty(design.choice_mask.shape)
    loss = 0.0
    for is_held_out in (fold_ids % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)):
        weights = fit_weights(design, labels, initial, penalties, ~is_held_out)
        fold_scores = pool_path_scores(design, weights.score_paths(design)).scores
        scores[is_held_out] = fold_scores[is_held_out]
        loss += _compute_loss(fold_scores - weights.none_score, labels, is_held_out)[0]
    return loss, scores


def _select_frequent(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return, sorted, the `max_count` most frequent of `values` that occur more than once."""
    unique, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:max_count]
    return np.sort(unique[order[counts[order] > 1]])


def _compute_loss(margins: np.ndarray, labels: np.ndarray, mask: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the loss of the questions in `mask` and its gradient, from each choice's score over "none"."""
    is_answer = np.arange(margins.shape[1]) == labels[:, None]
    with_answer = np.column_stack([margins, np.zeros(len(margins))])
    without_answer = np.column_stack([np.where(is_answer, -np.inf, margins), np.zeros(len(margins))])
    losses = logsumexp(with_answer, 1) - margins[is_answer] + logsumexp(without_answer, 1)
    gradient = (softmax(with_answer, 1) + softmax(without_answer, 1))[:, :-1] - is_answer
    return float(losses[mask].sum()), gradient * mask[:, None]
