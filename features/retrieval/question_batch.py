"""Flattens questions into one row for each choice, and groups such rows again."""

from collections.abc import Iterable, Sequence
from itertools import batched, islice
from typing import Any, NamedTuple

import numpy as np

from ..data.questions import Question
from ..text.analyzer import Analyzer

# Links and walks are held for this many questions at a time.
_GRAPH_BATCH_SIZE = 1024

Queries = tuple[list[list[str]], list[list[str]], np.ndarray]


class QuestionBatch(NamedTuple):
    stems: list[str]
    choices: list[str]  # The choices of all questions, concatenated.
    stem_indices: np.ndarray

    @classmethod
    def from_questions(cls, questions: Sequence[Question]) -> QuestionBatch:
        stem_indices = np.repeat(np.arange(len(questions)), [len(question.choices) for question in questions])
        choices = [choice for question in questions for choice in question.choices]
        return cls([question.stem for question in questions], choices, stem_indices)

    @classmethod
    def split(cls, questions: Sequence[Question]) -> Iterable[QuestionBatch]:
        return map(cls.from_questions, batched(questions, _GRAPH_BATCH_SIZE, strict=False))

    def build_queries(self, analyzer: Analyzer) -> Queries:
        extract_terms = analyzer.extract_terms
        return [*map(extract_terms, self.stems)], [*map(extract_terms, self.choices)], self.stem_indices


def group_by_question[T](values: Iterable[T], questions: Sequence[Any]) -> list[list[T]]:
    """Split `values`, one for each choice, into a list for each of `questions`, which need only `choices`."""
    iterator = iter(values)
    return [list(islice(iterator, len(question.choices))) for question in questions]
