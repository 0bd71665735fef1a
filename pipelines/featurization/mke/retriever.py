"""The retriever that is saved with an MKE model: its keyword index, image encodings and node vectors."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from safetensors.numpy import load_file, save_file

from ....features.data.questions import Question
from ....features.graph.graph import Graph, Triple
from ....features.mke import subgraph_rows
from ....features.mke.keywords import find_keywords
from ....features.mke.resources import ImageResource
from ....features.mke.subgraph_rows import Subgraph, SubgraphRow, build_subgraph_rows
from ....features.mke.subgraphs import EmbedFunction, SubgraphFinder, merge_relations
from ....features.retrieval.question_batch import group_by_question
from ....features.text.analyzer import ANALYZER, Analyzer
from ....infra.files import compute_fingerprint
from ....models.encoder.backbone import BackboneFingerprint
from ....models.mke.inputs import MkeKnowledge
from ...config.recipe import Recipe
from ...schemas import BACKBONE_SCHEMA

# Maps each keyword that has an image to the index of that image's resource.
KeywordImages = dict[str, int]
# A stem, one of its choices, and the scene-graph triples that their subgraph includes.
Query = tuple[str, str, list[Triple]]
# An edge has no weight, so a scene graph joins the subgraphs only from this weight of its image.
_MIN_SCENE_WEIGHT = 0.5


class Passage(NamedTuple):
    """A passage is a question, or a text for pre-training."""

    stem: str
    choices: Sequence[str]
    keyword_text: str

    @classmethod
    def from_question(cls, question: Question, recipe: Recipe) -> Passage:
        context = question.context if recipe.keyword_source == "context" else ""
        return cls(question.stem, question.choices, context or question.question)


def extract_passage_keywords(
    passages: Sequence[Passage], recipe: Recipe, extract_keywords: Callable[..., list[list[str]]]
) -> list[list[str]]:
    texts = [passage.keyword_text for passage in passages]
    return extract_keywords(texts, recipe.keywords) if recipe.active_modalities else [[] for _ in texts]


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` at unit norm in fp16, so that a computed vector equals a stored one."""
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


@dataclass(frozen=True)
class MkeEvidence:
    """The model's input for some passages, with the node names and resources that its indices refer to."""

    knowledge: MkeKnowledge
    names: list[str]
    images: Sequence[KeywordImages]
    resources: Sequence[ImageResource]

    def get_displayed_subgraphs(self, index: int) -> list[tuple[Triple, ...]]:
        """Return the most relevant edges of each choice's subgraph, for the passage at `index`."""
        subgraphs = self.knowledge.subgraphs[index]
        return [Subgraph(*arrays).get_displayed_triples(self.names) for arrays in subgraphs]

    def get_image_records(self, index: int) -> list[dict[str, Any]]:
        """Return each image of the passage at `index` as JSON, with its keyword."""
        return [{"keyword": word} | self.resources[i].to_json() for word, i in self.images[index].items()]


@dataclass(frozen=True)
class MkeRetriever:
    recipe: Recipe
    graph: Graph | None
    node_encoder: BackboneFingerprint
    keyword_index: KeywordImages
    resources: list[ImageResource]
    encodings: dict[str, np.ndarray]
    # The node names seen in training. Any other name is encoded on demand.
    names: list[str] = field(default_factory=list)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))
    analyzer: Analyzer = ANALYZER

    @cached_property
    def fingerprint(self) -> str:
        """Together with the graph's fingerprint, this covers everything that the model's input depends on."""
        settings = self.recipe.model_dump(include={"keywords", "keyword_source", "modalities", "max_nodes"})
        if self.recipe.image_weighting != "equal":  # Format 1's fingerprints have no such key.
            settings["image_weighting"] = self.recipe.image_weighting
        hashes = {name: hashlib.sha256(table.tobytes()).hexdigest() for name, table in self.encodings.items()}
        images = [resource.to_json() for resource in self.resources]
        weights_hash = self.node_encoder.weights_hash
        return compute_fingerprint(settings, weights_hash, self.keyword_index, images, hashes)

    def find_images(self, keywords: Sequence[str]) -> KeywordImages:
        return {keyword: self.keyword_index[keyword] for keyword in keywords if keyword in self.keyword_index}

    def _weigh_images(self, passage: Passage, images: KeywordImages) -> list[tuple[int, float]]:
        # Commons ranks its images for the keyword itself, whereas one shared word matches a directory's.
        if self.recipe.image_weighting == "equal" or self.recipe.images == "commons":
            return [(index, 1.0) for index in images.values()]
        terms = {*images, *self.analyzer.extract_terms(passage.stem)}
        return [(index, self.resources[index].compute_relevance(terms)) for index in images.values()]

    def build_queries(self, passages: Sequence[Passage], images: Sequence[KeywordImages]) -> list[Query]:
        """Return a query for each choice of `passages`, with the scene graphs of that passage's `images`."""
        queries = []
        for passage, passage_images in zip(passages, images, strict=True):
            weighted = (
                self._weigh_images(passage, passage_images)
                if "scene" in self.recipe.active_modalities
                else ()
            )
            indices = (index for index, weight in weighted if weight >= _MIN_SCENE_WEIGHT)
            scene = [*dict.fromkeys(triple for i in indices for triple in self.resources[i].scene_graph)]
            queries += [(passage.stem, choice, scene) for choice in passage.choices]
        return queries

    def build_rows(self, queries: Sequence[Query], embed: EmbedFunction) -> list[SubgraphRow]:
        def embed_fp32(texts: Sequence[str]) -> np.ndarray:
            return embed(texts).astype(np.float32)

        relation_count = len(self._relations)
        return build_subgraph_rows(self._finder, relation_count, queries, self.recipe.max_nodes, embed_fp32)

    def gather_evidence(
        self,
        passages: Sequence[Passage],
        images: Sequence[KeywordImages],
        rows: pa.Table,
        embed: EmbedFunction,
    ) -> MkeEvidence:
        """Return the evidence for `passages`. `rows` holds one subgraph for each of their choices."""
        names, subgraphs = subgraph_rows.unpack_subgraphs(rows, self._relations)
        weighted_images = [*map(self._weigh_images, passages, images, strict=True)]
        by_passage = group_by_question(subgraphs, passages)
        knowledge = MkeKnowledge(embed(names), self.encodings, weighted_images, by_passage)
        return MkeEvidence(knowledge, names, images, self.resources)

    def retrieve(self, questions: Sequence[Question], encode: EmbedFunction) -> MkeEvidence:
        """Return the evidence for `questions` without a feature store. `encode` is the node encoder."""

        def embed_texts(texts: Sequence[str]) -> np.ndarray:
            unseen = [*dict.fromkeys(text for text in texts if text not in self._vector_by_name)]
            computed = dict(zip(unseen, normalize_vectors(encode(unseen)), strict=True)) if unseen else {}
            vectors = [computed[text] if text in computed else self._vector_by_name[text] for text in texts]
            return np.array(vectors, np.float16).reshape(len(texts), self.vectors.shape[1])

        passages = [Passage.from_question(question, self.recipe) for question in questions]
        extract_keywords = partial(find_keywords, analyzer=self.analyzer)
        images = [*map(self.find_images, extract_passage_keywords(passages, self.recipe, extract_keywords))]
        rows = self.build_rows(self.build_queries(passages, images), embed_texts)
        return self.gather_evidence(passages, images, subgraph_rows.build_subgraph_table(rows), embed_texts)

    @cached_property
    def _vector_by_name(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.vectors, strict=True))

    @cached_property
    def _finder(self) -> SubgraphFinder | None:
        return SubgraphFinder(self.graph) if self.graph and self.recipe.max_nodes else None

    @cached_property
    def _relations(self) -> list[str]:
        return merge_relations(self.graph)[0] if self.graph else []

    def save(self, directory: Path) -> None:
        directory.mkdir()
        node_encoder = BACKBONE_SCHEMA.dump(self.node_encoder)
        metadata = {"node_encoder": node_encoder, "index": self.keyword_index, "names": self.names}
        (directory / "index.json").write_text(json.dumps(metadata))
        rows = [resource.to_row() for resource in self.resources]
        parquet.write_table(pa.Table.from_pylist(rows), directory / "pictures.parquet")
        save_file(self.encodings | {"names": self.vectors}, directory / "encodings.safetensors")

    @classmethod
    def load(cls, directory: Path, recipe: Recipe, graph: Graph | None, analyzer: Analyzer) -> MkeRetriever:
        metadata = json.loads((directory / "index.json").read_text())
        encodings = load_file(directory / "encodings.safetensors")
        rows = parquet.ParquetFile(directory / "pictures.parquet").read().to_pylist()
        resources = [*map(ImageResource.from_row, rows)]
        encoder = BACKBONE_SCHEMA.load(metadata["node_encoder"])
        names = metadata["names"]
        vectors = encodings.pop("names")
        return cls(recipe, graph, encoder, metadata["index"], resources, encodings, names, vectors, analyzer)
