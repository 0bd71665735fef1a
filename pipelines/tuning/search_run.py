"""Runs a search inside a parent MLflow run, and registers its best trials."""

import heapq
import shutil

import mlflow

from ...features.data.duplicates import group_duplicates
from ...infra import tracking
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint, lock_path
from ...infra.settings import get_home_directory
from ..config.search_space import Search
from ..evaluation.metrics import Accuracy, get_design_effect
from ..featurization.builder import Features, build_driver_features
from ..inference.lineage import normalize_lineage_tags
from ..preparation.choice_task import prepare_choice_data
from ..records import Trained, Tuned
from ..registration.trained_model import load_cpu_backbone, register_checkpoint
from ..training.run import log_task
from .scheduling import run_trials
from .search_log import SearchLog, TrialRecord
from .search_plot import plot_search

logger = get_logger(__name__)


def run_search(search: Search, features: Features) -> Tuned:
    """Run or resume `search`. `features` are those of its example recipe, and identify its data."""
    recipe = search.build_example_recipe()
    tags = features.get_lineage_tags()
    space = {key: repr(distribution) for key, distribution in search.space.items()}
    name = compute_fingerprint(recipe.dump_result_settings(), normalize_lineage_tags(tags), space)
    directory = get_home_directory() / "searches" / name
    params = {k: v for k, v in recipe.to_mlflow_params().items() if k.removeprefix("recipe.") not in space}
    params |= {f"space.{k}": v for k, v in space.items()} | {"search.trials": search.settings.trials}
    dev = features.dataset.dev
    chance = sum(1 / len(question.choices) for question in dev) / len(dev)
    zero_accuracy = Accuracy(0, len(dev), chance, get_design_effect(group_duplicates(dev)))
    with lock_path(directory), tracking.start_run(f"search {recipe.name}", params, tags) as run_id:
        tracking.claim_run_directory(directory, run_id)
        log = SearchLog(directory, run_id)
        try:
            with tracking.release_cursors_on_interrupt():
                run_trials(search, log, zero_accuracy)
        finally:
            log.interrupt_running_trials()
        result = _register_best_trials(search, log, run_id)
        shutil.rmtree(directory)
    return result


def _register_best_trials(search: Search, log: SearchLog, run_id: str) -> Tuned:
    if not (finished := [trial for trial in log.trials if trial.is_finished]):
        raise UserError(f"Every trial failed. The first error: {log.trials[0].error}")
    best, *runners_up = heapq.nlargest(search.settings.keep_best, finished, lambda trial: trial.ranking_key)
    uris = {}
    for trial in reversed(runners_up):  # The best is registered last, so that it is the latest version.
        with mlflow.start_run(trial.run_id, nested=True):
            uris[trial.number] = _register_trial(search, log, trial, trial.run_id)["model_uri"]
    mlflow.log_figure(plot_search(finished, best, search.space), "search.png")
    mlflow.log_params({f"best.{key}": value for key, value in best.params.items()})
    mlflow.set_tag("best_trial", best.run_id)
    logger.info(
        f"Trial {best.number} is the best of {len(log.trials)}, so its dev accuracy is an overestimate"
    )
    result = _register_trial(search, log, best, run_id)
    uris[best.number] = result["model_uri"]
    trials = [
        {
            "trial": trial.number,
            "run_id": trial.run_id,
            "settings": trial.params,
            "outcome": trial.outcome,
            "dev_accuracy": trial.ranking_key[0] if trial.is_finished else None,
            "error": trial.error,
            "model_uri": uris.get(trial.number),
        }
        for trial in log.trials
    ]
    mlflow.log_dict({"trials": trials}, "trials.json")
    return Tuned(**result, settings=best.params, trials=trials)


def _register_trial(search: Search, log: SearchLog, trial: TrialRecord, run_id: str) -> Trained:
    """Register `trial`, and log it to the active run `run_id`."""
    recipe = search.build_recipe(trial.params)
    backbone = load_cpu_backbone(recipe)
    data = prepare_choice_data(
        recipe, build_driver_features(recipe), backbone, log.get_checkpoint_path(trial)
    )
    log_task(data.task)
    data.log_to_mlflow()
    return register_checkpoint(data, backbone, run_id)
