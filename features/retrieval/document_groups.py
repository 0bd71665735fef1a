"""Exact pruning of BM25 for templated documents, most of which differ only in their rare terms.

Documents with equal frequent terms and an equal length get an equal score from those terms. So a query
scores each such group once, and single documents only where they have one of its rare terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

# The times for a query to score one group and one rare posting. Scoring one document, ungrouped, takes 1.
_GROUP_COST = 20
_POSTING_COST = 30
_MIN_DOCUMENT_COUNT = 2048
_TOLERANCE = 1e-9  # Scores this close may differ by rounding alone.


@dataclass(frozen=True)
class DocumentGroups:
    weights: csr_array  # [documents, terms]
    group_ids: np.ndarray  # Of each document.
    members: np.ndarray  # The documents, by group and then by index.
    sizes: np.ndarray
    frequent_weights: csr_array  # [terms, groups]
    rare_weights: csr_array  # [terms, documents]

    @classmethod
    def build(cls, counts: csr_array, weights: csr_array) -> DocumentGroups | None:
        """Group the rows of `counts` and their positive `weights`, or return None if that saves no time."""
        document_count = len(counts.indptr) - 1
        if document_count < _MIN_DOCUMENT_COUNT:
            return None
        frequencies = np.bincount(counts.indices)
        # Sums of random 64-bit keys identify a document's length and frequent terms.
        keys = np.random.default_rng(0).integers(2**64, size=len(frequencies), dtype=np.uint64)
        integer_counts = counts.astype(np.uint64)
        best = None
        # Queries resemble documents, so a term is in a query with the probability frequency / document_count.
        best_cost = document_count + np.square(frequencies).sum() / document_count
        for exponent in range(document_count.bit_length()):
            is_frequent = frequencies > 2**exponent
            hashes = integer_counts @ np.where(is_frequent, keys, np.uint64(1))
            posting_count = np.square(frequencies[~is_frequent]).sum() / document_count
            cost = _GROUP_COST * len(np.unique(hashes)) + _POSTING_COST * posting_count
            if cost < best_cost:
                best, best_cost = (is_frequent, hashes), cost
        if best is None:
            return None
        is_frequent, hashes = best
        _, representatives, group_ids = np.unique(hashes, return_index=True, return_inverse=True)
        parts = weights[representatives] * is_frequent, weights * ~is_frequent
        frequent_weights, rare_weights = (csr_array(part.T) for part in parts)
        frequent_weights.eliminate_zeros()
        rare_weights.eliminate_zeros()
        members = np.argsort(group_ids, kind="stable")
        return cls(weights, group_ids, members, np.bincount(group_ids), frequent_weights, rare_weights)

    def find_candidates(
        self,
        stems: csr_array,
        choices: csr_array,
        stem_indices: np.ndarray,
        k: int,
        excluded: Sequence[Sequence[int]],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (query, document, score) for a superset of each query's top `k` documents."""
        document_count = len(self.group_ids)
        stem_rows = stems[stem_indices]
        queries = stem_rows + choices
        group_scores: Any = (queries @ self.frequent_weights).toarray()
        excluded_counts = np.array([*map(len, excluded)])
        limits = k + excluded_counts[stem_indices]  # Of this many documents, k are not excluded.
        parts = (
            self._find_members(group_scores, limits),
            self._find_rare_matches(queries, group_scores, limits),
        )
        keys = np.unique(np.concatenate([query * document_count + document for query, document in parts]))
        query, document = np.divmod(keys, document_count)
        excluded_keys = np.repeat(np.arange(len(excluded)) * document_count, excluded_counts)
        excluded_keys += np.fromiter(chain.from_iterable(excluded), np.int64)
        is_allowed = ~np.isin(stem_indices[query] * document_count + document, excluded_keys)
        query, document = query[is_allowed], document[is_allowed]
        # Summing in the order of the ungrouped search makes rounding break ties as it does there.
        weights = self.weights[document]
        ones = np.ones(len(self.rare_weights.indptr) - 1)
        return query, document, (stem_rows[query] * weights) @ ones + (choices[query] * weights) @ ones

    def _find_members(self, group_scores: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (query, document) for the first members of the best groups, which hold `limits` in all."""
        order = np.argsort(-group_scores, axis=1)[:, : limits.max()]
        is_needed = np.cumsum(self.sizes[order], axis=1) - self.sizes[order] < limits[:, None]
        thresholds = np.where(is_needed, np.take_along_axis(group_scores, order, axis=1), np.inf).min(axis=1)
        query, group = np.nonzero((group_scores >= thresholds[:, None] - _TOLERANCE) & (group_scores > 0))
        counts = np.minimum(self.sizes[group], limits[query])
        starts = (np.cumsum(self.sizes) - self.sizes)[group] - (np.cumsum(counts) - counts)
        return np.repeat(query, counts), self.members[np.repeat(starts, counts) + np.arange(counts.sum())]

    def _find_rare_matches(
        self, queries: csr_array, group_scores: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (query, document) for the `limits` best documents that have a rare term of the query."""
        matches: Any = queries @ self.rare_weights
        counts = np.diff(matches.indptr)
        query = np.repeat(np.arange(len(counts)), counts)
        scores = matches.data + group_scores[query, self.group_ids[matches.indices]]
        # One sort of these keys orders each query's matches by descending score.
        keys = query - scores / (scores.max(initial=0) + 1)
        last_indices = matches.indptr[:-1] + np.minimum(limits, counts) - 1
        is_top = keys <= np.sort(keys)[last_indices[query]] + _TOLERANCE
        return query[is_top], matches.indices[is_top]
