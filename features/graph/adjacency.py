"""A graph's edges in both directions, and the walks of up to three steps between given concepts.

A step is an edge with a direction: twice the edge's index, plus 1 if it leads from the tail to the head.

The walks are the entries of the adjacency matrix's powers at the requested pairs. That masked sparse product
iterates over the shorter of each row and column and searches the other, so one hub costs nothing.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import HASH_MULTIPLIER, expand_ranges, find_sorted_matches, mark_run_starts, split_by_total
from .graph import Graph, pack_pairs, unpack_pairs

# For one pair of concepts and one walk length. Only a walk that joins two hubs can exceed it.
MAX_LOOKUPS = 50_000
_BATCH_LOOKUPS = 2**17
_FILTER_SLOTS_PER_KEY = 8
_MAX_HASH_BITS = 27


class Walks(NamedTuple):
    pair_index: np.ndarray
    steps: np.ndarray  # [walks, length]


class Adjacency:
    def __init__(self, graph: Graph) -> None:
        head, tail = unpack_pairs(graph.endpoints)
        keys = np.stack([graph.endpoints, pack_pairs(tail, head)], axis=1).ravel()
        self.steps = np.argsort(keys, kind="stable").astype(np.int32)
        self.keys = keys[self.steps]  # The start and end of each of `steps`, sorted.
        self.offsets = np.searchsorted(self.keys, pack_pairs(np.arange(len(graph.concepts) + 1), 0))
        self.degrees = np.diff(self.offsets)
        # Nearly all lookups miss, and a Bloom filter with one hash rejects most without a search.
        self._hash_bits = min((_FILTER_SLOTS_PER_KEY * len(keys)).bit_length(), _MAX_HASH_BITS)
        self._filter = np.zeros(2**self._hash_bits, dtype=bool)
        self._filter[self._hash_keys(keys)] = True

    @cached_property
    def neighbour_counts(self) -> np.ndarray:
        """These are the degrees with parallel edges counted once."""
        return np.add.reduceat(mark_run_starts(self.keys), self.offsets[:-1], dtype=np.int64)

    def _hash_keys(self, keys: np.ndarray) -> np.ndarray:
        return (keys.view(np.uint64) * HASH_MULTIPLIER >> 64 - self._hash_bits).view(np.int64)

    def find_walks(self, sources: np.ndarray, targets: np.ndarray, length: int) -> Iterator[Walks]:
        """Yield the walks of `length` steps from each of `sources` to its target that repeat no concept.

        All walks of one pair are in one batch. A source must differ from its target.
        """
        if length == 1:
            pair_index, entry = find_sorted_matches(self.keys, pack_pairs(sources, targets))
            yield Walks(pair_index, self.steps[entry, None])
            return
        costs = np.minimum(np.minimum(self.degrees[sources], self.degrees[targets]), MAX_LOOKUPS)
        for batch in split_by_total(costs, _BATCH_LOOKUPS):
            if length == 2:
                pair_index, steps, _ = self._intersect(sources[batch], targets[batch], costs[batch])
                yield Walks(batch[pair_index], steps)
            else:
                for pair_index, steps in self._find_long_walks(sources[batch], targets[batch], costs[batch]):
                    yield Walks(batch[pair_index], steps)

    def _orient(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the end of each pair with the lower degree, its other end, and whether they are swapped."""
        is_swapped = self.degrees[targets] < self.degrees[sources]
        return np.where(is_swapped, targets, sources), np.where(is_swapped, sources, targets), is_swapped

    def _intersect(
        self, sources: np.ndarray, targets: np.ndarray, lookup_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pair index, the two steps and the middle concept of the walks of length 2."""
        near, far, is_swapped = self._orient(sources, targets)
        pair_index, entry = expand_ranges(self.offsets[near], lookup_counts)
        queries = self.keys[entry] + np.repeat((far - near) << 32, lookup_counts)
        candidates = np.flatnonzero(self._filter[self._hash_keys(queries)])
        candidate_index, far_entry = find_sorted_matches(self.keys, queries[candidates])
        match = candidates[candidate_index]
        pair_index = pair_index[match]
        steps = np.stack([self.steps[entry[match]], self.steps[far_entry] ^ 1], axis=1)
        return pair_index, _reverse_walks(steps, is_swapped[pair_index]), unpack_pairs(queries[match])[1]

    def _find_long_walks(
        self, sources: np.ndarray, targets: np.ndarray, neighbour_counts: np.ndarray
    ) -> Iterator[Walks]:
        near, far, is_swapped = self._orient(sources, targets)
        pair_index, entry = expand_ranges(self.offsets[near], neighbour_counts)
        middle = unpack_pairs(self.keys[entry])[1]
        costs = np.minimum(self.degrees[middle], self.degrees[far][pair_index]) * (middle != far[pair_index])
        totals = np.bincount(pair_index, costs, len(near))
        if totals.max(initial=0) > MAX_LOOKUPS:
            costs = _cap_costs(pair_index, costs)
        starts = np.cumsum(neighbour_counts) - neighbour_counts
        for batch in split_by_total(np.minimum(totals, MAX_LOOKUPS), _BATCH_LOOKUPS):
            _, rows = expand_ranges(starts[batch], neighbour_counts[batch])
            match, steps, second_middle = self._intersect(middle[rows], far[pair_index[rows]], costs[rows])
            is_simple = second_middle != near[pair_index[rows[match]]]
            rows = rows[match[is_simple]]
            steps = np.column_stack([self.steps[entry[rows]], steps[is_simple]])
            yield Walks(pair_index[rows], _reverse_walks(steps, is_swapped[pair_index[rows]]))


def _cap_costs(pair_index: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return `costs` cut to a total of `MAX_LOOKUPS` for each pair. The highest are cut first."""
    order = np.argsort(pack_pairs(pair_index, costs), kind="stable")
    spent = np.cumsum(costs[order]) - costs[order]
    spent -= spent[np.searchsorted(pair_index, pair_index)]
    capped = np.empty_like(costs)
    capped[order] = np.clip(MAX_LOOKUPS - spent, 0, costs[order])
    return capped


def _reverse_walks(steps: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[:, None], steps[:, ::-1] ^ 1, steps)
