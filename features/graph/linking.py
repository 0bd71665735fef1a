"""Entity linking: finds a graph's concepts in text, including their inflections.

An n-gram's key is a 64-bit rolling hash of its lemmas, so all n-grams of one length in all texts are
looked up in one array operation, and loading the index builds no dictionary.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from ..text.analyzer import ANALYZER, LEGACY_ANALYZER, STOP_WORDS, Analyzer, normalize_characters
from .arrays import HASH_MULTIPLIER, find_sorted_matches, mark_run_starts, rank_within_groups

MAX_CONCEPT_WORDS = 16
_WORD_SEPARATOR = regex.compile(r"[\s_]+|(?<=\p{L}{2})-(?=\p{L})|(?<=\p{L})-(?=\p{L}{2})")


def _hash_words(vocabulary: Iterable[str]) -> np.ndarray:
    digests = b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in vocabulary)
    return np.frombuffer(digests, dtype="<u8")


class _Ngrams:
    """All n-grams of `texts`, as words, for one n, which starts at 0 and is incremented by `append_word`."""

    def __init__(self, texts: Iterable[Sequence[str]], analyzer: Analyzer) -> None:
        vocabulary: dict[str, int] = {}
        flat_ids = []
        word_counts = []
        for words in texts:
            word_counts.append(len(words))
            flat_ids += [vocabulary.setdefault(word, len(vocabulary)) for word in words]
        word_ids = np.array(flat_ids, dtype=np.int64)
        self._lemma_hashes = _hash_words(map(analyzer.lemmatize_word, vocabulary))[word_ids]
        self._spelling_hashes = _hash_words(vocabulary)[word_ids]
        self._word_lengths = np.array([len(word) + 1 for word in vocabulary], dtype=np.int64)[word_ids]
        self._is_content = np.array([word not in STOP_WORDS for word in vocabulary], dtype=bool)[word_ids]
        self._word_counts = np.array(word_counts, dtype=np.int64)
        self._text_ends = np.cumsum(self._word_counts)

        self.length = 0
        self.start = np.arange(len(word_ids))
        self.text_index = np.repeat(np.arange(len(word_counts)), self._word_counts)
        self.key, self.spelling = np.zeros((2, len(word_ids)), dtype=np.uint64)
        self.character_count = np.zeros(len(word_ids), dtype=np.int64)
        self.has_content = np.zeros(len(word_ids), dtype=bool)

    def apply_mask(self, mask: np.ndarray) -> None:
        for name in ("start", "text_index", "key", "spelling", "character_count", "has_content"):
            setattr(self, name, getattr(self, name)[mask])

    def append_word(self) -> None:
        self.apply_mask(self.start + self.length < self._text_ends[self.text_index])
        position = self.start + self.length
        self.key = self.key * HASH_MULTIPLIER + self._lemma_hashes[position]
        self.spelling = self.spelling * HASH_MULTIPLIER + self._spelling_hashes[position]
        self.character_count += self._word_lengths[position]
        self.has_content |= self._is_content[position]
        self.length += 1

    @property
    def is_whole_text(self) -> np.ndarray:
        return self._word_counts[self.text_index] == self.length

    @property
    def start_in_text(self) -> np.ndarray:
        return self.start - (self._text_ends - self._word_counts)[self.text_index]


class Mentions(NamedTuple):
    """One row for each concept of each text, sorted by text and then from the best mention to the worst."""

    text_index: np.ndarray
    concept: np.ndarray

    def filter(self, mask: np.ndarray) -> Mentions:
        return Mentions(self.text_index[mask], self.concept[mask])

    def select_best(self, count: int = 1) -> Mentions:
        return self.filter(rank_within_groups(self.text_index) < count)


@dataclass(frozen=True)
class Linker:
    keys: np.ndarray  # Sorted lemma hashes. Concepts that differ only by inflection share one.
    concepts: np.ndarray
    spellings: np.ndarray  # Homographs, which differ only in case or punctuation, share one and are adjacent.
    names: pa.Array
    analyzer: Analyzer

    @classmethod
    def build(cls, names: pa.Array, analyzer: Analyzer = ANALYZER) -> Linker:
        ngrams = _Ngrams(map(analyzer.split_words, names.to_pylist()), analyzer)
        ngrams.apply_mask(mark_run_starts(ngrams.text_index))
        entries = []
        for _ in range(MAX_CONCEPT_WORDS):
            ngrams.append_word()
            mask = ngrams.is_whole_text
            entries.append((ngrams.key[mask], ngrams.text_index[mask], ngrams.spelling[mask]))
        keys, concepts, spellings = map(np.concatenate, zip(*entries, strict=True))
        order = np.lexsort((spellings, keys))
        return cls(keys[order], concepts[order].astype(np.int32), spellings[order], names, analyzer)

    def link(self, texts: Sequence[str]) -> Mentions:
        """Return the mentions in `texts`, ranked by length, then by exact spelling, then alphabetically."""
        ngrams = _Ngrams(map(self.analyzer.split_words, texts), self.analyzer)
        matches = []
        for _ in range(MAX_CONCEPT_WORDS):
            ngrams.append_word()
            # "What is" names no concept in a question, but "no" or "can" may be a whole choice.
            candidates = np.flatnonzero(ngrams.has_content | ngrams.is_whole_text)
            candidate_index, entry = find_sorted_matches(self.keys, ngrams.key[candidates])
            hit = candidates[candidate_index]
            if self.analyzer != LEGACY_ANALYZER:
                is_selected = self._select_homographs(texts, ngrams.text_index[hit], candidate_index, entry)
                hit = hit[is_selected]
                entry = entry[is_selected]
            is_inflected = self.spellings[entry] != ngrams.spelling[hit]
            character_count = ngrams.character_count[hit]
            matches.append((ngrams.text_index[hit], self.concepts[entry], character_count, is_inflected))
        text_index, concept, character_count, is_inflected = map(np.concatenate, zip(*matches, strict=True))
        order = np.lexsort((concept, is_inflected, -character_count, text_index))
        mentions = Mentions(text_index[order], concept[order].astype(np.int64))
        _, first_indices = np.unique(mentions.text_index << 32 | mentions.concept, return_index=True)
        return mentions.filter(np.sort(first_indices))

    def find_spans(self, texts: Iterable[Sequence[str]]) -> Iterator[tuple[int, int, int, int, bool]]:
        """Yield the text index, word span and concept of every match in `texts`, and if it is inflected."""
        ngrams = _Ngrams(texts, self.analyzer)
        while ngrams.length < MAX_CONCEPT_WORDS and len(ngrams.start):
            ngrams.append_word()
            hit, entry = find_sorted_matches(self.keys, ngrams.key)
            start = ngrams.start_in_text[hit]
            is_inflected = self.spellings[entry] != ngrams.spelling[hit]
            columns = ngrams.text_index[hit], start, start + ngrams.length, self.concepts[entry], is_inflected
            yield from zip(*(column.tolist() for column in columns), strict=True)

    def _select_homographs(
        self, texts: Sequence[str], text_index: np.ndarray, ngram_index: np.ndarray, entry: np.ndarray
    ) -> np.ndarray:
        """Return a mask that keeps, of each n-gram's homographs, those that best match their text."""
        is_selected = np.ones(len(entry), dtype=bool)
        bounds = np.append(np.flatnonzero(mark_run_starts(ngram_index, self.spellings[entry])), len(entry))
        ambiguous = np.flatnonzero(np.diff(bounds) > 1)
        for start, end in zip(bounds[ambiguous], bounds[ambiguous + 1], strict=True):
            text = normalize_separators(texts[int(text_index[start])])
            names = self.names.take(self.concepts[entry[start:end]]).to_pylist()
            ranks = [_rank_occurrence(normalize_separators(name), text) for name in names]
            is_selected[start:end] = [rank == max(ranks) for rank in ranks]
        return is_selected


def normalize_separators(text: str) -> str:
    return _WORD_SEPARATOR.sub(" ", normalize_characters(text))


def _rank_occurrence(name: str, text: str) -> tuple[int, bool]:
    """Return the length of `name`, or 0 if `text` lacks it in any case, and whether the case matches."""
    pattern = rf"(?<!\w){regex.escape(name)}(?:e?s)?(?!\w)"
    occurrences = regex.findall(pattern, text, regex.IGNORECASE)
    return len(name) * bool(occurrences), any(occurrence.startswith(name) for occurrence in occurrences)
