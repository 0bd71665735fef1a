"""Chooses the read-out layer, by cross-validating a linear head on each layer's frozen features."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from ...infra.console import ProgressBar
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint, read_or_compute_text
from ...infra.settings import get_home_directory
from ...models.cache.layer_cache import QUESTIONS_PER_SHARD, LayerCache
from ...models.encoder.backbone import Backbone
from ...models.inputs.tokenization import Example, hash_examples
from ...models.scoring.head import PENALTIES, cross_validate_head
from ...models.scoring.scorer import ScorerInputs, map_questions
from ..config.recipe import Recipe
from .layer_caching import fill_layer_cache
from .objective import ChoiceObjective
from .shard_storage import open_shard_cache

# Each costs a pass through the encoder. Whole shards, so that training finds them in the cache.
_MAX_QUESTIONS = 8 * QUESTIONS_PER_SHARD
# The top layers are specialised for the pre-training task, and the lower ones for single words.
_DEFAULT_DEPTH_FRACTION = 0.75
_MIN_GAIN = 0.01  # Of the mean loss.
# Increment this with any change to how the layer is chosen.
_REVISION = 2


def is_clear_gain(gains: Tensor) -> bool:
    """Return whether the mean of the questions' `gains` in loss exceeds its standard error and a minimum."""
    return float(gains.mean()) > max(float(gains.std(correction=0)) / len(gains) ** 0.5, _MIN_GAIN)


def get_default_readout_layer(recipe: Recipe, backbone: Backbone) -> int:
    """Return the layer that `recipe` names, or for `auto` the one that is read unless another is better."""
    depth = len(backbone.encoder.layers)
    if isinstance(recipe.readout_layer, str):
        return depth if recipe.readout_layer == "last" else math.ceil(_DEFAULT_DEPTH_FRACTION * depth)
    if recipe.readout_layer > depth:
        raise UserError(f"readout_layer={recipe.readout_layer}, but {recipe.backbone} has {depth} layers")
    return recipe.readout_layer


def select_readout_layer(recipe: Recipe, backbone: Backbone, train: ChoiceObjective) -> int:
    """Return the default layer, or one that clearly beats it. The result is cached for the same input."""
    encoder = backbone.encoder
    examples = train.inputs.examples[:_MAX_QUESTIONS]
    labels = train.labels[:_MAX_QUESTIONS]
    default_layer = get_default_readout_layer(recipe, backbone)
    depth = len(encoder.layers)
    layers = range(max(depth // 2 + 1, default_layer - 1), depth + 1)

    def compute_text() -> str:
        scores = probe_layers(recipe, backbone, examples, labels, layers, "Probing layers")
        losses = {n: cross_entropy(scores[n], torch.tensor(labels), reduction="none") for n in layers}
        best_layer = min(layers, key=lambda layer: losses[layer].mean().item())
        return str(best_layer if is_clear_gain(losses[default_layer] - losses[best_layer]) else default_layer)

    if not recipe.cache:
        return int(compute_text())
    model_key = backbone.fingerprint.weights_hash, str(encoder.frozen_dtype), encoder.device.type
    name = compute_fingerprint(_REVISION, model_key, recipe.readout, hash_examples(examples), labels)
    return int(read_or_compute_text(get_home_directory() / "probes" / name, compute_text))


def probe_layers(
    recipe: Recipe,
    backbone: Backbone,
    examples: Sequence[Example],
    labels: Sequence[int],
    layers: range,
    description: str,
) -> dict[int, Tensor]:
    """Return the out-of-fold scores of a head on each of `layers`."""
    encoder = backbone.encoder
    max_tokens = recipe.get_max_batch_tokens(encoder.device.type)
    inputs = ScorerInputs(examples)
    if recipe.cache and recipe.tuned_layers != "all":
        # Training reads the same states if it keeps the default layer.
        cached_layer = get_default_readout_layer(recipe, backbone) - recipe.tuned_layers
        if 0 < cached_layer <= layers[0]:
            cache = LayerCache(backbone, examples, cached_layer, open_shard_cache(), max_tokens)
            fill_layer_cache((cache, len(examples)))
            inputs = ScorerInputs(examples, cache)

    def pool_every_layer(indices: Sequence[int]) -> Tensor:
        batch = inputs.build_batch(indices, recipe.readout, encoder.device)
        states, start = inputs.get_initial_states(indices, batch, encoder)
        pooled = []
        for layer in layers:
            states = encoder(batch, states, start, layer)
            start = layer
            pooled.append(batch.pool(encoder.normalize_readout(states[batch.readout_indices], layer)))
        return batch.pad_by_question(torch.stack(pooled, dim=1), math.nan)

    features = collect_features(description, pool_every_layer, examples, max_tokens).unbind(2)
    return {
        layer: cross_validate_head(values, torch.tensor(labels), PENALTIES[::2]).scores
        for layer, values in zip(layers, features, strict=True)
    }


def collect_features(
    description: str, extract: Callable[[Sequence[int]], Tensor], examples: Sequence[Example], max_tokens: int
) -> Tensor:
    """Return the output of `extract` for all `examples` as [questions, choices, ...], padded with NaN."""
    features = {}
    with ProgressBar(description, len(examples), "questions") as bar:
        for index, values in map_questions(extract, examples, range(len(examples)), max_tokens):
            features[index] = values
            bar.update()
    return pad_sequence(
        [features[index] for index in sorted(features)], batch_first=True, padding_value=math.nan
    )
