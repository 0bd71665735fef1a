"""Scores several trials' batches in one pass, so that they share the frozen backbone's matrix products."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..encoder.encoder import Encoder
from ..inputs.packing import PackedBatch
from .scorer import Scorer, ScorerInputs


class TrialBatch(NamedTuple):
    scorer: Scorer
    inputs: ScorerInputs
    indices: Sequence[int]


def get_sharing_key(scorer: Scorer, inputs: ScorerInputs) -> Hashable | None:
    """Return a key that is equal for scorers that can share a pass, or None if `scorer` cannot."""
    config = scorer.config
    if config.mke or scorer.tuned:  # They have trainable weights in or between the layers.
        return None
    layers = inputs.cache and inputs.cache.layer, config.readout_layer, config.tuned_layers
    return layers, config.readout, config.prefix_length > 0, inputs.examples[0][0].layout, scorer.checkpointed


def score_together(encoder: Encoder, trials: Sequence[TrialBatch]) -> list[Tensor]:
    """Return what each scorer of `trials`, which have one sharing key, returns for its own questions."""
    scorer, inputs, _ = trials[0]
    examples = [[trial.inputs.examples[index] for index in trial.indices] for trial in trials]
    sizes = [*map(len, examples)]
    batch = PackedBatch(
        [example for part in examples for example in part], scorer.config.readout, encoder.device, sizes
    )
    if inputs.cache:
        states = torch.cat(
            [trial.inputs.cache.gather_states(trial.indices) for trial in trials if trial.inputs.cache]
        )
    else:
        states = encoder.embed(batch)
    layers = inputs.cache.layer if inputs.cache else 0, scorer.config.readout_layer
    prefixes = [trial.scorer.prefix() for trial in trials]
    options = {"readout_only": True, "checkpointed": scorer.checkpointed, "graphed": True}
    features = batch.pool(encoder(batch, states, *layers, prefixes, **options))
    parts = features.split([sum(map(len, part)) for part in examples])
    scores = torch.cat([trial.scorer.head(part) for trial, part in zip(trials, parts, strict=True)])
    padded = batch.pad_by_question(scores, -math.inf).split(sizes)
    return [rows[:, : max(map(len, part))] for rows, part in zip(padded, examples, strict=True)]
