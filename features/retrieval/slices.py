"""Evaluation slices for which accuracy is reported. The first five are GreaseLM's, with our definitions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.questions import Question
from ..graph.graph import Graph
from ..text.analyzer import STOP_WORDS, lemmatize_word, split_words

_TRIGGER_WORDS = {
    "Negation": "no not never nothing nobody none nowhere neither nor cannot without unlikely",
    "Conjunction": "and or but",
    "Hedge": "maybe perhaps possibly probably likely might may sometimes often usually typically generally",
}
_PREPOSITIONS = """about above across after against along among around at before behind below beneath beside
between beyond by during for from in inside into near of off on onto outside over through to toward towards
under until upon with within without""".split()  # noqa: SIM905
_CONTRACTED_NOT = re.compile(r"\wn['\u2019]t\b", re.IGNORECASE)
_MIN_ENTITY_COUNT = 10
_MAX_COLUMN_VALUES = 50
_MIN_PREPOSITION_COUNT = 3


@dataclass(frozen=True)
class Slice:
    name: str
    definition: str
    mask: list[bool]


def slice_by_wording(questions: Sequence[Question], graph: Graph | None) -> list[Slice]:
    """Slice `questions` by the words of their stems. The choices are ignored."""
    stems = [split_words(question.stem) for question in questions]
    slices = []
    for name, trigger_words in _TRIGGER_WORDS.items():
        mask = [not set(trigger_words.split()).isdisjoint(words) for words in stems]
        definition = f"Has one of: {trigger_words.replace(' ', ', ')}"
        if name == "Negation":
            has_contraction = [bool(_CONTRACTED_NOT.search(question.stem)) for question in questions]
            mask = np.logical_or(mask, has_contraction).tolist()
            definition += ", or a word in n't"
        slices.append(Slice(name, definition, mask))
    if graph:
        stem_lemmas = [{lemmatize_word(word) for word in words if word not in STOP_WORDS} for words in stems]
        vocabulary = sorted(set().union(*stem_lemmas))
        entities = {vocabulary[index] for index in np.unique(graph.linker.link(vocabulary).text_index)}
        definition = "Different words, by lemma and without stop words, that are concepts of the graph"
        mask = [len(lemmas & entities) >= _MIN_ENTITY_COUNT for lemmas in stem_lemmas]
        slices.append(Slice(f"{_MIN_ENTITY_COUNT} or more entities", definition, mask))
    definition = f"Counts these, unless they end the text: {', '.join(_PREPOSITIONS)}"
    mask = [sum(word in _PREPOSITIONS for word in words[:-1]) >= _MIN_PREPOSITION_COUNT for words in stems]
    return [*slices, Slice(f"{_MIN_PREPOSITION_COUNT} or more prepositional phrases", definition, mask)]


def slice_by_coverage(questions: Sequence[Question], connections: Sequence[Sequence[bool]]) -> list[Slice]:
    """Partition the labelled `questions` by `connections`, which marks the choices that the graph joins."""
    names = "The answer alone", "The answer and another choice", "Only other choices", "No choice"
    labels = []
    for question, is_connected in zip(questions, connections, strict=True):
        if is_connected[question.answer or 0]:
            labels.append(names[0] if sum(is_connected) == 1 else names[1])
        else:
            labels.append(names[2] if any(is_connected) else names[3])
    definition = "The choices that the graph joins to the question"
    return [Slice(name, definition, [label == name for label in labels]) for name in names]


def slice_by_column(questions: Sequence[Question], column: str) -> list[Slice]:
    """Partition `questions` by their cell in `column`, the most frequent value first."""
    values = [(question.cells or {}).get(column) or "(empty)" for question in questions]
    names = [value for value, _ in Counter(values).most_common(_MAX_COLUMN_VALUES)]
    slices = [Slice(name, f"{column} is {name}", [value == name for value in values]) for name in names]
    is_other = [value not in names for value in values]
    return slices + [Slice("(other)", f"{column} has a rarer value", is_other)] * any(is_other)
