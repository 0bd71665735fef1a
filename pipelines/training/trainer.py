"""The trainer, on the DeepSpeed engine: the same on a CPU or a GPU, alone or as one of several ranks.

A step's batch and learning rate follow from its number, and nothing else in it is random. So a run that
resumes from a checkpoint ends where an uninterrupted one does.
"""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, distributed, nn

from ...infra.console import ProgressBar, get_logger
from ...infra.engine import initialize_engine
from ...infra.errors import UserError
from ...infra.files import lock_path
from ...models.encoder.backbone import Backbone, get_device_name
from ...models.inputs.packing import batch_by_token_count
from ...models.inputs.tokenization import count_tokens
from ..preparation.initialization import (
    build_scorer,
    build_scorer_config,
    fit_knowledge_weights,
    initialize_head,
)
from ..preparation.layer_caching import attach_layer_cache
from ..preparation.objective import ChoiceObjective
from ..preparation.task import Task
from ..preparation.warm_start import load_start_weights
from .checkpoint import Checkpoint, TrainerState, read_trainer_state
from .schedule import Schedule

logger = get_logger(__name__)

_LOGGING_STEPS = 25
# Entered for the length of the training loop. It gives a function that tells whether to stop.
StopSignal = AbstractContextManager[Callable[[], bool]]


class Trainer:
    def __init__(self, task: Task, backbone: Backbone) -> None:
        """Build the scorer, fill the layer cache, and load the checkpoint. A new task's is that of step 0."""
        self.task = task
        self.recipe = task.recipe
        self.encoder = backbone.encoder
        self.max_batch_tokens = task.recipe.get_max_batch_tokens(self.encoder.device.type)
        path = task.checkpoint_path
        with lock_path(path):  # Of several ranks, the first initialises.
            is_new = not path.exists()
            config = build_scorer_config(task, backbone) if is_new else read_trainer_state(path).config
            self.scorer = build_scorer(self.recipe, config, self.encoder, task.relation_embeddings)
            needs_head = is_new and not load_start_weights(self.recipe, self.scorer, backbone.fingerprint)
            self.train, self.dev = attach_layer_cache(task, backbone, config)
            if is_new:
                text_scores = (
                    initialize_head(self.recipe, self.scorer, backbone, self.train) if needs_head else None
                )
                state = TrainerState(config)
                state.graph_weight, state.view_weights = fit_knowledge_weights(task, self.scorer, text_scores)
                Checkpoint(state, self.scorer.state_dict()).save(path)
        self.checkpoint = Checkpoint.load(path)
        self.state = self.checkpoint.state
        token_counts = [*map(count_tokens, task.train.inputs.examples)]
        self.schedule = Schedule(task.recipe, token_counts, self.state.planned_steps)
        self.state.planned_steps = self.schedule.total_steps
        if isinstance(self.train, ChoiceObjective) and isinstance(self.dev, ChoiceObjective):
            weights = self.state.graph_weight, [*self.state.view_weights.values()]
            self.train = self.train.apply_weights(*weights)
            self.dev = self.dev.apply_weights(*weights)
        self.scorer.load_state_dict(self.checkpoint.weights)

    def fit(self, stop_signal: StopSignal) -> Generator[TrainerState]:
        """Train to the end, and yield after each checkpoint, so that the caller can log or prune the run."""
        self.start_engine()
        state = self.state
        bar = ProgressBar("Training", self.schedule.total_steps, "steps", completed=state.step)
        with bar, stop_signal as is_stop_requested:
            while not state.is_finished:
                if self.is_evaluation_due:
                    self.evaluate()
                    yield state
                    continue
                is_stopping = self.train_step(is_stop_requested())
                bar.update()
                if self.save_checkpoint(only_if_due=not is_stopping):
                    yield state
                if is_stopping:
                    raise KeyboardInterrupt

    @property
    def is_evaluation_due(self) -> bool:
        return self.state.step > self.state.evaluated_step and self.schedule.is_evaluation_step(
            self.state.step
        )

    def start_engine(self) -> None:
        """Restore the optimizer from the checkpoint, and wrap it and the scorer in the DeepSpeed engine."""
        module_groups = self.scorer.to(self.encoder.device).get_module_groups()
        self.peak_learning_rates = [self.recipe.learning_rates[name] for name in module_groups]
        param_groups = [
            {"params": [*nn.ModuleList(modules).parameters()]} for modules in module_groups.values()
        ]
        self.optimizer = torch.optim.AdamW(param_groups, weight_decay=self.recipe.weight_decay, fused=True)
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": self.checkpoint.optimizer_state}
        )
        device = self.encoder.device
        self.engine = initialize_engine(self.scorer, self.optimizer, device, self.recipe.gradient_clipping)
        self.rank = distributed.get_rank()
        self.world_size = distributed.get_world_size()
        self._unread_totals: list[Tensor] = []  # Each step's mean loss and stop requests, on the device.
        self._has_stop_request = False
        self._last_save_time = time.monotonic()
        device_name = get_device_name(device)
        attention = self.encoder.get_attention_name(self.recipe.layout)
        self.state.hardware = {"device_used": device_name, "attention_used": attention}
        logger.info(f"Running on {device_name} in {self.encoder.frozen_dtype}, with attention={attention}")

    def train_step(self, is_stop_requested: bool = False) -> bool:
        """Apply one update, and return whether all ranks stop, as `is_stop_requested` on any of them asks."""
        start_time = time.perf_counter()
        micro_batches, loss_scale = self.plan_step()
        losses = []
        for indices in micro_batches:
            loss = self.train.compute_loss(self.engine, self.encoder, indices, self.state.step) * loss_scale
            self.engine.backward(loss)
            losses.append(loss.detach())
        return self.apply_update(losses, start_time, is_stop_requested)

    def plan_step(self) -> tuple[list[list[int]], float]:
        """Return this rank's micro-batches for the next step, and the factor of their summed losses."""
        batch = self.schedule.get_batch(self.state.step)
        local_batch = batch[self.rank :: self.world_size]
        # A rank that a short last batch leaves idle must still take part, with a gradient of zero.
        micro_batches = batch_by_token_count(
            self.train.inputs.examples, local_batch or batch[:1], self.max_batch_tokens
        )
        return [*micro_batches], self.world_size / len(batch) if local_batch else 0.0

    def apply_update(
        self, losses: Sequence[Tensor], start_time: float, is_stop_requested: bool = False
    ) -> bool:
        """End the step whose `losses` have been differentiated. It returns as `train_step` does."""
        state = self.state
        loss = torch.stack([*losses]).sum() / self.world_size
        totals = torch.stack([loss, torch.full_like(loss, is_stop_requested)])
        if self.world_size > 1:
            distributed.all_reduce(totals)
        for group, peak in zip(self.optimizer.param_groups, self.peak_learning_rates, strict=True):
            group["lr"] = peak * self.schedule.get_lr_factor(state.step)
        self.engine.step()
        state.step += 1
        self._unread_totals.append(totals)

        # Reading a value waits for the GPU. So ranks learn of a stop only at steps where all of them read.
        is_logging_step = state.step % _LOGGING_STEPS == 0 or self.schedule.is_evaluation_step(state.step)
        is_reading_step = is_logging_step or (self.world_size > 1 and self.encoder.device.type == "cpu")
        if is_reading_step:
            self._read_losses()
        running = state.running_totals
        running["seconds"] = running.get("seconds", 0) + time.perf_counter() - start_time
        if is_logging_step:
            metrics = {
                f"{unit}_per_second": running[unit] / running["seconds"] for unit in ("questions", "tokens")
            }
            metrics["train_loss"] = running["loss"] / running["questions"]
            metrics["learning_rate"] = self.optimizer.param_groups[0]["lr"]
            state.history.append((state.step, metrics))
            running.clear()
        return is_stop_requested if self.world_size == 1 else is_reading_step and self._has_stop_request

    def _read_losses(self) -> None:
        """Add the steps since the last call to the running totals. A loss that is not finite raises."""
        rows = torch.stack(self._unread_totals).tolist() if self._unread_totals else []
        self._unread_totals.clear()
        running = self.state.running_totals
        for step, (mean_loss, stop_request_count) in enumerate(rows, self.state.step - len(rows)):
            if not math.isfinite(mean_loss):
                raise UserError(
                    f"The loss is {mean_loss} at step {step}. Try a lower learning_rate, or precision=fp32"
                )
            self._has_stop_request |= stop_request_count > 0
            batch = self.schedule.get_batch(step)
            token_count = sum(count_tokens(self.train.inputs.examples[index]) for index in batch)
            for name, value in {
                "loss": mean_loss * len(batch),
                "questions": len(batch),
                "tokens": token_count,
            }.items():
                running[name] = running.get(name, 0) + value

    def evaluate(self) -> None:
        """Score dev, keep the weights if they are the best, and save a checkpoint."""
        state = self.state
        local_indices = range(self.rank, len(self.dev.inputs), self.world_size)
        evaluation = self.dev.evaluate(self.scorer, self.encoder, local_indices, self.max_batch_tokens)
        state.history.append((state.step, evaluation.metrics))
        state.evaluated_step = state.step
        state.evaluations_since_best += 1
        if math.isfinite(evaluation.metrics["dev_loss"]) and evaluation.ranking_key > state.best_ranking_key:
            state.best_step = state.step
            state.best_ranking_key = evaluation.ranking_key
            state.evaluations_since_best = 0
            weights: dict[str, Tensor] = self.scorer.state_dict()
            self.checkpoint.best_weights = {name: tensor.clone() for name, tensor in weights.items()}
            self.checkpoint.best_probabilities = evaluation.outputs
        is_early_stop = state.evaluations_since_best == self.recipe.patience
        state.is_finished = state.step == self.schedule.total_steps or is_early_stop
        logger.info(f"Epoch {state.step / self.schedule.steps_per_epoch:.1f}: {evaluation.summary}")
        self.save_checkpoint()

    def save_checkpoint(self, *, only_if_due: bool = False) -> bool:
        """Save the checkpoint and return True, unless `only_if_due` is set and the last one is recent."""
        if only_if_due and time.monotonic() - self._last_save_time < self.recipe.checkpoint_seconds:
            return False
        self._read_losses()
        if self.rank == 0:
            self.checkpoint.weights = self.scorer.state_dict()
            self.checkpoint.optimizer_state = self.optimizer.state_dict()["state"]
            self.checkpoint.save(self.task.checkpoint_path)
            logger.debug(f"Saved step {self.state.step:,} to {self.task.checkpoint_path}")
        self._last_save_time = time.monotonic()
        return True
