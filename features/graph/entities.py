"""Links the names in a question and its choices to concepts, with the signs that a link may be spurious."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import pyarrow as pa
import regex

from ..text.analyzer import STOP_WORDS, find_word_matches
from .graph import Graph
from .linking import Linker, normalize_separators

Span = tuple[int, int]  # In words.

_SENTENCE_END = regex.compile(r"[.?!]['\")]*\s")
_NAME_CHARACTER = regex.compile(r"[\p{Lu}\d]")
# A stop word that is not written as a name is linked only in a question with at most this many other spans.
_MAX_SPANS_WITH_STOP_WORDS = 2
_SALIENCE_BONUS = 10  # In characters.


class LinkFlag(IntFlag):
    """The values are stored in the feature store."""

    NAME = 1  # It is capitalised within a sentence, is quoted, or has a digit.
    STOP_WORDS = 2  # It has only stop words, and is no NAME.
    NESTED = 4  # It lies within a longer mention.
    FRAGMENT = 8  # It is part of a longer name, or of a choice.
    INFLECTED = 16
    OUTRANKED = 32  # Another concept is spelt more like the text.


class EntityLink(NamedTuple):
    rank: int  # Of its span among those of the text, the most salient first.
    start: int
    stop: int
    concept: int
    flags: int


class _Text:
    def __init__(self, text: str) -> None:
        self.matches = find_word_matches(text)
        self.words = [match[0].casefold() for match in self.matches]
        # For each span, its concepts with the names that matched, and whether those are inflected.
        self.spans: dict[Span, list[tuple[int, pa.StringScalar, bool]]] = defaultdict(list)
        self.longest_span_length = 0

    def get_gap(self, index: int) -> str:
        """Return the characters before the word at `index`, which may be one past the last."""
        start = self.matches[index - 1].end() if index else 0
        stop = self.matches[index].start() if index < len(self.words) else None
        return self.matches[0].string[start:stop]

    def get_span_text(self, span: Span) -> str:
        """Return the text of `span` with the punctuation around it."""
        inner = self.matches[0].string[self.matches[span[0]].start() : self.matches[span[1] - 1].end()]
        return self.get_gap(span[0]) + inner + self.get_gap(span[1])

    def is_inside_word(self, index: int) -> bool:
        """Return whether `index` is at the apostrophe of O'Hara or don't, rather than of a possessive."""
        return 0 < index < len(self.words) and self.words[index] != "s" and self.get_gap(index) == "'"

    def mark_name_words(self) -> list[bool]:
        marks = []
        for index, match in enumerate(self.matches):
            is_marked = match[0] != "I" and _NAME_CHARACTER.search(match[0])
            if is_marked and match[0].istitle() and (not index or _SENTENCE_END.search(self.get_gap(index))):
                is_marked = _NAME_CHARACTER.search(match[0], 1)
            marks.append(bool(is_marked))
        # In upper case or title case, capitals say nothing.
        has_lower_case = any(match[0].islower() for match in self.matches)
        return marks if has_lower_case else [False] * len(marks)

    def find_last_sentence(self) -> int:
        indices = range(len(self.words) - 1, 0, -1)
        return next((index for index in indices if _SENTENCE_END.search(self.get_gap(index))), 0)

    def get_containers(self, span: Span) -> list[Span]:
        """Return the other spans that contain `span`."""
        longest = self.longest_span_length
        starts = range(max(span[1] - longest, 0), span[0] + 1)
        candidates = ((start, stop) for start in starts for stop in range(span[1], start + longest + 1))
        return [other for other in candidates if other != span and other in self.spans]

    def drop_word_fragments(self) -> None:
        self.spans = {s: c for s, c in self.spans.items() if not any(map(self.is_inside_word, s))}
        self.longest_span_length = max((stop - start for start, stop in self.spans), default=0)

    def has_content(self, span: Span) -> bool:
        return not STOP_WORDS.issuperset(self.words[slice(*span)])

    def count_characters(self, span: Span) -> int:
        return sum(map(len, self.words[slice(*span)]))

    def build_links(self, flags_by_span: dict[Span, int]) -> list[EntityLink]:
        """Return the links of the spans in `flags_by_span`, which is in the order of their ranks."""
        links = []
        for rank, (span, span_flags) in enumerate(flags_by_span.items()):
            candidates = self.spans[span]
            fits = [(not is_inflected,) for _, _, is_inflected in candidates]
            if fits.count(max(fits)) > 1:
                text = normalize_separators(self.get_span_text(span))
                names = (normalize_separators(name.as_py()) for _, name, _ in candidates)
                fits = [
                    (*fit, len(name) * (name.casefold() in text.casefold()), name in text)
                    for fit, name in zip(fits, names, strict=True)
                ]
            flags_by_concept = {}
            for fit, (concept, _, is_inflected) in zip(fits, candidates, strict=True):
                flags = span_flags | _INFLECTED * is_inflected | _OUTRANKED * (fit < max(fits))
                flags_by_concept[concept] = min(flags, flags_by_concept.get(concept, flags))
            ranked = sorted(flags_by_concept.items(), key=lambda item: item[::-1])
            links += [EntityLink(rank, *span, concept, flags) for concept, flags in ranked]
        return links


# Arithmetic on an IntFlag is fifty times slower than on an int.
_NAME, _STOP_WORDS, _NESTED, _FRAGMENT, _INFLECTED, _OUTRANKED = map(int, LinkFlag)


class EntityLinker:
    def __init__(
        self, graph: Graph, aliases: Sequence[Sequence[str]] = (), dictionary: Sequence[int] | None = None
    ) -> None:
        """`aliases` holds (alias, concept name) pairs, and `dictionary` the only concepts to link."""
        self._allowed_concepts = None if dictionary is None else set(dictionary)
        self._indexes: list[tuple[Linker, Sequence[int]]] = [(graph.linker, range(len(graph.concepts)))]
        self._add_aliases(graph.aliases)
        targets = self.resolve_names([name for _, name in aliases])
        self._add_aliases(
            [(alias, c) for (alias, _), concepts in zip(aliases, targets, strict=True) for c in concepts]
        )

    def _add_aliases(self, pairs: Sequence[tuple[str, int]]) -> None:
        if pairs:
            names, concepts = zip(*pairs, strict=True)
            self._indexes.append((Linker.build(pa.array(names), self._indexes[0][0].analyzer), concepts))

    def resolve_names(self, names: Sequence[str]) -> list[list[int]]:
        """Return the concepts that each of `names` spells in full."""
        inexact = _FRAGMENT | _INFLECTED | _OUTRANKED
        return [[x.concept for x in links if not x.flags & inexact] for links in self.link_choices(names)]

    def link_stems(self, stems: Sequence[str]) -> list[list[EntityLink]]:
        """Return the links of each of `stems`, the most salient first."""
        return [text.build_links(_rank_stem_spans(text)) for text in self._match(stems)]

    def link_choices(self, choices: Sequence[str]) -> list[list[EntityLink]]:
        """Return the links of each of `choices`: of its whole text if there are any, or else of its parts."""
        unique = [*dict.fromkeys(choices)]
        links = [text.build_links(_rank_choice_spans(text)) for text in self._match(unique)]
        return [*map(dict(zip(unique, links, strict=True)).__getitem__, choices)]

    def _match(self, strings: Sequence[str]) -> list[_Text]:
        texts = [*map(_Text, strings)]
        for linker, concepts in self._indexes:
            for index, start, stop, entry, is_inflected in linker.find_spans(text.words for text in texts):
                if self._allowed_concepts is None or concepts[entry] in self._allowed_concepts:
                    texts[index].spans[start, stop].append(
                        (concepts[entry], linker.names[entry], is_inflected)
                    )
        for text in texts:
            text.drop_word_fragments()
        return texts


def _rank_stem_spans(text: _Text) -> dict[Span, int]:
    """Return the flags of the spans of the question `text` that may be names, the most salient first."""
    if not text.spans:
        return {}
    is_name_word = text.mark_name_words()
    last_sentence = text.find_last_sentence()

    def is_name(span: Span) -> bool:
        is_quoted = text.get_gap(span[0])[-1:] in ('"', "'", "[") and text.get_gap(span[1])[:1] in "\"']"
        return (is_quoted and text.words[span[0]] != "s") or any(is_name_word[slice(*span)])

    def is_fragment(start: int, stop: int) -> bool:
        boundaries = (index for index in (start, stop) if 0 < index < len(text.words))
        return any(
            is_name_word[i - 1] and is_name_word[i] and text.get_gap(i) in (" ", "-") for i in boundaries
        )

    ranked = []
    for span in text.spans:
        containers = text.get_containers(span)
        # "Toy Story" is not meant in "Toy Story 2", but "Up" is in "the Up director", also beside "The Up".
        if any(sum(is_name_word[slice(*other)]) > sum(is_name_word[slice(*span)]) for other in containers):
            continue
        flags = _NAME if is_name(span) else _STOP_WORDS * (not text.has_content(span))
        flags |= _NESTED * bool(containers) | _FRAGMENT * is_fragment(*span)
        salience = text.count_characters(span) + _SALIENCE_BONUS * (
            (flags & _NAME) + (span[1] > last_sentence)
        )
        ranked.append((flags & _STOP_WORDS, flags & _NESTED, -salience, span, flags))
    keeps_stop_words = sum(not entry[0] for entry in ranked) <= _MAX_SPANS_WITH_STOP_WORDS
    keeps_stop_words &= not any(entry[-1] & _NAME for entry in ranked)
    return {span: flags for is_stop, *_, span, flags in sorted(ranked) if keeps_stop_words or not is_stop}


def _rank_choice_spans(text: _Text) -> dict[Span, int]:
    """Return the flags of the maximal spans of the choice `text`, the longest first."""
    if (whole := (0, len(text.words))) in text.spans:
        return {whole: 0}
    spans = [span for span in text.spans if text.has_content(span) and not text.get_containers(span)]
    spans.sort(key=lambda span: (-text.count_characters(span), span))
    # Stop words around a name, as in "the river", do not make it another name.
    return {
        span: _FRAGMENT * (text.has_content((0, span[0])) or text.has_content((span[1], len(text.words))))
        for span in spans
    }
