"""One step of several trainers in one process. Their batches share passes through the backbone."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ...models.inputs.tokenization import count_tokens
from ...models.scoring.shared_pass import TrialBatch, get_sharing_key, score_together
from ..preparation.objective import ChoiceObjective
from .trainer import Trainer


class _MicroBatch(NamedTuple):
    trainer: Trainer
    objective: ChoiceObjective
    indices: list[int]
    loss_scale: float


def step_together(trainers: Sequence[Trainer]) -> dict[Trainer, Exception]:
    """Apply one update to each of `trainers`, and return the errors of those that failed."""
    groups: dict[Hashable, list[Trainer]] = defaultdict(list)
    for trainer in trainers:
        key = isinstance(trainer.train, ChoiceObjective) and get_sharing_key(
            trainer.scorer, trainer.train.inputs
        )
        groups[(trainer.encoder, key) if key else trainer].append(trainer)
    errors = {}
    for group in groups.values():
        start_time = time.perf_counter()
        losses = _try_shared_passes(group) if len(group) > 1 else {}
        for trainer in group:
            try:
                if losses:
                    trainer.apply_update(losses[trainer], start_time)
                else:
                    trainer.train_step()
            except Exception as error:
                errors[trainer] = error
    return errors


def _try_shared_passes(trainers: Sequence[Trainer]) -> dict[Trainer, list[Tensor]]:
    """Accumulate the gradients of `trainers` and return their losses, or nothing if a pass fails."""
    encoder = trainers[0].encoder
    losses = defaultdict(list)
    try:
        for members in _pack_passes(trainers):
            trials = [
                TrialBatch(member.trainer.scorer, member.objective.inputs, member.indices)
                for member in members
            ]
            scaled = [
                member.objective.compute_logit_loss(logits, member.indices) * member.loss_scale
                for member, logits in zip(members, score_together(encoder, trials), strict=True)
            ]
            # No weight is shared, so the sum's gradient is each trial's own, even if another's loss is NaN.
            # An engine's `backward` only accumulates, and each one's `step` then finds its own gradients.
            members[0].trainer.engine.backward(torch.stack(scaled).sum())
            for member, loss in zip(members, scaled, strict=True):
                losses[member.trainer].append(loss.detach())
    except Exception:  # Separate steps need less memory, and show whose error it is.
        for trainer in trainers:
            trainer.optimizer.zero_grad()
        return {}
    return losses


def _pack_passes(trainers: Sequence[Trainer]) -> list[list[_MicroBatch]]:
    """Group the next step's micro-batches into passes that stay within every trainer's `batch_tokens`."""
    max_tokens = min(trainer.max_batch_tokens for trainer in trainers)
    passes: list[list[_MicroBatch]] = []
    free_tokens = 0
    for trainer in trainers:
        objective = cast("ChoiceObjective", trainer.train)
        micro_batches, loss_scale = trainer.plan_step()
        for indices in micro_batches:
            token_count = sum(count_tokens(objective.inputs.examples[index]) for index in indices)
            if token_count > free_tokens:
                passes.append([])
                free_tokens = max_tokens
            passes[-1].append(_MicroBatch(trainer, objective, indices, loss_scale))
            free_tokens -= token_count
    return passes
