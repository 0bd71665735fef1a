"""Trains and scores a study's runs. MLflow is their only record, so studies reuse each other's runs."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from pathlib import Path

import mlflow
from mlflow.entities import Run

from ...infra import tracking
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint, hash_directory_files, lock_path
from ...infra.model_registry import download_model
from ...infra.settings import get_home_directory, is_ray_configured
from ..config.recipe import EXECUTION_KEYS, Recipe
from ..evaluation.metrics import Accuracy
from ..evaluation.questions import load_labelled_questions
from ..featurization.builder import build_driver_features, build_features
from ..inference.answer import Answer
from ..inference.bundle import ModelBundle
from ..inference.lineage import ModelLineage
from ..inference.predictor import Predictor
from ..inference.versions import log_records
from ..preparation.choice_task import prepare_choice_data
from ..preparation.task import load_recipe_backbone
from ..registration.trained_model import load_cpu_backbone, train_and_register
from ..training.launcher import train_task
from .executor import JobExecutor

logger = get_logger(__name__)

_RECIPE_TAG = "study.recipe"
_TestJob = tuple[Recipe, list[Path]]


def fingerprint_recipe(recipe: Recipe) -> str:
    excluded_keys = EXECUTION_KEYS | {"name"}
    settings = {k: v for k, v in recipe.dump_active_settings().items() if k not in excluded_keys}
    return compute_fingerprint(settings, hash_directory_files(recipe.backbone))


def _deduplicate_recipes(recipes: Sequence[Recipe]) -> list[Recipe]:
    return list({fingerprint_recipe(recipe): recipe for recipe in recipes}.values())


class StudyRuns:
    def __init__(self, parent_id: str, executor: JobExecutor) -> None:
        experiment = mlflow.get_experiment(mlflow.get_run(parent_id).info.experiment_id)
        self._experiment_ids = [experiment.experiment_id]
        if experiment.name == tracking.PROJECT_EXPERIMENT_NAME:  # `mlflow run` logs to the default one.
            self._experiment_ids.append(tracking.DEFAULT_EXPERIMENT_ID)
        self._executor = executor
        build = build_driver_features if is_ray_configured() else build_features
        self._get_tags: Callable[..., dict[str, str]] = cache(lambda r: build(r).get_lineage_tags())
        self.errors: dict[str, str] = {}  # The keys are recipe fingerprints.

    def find_run(self, recipe: Recipe) -> Run | None:
        """Return the first finished run of `recipe` on the same questions and graph."""
        query = f"tags.`{_RECIPE_TAG}` = '{fingerprint_recipe(recipe)}' and status = 'FINISHED'"
        runs = mlflow.MlflowClient().search_runs(self._experiment_ids, query, order_by=["start_time"])
        return next((run for run in runs if self._get_tags(recipe).items() <= run.data.tags.items()), None)

    def train_missing(self, recipes: Sequence[Recipe]) -> None:
        """Train each of `recipes` that has no run yet. Only this process accesses MLflow."""
        missing = [recipe for recipe in _deduplicate_recipes(recipes) if not self.find_run(recipe)]
        jobs = [(recipe,) for recipe in missing]
        if is_ray_configured():
            fits = self._executor.run_jobs(_train_in_worker, jobs)
            results = ((index, partial(_register_fit, missing[index], get_fit)) for index, get_fit in fits)
        else:
            results = self._executor.run_jobs(_train_locally, jobs)
        for index, get_result in results:
            try:
                run_id, seconds = get_result()
                mlflow.log_metric("training_seconds", seconds, run_id=run_id)
            except UserError as error:
                self._record_error(missing[index], error)

    def score_test(self, recipes: Sequence[Recipe]) -> None:
        """Score the run of each of `recipes` on the test split, unless it has ever been scored."""
        home = get_home_directory()  # The workers share MVP_HOME.
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as temp_directory:
            jobs = self._download_unscored_models(recipes, Path(temp_directory))
            for index, get_result in self._executor.run_jobs(_predict_test_split, jobs):
                recipe, directories = jobs[index]
                try:
                    for directory, answers in zip(directories, get_result(), strict=True):
                        run_id = directory.name
                        log_records((a.to_record() for a in answers), "test_predictions.jsonl", run_id)
                        metrics = Accuracy.from_answers(answers).to_metrics("test_accuracy")
                        mlflow.log_metrics(metrics, run_id=run_id)
                except UserError as error:
                    self._record_error(recipe, error)

    def _download_unscored_models(self, recipes: Sequence[Recipe], root: Path) -> list[_TestJob]:
        """Download models to `root`/<run id>. Those with equal inputs share a job, and its frozen layers."""
        jobs: dict[Hashable, _TestJob] = {}
        for recipe in _deduplicate_recipes(recipes):
            if (run := self.find_run(recipe)) and "test_accuracy" not in run.data.metrics:
                with download_model(run.data.tags["model_uri"]) as download_directory:
                    directory = Path(shutil.move(download_directory, root / run.info.run_id))
                key = recipe.data, recipe.backbone, ModelBundle.load(directory).input_fingerprint
                jobs.setdefault(key, (recipe, []))[1].append(directory)
        return list(jobs.values())

    def _record_error(self, recipe: Recipe, error: Exception) -> None:
        logger.warning(f"a cell of the study failed: {error}")
        self.errors[fingerprint_recipe(recipe)] = str(error)


def _train_locally(recipe: Recipe) -> tuple[str, float]:
    """Train and register `recipe`, and return the run's id and the elapsed seconds."""
    start_time = time.perf_counter()
    features = build_features(recipe)
    backbone = load_recipe_backbone(recipe)
    data = prepare_choice_data(recipe, features, backbone)
    run_id = train_and_register(data, backbone, {_RECIPE_TAG: fingerprint_recipe(recipe)})["run_id"]
    return run_id, time.perf_counter() - start_time


def _train_in_worker(recipe: Recipe) -> tuple[Path, float]:
    """Train `recipe` without MLflow, as a Ray worker must, and return its checkpoint and seconds."""
    start_time = time.perf_counter()
    backbone = load_recipe_backbone(recipe)
    task = prepare_choice_data(recipe, build_features(recipe), backbone).task
    with lock_path(task.checkpoint_path.parent):
        deque(train_task(task, backbone), maxlen=0)
    return task.checkpoint_path, time.perf_counter() - start_time


def _register_fit(recipe: Recipe, get_fit: Callable[[], tuple[Path, float]]) -> tuple[str, float]:
    """Register the checkpoint that `get_fit` returns in a new run, and return as `_train_locally` does."""
    checkpoint_path, seconds = get_fit()
    backbone = load_cpu_backbone(recipe)
    data = prepare_choice_data(recipe, build_driver_features(recipe), backbone, checkpoint_path)
    return train_and_register(data, backbone, {_RECIPE_TAG: fingerprint_recipe(recipe)})["run_id"], seconds


def _predict_test_split(recipe: Recipe, directories: list[Path]) -> list[list[Answer]]:
    lineage = ModelLineage.load(directories[0])
    questions = load_labelled_questions(lineage, lineage.data, "test").questions
    members = [*map(ModelBundle.load, directories)]
    return Predictor(members, lineage, device=recipe.device).predict_by_member(questions)
