"""Accuracy against coverage: how accuracy rises as a model declines its least certain questions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..inference.answer import Answer

_POINT_COUNT = 20


class SelectiveAccuracy(NamedTuple):
    coverage: float  # The share of the questions on which the model did not abstain.
    accuracy: float | None  # On those, if there are any.
    curve: list[list[float]]  # Coverage and accuracy, from the surest questions to all.

    @classmethod
    def from_answers(cls, answers: Sequence[Answer]) -> SelectiveAccuracy:
        answered = [answer.is_correct for answer in answers if not answer.abstained]
        ranked = sorted(answers, key=lambda answer: (answer.abstained, -_get_confidence(answer)))
        correct_counts = np.cumsum([answer.is_correct for answer in ranked]).tolist()
        sizes = sorted(
            {math.ceil(len(answers) * point / _POINT_COUNT) for point in range(1, _POINT_COUNT + 1)}
        )
        curve = [[size / len(answers), correct_counts[size - 1] / size] for size in sizes]
        return cls(len(answered) / len(answers), sum(answered) / len(answered) if answered else None, curve)

    def __str__(self) -> str:
        if self.accuracy is None:
            return "It abstains on every question"
        return f"It answers {self.coverage:.1%} of the questions, with accuracy {self.accuracy:.1%} on those"


def _get_confidence(answer: Answer) -> float:
    return max(answer.probabilities) * (1 - answer.unanswerable_probability)
