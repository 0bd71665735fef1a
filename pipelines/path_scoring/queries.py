"""A query is a question with one of its mentions masked. It says which relations lead from that mention."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from ...features.text.analyzer import lemmatize_word
from .word_alignment import Alignment

# How strongly a word names a relation, and that times: its nearness to the mention, and its being the
# naming word that is nearest to the mention, farthest from it, or nearest to the interrogative.
CUES = ("support", "near", "innermost", "outermost", "asked")

# A query has this many words on each side of its mention, and this many at the end of the question.
_WINDOW_WORDS = 24
_MASK = "<mention>"
_BIAS_VALUE = 2.0
_MIN_SYNONYM_STRENGTH = 0.2
_INTERROGATIVES = frozenset(["what", "which", "who", "whom", "where", "when", "how"])
_LEADING_WORD_COUNT = 3

Alignments = Mapping[str, Alignment]


class Query(NamedTuple):
    words: list[str]
    mask_index: int
    mention: list[str]

    @classmethod
    def from_span(cls, words: list[str], start: int, stop: int) -> Query:
        before = words[max(start - _WINDOW_WORDS, 0) : start]
        after = words[stop : stop + _WINDOW_WORDS] + words[stop + _WINDOW_WORDS :][-_WINDOW_WORDS:]
        return cls([*before, _MASK, *after], len(before), words[start:stop])

    def find_aligned_words(self, alignments: Alignments) -> dict[int, Alignment]:
        """Return the alignments of the words that name a relation, by their index."""
        words = enumerate(self.words)
        return {
            i: alignments[word] for i, word in words if i != self.mask_index and alignments[word].strength
        }

    def extract_terms(self, aligned: Mapping[int, Alignment]) -> dict[str, float]:
        """Return the values of lemmas and their pairs, as written and as the relations' synonyms."""
        lemmas = [(lemmatize_word(word), 1.0) for word in self.words]
        synonyms = [*lemmas]
        for index, alignment in aligned.items():
            if alignment.strength > _MIN_SYNONYM_STRENGTH:
                synonyms[index] = f"@{alignment.name_stem}", alignment.strength
        terms = []
        for tokens in (lemmas, synonyms):
            for index, (token, value) in enumerate(tokens):
                if index != self.mask_index:
                    terms += (value, token), (value, "<>"[index > self.mask_index] + token)
            pairs = pairwise([("^", 1.0), *tokens, ("$", 1.0)])
            terms += (
                (value * next_value, f"{token} {next_token}")
                for (token, value), (next_token, next_value) in pairs
            )
        return {"": _BIAS_VALUE} | {term: value for value, term in sorted(terms)}

    def extract_cues(self, aligned: Mapping[int, Alignment]) -> dict[int, list[float]]:
        """Return, for each relation that `aligned` names, its `CUES` and then the number of its names."""
        interrogatives = [index for index, word in enumerate(self.words) if word in _INTERROGATIVES] or [0]
        asked = interrogatives[0 if interrogatives[0] < _LEADING_WORD_COUNT else -1]
        # For each naming word: its distances, and the probability that it names nothing after all.
        rivals = [(abs(i - self.mask_index), abs(i - asked), 1 - a.strength**2) for i, a in aligned.items()]
        cues: dict[int, list[float]] = {}
        for alignment, (distance, asked_distance, _) in zip(aligned.values(), rivals, strict=True):
            factors = (
                1,
                1 / distance,
                math.prod(absence for other, _, absence in rivals if other < distance),
                math.prod(absence for other, _, absence in rivals if other > distance),
                math.prod(absence for _, other, absence in rivals if other < asked_distance),
            )
            for relation_id, strength in alignment.relations:
                *values, name_count = cues.get(relation_id, [0.0] * (len(CUES) + 1))
                values = [
                    max(value, strength * factor) for value, factor in zip(values, factors, strict=True)
                ]
                cues[relation_id] = [*values, name_count + strength * alignment.strength]
        return cues
