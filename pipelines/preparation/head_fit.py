"""Fits the linear head to the features of the initial prefix, so that step 0 is that fit."""

import hashlib
from functools import partial
from typing import cast

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ...infra.files import compute_fingerprint, lock_path, write_atomically
from ...infra.settings import get_home_directory
from ...models.encoder.backbone import Backbone
from ...models.inputs.tokenization import hash_examples
from ...models.scoring.head import LinearHead, cross_validate_head
from ...models.scoring.scorer import Scorer
from ..config.recipe import Recipe
from .layer_caching import fill_layer_cache
from .objective import ChoiceObjective
from .probe import collect_features

# Of all questions together. Their features are held in memory, at up to 18 kB each.
_MAX_CHOICES = 50_000
# Increment this with any change to the fitted weights.
_REVISION = 1


def fit_head(recipe: Recipe, scorer: Scorer, backbone: Backbone, train: ChoiceObjective) -> Tensor:
    """Fit `scorer.head` and return its out-of-fold scores. Runs that differ only later share the result."""
    encoder = backbone.encoder
    count = min(len(train.inputs), _MAX_CHOICES // max(map(len, train.inputs.examples)))
    examples = train.inputs.examples[:count]
    labels = torch.tensor(train.labels[:count])

    def compute_scores() -> Tensor:
        if train.inputs.cache:
            fill_layer_cache((train.inputs.cache, count))
        extract = partial(scorer.to(encoder.device).extract_features, encoder, train.inputs)
        max_tokens = recipe.get_max_batch_tokens(encoder.device.type)
        features = collect_features("Fitting the head", extract, examples, max_tokens)
        result = cross_validate_head(features, labels)
        cast("LinearHead", scorer.head).fit(features, labels, result.penalty)
        return result.scores

    if not recipe.cache or scorer.tuned or scorer.config.mke:  # Their features depend on more than this key.
        return compute_scores()
    model_key = backbone.fingerprint.weights_hash, str(encoder.frozen_dtype), encoder.device.type
    prefix_hash = hashlib.sha256(scorer.prefix().detach().cpu().numpy().tobytes()).hexdigest()
    input_key = (
        hash_examples(examples),
        [row.choice_end for rows in examples for row in rows],
        labels.tolist(),
    )
    name = compute_fingerprint(_REVISION, model_key, repr(scorer.config), prefix_hash, input_key)
    with lock_path(path := get_home_directory() / "heads" / name):
        if not path.exists():
            tensors = {"scores": compute_scores(), **scorer.head.state_dict()}
            with write_atomically(path) as temp_path:
                save_file({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}, temp_path)
    tensors = load_file(path)
    scores = tensors.pop("scores")
    scorer.head.load_state_dict(tensors)
    return scores
