"""Accuracy, and one model's gain over another, each with its confidence interval."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from ...features.data.duplicates import group_duplicates
from ..inference.answer import Answer, get_best_choice

_Z_95 = 1.959964


@dataclass(frozen=True)
class Accuracy:
    correct_count: float  # A mean over seeds can be fractional.
    question_count: int
    chance: float
    # The question count over the effective sample size, since near-duplicates have correlated outcomes.
    design_effect: float = 1.0

    @classmethod
    def from_probabilities(
        cls,
        probabilities: Sequence[Sequence[float]],
        labels: Sequence[int | None],
        groups: Sequence[int] = (),
    ) -> Accuracy:
        """Score `probabilities` against `labels`. `groups` holds each question's near-duplicate group."""
        outcomes = (get_best_choice(row) == label for row, label in zip(probabilities, labels, strict=True))
        chance = sum(1 / len(row) for row in probabilities) / len(labels)
        return cls(sum(outcomes), len(labels), chance, get_design_effect(groups))

    @classmethod
    def from_answers(cls, answers: Sequence[Answer], groups: Sequence[int] = ()) -> Accuracy:
        questions = [answer.question for answer in answers]
        labels = [question.label for question in questions]
        probabilities = [answer.probabilities for answer in answers]
        return cls.from_probabilities(probabilities, labels, groups or group_duplicates(questions))

    @property
    def value(self) -> float:
        return self.correct_count / self.question_count

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        z_squared = _Z_95**2
        sample_size = self.question_count / self.design_effect
        successes = self.correct_count / self.design_effect
        centre = (successes + z_squared / 2) / (sample_size + z_squared)
        radius = _Z_95 * math.sqrt(successes * (1 - self.value) + z_squared / 4) / (sample_size + z_squared)
        return max(centre - radius, 0.0), min(centre + radius, 1.0)

    def to_metrics(self, name: str) -> dict[str, float]:
        low, high = self.interval
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}

    def __str__(self) -> str:
        low, high = self.interval
        text = f"{self.value:.1%} (95% interval {low:.1%} to {high:.1%}, {self.question_count:,} questions)"
        return text if low > self.chance else f"{text}, which is not clearly above chance ({self.chance:.1%})"


def get_design_effect(groups: Sequence[int]) -> float:
    """Return Kish's design effect for questions that are perfectly correlated within each of `groups`."""
    return sum(size**2 for size in Counter(groups).values()) / len(groups) if groups else 1.0


def _average_by_group(values: np.ndarray, groups: Sequence[int]) -> np.ndarray:
    if not groups:
        return values
    group_index = np.unique(groups, return_inverse=True)[1]
    return np.bincount(group_index, values) / np.bincount(group_index)


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of two models, from the questions that exactly one of them answers correctly."""

    wins: int
    losses: int
    question_count: int

    @classmethod
    def from_outcomes(
        cls, outcomes: ArrayLike, baseline_outcomes: ArrayLike, groups: Sequence[int] = ()
    ) -> Comparison:
        """Compare two models' outcomes. The near-duplicates in one of `groups` count as one question."""
        gains = _average_by_group(np.asarray(outcomes, float) - np.asarray(baseline_outcomes, float), groups)
        return cls(int((gains > 0).sum()), int((gains < 0).sum()), len(gains))

    @property
    def gain(self) -> float:
        return (self.wins - self.losses) / self.question_count

    @property
    def interval(self) -> tuple[float, float]:
        return _compute_interval(self.wins - self.losses, self.wins + self.losses, self.question_count)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, one-sided: the probability of at least `wins` between equal models."""
        return float(bdtrc(self.wins - 1, self.wins + self.losses, 0.5))

    def __str__(self) -> str:
        low, high = (100 * bound for bound in self.interval)
        return f"{100 * self.gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


def compute_mean_gain(
    outcomes: Sequence[Sequence[bool]],
    baseline_outcomes: Sequence[Sequence[bool]],
    groups: Sequence[int] = (),
) -> list[float]:
    """Return the mean gain over several seeds of each model, and the bounds of its paired 95% interval.

    Seeds answer the same questions, so they are averaged within each question and add no sample size.
    """
    gains = _average_by_group(np.mean(outcomes, axis=0) - np.mean(baseline_outcomes, axis=0), groups)
    return [float(gains.mean()), *_compute_interval(float(gains.sum()), float(gains @ gains), len(gains))]


def _compute_interval(gain_sum: float, square_sum: float, question_count: int) -> tuple[float, float]:
    """Return Agresti and Min's 95% interval from the per-question gains' `gain_sum` and `square_sum`."""
    adjusted_count = question_count + 2
    radius = _Z_95 * math.sqrt(square_sum + 1 - gain_sum**2 / adjusted_count)
    return max((gain_sum - radius) / adjusted_count, -1.0), min((gain_sum + radius) / adjusted_count, 1.0)
