"""The task: everything that a trainer needs apart from the backbone's weights."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ...features.graph.graph import Graph
from ...features.graph.relations import split_relation_name
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint
from ...infra.settings import get_home_directory
from ...models.encoder.attention_selection import configure_attention
from ...models.encoder.backbone import (
    Backbone,
    BackboneFingerprint,
    load_backbone,
    load_tokenizer,
    select_device,
    select_dtype,
)
from ...models.inputs.tokenization import RowTokenizer, hash_examples
from ...models.scoring.prefix import average_word_embeddings
from ..config.recipe import Recipe
from ..inference.lineage import normalize_lineage_tags
from .objective import Objective

logger = get_logger(__name__)


@dataclass(frozen=True)
class Task:
    recipe: Recipe  # With the `max_tokens` and `prefix_length` that the backbone and the graph allow.
    backbone: BackboneFingerprint
    row_tokenizer: RowTokenizer
    train: Objective
    dev: Objective
    relation_embeddings: Tensor | None  # For `prefix_init=relation`.
    lineage_tags: dict[str, str]
    checkpoint_path: Path


def load_recipe_backbone(recipe: Recipe) -> Backbone:
    device = select_device(recipe.device)
    backbone = load_backbone(recipe.backbone, device, select_dtype(recipe.precision, device), recipe.revision)
    configure_attention(backbone.encoder, recipe.attention)
    return backbone


def build_row_tokenizer(recipe: Recipe, backbone: Backbone) -> RowTokenizer:
    tokenizer = load_tokenizer(backbone.fingerprint.name, backbone.fingerprint.revision)
    return RowTokenizer(
        tokenizer, min(recipe.max_tokens, backbone.max_length), recipe.layout, recipe.template
    )


def build_task(
    recipe: Recipe,
    backbone: Backbone,
    graph: Graph | None,
    row_tokenizer: RowTokenizer,
    objectives: tuple[Objective, Objective],
    lineage_tags: dict[str, str],
    checkpoint_path: Path | None = None,
) -> Task:
    """Return the task for the train and dev `objectives`.

    The default `checkpoint_path` is a hash of all that decides the result, so the same command resumes.
    """
    recipe = recipe.model_copy(update={"max_tokens": row_tokenizer.max_tokens})
    embeddings = None
    if recipe.prefix_init == "relation":
        if graph is None:
            raise UserError("prefix_init=relation needs a graph, for the names of its relations")
        names = row_tokenizer.tokenize([f" {split_relation_name(relation)}" for relation in graph.relations])
        embeddings = average_word_embeddings(backbone.encoder, names)
        recipe = recipe.model_copy(update={"prefix_length": len(names)})
        logger.info(f"prefix_init=relation sets prefix_length={len(names)}, the graph's number of relations")
    if checkpoint_path is None:
        settings = recipe.dump_result_settings(exclude={"data", "graph"})
        token_hashes = [hash_examples(objective.inputs.examples) for objective in objectives]
        tags = normalize_lineage_tags(lineage_tags)
        name = compute_fingerprint(settings, tags, backbone.fingerprint.weights_hash, token_hashes)
        checkpoint_path = get_home_directory() / "checkpoints" / name / "checkpoint.safetensors"
    return Task(
        recipe, backbone.fingerprint, row_tokenizer, *objectives, embeddings, lineage_tags, checkpoint_path
    )
