"""Helpers that the pipelines' tests share."""

import csv
import json
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import mlflow
import psutil
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.preparation.choice_task import prepare_choice_data
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.task import load_recipe_backbone
from tests.services import wait_until

ROOT = Path(__file__).parents[2]
DEV_PATH = SAMPLE_DIRECTORY / "dev.jsonl"
# Files written by the release whose outputs had no checksum.
LEGACY_OUTPUTS = Path(__file__).with_name("legacy_outputs")
MVP_COMMAND = [sys.executable, str(ROOT / "mvpqa.py")]
MLFLOW_COMMAND = [sys.executable, "-m", "mlflow"]


def run_mvp(*arguments, **options):
    """Run `mvp` with `arguments` in a new process, and capture its output."""
    return subprocess.run([*MVP_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def start_mvp(*arguments, **options):
    """Start `mvp` as a terminal's foreground job. A shell's background job would ignore SIGINT."""
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        [*MVP_COMMAND, *arguments], preexec_fn=restore_sigint, process_group=0, text=True, **options
    )


def run_feast(repository, *arguments):
    """Run the `feast` command line on `repository`, and return its standard output."""
    command = [Path(sys.executable).with_name("feast"), "-c", repository, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def build_project_command(entry_point, *parameters):
    options = [argument for parameter in parameters for argument in ("-P", parameter)]
    return [*MLFLOW_COMMAND, "run", str(ROOT), "-e", entry_point, "--env-manager", "local", *options]


def format_overrides(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def list_descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def assert_all_exit(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    assert processes
    wait_until(lambda: not any(map(is_alive, processes)), timeout_seconds=10)


def build_sample_features(**overrides):
    return build_features(load_recipe(**overrides))


def prepare_training(recipe):
    """Return the `ChoiceData` and the backbone that `train` would use for `recipe`."""
    backbone = load_recipe_backbone(recipe)
    return prepare_choice_data(recipe, build_features(recipe), backbone), backbone


def append_question(path, **row):
    with Path(path).open("a") as file:
        file.write(json.dumps(row) + "\n")


def read_table(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return [*csv.reader(file)]


def write_table(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def write_learnable_questions(path, numbers):
    """Write questions whose answer is "water", which a fitted head learns and a random one does not."""
    rows = ["question,A,B,C,D,answer"]
    for number in numbers:
        choices = ["fire", "tree", "book"]
        choices.insert(number % 4, "water")
        question = f"What is {' '.join(['the'] * (number % 7))} thing {number}?"
        rows.append(f"{question},{','.join(choices)},{'ABCD'[number % 4]}")
    Path(path).write_text("\n".join(rows))


def get_champion_version(name):
    return mlflow.MlflowClient().get_registered_model(name).aliases.get("champion")


def list_promotion_evidence(name, version):
    tags = mlflow.MlflowClient().get_model_version(name, version).tags
    return [json.loads(tags[key]) for key in sorted(tags) if key.startswith("promotion.")]


def get_model_uris(results):
    return [result["model_uri"] for result in results]


def index_cells_by_row(result):
    return {cell["row"]: cell for cell in result["cells"]}


def list_trial_runs(run_id):
    runs = mlflow.search_runs(filter_string=f"tags.`mlflow.parentRunId` = '{run_id}'", output_format="list")
    return sorted(runs, key=lambda run: int(run.data.tags["trial"]))


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def load_logged_records(run_id, name="dev_predictions.jsonl"):
    return parse_json_lines(mlflow.artifacts.load_text(f"runs:/{run_id}/{name}"))


def load_logged_probabilities(run_id, name="dev_predictions.jsonl"):
    return [record["probabilities"] for record in load_logged_records(run_id, name)]


def get_metric_history(run_id, name):
    return sorted(
        (point.step, point.value) for point in mlflow.MlflowClient().get_metric_history(run_id, name)
    )


def assert_same_scores(actual, expected, tolerance=1e-5):
    expected = [pytest.approx(row, abs=tolerance) for row in expected]
    assert expected
    assert list(actual) == expected


def assert_same_run(run_id, expected_run_id, tolerance):
    for name in ("train_loss", "dev_loss"):
        assert_same_scores(
            get_metric_history(run_id, name), get_metric_history(expected_run_id, name), tolerance
        )
    assert_same_scores(
        load_logged_probabilities(run_id), load_logged_probabilities(expected_run_id), tolerance
    )


def list_trial_locks(home):
    """Return the lock files of the trials that have begun to initialise.

    A test that holds the shard cache's lock blocks them at that stage.
    """
    return list(home.glob("searches/*/.*.safetensors.lock"))


def read_stored_trials(home):
    return [
        trial
        for path in home.glob("searches/*/trials.json")
        for trial in json.loads(path.read_text())["trials"]
    ]
