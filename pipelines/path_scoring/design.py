"""Turns questions and their paths into the path scorer's features.

A path's score has two parts. Its general features mean the same in every graph. Its lexical features are
each term of its query with each of its slots, where a slot is a relation in a role, or the path's shape.
Terms and slots are hashes, so a stored model holds no word of a training question.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from ...features.graph.arrays import find_sorted_matches
from ...features.graph.entities import LinkFlag
from ...features.graph.graph import Graph, pack_pairs, unpack_pairs
from ...features.retrieval.relation_paths import MAX_HOPS, PairLinks, concatenate_paths
from ...features.text.analyzer import find_word_matches
from .queries import CUES, Query
from .word_alignment import WordAligner

_SLOT_KINDS = 8
_MAX_NAME_COUNT = 4


@dataclass(frozen=True)
class Design:
    choice_mask: np.ndarray  # [questions, max choices]
    paths: np.ndarray  # Of `PATH_RECORD`.
    general: dict[str, np.ndarray]  # Each general feature's value for each path.
    slots: np.ndarray  # [paths, slots of a path], where 0 is padding.
    query_index: np.ndarray  # Of each path.
    group_index: np.ndarray  # Of each path. A group has the paths of one query to one choice.
    group_choice: np.ndarray  # Each group's index in the flattened `choice_mask`.
    query_question: np.ndarray
    term_query: np.ndarray
    terms: np.ndarray
    term_values: np.ndarray


@lru_cache(maxsize=2**18)
def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode()) + 1


def build_design(
    graph: Graph, aligner: WordAligner, stems: Sequence[str], links: Sequence[Sequence[PairLinks]]
) -> Design:
    """Return the features of the questions with `stems`, whose choices have `links` in `graph`."""
    choice_counts = np.array([*map(len, links)], dtype=int)
    choice_mask = np.arange(choice_counts.max(initial=1)) < choice_counts[:, None]
    pair_index, paths = concatenate_paths([pair.records for pairs in links for pair in pairs])
    choice = np.flatnonzero(choice_mask)[pair_index]
    question = choice // choice_mask.shape[1]
    _, firsts, query_index = np.unique(
        pack_pairs(question, paths["rank"]), return_index=True, return_inverse=True
    )
    group_keys, group_index = np.unique(pack_pairs(choice, paths["rank"]), return_inverse=True)

    get_words = cache(lambda stem: [match[0].casefold() for match in find_word_matches(stem)])
    spans = zip(
        *(column[firsts].tolist() for column in (question, paths["start"], paths["stop"])), strict=True
    )
    queries = [Query.from_span(get_words(stems[int(index)]), start, stop) for index, start, stop in spans]
    alignments = aligner.align(word for query in queries for word in query.words + query.mention)
    aligned = [query.find_aligned_words(alignments) for query in queries]
    terms = [*map(Query.extract_terms, queries, aligned, strict=True)]
    name_counts = np.array([sum(a.strength**2 for a in words.values()) for words in aligned])
    mention_strengths = np.array([min(alignments[word].strength for word in q.mention) for q in queries])

    steps = _Steps(graph.get_step_relations(paths["steps"]))
    cues = _gather_cues(
        [*map(Query.extract_cues, queries, aligned, strict=True)], query_index, steps.relation_ids
    )
    general = _build_link_features(paths) | _build_name_features(steps, cues, name_counts[query_index])
    general["mention names a relation"] = mention_strengths[query_index]
    return Design(
        choice_mask,
        paths,
        general,
        _build_slots(graph, steps),
        query_index,
        group_index,
        unpack_pairs(group_keys)[0],
        question[firsts],
        np.repeat(np.arange(len(terms)), [*map(len, terms)]),
        np.array([_hash_text(term) for values in terms for term in values], dtype=np.int64),
        np.array([value for values in terms for value in values.values()]),
    )


class _Steps:
    """Properties of each path's steps, [paths, MAX_HOPS], from their directed `relations`."""

    def __init__(self, relations: np.ndarray) -> None:
        self.relation_ids = relations >> 1
        self.is_reversed = relations & 1
        self.mask = relations >= 0
        self.lengths = self.mask.sum(1)
        is_first = np.arange(MAX_HOPS) == 0
        self.is_last = np.arange(MAX_HOPS) == self.lengths[:, None] - 1
        self.roles = {
            "only": is_first & self.is_last,
            "first": is_first & ~self.is_last,
            "middle": self.mask & ~is_first & ~self.is_last,
            "last": ~is_first & self.is_last,
        }
        # A step with the previous one's relation in the other direction leads to a peer: a co-author.
        self.is_return = self.mask & ~is_first & (relations == np.roll(relations, 1, axis=1) ^ 1)
        is_equal = self.relation_ids[:, :, None] == self.relation_ids[:, None]
        self.is_repeat = self.mask & np.tril(is_equal, -1).any(2)


def _gather_cues(
    cues: list[dict[int, list[float]]], query_index: np.ndarray, relation_ids: np.ndarray
) -> np.ndarray:
    """Return the row in each query's `cues` for each step's relation, as [row length, paths, MAX_HOPS]."""
    rows = sorted((index << 32 | key, row) for index, table in enumerate(cues) for key, row in table.items())
    keys = np.array([key for key, _ in rows], dtype=np.int64)
    step_index, row_index = find_sorted_matches(keys, pack_pairs(query_index[:, None], relation_ids).ravel())
    gathered = np.zeros((len(CUES) + 1, relation_ids.size))
    gathered[:, step_index] = np.array([row for _, row in rows]).reshape(-1, len(gathered))[row_index].T
    return gathered.reshape(len(gathered), *relation_ids.shape)


def _build_link_features(paths: np.ndarray) -> dict[str, np.ndarray]:
    features = {f"mention is {flag.name}".lower(): paths["stem_flags"] & flag > 0 for flag in LinkFlag}
    for flag in (LinkFlag.FRAGMENT, LinkFlag.INFLECTED, LinkFlag.OUTRANKED):
        features[f"choice is {flag.name}".lower()] = paths["choice_flags"] & flag > 0
    features["mention is not the most salient"] = paths["rank"] > 0
    return features | {"mention length": np.log(paths["stop"] - paths["start"])}


def _build_name_features(steps: _Steps, cues: np.ndarray, name_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return how well each path's relations match the `name_counts` words of its query that name one."""
    support = cues[0]
    step_name_counts = cues[-1]
    features = {f"length {length}": steps.lengths == length for length in range(1, MAX_HOPS + 1)} | {
        "unused names": np.clip(name_counts - (step_name_counts * ~steps.is_repeat).sum(1), 0, MAX_HOPS),
        "unnamed steps": ((1 - support) * steps.mask).sum(1),
        "weakest support": np.where(steps.mask, support, 1).min(1),
        "returns": steps.is_return.sum(1),
        "repeats": steps.is_repeat.sum(1),
        "named repeats": (np.clip(step_name_counts - 1, 0, 1) * steps.is_repeat).sum(1),
        "names by length": np.minimum(name_counts, _MAX_NAME_COUNT) * (steps.lengths - 2),
    }
    for role, has_role in steps.roles.items():
        for cue, values in zip(CUES[:1] if role == "only" else CUES, cues, strict=False):
            features[f"{role} step {cue}"] = (values * has_role).sum(1)
    return features


def _build_slots(graph: Graph, steps: _Steps) -> np.ndarray:
    # Slots follow a relation's name, since its id changes with the graph.
    relation_ids, inverse = np.unique(steps.relation_ids.clip(0), return_inverse=True)
    names = np.array([_hash_text(graph.relations[index]) for index in relation_ids], dtype=np.int64)[inverse]
    directed = names * 2 + steps.is_reversed
    values_by_kind = [
        names * (steps.mask & ~steps.is_repeat),
        directed[:, :1],
        (directed * steps.is_last).sum(1, keepdims=True),
        (directed * steps.roles["middle"]).sum(1, keepdims=True),
        steps.lengths[:, None],
        (steps.is_return @ 2 ** np.arange(MAX_HOPS) + (steps.lengths << MAX_HOPS))[:, None],
    ]
    return np.hstack(
        [(values * _SLOT_KINDS + kind) * (values > 0) for kind, values in enumerate(values_by_kind)]
    )
