"""Aligns a question's words with the relations whose names mean the same. It needs no labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from ...features.graph.relations import get_relation_words, get_word_stem
from ...features.text.analyzer import STOP_WORDS

# Maps words to vectors of unit norm.
EmbedWords = Callable[[Sequence[str]], np.ndarray]

# The cosines, above a word's median one, at which a synonym's strength is 0 and at its maximum.
_COSINE_RANGE = 0.2, 0.55
_MAX_SYNONYM_STRENGTH = 0.9
_MIN_COMPOUND_COSINE = 0.1
_MIN_COMPOUND_PART_LENGTH = 4
_MAX_RELATIONS = 16  # For one word.
_MAX_CACHED_WORDS = 2**17
_BATCH_SIZE = 256
# What an interrogative asks for, where a relation may be named after it.
_INTERROGATIVE_MEANINGS = {"when": "date", "where": "location"}


class Alignment(NamedTuple):
    name_stem: str = ""  # Of the most similar word in any relation's name.
    strength: float = 0  # Of that match, from 0 to 1.
    relations: tuple[tuple[int, float], ...] = ()  # Relation ids with their strengths.


class WordAligner:
    def __init__(self, relations: Sequence[str], embed_words: EmbedWords) -> None:
        self._embed_words = embed_words
        self._relations_by_word: dict[str, list[int]] = {}
        for relation_id, relation in enumerate(relations):
            for word in get_relation_words(relation):
                self._relations_by_word.setdefault(word, []).append(relation_id)
        self._words = [*self._relations_by_word]
        self._stems = np.array([*map(get_word_stem, self._words)], dtype=str)
        self._vectors = embed_words(self._words)
        self._cache: dict[str, Alignment] = {}

    def align(self, words: Iterable[str]) -> dict[str, Alignment]:
        """Return a mapping that has the alignment of each of `words`."""
        if len(self._cache) > _MAX_CACHED_WORDS:
            self._cache = {}
        for batch in batched(set(words).difference(self._cache), _BATCH_SIZE, strict=False):
            meanings = [_INTERROGATIVE_MEANINGS.get(word, word) for word in batch]
            for word, meaning, row in zip(batch, meanings, self._compute_strengths(meanings), strict=True):
                is_aligned = meaning not in STOP_WORDS and row.any()
                self._cache[word] = self._select_relations(row) if is_aligned else Alignment()
        return self._cache

    def _compute_strengths(self, words: Sequence[str]) -> np.ndarray:
        """Return the strength of the match of each of `words` with each word of the relations' names."""
        # Rounding keeps a result independent of the other words in the batch.
        cosines = np.round(self._embed_words(words) @ self._vectors.T, 6)
        if self._words:
            # A word of the graph's subject, such as "film", is somewhat like all of its relations.
            cosines -= np.median(cosines, axis=1, keepdims=True).clip(0)
        strengths = np.interp(cosines, _COSINE_RANGE, (0, _MAX_SYNONYM_STRENGTH))
        stems = np.array([*map(get_word_stem, words)])[:, None]
        # "Birthplace" is about birth, and a "landowner" is an owner.
        is_compound = np.strings.startswith(stems, self._stems) | np.strings.endswith(stems, self._stems)
        is_compound &= np.strings.str_len(self._stems) >= _MIN_COMPOUND_PART_LENGTH
        strengths[is_compound & (cosines > _MIN_COMPOUND_COSINE)] = _MAX_SYNONYM_STRENGTH
        strengths[stems == self._stems] = 1
        return strengths

    def _select_relations(self, strengths: np.ndarray) -> Alignment:
        best = strengths.max()
        by_relation: dict[int, float] = {}
        for index in np.flatnonzero(strengths):
            relation_ids = self._relations_by_word[self._words[index]]
            # A word counts mostly for its best match, and for less if many relations have that.
            strength = float(strengths[index] ** 3 / best**2 / len(relation_ids) ** 0.5)
            for relation_id in relation_ids[:_MAX_RELATIONS]:
                by_relation[relation_id] = max(by_relation.get(relation_id, 0), strength)
        relations = tuple(Counter(by_relation).most_common(_MAX_RELATIONS))
        return Alignment(str(self._stems[strengths.argmax()]), float(best), relations)
