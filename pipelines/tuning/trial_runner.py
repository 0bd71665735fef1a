"""Trains a worker's trials in step with each other, and returns the result of each evaluation."""

import gc
import traceback
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch

from ...infra.errors import UserError
from ...models.encoder.backbone import Backbone
from ...models.errors import ModelError
from ..config.recipe import Recipe
from ..featurization.builder import build_features
from ..preparation.choice_task import prepare_choice_data
from ..preparation.task import Task, load_recipe_backbone
from ..training.checkpoint import TrainerState, get_percent_done
from ..training.shared_step import step_together
from ..training.trainer import Trainer
from ..training.worker import translate_out_of_memory
from .capacity import estimate_trial_capacity

# Preparing a task neither reads nor changes these.
_TRAINER_KEYS = {"learning_rate", "head_learning_rate", "backbone_learning_rate", "network_learning_rate"}
_TRAINER_KEYS |= {"weight_decay", "gradient_clipping", "batch_size", "tuned_layers"}
_MAX_TASK_COUNT = 4

TrialResult = dict[str, Any]
# A trial yields its results, and its trainer whenever that needs a step.
_Trial = Generator[TrialResult | Trainer]


class TrialRunner:
    def __init__(self, resources: dict[str, float], use_ray_train: bool) -> None:
        self.capacity = 1  # How many trials fit in this device's memory.
        self._resources = resources
        self._use_ray_train = use_ray_train
        self._trials: dict[int, _Trial] = {}
        self._waiting: dict[int, Trainer] = {}
        self._backbones: WeakValueDictionary[tuple[str, ...], Backbone] = WeakValueDictionary()
        self._tasks: dict[str, Task] = {}  # The least recently used first.
        self._latest_backbone: Backbone | None = None  # It stays loaded between trials.

    def advance(self, configs: Mapping[int, dict[str, Any]]) -> dict[int, TrialResult]:
        """Run the trials of `configs`, and no others, until at least one has a result."""
        if dropped := self._trials.keys() - configs.keys():
            for number in dropped:
                self._waiting.pop(number, None)
                self._trials.pop(number).close()
            gc.collect()  # DeepSpeed's engine is in reference cycles, and holds memory on the GPU.
        self._trials |= {n: self._run_trial(config) for n, config in configs.items() if n not in self._trials}
        results = {}
        errors = {}
        while self._trials:
            for number, trial in self._trials.items():
                if number not in self._waiting:
                    item = trial.throw(errors[number]) if number in errors else next(trial)
                    if isinstance(item, Trainer):
                        self._waiting[number] = item
                    else:
                        results[number] = item
            if results:
                break
            failures = step_together([*self._waiting.values()])
            errors = {
                number: failures[trainer] for number, trainer in self._waiting.items() if trainer in failures
            }
            self._waiting.clear()
        return results

    def _run_trial(self, config: dict[str, Any]) -> _Trial:
        try:
            with translate_out_of_memory(), closing(self._train(config)) as items:
                yield from _extract_results(items)
        except torch.AcceleratorError:
            raise  # This process can no longer use its GPU, so Ray must replace it.
        except (UserError, ModelError) as error:
            yield {"error": str(error)}
        except Exception:  # A retry would fail again, so the error is reported instead.
            yield {"error": traceback.format_exc()}

    def _train(self, config: dict[str, Any]) -> Generator[TrainerState | TrialResult | Trainer]:
        recipe = Recipe(**config["recipe"])
        path = Path(config["checkpoint"])
        if not path.parent.is_dir():
            raise UserError(f"A node lacks {path.parent}. All nodes need MVP_HOME, shared at one path")
        if self._use_ray_train:
            from .ray_train import train_on_ray  # Ray Train takes seconds to import.

            with closing(train_on_ray(recipe, path, self._resources)) as states:
                yield from ({"lost_worker": state} if isinstance(state, str) else state for state in states)
            return
        torch.set_num_threads(int(self._resources["CPU"]))
        backbone = self._load_backbone(recipe)
        trainer = Trainer(self._prepare_task(recipe, backbone, path), backbone)
        trainer.start_engine()
        if len(self._trials) == 1:  # Later, the free memory would exclude what the other trials hold.
            self.capacity = estimate_trial_capacity(trainer, self._resources)
        yield trainer.state
        while not trainer.state.is_finished:
            if trainer.is_evaluation_due:
                trainer.evaluate()
                yield trainer.state
            else:
                yield trainer
                trainer.save_checkpoint(only_if_due=True)

    def _prepare_task(self, recipe: Recipe, backbone: Backbone, checkpoint_path: Path) -> Task:
        """Return the task of `recipe`. Trials that differ only in `_TRAINER_KEYS` share its data."""
        trainer_keys = _TRAINER_KEYS | ({"prefix_length"} if recipe.prefix_init == "random" else set())
        key = recipe.model_dump_json(exclude=trainer_keys)
        task = self._tasks.pop(key, None)
        task = task or prepare_choice_data(recipe, build_features(recipe), backbone, checkpoint_path).task
        self._tasks = dict([*self._tasks.items(), (key, task)][-_MAX_TASK_COUNT:])
        values = {name: getattr(recipe, name) for name in trainer_keys}
        return replace(task, recipe=task.recipe.model_copy(update=values), checkpoint_path=checkpoint_path)

    def _load_backbone(self, recipe: Recipe) -> Backbone:
        key = recipe.backbone, recipe.revision, recipe.device, recipe.precision, recipe.attention
        backbone = self._backbones.get(key)
        self._latest_backbone = None
        self._latest_backbone = self._backbones[key] = backbone or load_recipe_backbone(recipe)
        return self._latest_backbone


def _extract_results(items: Iterator[TrainerState | TrialResult | Trainer]) -> _Trial:
    """Yield every evaluation from step 0 on, also after a restart, so that the scheduler sees every rung."""
    reported_count = 0
    for item in items:
        if not isinstance(item, TrainerState):
            yield item
            continue
        for end, (step, metrics) in enumerate(item.history[reported_count:], reported_count + 1):
            if "dev_accuracy" in metrics:
                yield {
                    "percent": get_percent_done(step, item.planned_steps),
                    "dev_accuracy": metrics["dev_accuracy"],
                    "points": item.history[reported_count:end],
                    "first_point": reported_count,
                    "planned_steps": item.planned_steps,
                    "hardware": item.hardware,
                    "completed": item.is_finished and end == len(item.history),
                }
                reported_count = end
