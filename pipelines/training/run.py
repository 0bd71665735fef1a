"""Trains a task inside an MLflow run."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import mlflow
import torch

from ...infra import tracking
from ...infra.errors import UserError
from ...infra.files import lock_path
from ...models.encoder.backbone import Backbone
from ...models.scoring.scorer import Scorer
from ..preparation.initialization import build_scorer
from ..preparation.task import Task
from ..schemas import BACKBONE_SCHEMA
from .checkpoint import Checkpoint
from .launcher import train_task
from .worker import translate_out_of_memory


@contextmanager
def run_training(
    task: Task, backbone: Backbone, log_data: Callable[[], None], tags: Mapping[str, str] = {}
) -> Iterator[str]:
    """Train `task` in a run with `tags`, to which `log_data` logs first, and then yield the run's id.

    The block stores the result. The checkpoint is deleted only if it succeeds.
    """
    recipe = task.recipe
    if backbone.encoder.device.type == "cuda" and recipe.devices > torch.cuda.device_count():
        raise UserError(f"devices={recipe.devices}, but PyTorch finds {torch.cuda.device_count()} GPUs")
    directory = task.checkpoint_path.parent
    with lock_path(directory), tracking.start_run(recipe.name, recipe.to_mlflow_params(), tags) as run_id:
        tracking.claim_run_directory(directory, run_id)
        log_task(task)
        log_data()
        logged_count = 0
        with translate_out_of_memory():
            for state in train_task(task, backbone):
                tracking.log_curves(run_id, state.history[logged_count:])
                if not logged_count:
                    mlflow.set_tags(state.hardware)
                logged_count = len(state.history)
        yield run_id
        shutil.rmtree(directory)


def log_task(task: Task) -> None:
    """Log the lineage, backbone and recipe of `task` to the active run."""
    backbone_tags = {
        f"backbone.{key}": str(value) for key, value in BACKBONE_SCHEMA.dump(task.backbone).items()
    }
    mlflow.set_tags(task.lineage_tags | backbone_tags)
    tracking.log_inputs(task.lineage_tags, task.recipe.to_mlflow_params())
    mlflow.log_dict(task.recipe.dump_active_settings(), "recipe.yaml")


def load_best_scorer(task: Task, backbone: Backbone) -> tuple[Scorer, Checkpoint]:
    """Return a scorer with the best weights in the checkpoint of `task`, and that checkpoint."""
    checkpoint = Checkpoint.load(task.checkpoint_path)
    scorer = build_scorer(task.recipe, checkpoint.state.config, backbone.encoder)
    scorer.load_state_dict(checkpoint.best_weights)
    return scorer, checkpoint
