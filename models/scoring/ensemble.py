"""Methods that combine several models' probabilities, and the fitting of their weights.

Probabilities are [members, questions, choices], with zero for the choices that a question does not have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

Method = Literal["weighted", "mean", "vote"]

_TEMPERATURES = 2 ** np.linspace(-2, 4, 49)
_ROUND_COUNT = 25
_FOLD_COUNT = 10


@dataclass(frozen=True)
class Combination:
    method: Method
    weights: list[float]
    temperatures: list[float]

    @classmethod
    def fit(cls, method: Method, probabilities: np.ndarray, labels: np.ndarray) -> "Combination":
        """Fit to `labels`. `weighted` calibrates each member, then selects members greedily by log loss."""
        member_count = len(probabilities)
        if method != "weighted":
            return cls(method, [1 / member_count] * member_count, [1.0] * member_count)
        temperatures = []
        likelihoods = []
        for member in probabilities:
            trials = [_apply_temperature(member, t)[np.arange(len(labels)), labels] for t in _TEMPERATURES]
            best_index = _compute_log_loss(np.stack(trials)).argmin()
            temperatures.append(float(_TEMPERATURES[best_index]))
            likelihoods.append(trials[best_index])
        return cls(method, _fit_greedy_weights(np.stack(likelihoods)).tolist(), temperatures)

    def select_members(self, indices: Sequence[int]) -> "Combination":
        weights = [self.weights[index] for index in indices]
        return Combination(self.method, weights, [self.temperatures[index] for index in indices])

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        if self.method == "weighted":
            probabilities = np.stack([*map(_apply_temperature, probabilities, self.temperatures)])
        mean = sum(weight * member for weight, member in zip(self.weights, probabilities, strict=True))
        if self.method != "vote":
            return np.asarray(mean)
        # The mean counts as one more vote, split between the choices, so it only breaks ties.
        votes = np.eye(probabilities.shape[2])[probabilities.argmax(2)].sum(0)
        return (votes + mean) / (len(probabilities) + 1)


def stack_probabilities(members: Sequence[Sequence[Sequence[float]]]) -> np.ndarray:
    """Pad `members`, which has a list of probabilities for each member and question, into one array."""
    choice_counts = np.array([len(row) for row in members[0]], dtype=int)
    choice_mask = np.arange(choice_counts.max(initial=1)) < choice_counts[:, None]
    padded = np.zeros((len(members), *choice_mask.shape))
    padded[:, choice_mask] = [[value for row in member for value in row] for member in members]
    return padded


def cross_validate_combination(
    method: Method, probabilities: np.ndarray, labels: np.ndarray, groups: Sequence[int] = ()
) -> np.ndarray:
    """Return out-of-fold combined probabilities. Questions with one id in `groups` share a fold."""
    combined = np.empty(probabilities.shape[1:])
    fold_ids = np.unique(groups or range(len(labels)), return_inverse=True)[1] % _FOLD_COUNT
    for is_held_out in (fold_ids == fold for fold in np.unique(fold_ids)):
        combination = Combination.fit(method, probabilities[:, ~is_held_out], labels[~is_held_out])
        combined[is_held_out] = combination(probabilities[:, is_held_out])
    return combined


def compute_agreement(probabilities: np.ndarray) -> float:
    """Return the fraction of equal predictions, averaged over all pairs of members."""
    return float(np.mean([left == right for left, right in combinations(probabilities.argmax(2), 2)]))


def _apply_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    scaled = probabilities ** (1 / temperature)
    return scaled / scaled.sum(-1, keepdims=True)


def _compute_log_loss(likelihoods: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(likelihoods, 1e-300)).sum(-1)


def _fit_greedy_weights(likelihoods: np.ndarray) -> np.ndarray:
    """Run Caruana's selection with replacement on `likelihoods`, each member's probability of each label."""
    counts = np.zeros(len(likelihoods))
    rounds = []
    for ensemble_size in range(1, _ROUND_COUNT + 1):
        losses = _compute_log_loss((counts @ likelihoods + likelihoods) / ensemble_size)
        counts[losses.argmin()] += 1
        rounds.append((losses.min(), counts / ensemble_size))
    return min(rounds, key=lambda entry: entry[0])[1]
