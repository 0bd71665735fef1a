"""Detection of near-duplicate questions in linear time.

Two texts are near-duplicates if they differ only in annotations, filler words, misspellings and a few
inserted words. A replaced word, or any change to a name, number, operator or negation, makes another text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import product, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
import simplemma
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..text.analyzer import STOP_WORDS, lemmatize_word
from .canonical_form import CanonicalText, canonicalize_choice, canonicalize_text, fold_case, is_ignored
from .questions import Question

Key = tuple[str, ...]

# Negations, and numbers and operators that are written as words.
_SIGNIFICANT_WORDS = frozenset(
    """
    no not never none cannot except least without minus plus negative squared cubed half twice zero two three
    four five six seven eight nine ten twenty thirty forty fifty hundred thousand million billion
    """.split()  # noqa: SIM905
)
_MAX_EDITS = 4
_MAX_SPAN_TOKENS = 20  # Of one replacement, with its filler words.
_WORDS_PER_INSERTION = 3
# These bound the comparisons for one text. A word that more texts share belongs to a template.
_MAX_POSTINGS = 32
_PROBED_FEATURES = 3
_COMPARISON_WINDOW = 16


class DuplicateIndex:
    """An inverted index of texts by their words, for finding a text's near-duplicates."""

    def __init__(self, texts: Sequence[CanonicalText]) -> None:
        self.indices: dict[Key, list[int]] = {}
        self._texts: dict[Key, CanonicalText] = {}
        for index, text in enumerate(texts):
            self.indices.setdefault(text.key, []).append(index)
            self._texts[text.key] = min(text, self._texts.get(text.key, text))
        self._postings: dict[int, list[Key]] = defaultdict(list)
        for key in self.indices:
            for feature in _extract_features(key):
                self._postings[feature].append(key)

    def find_keys(self, text: CanonicalText) -> list[Key]:
        """Return the keys of the near-duplicates of `text`, excluding `text.key`."""
        postings = (self._postings.get(feature, ()) for feature in _extract_features(text.key))
        postings = [keys for keys in postings if 0 < len(keys) <= _MAX_POSTINGS and keys != [text.key]]
        candidates = {key for keys in sorted(postings, key=len)[:_PROBED_FEATURES] for key in keys}
        words = set(text.key)
        min_overlap = min(len(words) - 1, max(len(words) // 2, len(words) - _MAX_EDITS))
        return [
            key
            for key in candidates - {text.key}
            if len(words.intersection(key)) >= min_overlap
            and not _has_replaced_word(words, set(key))  # A cheap filter before the exact comparison.
            and is_small_edit(text, self._texts[key])
        ]

    def find_indices(self, text: CanonicalText) -> list[int]:
        """Return the indices of all near-duplicates of `text`. The caller must not change the list."""
        exact_indices = self.indices.get(text.key, [])
        edited_indices = [index for key in self.find_keys(text) for index in self.indices[key]]
        return exact_indices + edited_indices if edited_indices else exact_indices

    def find_pairs(self) -> set[tuple[Key, Key]]:
        return {(key, other) for key, text in self._texts.items() for other in self.find_keys(text)}


def _is_significant(word: str) -> bool:
    return word in _SIGNIFICANT_WORDS or not word[0].isalpha() or any(map(str.isdigit, word))


def _extract_features(key: Key) -> list[int]:
    """Hash each word of `key` with all its significant tokens, so texts that differ in one never match."""
    significant = [word for word in key if _is_significant(word)]
    words = [word.casefold() for word in key if word not in significant]
    context = hash(tuple(significant))
    # The initials find a text whose one rare word is misspelt.
    initials = tuple(word[0] for word in words)
    return [hash((context, feature)) for feature in (*dict.fromkeys(words), initials)]


def _has_replaced_word(first: set[str], second: set[str]) -> bool:
    """Return whether `first` and `second` each have a word that cannot be a misspelling of the other's."""

    def get_signatures(word: str) -> set[str]:
        # One typing error leaves the first two letters, the last two, or the set of letters intact.
        word = word.casefold()
        return {f"<{word[:2]}", f"{word[-2:]}>", "".join(sorted(word))}

    def has_unmatched_word(words: set[str], other_words: set[str]) -> bool:
        other_signatures = set().union(*map(get_signatures, other_words - words))
        return any(other_signatures.isdisjoint(get_signatures(word)) for word in words - other_words)

    return has_unmatched_word(first, second) and has_unmatched_word(second, first)


def is_small_edit(first: CanonicalText, second: CanonicalText) -> bool:
    """Return whether `second` is `first` with misspellings, or with a few ordinary words more or fewer."""
    if first.key == second.key:
        return True
    # An export in one case has lost the difference between US and us.
    is_caseless = any("".join(text.tokens).islower() for text in (first, second))
    fold = str.casefold if is_caseless else fold_case
    left = [*map(fold, first.tokens)]
    right = [*map(fold, second.tokens)]
    left_insertions: list[int] = []
    right_insertions: list[int] = []
    edit_count = 0
    for left_span, right_span in _find_differing_spans(left, right):
        if len(left_span) + len(right_span) > _MAX_SPAN_TOKENS:
            return False
        for i, j in product(left_span, right_span):
            is_name = _is_name(first, i) and _is_name(second, j)
            if i in left_span and j in right_span and _is_same_word(left[i], right[j], is_name):
                left_span.remove(i)
                right_span.remove(j)
                edit_count += 1
        left_insertions += [i for i in left_span if not is_ignored(first.tokens[i], i)]
        right_insertions += [j for j in right_span if not is_ignored(second.tokens[j], j)]
    if left_insertions and right_insertions:
        return False
    longer = first if left_insertions else second
    indices = left_insertions or right_insertions
    return (
        edit_count + len(indices) <= _MAX_EDITS
        and len(indices) * _WORDS_PER_INSERTION <= min(len(first.key), len(second.key))
        and not any(_is_significant(longer.tokens[i].casefold()) or _is_name(longer, i) for i in indices)
    )


def _find_differing_spans(left: list[str], right: list[str]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the indices of each pair of spans in which `left` and `right` differ by more than spacing."""
    # The alignment is quadratic, and copies of a long passage share most of it.
    start, left, right = _strip_common_ends(left, right)
    for _, i1, i2, j1, j2 in SequenceMatcher(None, left, right).get_opcodes():
        if left[i1:i2] != right[j1:j2] and not _differs_only_in_spacing(left[i1:i2], right[j1:j2]):
            yield [*range(start + i1, start + i2)], [*range(start + j1, start + j2)]


def _is_name(text: CanonicalText, index: int) -> bool:
    token = text.tokens[index]
    # An initial capital is weak evidence, unless the next word has one too, as in "West Virginia".
    if index == 0 and len(text.tokens) > 1 and token[0].isupper():
        return text.tokens[1][0].isupper() and fold_case(text.tokens[1]) not in STOP_WORDS
    return token[0].isupper()


def _differs_only_in_spacing(left: list[str], right: list[str]) -> bool:
    return "".join(left) == "".join(right) and "".join(left).isalpha()


def _is_same_word(first: str, second: str, is_name: bool) -> bool:
    """Return whether `first` and `second` differ only by a misspelling or an inflection."""
    if _is_significant(first) or _is_significant(second) or max(len(first), len(second)) < 3:
        return False
    _, removed, added = _strip_common_ends(first, second)
    is_transposition = len(removed) == 2 and removed == added[::-1]
    # Iran and Iraq, or mouse and house, differ in one letter. So one side must not be a dictionary word.
    is_typo = is_transposition or (max(len(removed), len(added)) == 1 and not is_name)
    if is_typo and simplemma.is_known(first, lang="en") != simplemma.is_known(second, lang="en"):
        return True
    return not is_name and first[0] == second[0] and lemmatize_word(first) == lemmatize_word(second)


def _strip_common_ends[T: (str, list[str])](first: T, second: T) -> tuple[int, T, T]:
    """Return the length of the common prefix, and both sequences without it and without the common suffix."""
    start = sum(takewhile(bool, map(eq, first, second, strict=False)))
    end = sum(takewhile(bool, map(eq, first[start:][::-1], second[start:][::-1], strict=False)))
    return start, first[start : len(first) - end], second[start : len(second) - end]


class _Variant(NamedTuple):
    """The fields that distinguish questions with one stem. Sorting makes equal choices adjacent."""

    choice_keys: tuple[Key, ...]
    answer_key: Key  # Empty if the answer is not known.
    stem: CanonicalText
    choices: tuple[CanonicalText, ...]


def group_duplicates(questions: Sequence[Question], *, by_answer: bool = False) -> list[int]:
    """Return, for each of `questions`, the index of the first question in its group of near-duplicates.

    With `by_answer`, questions with the same stem and the same answer are grouped whatever their distractors.
    """
    stems = [canonicalize_text(question.stem) for question in questions]
    stem_index = DuplicateIndex(stems)
    blocks = [indices for indices in stem_index.indices.values() if len(indices) > 1]
    blocks += [stem_index.indices[key] + stem_index.indices[other] for key, other in stem_index.find_pairs()]

    @cache
    def get_variant(index: int) -> _Variant:
        question = questions[index]
        choices = [*map(canonicalize_choice, question.choices)]
        answer_key = () if question.answer is None else choices[question.answer].key
        keys = tuple(sorted({choice.key for choice in choices}))
        return _Variant(keys, answer_key, stems[index], tuple(sorted(choices)))

    links = [link for block in blocks for link in _link_block({i: get_variant(i) for i in block}, by_answer)]
    endpoints = np.array(links, dtype=np.int64).reshape(-1, 2).T
    adjacency = coo_array((np.ones(len(links)), endpoints), shape=(len(questions), len(questions)))
    components = connected_components(adjacency, directed=False)[1]
    return np.unique(components, return_index=True)[1][components].tolist()


def _link_block(variants: dict[int, _Variant], by_answer: bool) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of the duplicates among `variants`, whose stems are near-duplicates."""
    first_index: dict[_Variant, int] = {}
    for index, variant in variants.items():
        yield index, first_index.setdefault(variant, index)
    unique_variants = sorted(first_index)
    # Under a stem as generic as "Which is true?", a shared answer is not evidence of a copy.
    by_answer = by_answer and len(unique_variants) <= _COMPARISON_WINDOW
    for start, variant in enumerate(unique_variants, 1):
        for other in unique_variants[start : start + _COMPARISON_WINDOW]:
            has_same_answer = variant.answer_key and variant.answer_key == other.answer_key
            if (by_answer and has_same_answer) or _is_duplicate(variant, other):
                yield first_index[variant], first_index[other]


def _is_duplicate(first: _Variant, second: _Variant) -> bool:
    """Return whether `first` and `second`, with near-duplicate stems, have the same choices and answer."""
    left = [choice for choice in first.choices if choice.key not in second.choice_keys]
    right = [choice for choice in second.choices if choice.key not in first.choice_keys]
    answer_keys = {first.answer_key, second.answer_key} - {()}
    if not (left or right):
        # An identical text with another answer is a labelling error. An edited text asks something else.
        has_same_stem = [*map(fold_case, first.stem.tokens)] == [*map(fold_case, second.stem.tokens)]
        return len(answer_keys) < 2 or has_same_stem
    if not (len(left) == len(right) == 1 and is_small_edit(left[0], right[0])):
        return False
    return len(answer_keys) < 2 or answer_keys == {left[0].key, right[0].key}
