"""Implements `start_from`, which initialises a run from a registered or a pre-trained model."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...features.data.canonical_form import hash_question
from ...features.data.column_names import EDGE_ROLES, parse_column_mapping, replace_edge_columns
from ...features.data.questions import Question
from ...infra import model_registry
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint, lock_path, write_atomically
from ...infra.settings import get_home_directory
from ...models.encoder.backbone import BackboneFingerprint
from ...models.scoring.scorer import Scorer
from ..config.recipe import Recipe
from ..inference.lineage import ModelLineage
from ..inference.saved_scorer import METADATA_FILE, SavedScorer
from ..path_scoring.model import PathScorer

PRETRAINED_ARTIFACT = "pretrained"
# The keys that the weights depend on.
_BODY_KEYS = (
    *("model", "tuning", "layout", "template", "graph_width", "graph_layers", "interaction_layers"),
    *("image_encoder", "caption_encoder", "scene_encoder", "node_encoder"),
    *("readout_layer", "tuned_layers", "prefix_length"),
)
_HEAD_KEYS = ("readout", "fusion", "modalities")
# The keys that shape the input.
_AUTO_KEYS = ("views", "path_scorer", "view_features")
_VIEW_KEYS = (*_AUTO_KEYS, "m", "self_view", "siblings")
_SUBGRAPH_KEYS = ("keywords", "keyword_source", "max_nodes", "image_weighting")
_IMAGE_KEYS = ("images", "captions", "scene_graphs", "credits", "captioner", "detector")
_FILE_KEYS = {"graph", "dictionary", "aliases", "names", "images", "captions", "scene_graphs", "credits"}


def _get_cache_path(uri: str) -> Path:
    return get_home_directory() / "starts" / compute_fingerprint(uri)


def inherit_settings(recipe: Recipe) -> Recipe:
    """Return `recipe` with the start's architecture, and with its input settings where `recipe` has none.

    The weights are copied to MVP_HOME, so that a trial needs no MLflow.
    """
    uri = _download_start(recipe.start_from)
    saved = SavedScorer.load(_get_cache_path(uri))
    is_pretrained = bool(saved.config.mke and saved.config.mke.vocab_size)
    fixed_keys = _BODY_KEYS if is_pretrained else _BODY_KEYS + _HEAD_KEYS
    changes = {key: getattr(saved.recipe, key) for key in fixed_keys}
    # The scorer's config holds the resolved sizes, where its recipe may have auto, last or all.
    changes["readout_layer"] = saved.config.readout_layer
    changes["tuned_layers"] = saved.config.tuned_layers
    changes["prefix_length"] = saved.config.prefix_length
    # The stored prefix is a table, whichever way it was initialised and trained.
    changes |= {"prefix_form": "table", "prefix_init": "random"}
    normalized = recipe.fill_defaults()
    for key, value in changes.items():
        if _is_set(recipe, key) and getattr(normalized, key) not in (getattr(saved.recipe, key), value):
            conflict = f"{key}={getattr(recipe, key)}, but {recipe.start_from} has {key}={value}"
            raise UserError(f"{conflict}. Omit {key}")

    defaults = _get_input_settings(recipe, saved.recipe, is_pretrained) | {"backbone": saved.backbone.name}
    # Another name for the same weights is allowed, and checked on loading.
    if not _is_set(recipe, "backbone") or normalized.backbone == saved.backbone.name:
        defaults["revision"] = saved.backbone.revision or "main"
    # `columns` keeps the recipe's own question roles.
    changes |= {key: value for key, value in defaults.items() if key == "columns" or not _is_set(recipe, key)}
    return recipe.model_copy(update=changes | {"start_from": uri})


def _is_set(recipe: Recipe, key: str) -> bool:
    # For most keys `auto` defers to the start, but these choose on the new run's data.
    return key in recipe.model_fields_set and (getattr(recipe, key) != "auto" or key in _AUTO_KEYS)


def _get_input_settings(recipe: Recipe, start: Recipe, is_pretrained: bool) -> dict[str, Any]:
    """Return the settings of `start` that shape the input and still apply to `recipe`."""
    keys = ["max_tokens", *(_SUBGRAPH_KEYS if start.model == "mke" else ())]
    if not is_pretrained:  # Pre-training reads no views.
        keys += ["facts", *(_VIEW_KEYS if start.graph != "none" else ())]
    # The graph and images that came with the start's data set do not suit another one.
    data_defaults = Recipe(data=start.data, model=start.model).fill_defaults()
    needs_graph = start.graph == "none" and _is_set(recipe, "views") and recipe.views != "none"
    if start.graph != data_defaults.graph and not (_is_set(recipe, "graph") or needs_graph):
        keys.append("graph")
    if "graph" in keys or start.graph == recipe.fill_defaults().graph:
        keys += "dictionary", "aliases", "names"
    if any(
        _is_set(recipe, key) for key in ("views", "path_scorer", "graph")
    ):  # These decide which features may be read.
        keys = [key for key in keys if key != "view_features"]
    if _is_set(recipe, "views") and recipe.views == "none":  # That asks for no knowledge at all.
        keys = [key for key in keys if key != "path_scorer"]
    # Commons is sent the questions' keywords, so it is used only where the user names it.
    if start.images not in (data_defaults.images, "commons") and not _is_set(recipe, "images"):
        keys += _IMAGE_KEYS
    settings = {key: getattr(start, key) for key in keys if not _is_set(recipe, key)}
    if "dictionary" in keys and not parse_column_mapping(recipe.columns, EDGE_ROLES):
        settings["columns"] = replace_edge_columns(recipe.columns, start.columns)
    for key in sorted(settings.keys() & _FILE_KEYS):
        if settings[key] not in ("auto", "none", "conceptnet") and not Path(settings[key]).exists():
            message = f"{recipe.start_from} was trained with {key}={settings[key]}"
            raise UserError(f"{message}, which does not exist here. Set {key}")
    return settings


def _download_start(uri: str) -> str:
    """Cache the model at `uri` and return its immutable URI. Aliases and version numbers can be reused."""
    if _get_cache_path(uri).exists():
        return uri
    is_pretrained = uri.startswith("runs:/") and uri.endswith(f"/{PRETRAINED_ARTIFACT}")
    if not (is_pretrained or uri.startswith("models:/")):
        raise UserError(f"start_from={uri} must be models:/NAME/1, or the URI that `mvp pretrain` printed")
    resolved_uri = model_registry.resolve_model_uri(uri)
    with lock_path(directory := _get_cache_path(resolved_uri)):
        if not directory.exists():
            download = model_registry.download_artifacts if is_pretrained else model_registry.download_model
            with download(uri) as source, write_atomically(directory) as temp_path:
                if not (source / METADATA_FILE).exists():
                    raise UserError(f"{uri} is an ensemble. Start from one of its members")
                shutil.copytree(source, temp_path, ignore=shutil.ignore_patterns("retriever", "mke"))
    return resolved_uri


def build_lineage(
    recipe: Recipe, tags: dict[str, str], splits: Mapping[str, Sequence[Question]]
) -> ModelLineage:
    """Return the lineage of a model trained on `splits`. It includes the start's training questions."""
    hashes = {name: [*map(hash_question, questions)] for name, questions in splits.items()}
    if recipe.start_from != "none":
        hashes["train"] += ModelLineage.load(_get_cache_path(recipe.start_from)).question_hashes["train"]
    return ModelLineage(recipe.data, recipe.answer_format, tags, hashes, encoding=recipe.encoding)


def load_start_path_scorer(recipe: Recipe, lineage_tags: Mapping[str, str]) -> PathScorer | None:
    """Return the start's path scorer, if it has one and has the graph of `lineage_tags`."""
    if recipe.start_from == "none":
        return None
    directory = _get_cache_path(recipe.start_from)
    path_scorer = PathScorer.load_if_present(directory)
    if (
        path_scorer
        and ModelLineage.load(directory).tags["fingerprint.graph"] == lineage_tags["fingerprint.graph"]
    ):
        return path_scorer
    return None


def load_start_weights(recipe: Recipe, scorer: Scorer, backbone: BackboneFingerprint) -> bool:
    """Load the weights of `recipe.start_from`, if it is set, and return whether they include a head."""
    if recipe.start_from == "none":
        return False
    saved = SavedScorer.load(_get_cache_path(recipe.start_from))
    if saved.backbone.weights_hash != backbone.weights_hash:
        raise UserError(f"backbone={backbone.name} has other weights than the start's {saved.backbone.name}")
    weights = saved.load_weights()
    missing_keys = scorer.load_state_dict(weights, strict=False).missing_keys
    # A modality that the start had no image for is initialised to zero, and each objective has its own heads.
    body_prefixes = ("prefix.", "tuned.", "network.")
    if names := [key for key in missing_keys if key.startswith(body_prefixes) and ".alignment." not in key]:
        message = f"start_from={recipe.start_from} lacks {len(names)} weights, such as {names[0]}"
        raise UserError(f"{message}. They would be left random")
    return any(name.startswith("head.") for name in weights)
