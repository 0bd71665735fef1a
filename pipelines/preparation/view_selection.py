"""Implements `view_features=auto` and `views=auto`: knowledge is read only if it lowers the held-out loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...features.retrieval.pairs import Pair
from ...infra.console import get_logger
from ...infra.files import compute_fingerprint, read_or_compute_text
from ...infra.settings import get_home_directory
from ...models.cache.layer_cache import QUESTIONS_PER_SHARD
from ...models.encoder.backbone import Backbone
from ...models.inputs.tokenization import RowTokenizer, hash_examples
from ...models.scoring.stacking import fit_stacking, pad_features, pad_scores
from ..config.recipe import Recipe
from ..inference.bundle import select_views, tokenize_pairs
from ..path_scoring.view_features import FEATURE_NAMES, compute_view_features
from .probe import get_default_readout_layer, is_clear_gain, probe_layers

logger = get_logger(__name__)

# Each text view costs a pass of these through the encoder.
_MAX_TEXT_QUESTIONS = 4 * QUESTIONS_PER_SHARD
_MAX_FEATURE_QUESTIONS = 2000
# Increment this with any change to how the views are chosen.
_REVISION = 2

_Pairs = Sequence[Sequence[Pair]]
_Scores = Sequence[Sequence[float]]


def select_view_features(recipe: Recipe, pairs: _Pairs, labels: Sequence[int], graph_scores: _Scores) -> str:
    """Return the smallest set of features that no larger one clearly beats beside the `graph_scores`."""
    pairs = pairs[:_MAX_FEATURE_QUESTIONS]
    scores = pad_scores(graph_scores[: len(pairs)])
    candidates = [*FEATURE_NAMES]
    # A model that reads neighbours contains its training questions, which these views do not ask for.
    if recipe.views not in ("auto", "consensus", "multi"):
        candidates.remove("consensus")
    features = pad_features(
        [compute_view_features(p, FEATURE_NAMES[candidates[-1]], recipe.m) for p in pairs]
    )

    def compute_losses(name: str) -> Tensor:
        count = len(FEATURE_NAMES[name])
        stacking = fit_stacking(None, scores, torch.tensor(labels[: len(pairs)]), features[..., :count])
        return stacking.losses + count / len(pairs)  # Akaike's correction, as these weights are in sample.

    losses = {name: compute_losses(name) for name in candidates}
    best = candidates[0]
    for name in candidates[1:]:
        best = name if is_clear_gain(losses[best] - losses[name]) else best
    logger.info(f"The training questions pick view_features={best}")
    return best


def select_text_views(
    recipe: Recipe,
    backbone: Backbone,
    row_tokenizer: RowTokenizer,
    pairs: _Pairs,
    labels: Sequence[int],
    graph_scores: _Scores,
) -> str:
    """Return `self` if a head on it clearly beats one on no view, beside the other knowledge, else `none`."""
    pairs = pairs[:_MAX_TEXT_QUESTIONS]
    labels = labels[: len(pairs)]
    scores = pad_scores(graph_scores[: len(pairs)] or [[0.0] * len(choices) for choices in pairs])
    features = pad_features(
        [compute_view_features(p, FEATURE_NAMES[recipe.view_features], recipe.m) for p in pairs]
    )
    examples = {
        views: tokenize_pairs(row_tokenizer, select_views(recipe.model_copy(update={"views": views}), pairs))[
            0
        ]
        for views in ("none", "self")
    }
    layer = get_default_readout_layer(recipe, backbone)
    hashes = [*map(hash_examples, examples.values())]

    def compute_losses(views: str) -> Tensor:
        layers = range(layer, layer + 1)
        by_layer = probe_layers(recipe, backbone, examples[views], labels, layers, f"Trying views={views}")
        losses = fit_stacking(by_layer[layer], scores, torch.tensor(labels), features).losses
        logger.debug(f"With views={views}, the cross-validated loss is {losses.mean():.3f}")
        return losses

    def compare_views() -> str:
        is_better = hashes[0] != hashes[1] and is_clear_gain(compute_losses("none") - compute_losses("self"))
        return "self" if is_better else "none"

    # The key has no device, so that a search's driver on a CPU reads the choice of its worker on a GPU.
    model_key = backbone.fingerprint.weights_hash, recipe.precision, recipe.readout, layer
    name = compute_fingerprint(_REVISION, model_key, hashes, labels, scores.tolist(), features.tolist())
    views = read_or_compute_text(get_home_directory() / "probes" / name, compare_views)
    logger.info(f"Cross-validation on the training questions picks views={views}")
    return views
