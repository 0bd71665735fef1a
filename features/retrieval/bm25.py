"""Batched BM25. rank_bm25 fits the statistics, and sparse products do the scoring."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from rank_bm25 import BM25Okapi
from scipy.sparse import csr_array

from ..graph.arrays import find_sorted_matches
from .document_groups import DocumentGroups

Terms = Sequence[str]

# Replaces a weight of zero, so that a score of zero always means that no term matches.
_EPSILON = 1e-300
_MAX_BATCH_SCORES = 2**21
_BLOCKS_PER_RESULT = 10
_THREAD_COUNT = min(os.cpu_count() or 1, 8)


class Bm25:
    def __init__(self, documents: Sequence[Terms]) -> None:
        self.document_count = len(documents)
        self._vocabulary = {term: index for index, term in enumerate(sorted(set().union(*documents)))}
        if not self._vocabulary:
            return
        okapi = BM25Okapi(documents)
        counts = self._count_terms(documents)
        weights = counts.copy()
        lengths = np.repeat(okapi.doc_len, np.diff(weights.indptr)) / okapi.avgdl
        idf = np.array([okapi.idf[term] for term in self._vocabulary])[weights.indices]
        saturation = weights.data + okapi.k1 * (1 - okapi.b + okapi.b * lengths)
        weights.data = idf * weights.data * (okapi.k1 + 1) / saturation
        weights.data[weights.data == 0] = _EPSILON
        self._weights = weights.T.tocsr()  # [terms, documents]
        # Okapi's weights can be negative in a corpus of very few documents.
        self._has_positive_weights = bool(weights.data.min() > 0)
        self._groups = DocumentGroups.build(counts, weights) if self._has_positive_weights else None

    def _count_terms(self, texts: Sequence[Terms]) -> csr_array:
        vocabulary = self._vocabulary
        rows = [[vocabulary[term] for term in text if term in vocabulary] for text in texts]
        columns = np.array([column for row in rows for column in row], dtype=np.int32)
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        counts = csr_array((np.ones(len(columns)), columns, offsets), shape=(len(texts), len(vocabulary)))
        counts.sum_duplicates()
        return counts

    def search(
        self,
        stems: Sequence[Terms],
        choices: Sequence[Terms],
        stem_indices: np.ndarray,
        k: int,
        excluded: Sequence[Sequence[int]] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the top `k` documents, padded with -1, and their scores for each stem-plus-choice query.

        The sorted `stem_indices` maps `choices` to `stems`, and `excluded` lists the documents to skip for
        each stem. A document must share a term with the query. Ties go to the lower document index.
        """
        documents = np.full((len(choices), k), -1)
        scores = np.zeros((len(choices), k))
        if not self._vocabulary or not k:
            return documents, scores
        stem_counts = self._count_terms(stems)
        choice_counts = self._count_terms(choices)
        groups = self._groups
        # A batch holds a score for each document or group, and the postings of its terms.
        posting_counts = np.diff((groups.rare_weights if groups else self._weights).indptr)
        width = len(groups.sizes) if groups else self.document_count
        choice_costs = choice_counts.astype(bool) @ posting_counts
        stem_costs = stem_counts.astype(bool) @ posting_counts + width
        if groups:
            stem_costs *= np.bincount(stem_indices, minlength=len(stems))
        costs = np.cumsum(stem_costs + np.bincount(stem_indices, choice_costs, len(stems)))
        bounds = [*np.flatnonzero(np.diff(costs // _MAX_BATCH_SCORES, prepend=-1)), len(stems)]

        def search_batch(start: int, stop: int) -> None:
            first, last = np.searchsorted(stem_indices, [start, stop])
            find_candidates = groups.find_candidates if groups else self._find_candidates
            query, document, score = find_candidates(
                stem_counts[start:stop],
                choice_counts[first:last],
                stem_indices[first:last] - start,
                k,
                excluded[start:stop] if excluded else [()] * (stop - start),
            )
            order = np.lexsort((document, -score, query))
            query = query[order]
            rank = np.arange(len(query)) - np.searchsorted(query, query)
            is_top = rank < k
            documents[first + query[is_top], rank[is_top]] = document[order[is_top]]
            scores[first + query[is_top], rank[is_top]] = score[order[is_top]]

        # SciPy and NumPy release the GIL, and the batches write to disjoint rows.
        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            list(executor.map(search_batch, bounds[:-1], bounds[1:]))
        return documents, scores

    def _compute_dense_scores(self, counts: csr_array) -> np.ndarray:
        """Return `counts @ weights` as a dense array. Summing the terms' rows is faster than that product."""
        rows: Any = self._weights[counts.indices]
        rows.data *= np.repeat(counts.data, np.diff(rows.indptr))
        rows_by_text = rows.data, rows.indices, rows.indptr[counts.indptr]
        return csr_array(rows_by_text, shape=(len(counts.indptr) - 1, self.document_count)).toarray()

    def _find_candidates(
        self,
        stems: csr_array,
        choices: csr_array,
        stem_indices: np.ndarray,
        k: int,
        excluded: Sequence[Sequence[int]],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (query, document, score) for a superset of each query's top `k` documents.

        A choice only adds to a score, so a top document is in its stem's top `k` or has a term of the choice.
        """
        document_count = self.document_count
        # The score is a sum over terms, so a stem is scored once for all its choices.
        stem_scores = self._compute_dense_scores(stems)
        for row, excluded_indices in enumerate(excluded):
            stem_scores[row, list(excluded_indices)] = -np.inf
        choice_scores: Any = choices @ self._weights
        if self._has_positive_weights:
            # The k-th highest block maximum is a tight lower bound of the k-th highest score, which NumPy
            # is very slow to select on some CPUs.
            starts = np.arange(0, document_count, max(document_count // (_BLOCKS_PER_RESULT * k), 1))
            maxima = np.sort(np.maximum.reduceat(stem_scores, starts, axis=1), axis=1)
            threshold = np.maximum(maxima[:, max(len(starts) - k, 0)], _EPSILON)
            is_top = stem_scores >= threshold[:, None]
        else:
            threshold = np.full(len(stem_scores), np.finfo(float).min)
            is_top = stem_scores != 0
        top_stem, top_document = np.divmod(np.flatnonzero(is_top), document_count)
        counts = np.diff(choice_scores.indptr)
        flat_indices = np.repeat(stem_indices * document_count, counts) + choice_scores.indices
        score = stem_scores.take(flat_indices) + choice_scores.data
        selected = np.flatnonzero(score >= np.repeat(threshold[stem_indices], counts))
        query = np.searchsorted(choice_scores.indptr, selected, side="right") - 1
        matched = query, choice_scores.indices[selected], score[selected]

        # Add the stem's top documents that have no term of the choice. The others exceed the threshold.
        query, index = find_sorted_matches(top_stem, stem_indices)
        matched_keys = matched[0] * document_count + matched[1]
        is_new = ~np.isin(query * document_count + top_document[index], matched_keys)
        index = index[is_new]
        unmatched = query[is_new], top_document[index], stem_scores[top_stem[index], top_document[index]]
        query, document, score = map(np.concatenate, zip(matched, unmatched, strict=True))
        is_allowed = score > -np.inf
        return query[is_allowed], document[is_allowed], score[is_allowed]
