"""Builds MKE's resource base and subgraphs, validates them and stores them in Feast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ....features.data.questions import Question
from ....features.graph.graph import Graph
from ....features.mke.keywords import EXTRACTOR_VERSION, find_keywords
from ....features.mke.resources import UNKNOWN_LICENCE
from ....features.mke.subgraph_rows import REVISION, SubgraphRow
from ....features.mke.subgraphs import EmbedFunction
from ....features.store.feast_view import FeastView
from ....features.text.analyzer import LEMMATISER
from ....infra.console import get_logger
from ....infra.files import compute_fingerprint
from ....models.encoder.backbone import Backbone, load_backbone, select_device
from ....models.mke.text_encoder import TextEncoder
from ...config.recipe import Recipe
from .acquisition import acquire_resources
from .frozen_outputs import cache_encoder, encode_resources, open_output_store
from .retriever import MkeEvidence, MkeRetriever, Passage, Query, extract_passage_keywords, normalize_vectors

logger = get_logger(__name__)

_SUBGRAPH_BATCH_SIZE = 16_384
_TEXT_BATCH_SIZE = 8192


@dataclass(frozen=True)
class MkeFeatures:
    retriever: MkeRetriever
    store: FeastView
    embed: EmbedFunction
    images: Mapping[str, dict[str, int]]  # By `Passage.keyword_text`.
    report: dict[str, Any]

    def read_passages(self, passages: Sequence[Passage]) -> MkeEvidence:
        images = [self.images[passage.keyword_text] for passage in passages]
        keys = [*map(compute_fingerprint, self.retriever.build_queries(passages, images))]
        return self.retriever.gather_evidence(passages, images, self.store.read_offline(keys), self.embed)

    def read_questions(self, questions: Sequence[Question]) -> MkeEvidence:
        passages = [Passage.from_question(question, self.retriever.recipe) for question in questions]
        return self.read_passages(passages)

    def get_lineage_tags(self) -> dict[str, str]:
        views = {"resource_view": self.report["resource_view"], "subgraph_view": self.store.view_name}
        return views | {"fingerprint.resources": self.retriever.fingerprint}

    def log_to_mlflow(self) -> None:
        import mlflow

        mlflow.log_dict(self.report, "resources.json")
        mlflow.log_metrics({name: self.report[name] for name in ("image_coverage", "images", "keywords")})


def build_mke_features(recipe: Recipe, graph: Graph | None, passages: Sequence[Passage]) -> MkeFeatures:
    passage_keywords = extract_passage_keywords(passages, recipe, _find_keywords_cached)
    distinct_keywords = sorted({keyword for keywords in passage_keywords for keyword in keywords})
    base = acquire_resources(recipe, distinct_keywords)
    resource_by_hash = {resource.pixel_hash: resource for resource in base.by_keyword.values()}
    resources = [resource_by_hash[key] for key in sorted(resource_by_hash)]
    index_by_hash = {resource.pixel_hash: index for index, resource in enumerate(resources)}
    keyword_index = {
        keyword: index_by_hash[resource.pixel_hash] for keyword, resource in base.by_keyword.items()
    }
    encodings = encode_resources(recipe, resources, base.paths)

    backbone = load_backbone(recipe.node_encoder, select_device(recipe.device), torch.float32)
    embed = _build_node_embedder(backbone)
    retriever = MkeRetriever(recipe, graph, backbone.fingerprint, keyword_index, resources, encodings)
    images = [*map(retriever.find_images, passage_keywords)]
    view = _fill_subgraph_view(retriever, retriever.build_queries(passages, images), embed)

    coverage = sum(map(bool, images)) / len(images)
    report = {
        "resource_view": base.view_name,
        "keywords": len(distinct_keywords),
        "keywords_with_an_image": len(keyword_index),
        "images": len(resources),
        "images_of_unknown_licence": sum(resource.licence == UNKNOWN_LICENCE for resource in resources),
        "image_coverage": coverage,
        "skipped": base.skipped,
    }
    if recipe.active_modalities:
        logger.info(f"Images: {len(resources):,} in use, and {coverage:.0%} of the texts have one")
    images_by_text = dict(zip((passage.keyword_text for passage in passages), images, strict=True))
    return MkeFeatures(retriever, view, embed, images_by_text, report)


def _find_keywords_cached(texts: Sequence[str], count: int) -> list[list[str]]:
    store = open_output_store("keywords", (EXTRACTOR_VERSION, count), {"keywords": pa.list_(pa.string())})
    store.fill_missing(texts, lambda batch: [*zip(find_keywords(batch, count))], "Keywords", _TEXT_BATCH_SIZE)
    return store.read_table(texts)["keywords"].to_pylist()


def _build_node_embedder(backbone: Backbone) -> EmbedFunction:
    encoder = TextEncoder(backbone)
    version = backbone.fingerprint.weights_hash
    embed = cache_encoder("names", version, lambda texts: normalize_vectors(encoder(texts)), _TEXT_BATCH_SIZE)
    return lambda texts: embed(texts) if texts else np.zeros((0, backbone.encoder.hidden_size), np.float16)


def _fill_subgraph_view(retriever: MkeRetriever, queries: Sequence[Query], embed: EmbedFunction) -> FeastView:
    query_by_key = {compute_fingerprint(query): query for query in queries}
    max_nodes = retriever.recipe.max_nodes

    def compute_rows(keys: Sequence[str]) -> list[SubgraphRow]:
        return retriever.build_rows([query_by_key[key] for key in keys], embed)

    def validate_rows(rows: pa.Table) -> None:
        from ....features.mke.validation import check_subgraphs

        check_subgraphs(rows, max_nodes)

    graph_fingerprint = retriever.graph and retriever.graph.fingerprint
    dependencies = REVISION, LEMMATISER, graph_fingerprint, retriever.node_encoder.weights_hash, max_nodes
    view = FeastView("subgraphs", compute_fingerprint(dependencies))
    view.fill_missing([*query_by_key], compute_rows, "Subgraphs", _SUBGRAPH_BATCH_SIZE, validate_rows)
    return view
