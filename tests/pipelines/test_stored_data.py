"""Data that a release has stored opens in every later one. `tests/stored` has a directory for each format."""

import json
import shutil
from collections import deque
from dataclasses import replace
from pathlib import Path

import pytest
from pyarrow import parquet
from safetensors import safe_open

from mvpqa.features.data.questions import fingerprint_questions
from mvpqa.features.data.readers import read_questions
from mvpqa.features.store.feast_view import FeastView
from mvpqa.features.store.pair_store import PairStore
from mvpqa.infra import tracking
from mvpqa.infra.errors import UserError
from mvpqa.infra.model_registry import download_model
from mvpqa.pipelines.evaluation.metrics import Accuracy
from mvpqa.pipelines.evaluation.questions import load_labelled_questions
from mvpqa.pipelines.inference.bundle import ModelBundle
from mvpqa.pipelines.inference.lineage import ModelLineage
from mvpqa.pipelines.inference.predictor import Predictor
from mvpqa.pipelines.inference.saved_scorer import SavedScorer
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.registration.packaging import register_model
from mvpqa.pipelines.training.checkpoint import Checkpoint, read_trainer_state
from mvpqa.pipelines.training.launcher import train_task
from mvpqa.pipelines.tune import tune
from mvpqa.pipelines.tuning.search_log import SearchLog
from tests.pipelines.support import ROOT, assert_same_scores, prepare_training, read_stored_trials
from tests.stored.write import RECIPE

# The JSON keys that format 2 added, by file name.
ADDED_KEYS = {
    "answerer.json": {"recipe/encoding", "recipe/path_scorer", "recipe/aliases", "recipe/attention"}
    | {"recipe/columns", "recipe/names", "recipe/view_features", "recipe/image_weighting"},
    "origin.json": {"encoding"},
    "retriever.json": {"analyzer", "source_fingerprint"},
}
ADDED_STATE_KEYS = {
    "progress/graph_weight",
    "progress/view_weights",
    *(f"progress/hardware{key}" for key in ("", "/device_used", "/attention_used")),
}
# The defaults of format 1, which the changelog gives for resuming its runs.
FORMAT_1_SETTINGS = {"views": "multi", "self_view": "longest", "path_scorer": False}


@pytest.fixture(params=sorted(ROOT.glob("tests/stored/*/expected.json")), ids=lambda path: path.parent.name)
def expected(request):
    shutil.copytree(request.param.parent, ".", dirs_exist_ok=True)
    return json.loads(request.param.read_text())


@pytest.fixture
def relative_paths(monkeypatch):
    """The fixtures' recipes have relative paths, which are part of the names of checkpoints and searches."""
    monkeypatch.setattr("mvpqa.pipelines.config.recipe._to_absolute_path", str)


def get_probabilities(directory, file="questions.jsonl"):
    return [
        answer.probabilities for answer in Predictor.load(Path(directory)).predict(read_questions(Path(file)))
    ]


def list_json_keys(value):
    """Return the path of every key in the JSON `value`. The items of a list share their paths."""
    if isinstance(value, list):
        return {path for item in value for path in list_json_keys(item)}
    if isinstance(value, dict):
        return {*value} | {f"{key}/{path}" for key, item in value.items() for path in list_json_keys(item)}
    return set()


def list_stored_names(path):
    """Return the JSON keys, tensor names and metadata keys in the file at `path`."""
    if path.suffix == ".json":
        return list_json_keys(json.loads(path.read_text()))
    if path.suffix not in (".safetensors", ".checkpoint"):
        return set()
    with safe_open(path, "pt") as file:
        header = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
        return {*file.keys()} | list_json_keys(header)


def describe_format(directory):
    """Return the stored names of each file under `directory`, without `ADDED_KEYS` and the model card."""
    return {
        str(path.relative_to(directory)): list_stored_names(path)
        - ADDED_KEYS.get(path.name, ADDED_STATE_KEYS)
        for path in Path(directory).rglob("*")
        if path.is_file() and path.name != "README.md"
    }


@pytest.mark.parametrize("name", ["mvp", "mke", "full", "symbols", "ensemble"])
def test_resaved_model_has_the_same_files_keys_and_tensor_names(expected, name):
    model = Predictor.load(Path(name))
    for path in Path(name).rglob("answerer.json"):
        # Format 1 also stored a graph that the model does not read, which saving now omits.
        if json.loads(path.read_text())["recipe"]["views"] == "none":
            shutil.rmtree(path.parent / "retriever" / "graph", ignore_errors=True)
    with tracking.start_run(name, {}, {}):
        uri = register_model(name, model.members, model.lineage, Accuracy(1, 2, 0.5), model.ensemble)
    with download_model(uri) as directory:
        assert describe_format(directory) == describe_format(name)


@pytest.mark.parametrize("name", ["mvp", "mke", "full"])
def test_resaved_checkpoint_has_the_same_keys_and_tensor_names(expected, name):
    path = Path(f"{name}.checkpoint")
    resaved_path = Path("resaved.checkpoint")
    Checkpoint.load(path).save(resaved_path)
    assert list_stored_names(resaved_path) - ADDED_STATE_KEYS == list_stored_names(path)


def test_resaved_search_log_has_the_same_files_and_keys(expected):
    [directory] = Path("searches").iterdir()
    expected_format = describe_format(directory)
    log = SearchLog(directory, "parent")
    checkpoints = [Checkpoint.load(log.get_checkpoint_path(trial)) for trial in log.trials]
    shutil.rmtree(directory)
    log.interrupt_running_trials()  # It saves the log.
    for trial, checkpoint in zip(log.trials, checkpoints, strict=True):
        checkpoint.save(log.get_checkpoint_path(trial))
    assert describe_format(directory) == expected_format


@pytest.mark.parametrize("name", ["mvp", "mke", "full", "ensemble"])
def test_model_reproduces_its_stored_probabilities(expected, name):
    assert_same_scores(get_probabilities(name), expected[name]["probabilities"], 1e-4)


@pytest.mark.parametrize("name", ["mvp", "mke", "full"])
def test_checkpoint_is_found_and_resumes_to_the_stored_loss(expected, name):
    path = Path(f"{name}.checkpoint").absolute()
    expected_names = list_stored_names(path)
    assert not read_trainer_state(path).is_finished
    data, backbone = prepare_training(SavedScorer.load(Path(name)).recipe)
    if name != "full":
        assert data.task.checkpoint_path.parent.name == expected[name]["checkpoint_directory"]
    deque(train_task(replace(data.task, checkpoint_path=path), backbone), maxlen=0)
    loss = read_trainer_state(path).history[-1][1]["dev_loss"]
    assert loss == pytest.approx(expected[name]["last_dev_loss"], abs=1e-3)
    assert list_stored_names(path) - ADDED_STATE_KEYS == expected_names


def test_model_keeps_its_analyzer_when_it_is_resaved(expected):
    Path("copy").mkdir()
    ModelBundle.load(Path("symbols")).save(Path("copy"))
    shutil.copy("symbols/origin.json", "copy")
    for directory in ("symbols", "copy"):
        model = Predictor.load(Path(directory))
        answers = model.predict(read_questions(Path("symbols.csv")))
        assert [answer.to_json()["knowledge"] for answer in answers] == expected["symbols"]["knowledge"]
        assert_same_scores(
            [answer.probabilities for answer in answers], expected["symbols"]["probabilities"], 1e-4
        )
        assert PairStore(model.members[0].retriever).view_name == expected["symbols"]["feature_view"]


@pytest.mark.parametrize("name", ["mvp", "mke"])
def test_model_resolves_to_its_stored_feature_view(expected, name):
    assert PairStore(ModelBundle.load(Path(name)).retriever).view_name == expected[name]["feature_view"]


def test_lineage_reproduces_the_dev_set_and_the_overlap_checks(expected, relative_paths):
    lineage = ModelLineage.load(Path("symbols"))
    questions = read_questions(Path("symbols.csv"))
    dev = load_labelled_questions(lineage, "symbols.csv", "dev").questions
    assert fingerprint_questions(dev) == lineage.tags["fingerprint.dev"]
    assert lineage.find_overlap("train", questions) == [
        question for question in questions if question not in dev
    ]
    assert lineage.find_overlap("train", read_questions(Path("questions.jsonl"))) == []


def test_search_resumes_after_its_finished_trials(expected, mvp_home, relative_paths):
    shutil.copytree("searches", mvp_home / "searches")
    stored_run_ids = [trial["run_id"] for trial in read_stored_trials(mvp_home)]
    result = tune(RECIPE, trials=2, space={"learning_rate": [0.01, 0.1]}, **FORMAT_1_SETTINGS)
    assert [trial["run_id"] for trial in result["trials"]] == stored_run_ids
    assert result["settings"] == expected["search"]["settings"]
    probabilities = [record["probabilities"] for record in predict(result["model_uri"], "questions.jsonl")]
    assert_same_scores(probabilities, expected["search"]["probabilities"], 1e-4)


def test_every_kind_of_feature_table_is_read_completely(expected, mvp_home):
    directories = [*shutil.copytree(Path("features"), mvp_home / "features" / "data").iterdir()]
    assert len(directories) == 3
    for directory in directories:
        stored = parquet.read_table(directory).drop_columns("stored_at")
        kind, version, fingerprint = directory.name.split("_")
        assert (
            FeastView(kind, fingerprint, int(version[1:])).read_offline(stored["key"].to_pylist()).to_pylist()
            == stored.to_pylist()
        )


def test_newer_format_is_rejected(expected, mvp_home):
    (mvp_home / "features" / "data" / "knowledge_v99_abc").mkdir(parents=True)
    with pytest.raises(UserError, match="newer mvpqa"):
        FeastView("knowledge", "abc")
    path = Path("mvp.checkpoint")
    path.write_bytes(path.read_bytes().replace(b'"format":"1"', b'"format":"9"'))
    with pytest.raises(UserError, match="newer mvpqa"):
        read_trainer_state(path)
