"""Batched extraction of DRAGON's subgraph for question-choice pairs.

A subgraph is induced by the linked concepts and the common neighbours of any two, pruned by relevance.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..graph.arrays import expand_ranges, mark_run_starts
from ..graph.graph import Graph, pack_pairs, unpack_pairs
from ..graph.relations import split_relation_name

# Maps texts to unit vectors.
EmbedFunction = Callable[[Sequence[str]], np.ndarray]
# The kinds of node. The model adds a context node, of kind 0.
CHOICE, QUESTION, SCENE, OTHER = range(1, 5)

# DRAGON's 17 relations, each with the ConceptNet relations that merge into it. A minus reverses the edge.
_RELATION_GROUPS = {
    "antonym": "distinctfrom",
    "at location": "locatednear",
    "capable of": "",
    "causes": "causesdesire -motivatedbygoal",
    "created by": "",
    "is a": "instanceof definedas",
    "desires": "",
    "has subevent": "hasfirstsubevent haslastsubevent hasprerequisite entails mannerof",
    "part of": "-hasa",
    "has context": "",
    "has property": "",
    "made of": "",
    "not capable of": "",
    "not desires": "",
    "receives action": "",
    "related to": "similarto synonym",
    "used for": "",
}
_MERGE_TARGETS = {
    source.lstrip("-"): (name, source.startswith("-"))
    for name, sources in _RELATION_GROUPS.items()
    for source in (name.replace(" ", ""), *sources.split())
}
_STEM_BATCH_SIZE = 32
_PAIR_BATCH_SIZE = 256


def merge_relations(graph: Graph) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the merged relation names, and the merged id and reversal flag of each relation of `graph`.

    ConceptNet's other relations, such as FormOf, get the id -1. Those of any other graph are retained.
    """
    targets = [
        _MERGE_TARGETS.get(name.replace(" ", ""), ("" if graph.from_conceptnet else name, False))
        for name in map(split_relation_name, graph.relations)
    ]
    ids = {name: index for index, name in enumerate(sorted({name for name, _ in targets if name}))}
    is_reversed = np.array([flag for _, flag in targets])
    return [*ids], np.array([ids.get(name, -1) for name, _ in targets]), is_reversed


class Nodes(NamedTuple):
    """The nodes of a batch of subgraphs, sorted by pair and then by concept."""

    pair: np.ndarray
    concept: np.ndarray
    kind: np.ndarray


class SubgraphFinder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        concept_count = len(graph.concepts)
        _, merged_ids, is_reversed = merge_relations(graph)
        head, tail = unpack_pairs(graph.endpoints)
        head, tail = np.where(is_reversed[graph.relation_ids], (tail, head), (head, tail))
        edges = np.stack([head, merged_ids[graph.relation_ids], tail])
        edges = edges[:, edges[1] >= 0]
        row, column = np.concatenate([edges[::2], edges[::-2]], axis=1)
        self._adjacency = csr_array((np.ones(len(row), np.int16), (row, column)), shape=(concept_count,) * 2)
        self._adjacency.data[:] = 1

        # An edge's source is its endpoint of lower degree, so that a hub's many edges are never traversed.
        degree = np.diff(self._adjacency.indptr)
        is_forward = degree[edges[0]] <= degree[edges[2]]
        source, target = np.where(is_forward, edges[::2], edges[::-2])
        keys = pack_pairs(source, target), edges[1] * 2 + is_forward
        order = np.lexsort(keys[::-1])
        order = order[mark_run_starts(*(key[order] for key in keys))]
        self._targets = target[order]
        self._relations = edges[1, order]
        self._is_forward = is_forward[order]
        self._edge_counts = np.bincount(source[order], minlength=concept_count)
        self._offsets = np.cumsum(self._edge_counts) - self._edge_counts

    def find_subgraphs(
        self,
        stems: Sequence[str],
        choices: Sequence[str],
        stem_indices: np.ndarray,
        capacities: np.ndarray,
        embed: EmbedFunction,
    ) -> tuple[Nodes, np.ndarray, np.ndarray]:
        """Return the nodes, each edge's pair, and the [E, 3] edges, with node indices local to their pair.

        The sorted `stem_indices` maps `choices` to `stems`. `capacities` has each pair's maximum node count.
        """
        nodes = self._find_candidates(self._link_texts(stems), self._link_texts(choices), stem_indices)
        starts = np.searchsorted(nodes.pair, np.arange(len(choices) + 1))
        oversized: list[int] = np.flatnonzero(np.diff(starts) > capacities).tolist()
        if oversized:
            is_selected = ~np.isin(nodes.pair, oversized)
            concepts = np.unique(nodes.concept[~is_selected])
            texts = [text for pair in oversized for text in (stems[int(stem_indices[pair])], choices[pair])]
            vectors = embed([*self.graph.concepts.take(concepts).to_pylist(), *texts])
            queries = vectors[len(concepts) :: 2] + vectors[len(concepts) + 1 :: 2]
            vector_rows = np.searchsorted(concepts, nodes.concept)
            for pair, query in zip(oversized, queries, strict=True):
                span = slice(starts[pair], starts[pair + 1])
                # A matrix product's rounding would depend on the row's position.
                relevance = np.einsum("nd,d->n", vectors[vector_rows[span]], query)
                ranking = np.lexsort((-relevance, nodes.kind[span]))
                is_selected[span.start + ranking[: capacities[pair]]] = True
            nodes = Nodes(*(column[is_selected] for column in nodes))
        return nodes, *self._find_edges(nodes, len(choices))

    def _link_texts(self, texts: Sequence[str]) -> csr_array:
        """Return a binary [texts, concepts] matrix of the mentions in `texts`."""
        mentions = self.graph.linker.link(texts)
        ones = np.ones(len(mentions.concept), np.int16)
        return csr_array((ones, mentions), shape=(len(texts), len(self._offsets)))

    def _find_candidates(self, stem_mentions: Any, choice_mentions: Any, stem_indices: np.ndarray) -> Nodes:
        question_mentions = stem_mentions[stem_indices]
        # Count the linked concepts adjacent to each concept. Those in both stem and choice count once.
        choice_counts = (choice_mentions - choice_mentions.multiply(question_mentions)) @ self._adjacency
        key_chunks = [pack_pairs(*choice_mentions.nonzero()) * 8 + CHOICE]
        key_chunks.append(pack_pairs(*question_mentions.nonzero()) * 8 + QUESTION)
        is_stem_neighbour = np.zeros((_STEM_BATCH_SIZE, len(self._offsets)), dtype=bool)
        for start in range(0, stem_mentions.shape[0], _STEM_BATCH_SIZE):
            first, last = np.searchsorted(stem_indices, [start, start + _STEM_BATCH_SIZE])
            stem_counts = stem_mentions[start : start + _STEM_BATCH_SIZE] @ self._adjacency
            stem = stem_indices[first:last] - start
            counts = choice_counts[first:last].tocoo()
            is_stem_neighbour[cells := stem_counts.nonzero()] = True
            is_common = (counts.data > 1) | is_stem_neighbour[stem[counts.row], counts.col]
            is_stem_neighbour[cells] = False
            stem_counts.data -= 1
            stem_counts.eliminate_zeros()
            for pair, concept in (counts.row[is_common], counts.col[is_common]), stem_counts[stem].nonzero():
                key_chunks.append(pack_pairs(first + pair, concept) * 8 + OTHER)
        keys = np.sort(np.concatenate(key_chunks))
        keys = keys[mark_run_starts(keys >> 3)]
        return Nodes(*unpack_pairs(keys >> 3), keys & 7)

    def _find_edges(self, nodes: Nodes, pair_count: int) -> tuple[np.ndarray, np.ndarray]:
        position = np.arange(len(nodes.pair)) - np.searchsorted(nodes.pair, np.arange(pair_count))[nodes.pair]
        column = np.zeros(len(self._offsets), dtype=np.int32)  # In `node_table`, or 0 outside the batch.
        chunks = [np.zeros((2, 0), dtype=np.int64)]
        batch_starts = np.searchsorted(nodes.pair, range(0, pair_count + _PAIR_BATCH_SIZE, _PAIR_BATCH_SIZE))
        for first, last in pairwise(batch_starts):
            pair = nodes.pair[first:last] % _PAIR_BATCH_SIZE
            concepts = np.unique(nodes.concept[first:last])
            column[concepts] = np.arange(len(concepts)) + 1
            source, entry = expand_ranges(self._offsets[concepts], self._edge_counts[concepts])
            entry = entry[is_in_batch := column[self._targets[entry]] > 0]
            counts = np.bincount(source[is_in_batch], minlength=len(concepts))
            concept_index = column[nodes.concept[first:last]] - 1
            node, edge = expand_ranges((np.cumsum(counts) - counts)[concept_index], counts[concept_index])
            node_table = np.zeros((_PAIR_BATCH_SIZE, len(concepts) + 1), dtype=np.int16)
            node_table[pair, concept_index + 1] = position[first:last] + 1
            target = node_table.take((pair * node_table.shape[1])[node] + column[self._targets[entry]][edge])
            hit = np.flatnonzero(target)
            chunks.append(np.stack([first + node[hit], entry[edge[hit]] << 16 | target[hit] - 1]))
            column[concepts] = 0
        node, packed = np.concatenate(chunks, axis=1)
        entry = packed >> 16
        endpoints = position[node], packed & 0xFFFF
        head, tail = np.where(self._is_forward[entry], endpoints, endpoints[::-1])
        return nodes.pair[node], np.stack([head, self._relations[entry], tail], axis=1, dtype=np.int32)
