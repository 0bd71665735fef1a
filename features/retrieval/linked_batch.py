"""A batch of questions with the concepts that their stems and choices link to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..graph.arrays import find_sorted_matches
from ..graph.entities import EntityLink, LinkFlag
from ..graph.graph import Graph, pack_pairs
from ..graph.linking import Mentions
from ..graph.relations import get_relation_words, get_word_stem
from ..text.analyzer import STOP_WORDS, split_words


class LinkedBatch(NamedTuple):
    stem_mentions: Mentions
    choice_mentions: Mentions
    stem_indices: np.ndarray  # Of each choice, sorted.
    # A sorted (stem index, relation id) key for each word that a stem shares with a relation's name.
    name_matches: np.ndarray = np.zeros(0, dtype=np.int64)

    def count_name_matches(self, choices: np.ndarray, relation_ids: np.ndarray) -> np.ndarray:
        """Return how many words the stem of each of `choices` shares with the name of its relation."""
        matches, _ = find_sorted_matches(
            self.name_matches, pack_pairs(self.stem_indices[choices], relation_ids)
        )
        return np.bincount(matches, minlength=len(choices))


class RelationMatcher:
    def __init__(self, graph: Graph) -> None:
        self._relations_by_stem = defaultdict(list)
        for relation_id, relation in enumerate(graph.relations):
            for stem in {*map(get_word_stem, get_relation_words(relation))}:
                self._relations_by_stem[stem].append(relation_id)

    def match(self, texts: Sequence[str]) -> np.ndarray:
        """Return the `name_matches` of `texts`."""
        keys = [
            index << 32 | relation_id
            for index, text in enumerate(texts)
            for stem in {get_word_stem(word) for word in split_words(text) if word not in STOP_WORDS}
            for relation_id in self._relations_by_stem.get(stem, ())
        ]
        return np.sort(np.array(keys, dtype=np.int64))


def convert_to_mentions(links_by_text: Sequence[Sequence[EntityLink]]) -> Mentions:
    """Return the concepts of `links_by_text`, without the homographs of a better match (Co for CO)."""
    mask = int(LinkFlag.OUTRANKED | LinkFlag.INFLECTED)
    homograph = int(LinkFlag.OUTRANKED)
    rows = [
        (index, concept)
        for index, links in enumerate(links_by_text)
        for concept in dict.fromkeys(link.concept for link in links if link.flags & mask != homograph)
    ]
    return Mentions(*np.array(rows, dtype=np.int64).reshape(-1, 2).T)
