"""Records a search's trials on disk, so that it can resume, and in MLflow, as one child run each.

Only the driver process writes either. So a trial needs no access to the tracking store, and its status is
correct however it ends.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from ...infra import tracking
from ...infra.console import get_logger
from ...infra.files import check_format, write_atomically
from ...infra.schema import Schema
from ..config.recipe import Recipe
from ..training.checkpoint import get_percent_done

logger = get_logger(__name__)

FORMAT = 1

TrialOutcome = Literal["running", "completed", "pruned", "failed", "interrupted"]
_RUN_STATUS = {"completed": "FINISHED", "pruned": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}


@dataclass
class TrialRecord:
    number: int
    params: dict[str, Any]
    run_id: str = ""
    outcome: TrialOutcome = "interrupted"
    error: str = ""
    restart_count: int = 0
    planned_steps: int = 0
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return self.outcome in ("completed", "pruned")

    @property
    def curve(self) -> list[tuple[float, float]]:
        """Return the percentage of the planned steps and the dev accuracy at each evaluation."""
        return [
            (get_percent_done(step, self.planned_steps), metrics["dev_accuracy"])
            for step, metrics in self.history
            if "dev_accuracy" in metrics
        ]

    @property
    def ranking_key(self) -> tuple[float, float]:
        """Return the best evaluation's dev accuracy and negated dev loss, as the trainer ranks them."""
        return max((m["dev_accuracy"], -m["dev_loss"]) for _, m in self.history if "dev_accuracy" in m)


_TRIAL_SCHEMA = Schema(
    TrialRecord,
    {
        "number": "number",
        "values": "params",
        "run_id": "run_id",
        "outcome": "outcome",
        "error": "error",
        "restarts": "restart_count",
        "planned_steps": "planned_steps",
        "history": "history",
    },
)


class SearchLog:
    def __init__(self, directory: Path, parent_id: str) -> None:
        """Load an earlier attempt's trials from `directory`, and move their runs under `parent_id`."""
        self.directory = directory
        self._parent_id = parent_id
        self._path = directory / "trials.json"
        self.trials: list[TrialRecord] = []
        if self._path.exists():
            stored = json.loads(self._path.read_text())
            check_format(stored["format"], FORMAT, self._path)
            self.trials = [*map(_TRIAL_SCHEMA.load, stored["trials"])]
        for trial in self.trials:
            with suppress(MlflowException):  # The run has been deleted, or is in another store.
                mlflow.MlflowClient().set_tag(trial.run_id, MLFLOW_PARENT_RUN_ID, parent_id)
        self.interrupt_running_trials()

    def get_checkpoint_path(self, trial: TrialRecord) -> Path:
        return self.directory / f"{trial.number}.safetensors"

    def add_trial(self, params: dict[str, Any]) -> TrialRecord:
        self.trials.append(TrialRecord(len(self.trials), params))
        return self.trials[-1]

    def start_trial(self, trial: TrialRecord, recipe: Recipe) -> None:
        client = mlflow.MlflowClient()
        parent = mlflow.get_run(self._parent_id)
        try:
            client.update_run(trial.run_id or "new", "RUNNING")
        except MlflowException:
            tags = {MLFLOW_PARENT_RUN_ID: self._parent_id, "trial": str(trial.number)}
            child = client.create_run(parent.info.experiment_id, tags=tags, run_name=f"trial {trial.number}")
            trial.run_id = child.info.run_id
            trial.history = []
        trial.outcome = "running"  # Set first, so that an interruption from here on closes the run.
        self._set_outcome(trial, "running")
        # Some parameters may differ when a search resumes, and MLflow's are immutable.
        logged_params = client.get_run(trial.run_id).data.params
        new_params = {k: v for k, v in recipe.to_mlflow_params().items() if k not in logged_params}
        mlflow.log_params(new_params, run_id=trial.run_id)

    def log_result(self, trial: TrialRecord, result: dict[str, Any]) -> None:
        """Log only the new points of `result`, as a restarted `trial` reports its whole curve again."""
        if points := result["points"][max(len(trial.history) - result["first_point"], 0) :]:
            tracking.log_curves(trial.run_id, points)
            for key, value in {} if trial.history else result["hardware"].items():
                mlflow.MlflowClient().set_tag(trial.run_id, key, value)
            trial.history += points
            trial.planned_steps = result["planned_steps"]
            self._save()

    def log_restart(self, trial: TrialRecord) -> None:
        trial.restart_count += 1
        mlflow.MlflowClient().set_tag(trial.run_id, "restarts", trial.restart_count)
        logger.warning(f"trial {trial.number} lost its process or its node, and resumes from its checkpoint")

    def end_trial(self, trial: TrialRecord, outcome: TrialOutcome, error: str = "") -> None:
        client = mlflow.MlflowClient()
        trial.error = error.strip().split("\n")[-1]
        if error:
            client.log_text(trial.run_id, error, "error.txt")
        if trial.curve:
            client.log_metric(trial.run_id, "best_dev_accuracy", trial.ranking_key[0])
        # Before the outcome is set, so that `interrupt_running_trials` closes it if this is interrupted.
        client.set_terminated(trial.run_id, _RUN_STATUS[outcome])
        self._set_outcome(trial, outcome)

    def interrupt_running_trials(self) -> None:
        for trial in self.trials:
            if trial.outcome == "running":
                with suppress(MlflowException):
                    self.end_trial(trial, "interrupted")
        self._save()

    def _set_outcome(self, trial: TrialRecord, outcome: TrialOutcome) -> None:
        mlflow.MlflowClient().set_tag(trial.run_id, "outcome", outcome)
        trial.outcome = outcome
        self._save()

    def _save(self) -> None:
        stored = {"format": FORMAT, "trials": [*map(_TRIAL_SCHEMA.dump, self.trials)]}
        with write_atomically(self._path) as temp_path:
            temp_path.write_text(json.dumps(stored))
