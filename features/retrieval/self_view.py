"""The self view: the most informative edge for a question and a choice (MVP-Tuning, section 4.1).

Remaining ties go to the lowest edge index, which is the first alphabetically by head, tail and relation.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ..graph.arrays import argmin_by_group, expand_ranges, find_sorted_matches, split_by_total
from ..graph.graph import Graph, pack_pairs
from .linked_batch import LinkedBatch

# `longest` tries every pair of concepts. `relevant` does too, and prefers a relation that the question
# names. `paper` keeps only the longest concept on each side.
SelfViewRule = Literal["relevant", "longest", "paper"]

_CONCEPT_PAIR_BATCH_SIZE = 2**21


def select_self_view_edges(graph: Graph, batch: LinkedBatch) -> np.ndarray:
    """Return the edge index of each choice's self view, or -1."""
    edges = np.full(len(batch.stem_indices), -1)
    choice, edge = find_best_connecting_edges(graph, batch)
    edges[choice] = edge

    unconnected = batch.choice_mentions.filter(edges[batch.choice_mentions.text_index] < 0)
    unconnected = unconnected.filter(graph.get_outgoing_ranges(unconnected.concept)[1] > 0).select_best()
    concepts, inverse = np.unique(unconnected.concept, return_inverse=True)
    concept_index, edge, score = _score_outgoing_edges(graph, concepts)
    mention, candidate = find_sorted_matches(concept_index, inverse)
    choice = unconnected.text_index[mention]
    relevance = batch.count_name_matches(choice, graph.relation_ids[edge[candidate]])
    best = argmin_by_group(choice, -relevance, -score[candidate], edge[candidate])
    edges[choice[best]] = edge[candidate[best]]
    return edges


def iter_mention_pairs(batch: LinkedBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of each stem mention and choice mention of one question, in one or more parts."""
    stem = batch.stem_indices[batch.choice_mentions.text_index]
    starts = np.searchsorted(batch.stem_mentions.text_index, stem)
    counts = np.searchsorted(batch.stem_mentions.text_index, stem, side="right") - starts
    for part in split_by_total(counts, _CONCEPT_PAIR_BATCH_SIZE):
        part_index, stem_mention = expand_ranges(starts[part], counts[part])
        yield stem_mention, part[part_index]


def find_best_connecting_edges(graph: Graph, batch: LinkedBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the choices that an edge connects to their stem, in either direction, and the best edges."""
    matches = []
    for stem_mention, choice_mention in iter_mention_pairs(batch):
        stem_concept = batch.stem_mentions.concept[stem_mention]
        choice_concept = batch.choice_mentions.concept[choice_mention]
        for endpoints in (pack_pairs(stem_concept, choice_concept), pack_pairs(choice_concept, stem_concept)):
            pair, edge = find_sorted_matches(graph.endpoints, endpoints)
            matches.append((batch.choice_mentions.text_index[choice_mention[pair]], edge))
    choice, edge = map(np.concatenate, zip(*matches, strict=True))
    relevance = batch.count_name_matches(choice, graph.relation_ids[edge])
    best = argmin_by_group(choice, -relevance, -graph.count_edge_characters(edge), -graph.weights[edge], edge)
    return choice[best], edge[best]


def _score_outgoing_edges(graph: Graph, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the concept index, the best edge and its score for each relation of each of `concepts`.

    The score is weight x N / N_r, where N_r of the concept's N edges have the relation.
    """
    starts, degrees = graph.get_outgoing_ranges(concepts)
    concept_index, edge = expand_ranges(starts, degrees)
    group_keys = pack_pairs(concept_index, graph.relation_ids[edge])
    _, group, group_sizes = np.unique(group_keys, return_inverse=True, return_counts=True)
    # Rounding makes 0.3 / 3 tie with 0.1 / 1.
    score = np.round(graph.weights[edge] * degrees[concept_index] / group_sizes[group], 9)
    best = argmin_by_group(group, -score, edge)
    return concept_index[best], edge[best], score[best]
