"""Each step's batch and learning rate, as functions of the step's number alone."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..config.recipe import Recipe

# For epochs=auto. From a fitted head, a rate that decays to zero this soon does as well as a longer run.
_TARGET_STEPS = 1200
_MAX_EPOCHS = 10


class Schedule:
    def __init__(self, recipe: Recipe, token_counts: Sequence[int], planned_steps: int = 0) -> None:
        """Plan `recipe` for questions with `token_counts`. A resumed run keeps its `planned_steps`."""
        self._recipe = recipe
        self._token_counts = np.array(token_counts)
        self.steps_per_epoch = math.ceil(len(token_counts) / recipe.batch_size)
        auto_epochs = min(max(round(_TARGET_STEPS / self.steps_per_epoch), 1), _MAX_EPOCHS)
        epochs = auto_epochs if recipe.epochs == "auto" else recipe.epochs
        self.total_steps = planned_steps or self.steps_per_epoch * epochs
        self._get_epoch_batches = lru_cache(1)(self._shuffle_batches)

    def get_batch(self, step: int) -> list[int]:
        """Return the indices of the questions that `step` trains on."""
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._get_epoch_batches(epoch)[index].tolist()

    def get_lr_factor(self, step: int) -> float:
        warmup_steps = math.ceil(self._recipe.warmup * self.total_steps)
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        if self._recipe.schedule == "constant":
            return 1.0
        return (self.total_steps - step) / (self.total_steps - warmup_steps)

    def is_evaluation_step(self, step: int) -> bool:
        """Return whether dev is evaluated after `step` updates, as it is at 0 and at each epoch's end."""
        frequency = self._recipe.evaluations_per_epoch
        return step * frequency // self.steps_per_epoch > (step - 1) * frequency // self.steps_per_epoch

    def _shuffle_batches(self, epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([self._recipe.seed, epoch]).permutation(len(self._token_counts))
        batches = np.split(order, range(self._recipe.batch_size, len(order), self._recipe.batch_size))
        if epoch == 0:  # The largest goes first, so that an out-of-memory error comes at once.
            largest = int(np.argmax([self._token_counts[batch].sum() for batch in batches]))
            batches.insert(0, batches.pop(largest))
        return batches
