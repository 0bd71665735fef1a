"""The path scorer's weights, and the arithmetic from a design to each choice's score."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...features.graph.arrays import find_sorted_matches
from .design import Design

# A sequence with more walks scores higher, so deleting an edge of any walk lowers its choice's score.
_WALK_COUNT_EXPONENT = 0.25
# Where a link is doubtful. Training questions may show no such case, and these are then the weights.
_INITIAL_GENERAL_WEIGHTS = {
    "mention is name": 1.0,
    "mention is stop_words": -2.0,
    "mention is nested": -3.0,
    "mention is fragment": -3.0,
    "mention is inflected": -1.0,
    "mention is outranked": -1.0,
    "mention is not the most salient": -2.0,
    "mention names a relation": -3.0,
    "choice is fragment": -3.0,
    "choice is inflected": -1.0,
    "choice is outranked": -2.0,
}


@dataclass(frozen=True)
class PathWeights:
    general: dict[str, float] = field(default_factory=_INITIAL_GENERAL_WEIGHTS.copy)
    terms: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # Sorted, as `slots` is.
    slots: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    lexical: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # [terms, slots]
    none_score: float = 8.0  # That of "none of these", which only fitting reads.

    def score_paths(self, design: Design) -> np.ndarray:
        general = sum(self.general.get(name, 0.0) * values for name, values in design.general.items())
        # Only the rows of the design's terms, so that one question's cost is independent of the model's size.
        _, rows = find_sorted_matches(self.terms, np.unique(design.terms))
        return general + LexicalMap(design, self.terms[rows], self.slots, np.float64).apply(
            self.lexical[rows]
        )

    def add_scaled(self, other: PathWeights, scale: float) -> PathWeights:
        """Return the weights whose path scores are those of these plus `scale` times those of `other`."""
        terms = np.union1d(self.terms, other.terms)
        slots = np.union1d(self.slots, other.slots)
        lexical = np.zeros((len(terms), len(slots)), np.float32)
        general: dict[str, float] = {}
        for part, factor in ((self, 1.0), (other, scale)):
            lexical[np.ix_(terms.searchsorted(part.terms), slots.searchsorted(part.slots))] += (
                factor * part.lexical
            )
            general |= {name: general.get(name, 0.0) + factor * value for name, value in part.general.items()}
        return PathWeights(general, terms, slots, lexical, self.none_score)


class LexicalMap:
    """The linear map from lexical weights, [terms, slots], to the scores of the paths of `design`."""

    def __init__(self, design: Design, terms: np.ndarray, slots: np.ndarray, dtype: type) -> None:
        query_count = len(design.query_question)
        self._shape = query_count, len(slots)
        is_known = np.isin(design.terms, terms)
        coordinates = design.term_query[is_known], terms.searchsorted(design.terms[is_known])
        self._queries = csr_array(
            (design.term_values[is_known], coordinates), (query_count, len(terms)), dtype
        )
        path_index, slot_index = np.nonzero(np.isin(design.slots, slots))
        cells = design.query_index[path_index] * len(slots) + slots.searchsorted(
            design.slots[path_index, slot_index]
        )
        shape = len(design.paths), query_count * len(slots)
        self._cells = csr_array((np.ones(len(cells)), (path_index, cells)), shape, dtype)

    def apply(self, weights: np.ndarray) -> np.ndarray:
        return self._cells @ (self._queries @ weights).ravel()

    def apply_transposed(self, path_values: np.ndarray) -> np.ndarray:
        return self._queries.T @ (self._cells.T @ path_values).reshape(self._shape)


class ChoiceScores(NamedTuple):
    scores: np.ndarray  # [questions, max choices], padded with -inf.
    derivatives: np.ndarray  # Of its choice's score, by each path's score.
    contributions: np.ndarray  # Of each path. Those of a choice sum to its score.


def pool_path_scores(design: Design, path_scores: np.ndarray) -> ChoiceScores:
    """Score each choice as the sum over the question's mentions of log(1 + sum of exp(path score)).

    So a choice with no path scores 0, every path raises a score, and two mentions' evidence adds up.
    """
    group = design.group_index
    logits = path_scores + _WALK_COUNT_EXPONENT * np.log(design.paths["walk_count"])
    maxima = np.full(len(design.group_choice), -np.inf)
    np.maximum.at(maxima, group, logits)
    exponentials = np.exp(logits - maxima[group])
    sums = np.bincount(group, exponentials, len(maxima))
    shares = exponentials / sums[group]
    group_scores = np.logaddexp(0, maxima + np.log(sums))
    scores = np.bincount(design.group_choice, group_scores, design.choice_mask.size)
    padded = np.where(design.choice_mask, scores.reshape(design.choice_mask.shape), -np.inf)
    return ChoiceScores(padded, shares * -np.expm1(-group_scores)[group], shares * group_scores[group])
