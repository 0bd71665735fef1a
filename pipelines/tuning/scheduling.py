"""Runs a search on Ray Tune, which places and replaces its workers. Each worker holds one device."""

from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ...infra import cluster
from ...infra.console import get_logger
from ...infra.settings import get_worker_env
from ..config.search_space import Search
from ..evaluation.metrics import Accuracy
from .dispatcher import Dispatcher
from .resources import WorkerPlan
from .search_log import SearchLog
from .trial import TrialWorker

logger = get_logger(__name__)


def run_trials(search: Search, log: SearchLog, zero_accuracy: Accuracy) -> None:
    """Run the remaining trials of `search`. `zero_accuracy` carries the dev set's size and chance level."""
    if finished := [trial for trial in log.trials if trial.is_finished]:
        logger.info(f"Resuming after {len(finished)} finished trials")
    if search.settings.trials <= len(finished):
        return
    with cluster.connect_to_ray():
        plan = WorkerPlan.build(search)
        dispatcher = Dispatcher(search, log, plan, zero_accuracy)
        trainable = tune.with_parameters(TrialWorker, environment=get_worker_env())
        trainable.__qualname__ = TrialWorker.__name__  # Ray names the actor's process after it.
        tune_config = tune.TuneConfig(search_alg=_WorkerSearcher(dispatcher, plan), num_samples=-1)
        run_config = tune.RunConfig(
            name="ray",
            storage_path=str(log.directory),
            callbacks=[_WorkerCallback(dispatcher)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        )
        tuner = tune.Tuner(trainable, tune_config=tune_config, run_config=run_config)
        try:
            tuner.fit()
        except tune.TuneError as error:  # It wraps the callback's error, such as a full disk or lost server.
            raise error.__context__ or error from None


class _WorkerSearcher(Searcher):
    """Asks Ray Tune for another worker whenever there are trials for one, and a device to run it on."""

    def __init__(self, dispatcher: Dispatcher, plan: WorkerPlan) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._plan = plan

    def suggest(self, trial_id: str) -> Any:
        if self._dispatcher.add_worker(trial_id):
            return {"resources": self._plan.resources, "use_ray_train": self._plan.device_count > 1}
        return Searcher.FINISHED if self._dispatcher.is_finished else None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Do nothing: `_WorkerCallback` tells the dispatcher."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing: the search log holds all persistent state."""


class _WorkerCallback(tune.Callback):
    """Ray Tune's trials are the workers here, and the dispatcher has the search's own."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._assign(trial, capacity=1)

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        if result["results"]:
            self._dispatcher.record_results(trial.trial_id, dict(result["results"]))
            self._assign(trial, result["capacity"])

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._dispatcher.remove_worker(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._dispatcher.remove_worker(trial.trial_id, str(trial.get_error()))

    def _assign(self, worker: Any, capacity: int) -> None:
        # An actor runs one caller's calls in order, and Ray Tune requests the next step after its callbacks.
        worker.temporary_state.ray_actor.assign.remote(
            self._dispatcher.assign_trials(worker.trial_id, capacity)
        )
