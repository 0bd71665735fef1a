"""Vectorised operations on ragged lists that are stored as flat arrays."""

from typing import Any

import numpy as np
import pyarrow.compute

# Arrow generates this module's functions at import time, so a type checker cannot see them.
pc: Any = pyarrow.compute
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio.


def expand_ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range index and the value of each element of the ranges `starts : starts + counts`."""
    range_index = np.repeat(np.arange(len(counts)), counts)
    return range_index, np.arange(len(range_index)) + (starts - (np.cumsum(counts) - counts))[range_index]


def find_sorted_matches(keys: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the query index and the key index of each match of `queries` in the sorted `keys`."""
    # Searching in sorted order avoids CPU cache misses.
    order = np.argsort(queries)
    starts = np.empty(len(queries), dtype=np.int64)
    starts[order] = np.searchsorted(keys, queries[order])
    # Most queries have no match, and need no second search.
    hits = np.flatnonzero(starts < len(keys))
    hits = hits[keys[starts[hits]] == queries[hits]]
    starts = starts[hits]
    hit_index, key_index = expand_ranges(starts, np.searchsorted(keys, queries[hits], side="right") - starts)
    return hits[hit_index], key_index


def split_by_total(costs: np.ndarray, batch_total: int) -> list[np.ndarray]:
    """Split the indices of `costs` into one or more consecutive batches that sum to about `batch_total`."""
    return np.split(np.arange(len(costs)), np.flatnonzero(np.diff(np.cumsum(costs) // batch_total)) + 1)


def rank_within_groups(groups: np.ndarray) -> np.ndarray:
    """Return each row's index within its group. `groups` must be sorted."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def mark_run_starts(*columns: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that differ from the previous row in any of `columns`."""
    mask = np.ones(len(columns[0]), dtype=bool)
    mask[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return mask


def argmin_by_group(groups: np.ndarray, *sort_keys: np.ndarray) -> np.ndarray:
    """Return the index of the minimum row of each of `groups`, comparing `sort_keys` lexicographically."""
    order = np.lexsort((*reversed(sort_keys), groups))
    return order[mark_run_starts(groups[order])]
