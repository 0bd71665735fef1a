"""A fitted path scorer, its files, and its evidence for questions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from ...features.graph.arrays import rank_within_groups
from ...features.graph.graph import Graph, Triple
from ...features.retrieval.relation_paths import PairLinks, get_path_triples
from ...infra.files import check_format
from ...infra.schema import Schema
from .abstention import Abstention
from .design import build_design
from .evidence import MAX_EVIDENCE_PATHS, GraphEvidence, WeightedPath
from .weights import PathWeights, pool_path_scores
from .word_alignment import WordAligner

FORMAT = 1
METADATA_FILE = "path_scorer.json"
_TENSOR_FILE = "path_scorer.safetensors"
# A path is listed if it has this share of its choice's heaviest path.
_MIN_EVIDENCE_SHARE = 0.05
_BATCH_SIZE = 512

_ABSTENTION_SCHEMA = Schema(
    Abstention, {"intercept": "intercept", "slope": "slope", "threshold": "threshold"}
)


@dataclass(frozen=True)
class PathScorer:
    weights: PathWeights
    abstention: Abstention
    relations: list[str]  # Of the graph that it was fitted on. Any other is scored by its name alone.
    graph_weight: float = 1.0  # The factor of its scores in the model's logits.
    view_weights: dict[str, float] = field(default_factory=dict)  # Those of the view features, by name.

    def explain(
        self, graph: Graph, aligner: WordAligner, stems: Sequence[str], links: Sequence[Sequence[PairLinks]]
    ) -> list[GraphEvidence]:
        """Return the evidence for each question, from its stem and from its choices' `links` in `graph`."""
        batches = (slice(start, start + _BATCH_SIZE) for start in range(0, len(stems), _BATCH_SIZE))
        items = (
            item
            for batch in batches
            for item in self._explain_batch(graph, aligner, stems[batch], links[batch])
        )
        return [item.scale(self.graph_weight) for item in items]

    def _explain_batch(
        self, graph: Graph, aligner: WordAligner, stems: Sequence[str], links: Sequence[Sequence[PairLinks]]
    ) -> list[GraphEvidence]:
        design = build_design(graph, aligner, stems, links)
        scores, _, contributions = pool_path_scores(design, self.weights.score_paths(design))
        choice = design.group_choice[design.group_index]
        order = np.lexsort((-contributions, choice))
        rank = rank_within_groups(choice[order])
        heaviest = contributions[order[np.arange(len(order)) - rank]]
        order = order[(rank < MAX_EVIDENCE_PATHS) & (contributions[order] >= _MIN_EVIDENCE_SHARE * heaviest)]
        paths: list[list[list[WeightedPath]]] = [[[] for _ in pairs] for pairs in links]
        triples = get_path_triples(graph, design.paths[order])
        directions = (design.paths["steps"][order] & 1).tolist()
        concepts = map(_list_concepts, triples, directions, strict=True)
        listed = map(WeightedPath, contributions[order].tolist(), triples, concepts, strict=True)
        for index, path in zip(choice[order].tolist(), listed, strict=True):
            question_index, choice_index = divmod(index, scores.shape[1])
            paths[question_index][choice_index].append(path)

        probabilities = self.abstention.estimate_probabilities(scores).tolist()
        return [
            GraphEvidence(
                row[: len(pairs)].tolist(),
                choice_paths,
                probability,
                probability > self.abstention.threshold,
                None if any(choice_paths) else "no_path" if pairs[0].stem_entities else "no_entity",
            )
            for row, choice_paths, probability, pairs in zip(scores, paths, probabilities, links, strict=True)
        ]

    def save(self, directory: Path) -> None:
        weights = self.weights
        metadata = {
            "format": FORMAT,
            "general": weights.general,
            "none_score": weights.none_score,
            "abstention": _ABSTENTION_SCHEMA.dump(self.abstention),
            "relations": self.relations,
            "graph_weight": self.graph_weight,
            "view_weights": self.view_weights,
        }
        (directory / METADATA_FILE).write_text(json.dumps(metadata, indent=2))
        tensors = {"terms": weights.terms, "slots": weights.slots, "lexical": weights.lexical}
        save_file(tensors, directory / _TENSOR_FILE)

    @classmethod
    def load_if_present(cls, directory: Path) -> PathScorer | None:
        if not (path := directory / METADATA_FILE).exists():
            return None
        metadata = json.loads(path.read_text())
        check_format(metadata["format"], FORMAT, directory)
        tensors = load_file(directory / _TENSOR_FILE)
        arrays = tensors["terms"], tensors["slots"], tensors["lexical"]
        weights = PathWeights(metadata["general"], *arrays, metadata["none_score"])
        abstention = _ABSTENTION_SCHEMA.load(metadata["abstention"])
        stacking = metadata["graph_weight"], metadata.get("view_weights", {})
        return cls(weights, abstention, metadata["relations"], *stacking)


def _list_concepts(edges: Sequence[Triple], is_reversed: Sequence[int]) -> tuple[str, ...]:
    ends = (edge.head if reverse else edge.tail for edge, reverse in zip(edges, is_reversed, strict=False))
    return edges[0].tail if is_reversed[0] else edges[0].head, *ends
