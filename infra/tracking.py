"""MLflow runs, which are stored where MLflow's environment variables and defaults specify."""

import gc
import logging
import os
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import mlflow
from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.meta_dataset import MetaDataset
from mlflow.entities import Metric, ViewType
from mlflow.entities.trace_location import MlflowExperimentLocation
from mlflow.exceptions import MlflowException
from sqlalchemy import make_url

from .errors import UserError
from .files import lock_path, write_atomically

PROJECT_EXPERIMENT_NAME = "mvpqa"
DEFAULT_EXPERIMENT_ID = "0"
# It tells MLflow's UI that the experiment holds training runs, even when it has traces.
_KIND_TAG = "mlflow.experimentKind", "custom_model_development"
# MLflow's context for each `fingerprint.` tag that names an input. No run reads the test set that it tags.
_INPUT_CONTEXTS = {"train": "training", "dev": "validation", "questions": "evaluation", "graph": "knowledge"}

logging.getLogger("mlflow").setLevel(logging.WARNING)
# It logs the traceback of each database error that it then raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def create_local_store() -> None:
    """Create a missing SQLite store atomically, since interrupted or concurrent migrations corrupt it."""
    uri = mlflow.get_tracking_uri()
    if not uri.startswith("sqlite:///") or (path := Path(make_url(uri).database or "")).exists():
        return
    with lock_path(path):
        if not path.exists():
            with write_atomically(path) as temp_path:
                mlflow.MlflowClient(f"sqlite:///{temp_path.absolute()}").search_experiments()


@contextmanager
def release_cursors_on_interrupt() -> Iterator[None]:
    """Free the database cursors that an interrupt's traceback holds, so that cleanup can write to MLflow.

    SQLAlchemy does not close an interrupted cursor, and SQLite stays locked for as long as it exists.
    """
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as interrupt:
        error: BaseException | None = interrupt
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        gc.collect()
        raise


@contextmanager
def start_run(name: str, parameters: Mapping[str, Any], tags: Mapping[str, Any]) -> Iterator[str]:
    """Start the run `name`, or resume that of `mlflow run`. Yield its ID, and record how the block ends."""
    try:
        create_local_store()
        run = mlflow.start_run(
            experiment_id=_select_experiment_id(),
            run_name=name,
            tags=dict(tags),
            nested=mlflow.active_run() is not None,
            log_system_metrics=None if "MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING" in os.environ else True,
        )
    except MlflowException as error:
        raise UserError(f"MLflow cannot start a run: {error.message}") from error
    status = "FAILED"
    try:
        with release_cursors_on_interrupt():
            mlflow.log_params(dict(parameters))
            log_inputs(tags, parameters)
            yield run.info.run_id
        status = "FINISHED"
    except KeyboardInterrupt, SystemExit:  # Ray turns SIGTERM into SystemExit.
        status = "KILLED"
        raise
    finally:
        # An unreachable server must not mask the original error. The next attempt closes this run.
        with nullcontext() if status == "FINISHED" else suppress(MlflowException):
            mlflow.end_run(status)


def _select_experiment_id() -> str | None:
    """Return the experiment for a new run, or None for the one that MLflow's variables select."""
    client = mlflow.MlflowClient()
    # `mlflow.set_experiment` sets the first of these, and `mlflow run` does too, also for its default.
    chosen = os.environ.get("MLFLOW_EXPERIMENT_ID") or os.environ.get("MLFLOW_EXPERIMENT_NAME")
    if parent := mlflow.active_run():
        return None if chosen else parent.info.experiment_id
    launched_run_id = os.environ.get("MLFLOW_RUN_ID")
    if chosen and not (launched_run_id and chosen == DEFAULT_EXPERIMENT_ID):
        return None
    if not client.get_experiment_by_name(PROJECT_EXPERIMENT_NAME):
        with suppress(MlflowException):  # Another process has named it first, or this user may not.
            # `mlflow run` has already put its run in the default experiment, and no run can be moved.
            runs = client.search_runs([DEFAULT_EXPERIMENT_ID], run_view_type=ViewType.ALL, max_results=2)
            is_unused = {run.info.run_id for run in runs} <= {launched_run_id}
            if is_unused and mlflow.get_tracking_uri().startswith("sqlite:"):
                client.rename_experiment(DEFAULT_EXPERIMENT_ID, PROJECT_EXPERIMENT_NAME)
                client.set_experiment_tag(DEFAULT_EXPERIMENT_ID, *_KIND_TAG)
            elif not launched_run_id:
                client.create_experiment(PROJECT_EXPERIMENT_NAME, tags=dict([_KIND_TAG]))
    experiment = None if launched_run_id else client.get_experiment_by_name(PROJECT_EXPERIMENT_NAME)
    return experiment.experiment_id if experiment and experiment.lifecycle_stage == "active" else None


def get_trace_destination() -> MlflowExperimentLocation | None:
    """Return the experiment that a run would go to, or None for the one that MLflow's variables select."""
    create_local_store()
    experiment_id = _select_experiment_id()
    return MlflowExperimentLocation(experiment_id) if experiment_id else None


def log_inputs(tags: Mapping[str, Any], parameters: Mapping[str, Any]) -> None:
    """Log the data sets that `tags` fingerprint as inputs of the active run. `parameters` locate them."""
    for part, context in _INPUT_CONTEXTS.items():
        if (digest := tags.get(f"fingerprint.{part}", "none")) != "none":
            key = "graph" if part == "graph" else "data"
            values = (str(value) for name, value in parameters.items() if name.endswith(f".{key}"))
            location = next((value for value in values if value != "auto"), tags.get(key, key))
            name = Path(location).name + ("" if part == "graph" else f" {part}")
            dataset = MetaDataset(CodeDatasetSource({key: location}), name, digest)
            try:
                mlflow.log_input(dataset, context)
            except MlflowException:  # MLflow looks a data set up and then inserts it, as another run may too.
                mlflow.log_input(dataset, context)


def mark_run_killed(run_id: str) -> None:
    """Mark `run_id` as killed if its dead process left it running. A run in another store is ignored."""
    client = mlflow.MlflowClient()
    with suppress(MlflowException):
        if client.get_run(run_id).info.status == "RUNNING":
            client.set_terminated(run_id, "KILLED")


def log_curves(run_id: str, points: Iterable[tuple[int, Mapping[str, float]]]) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, step) for step, values in points for name, value in values.items()]
    if metrics:
        mlflow.MlflowClient().log_batch(run_id, metrics)


def read_curves(run_id: str, names: Iterable[str]) -> list[tuple[int, dict[str, float]]]:
    """Return the history of the metrics `names` in `run_id`, or in its best trial if it is a search."""
    client = mlflow.MlflowClient()
    run_id = client.get_run(run_id).data.tags.get("best_trial", run_id)
    points = [point for name in names for point in client.get_metric_history(run_id, name)]
    return [(point.step, {point.key: point.value}) for point in sorted(points, key=lambda point: point.step)]


def claim_run_directory(directory: Path, run_id: str) -> None:
    """Record the active run `run_id` as the directory's owner, and close the run that owned it before."""
    directory.mkdir(parents=True, exist_ok=True)
    for marker in directory.glob("*.run"):
        mark_run_killed(marker.stem)
        mlflow.set_tag("resumed_from", marker.stem)
        marker.unlink()
    (directory / f"{run_id}.run").touch()
