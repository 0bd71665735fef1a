"""The graph's answer to one question: each choice's score, the paths behind it, and whether to abstain."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...features.graph.graph import Triple

MAX_EVIDENCE_PATHS = 5  # For each choice.


class WeightedPath(NamedTuple):
    weight: float  # Its part of its choice's score.
    edges: tuple[Triple, ...]  # In order from the question to the choice. Each keeps its own direction.
    concepts: tuple[str, ...]  # In that order, with both ends.


@dataclass(frozen=True)
class GraphEvidence:
    scores: Sequence[float]  # They are added to the text model's logits.
    paths: Sequence[Sequence[WeightedPath]]  # Of each choice, the heaviest first.
    unanswerable_probability: float = 0.0
    abstained: bool = False
    fallback: str | None = None  # Why only the text model answered: no_entity or no_path.

    @classmethod
    def build_empty(cls, choice_count: int) -> GraphEvidence:
        """Return the evidence of a model that has no path scorer."""
        return cls([0.0] * choice_count, [()] * choice_count)

    def scale(self, factor: float) -> GraphEvidence:
        paths = [[path._replace(weight=factor * path.weight) for path in paths] for paths in self.paths]
        return replace(self, scores=[factor * score for score in self.scores], paths=paths)

    def to_json(self) -> dict[str, Any]:
        return {
            "abstained": self.abstained,
            "unanswerable_probability": self.unanswerable_probability,
            "fallback": self.fallback,
            "graph_scores": [*self.scores],
            "evidence": [
                [
                    {"weight": weight, "edges": [*map(list, edges)], "concepts": [*concepts]}
                    for weight, edges, concepts in paths
                ]
                for paths in self.paths
            ],
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> GraphEvidence | None:
        """Return the evidence in the prediction `record`, or None if its model has no path scorer."""
        if not (record.get("fallback") or any(record.get("evidence", ()))):
            return None
        paths = [
            [
                WeightedPath(
                    path["weight"], tuple(Triple(*edge) for edge in path["edges"]), tuple(path["concepts"])
                )
                for path in choice
            ]
            for choice in record["evidence"]
        ]
        return cls(
            record["graph_scores"],
            paths,
            record["unanswerable_probability"],
            record["abstained"],
            record["fallback"],
        )


def merge_evidence(members: Sequence[GraphEvidence | None], weights: Sequence[float]) -> GraphEvidence | None:
    """Return the mean of those of an ensemble's `members` that have evidence, by their `weights`."""
    pairs = [(member, weight) for member, weight in zip(members, weights, strict=True) if member]
    if not pairs:
        return None
    total = sum(weight for _, weight in pairs)
    scores = []
    paths = []
    for choice in range(len(pairs[0][0].scores)):
        scores.append(sum(member.scores[choice] * weight for member, weight in pairs))
        path_weights = defaultdict(float)
        for member, weight in pairs:
            for path in member.paths[choice]:
                path_weights[path.edges, path.concepts] += path.weight * weight
        merged = sorted((WeightedPath(weight, *path) for path, weight in path_weights.items()), reverse=True)
        paths.append(merged[:MAX_EVIDENCE_PATHS])
    return GraphEvidence(
        scores,
        paths,
        min(sum(member.unanswerable_probability * weight for member, weight in pairs) / total, 1.0),
        sum(weight for member, weight in pairs if member.abstained) > total / 2,
        None if any(paths) else pairs[0][0].fallback,
    )
