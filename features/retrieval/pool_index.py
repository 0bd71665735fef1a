"""Finds a pair's nearest training questions, other than its question's duplicates and siblings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ..data.canonical_form import canonicalize_text
from ..data.duplicates import DuplicateIndex
from ..data.questions import Question
from ..text.analyzer import LEGACY_ANALYZER, Analyzer
from ..text.legacy import normalize_legacy_text
from .bm25 import Bm25
from .question_batch import Queries


class PoolIndex:
    """Indexes `pool`, of stems and answers. With the entries' `pool_choices`, siblings are excluded."""

    def __init__(
        self,
        pool: Sequence[tuple[str, str]],
        pool_choices: Sequence[Sequence[str]] | None,
        analyzer: Analyzer,
    ) -> None:
        self._analyzer = analyzer
        self._bm25 = Bm25(
            [analyzer.extract_terms(stem) + analyzer.extract_terms(answer) for stem, answer in pool]
        )
        self._find_duplicates = _index_duplicates([stem for stem, _ in pool], analyzer)
        self._entries_by_choice: dict[str, list[int]] = defaultdict(list)
        for index, choices in enumerate(pool_choices or ()):
            for choice in choices:
                self._entries_by_choice[choice].append(index)

    def find_neighbours(self, questions: Sequence[Question], queries: Queries, k: int) -> np.ndarray:
        """Return the `k` nearest entries to each choice of `questions`, padded with -1."""
        # Ids are not unique across files, so a question's duplicates in the pool are identified by text.
        excluded = [self._find_duplicates(question.stem) for question in questions]
        if self._entries_by_choice:
            find_siblings = cache(self._find_siblings)
            for index, question in enumerate(questions):
                excluded[index] = excluded[index] + find_siblings(normalize_choices(question, self._analyzer))
        return self._bm25.search(*queries, k, excluded)[0]

    def _find_siblings(self, choices: Sequence[str]) -> list[int]:
        counts = Counter(entry for choice in choices for entry in self._entries_by_choice.get(choice, ()))
        return [entry for entry, count in counts.items() if count >= 2]


def normalize_choices(question: Question, analyzer: Analyzer) -> tuple[str, ...]:
    return tuple(sorted({" ".join(analyzer.split_words(choice)) for choice in question.choices}))


def _index_duplicates(stems: Sequence[str], analyzer: Analyzer) -> Callable[[str], list[int]]:
    """Return a function that maps a stem to the indices of its duplicates and near-duplicates in `stems`."""
    if not stems:
        return lambda _: []
    if analyzer != LEGACY_ANALYZER:
        duplicate_index = DuplicateIndex([*map(canonicalize_text, stems)])
        return lambda stem: duplicate_index.find_indices(canonicalize_text(stem))
    indices = defaultdict(list)
    for index, stem in enumerate(stems):
        indices[normalize_legacy_text(stem)].append(index)
    return lambda stem: indices.get(normalize_legacy_text(stem), [])
