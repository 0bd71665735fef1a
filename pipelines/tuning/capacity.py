"""Implements `trials_per_device=auto`, from a worker's free memory."""

from collections.abc import Mapping

import psutil
import torch

from ..training.trainer import Trainer

# Beyond this a pass is no faster for each trial, and Optuna learns from fewer finished ones.
MAX_AUTO_TRIALS = 8
# A weight, its gradient, two moments and the best copy, and as much again for casts and buffers.
_BYTES_PER_PARAMETER = 2 * 5 * 4
# What a tuned layer keeps for the backward pass, in hidden states. Trials share one pass's worth.
_STATES_PER_LAYER = 24
_USABLE_SHARE = 0.8


def estimate_trial_capacity(trainer: Trainer, resources: Mapping[str, float]) -> int:
    """Return how many trials like `trainer` fit in the share of free memory that `resources` have."""
    encoder = trainer.encoder
    if encoder.device.type == "cuda":
        free_bytes = torch.cuda.mem_get_info()[0] * resources.get("GPU", 1)
    else:
        free_bytes = psutil.virtual_memory().available * min(resources["CPU"] / (psutil.cpu_count() or 1), 1)
    layer_count = trainer.scorer.config.tuned_layers
    state_count = layer_count + _STATES_PER_LAYER * (
        1 if trainer.recipe.activation_checkpointing else layer_count
    )
    pass_bytes = trainer.max_batch_tokens * state_count * encoder.hidden_size * encoder.dtype.itemsize
    trial_bytes = _BYTES_PER_PARAMETER * sum(parameter.numel() for parameter in trainer.scorer.parameters())
    return int(min(max(1 + (_USABLE_SHARE * free_bytes - pass_bytes) // trial_bytes, 1), MAX_AUTO_TRIALS))
