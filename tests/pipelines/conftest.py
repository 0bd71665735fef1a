import json
import shutil
from pathlib import Path

import mlflow
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.synthetic_graphs import write_task
from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.features.data.mke_sample import TASKS
from mvpqa.pipelines.train import train
from tests.pipelines.support import write_learnable_questions
from tests.services import find_program
from tests.tiny import VOCAB_SIZE


@pytest.fixture(scope="session")
def empty_tracking_store(tmp_path_factory):
    """The path of a migrated MLflow database. Migration takes seconds, so tests copy this file."""
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(path.parent)  # Artifacts go here, so they outlive the test that logged them.
        mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, empty_tracking_store):
    """Run each test in its own directory, with an empty tracking store."""
    shutil.copy(empty_tracking_store, tmp_path / "mlflow.db")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_settings(tiny_checkpoint):
    """Recipe settings for a run of 12 steps on the sample."""
    return {
        "backbone": tiny_checkpoint("bert"),
        "views": "multi",
        "train_size": 44,
        "epochs": 2,
        "readout_layer": 3,
        "tuned_layers": 2,
    }


@pytest.fixture(scope="session")
def train_once(empty_tracking_store, tmp_path_factory):
    """A function that registers a model for each mapping of settings, in a store that is shared.

    It returns the database's path and the results of `train`, and caches them for all tests.
    """
    stores = {}

    def train_models(*all_settings):
        key = json.dumps(all_settings)
        if key not in stores:
            directory = tmp_path_factory.mktemp("trained")
            database = shutil.copy(empty_tracking_store, directory)
            with pytest.MonkeyPatch.context() as monkeypatch:
                monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
                monkeypatch.setenv("MVP_HOME", str(directory / "home"))
                stores[key] = database, [train(**settings) for settings in all_settings]
            shutil.rmtree(directory / "home")  # A registered model must not depend on it.
        return stores[key]

    return train_models


@pytest.fixture
def trained_model(train_once, tiny_settings, tmp_path):
    """The result of training `models:/sample/1`, which is in the test's tracking store. MVP_HOME is empty."""
    database, [result] = train_once(tiny_settings)
    shutil.copy(database, tmp_path / "mlflow.db")
    return result


@pytest.fixture
def members(train_once, tiny_settings, tiny_checkpoint, tmp_path):
    """Four trained models: two with the same input and backbone, one with no graph, and one DeBERTa."""
    variants = [
        {},
        {"tuned_layers": 1, "readout": "first"},
        {"graph": "none"},
        {"backbone": tiny_checkpoint("deberta-v2")},
    ]
    database, results = train_once(*(tiny_settings | {"epochs": 1} | variant for variant in variants))
    shutil.copy(database, tmp_path / "mlflow.db")
    return results


@pytest.fixture(scope="session")
def graph_settings(tiny_checkpoint, tmp_path_factory):
    """Default settings for questions of one to three hops that only their graph can answer."""
    directory = tmp_path_factory.mktemp("graph") / "medicine"
    write_task("medicine", directory, sizes=(200, 60), scale=0.2)
    return {
        "data": str(directory),
        "graph": str(directory / "graph.csv"),
        "backbone": tiny_checkpoint("bert"),
    }


@pytest.fixture
def graph_model(train_once, graph_settings, tmp_path):
    """The result of training `models:/medicine/1`, whose files are copied to the test's directory."""
    database, [result] = train_once(graph_settings)
    shutil.copy(database, tmp_path / "mlflow.db")
    shutil.copytree(graph_settings["data"], tmp_path, dirs_exist_ok=True)
    return result


@pytest.fixture
def disable_report(monkeypatch):
    """Skip the HTML report, a third of a tiny run's time, in a test that trains many models."""
    monkeypatch.setattr("mvpqa.pipelines.registration.trained_model.log_report", lambda *_: None)


@pytest.fixture
def train_version(tiny_checkpoint, disable_report):
    """A function that registers a version of `easy`, with no training steps, and returns its URI."""
    Path("easy").mkdir()
    for split, numbers in (("train", range(40)), ("dev", range(40, 80)), ("test", range(80, 90))):
        write_learnable_questions(f"easy/{split}.csv", numbers)
    settings = {"data": "easy", "graph": "none", "backbone": tiny_checkpoint("bert"), "epochs": 0}
    return lambda **overrides: train(**settings | {"name": "easy"} | overrides)["model_uri"]


@pytest.fixture
def custom_data():
    """Recipe settings for an editable copy of the sample, in the directory `custom`."""
    shutil.copytree(SAMPLE_DIRECTORY, "custom")
    return {"data": "custom", "graph": "custom/graph.csv"}


@pytest.fixture(scope="session")
def tiny_mke_settings(tiny_checkpoint, tmp_path_factory):
    """Recipe settings with tiny random encoders, which have a token for each answer of `TASKS`."""
    directory = Path(shutil.copytree(tiny_checkpoint("bert"), tmp_path_factory.mktemp("mke") / "bert"))
    vocabulary = (directory / "vocab.txt").read_text().split()
    missing_words = [word for _, answers in TASKS.values() for word in answers if word not in vocabulary]
    (directory / "vocab.txt").write_text(
        "\n".join(vocabulary[: VOCAB_SIZE - len(missing_words)] + missing_words)
    )
    text_encoders = dict.fromkeys(
        ("backbone", "caption_encoder", "scene_encoder", "node_encoder"), str(directory)
    )
    return text_encoders | {"image_encoder": tiny_checkpoint("encoder"), "graph_width": 32}


@pytest.fixture
def image_settings(tiny_mke_settings, tiny_checkpoint):
    """MKE settings for the sample's questions, and images that include a duplicate and a corrupt file."""
    Path("photos").mkdir()
    colours = {"pencil.png": "red", "copy.bmp": "red", "IMG_1.png": "blue", "IMG_2.png": "green"}
    for name, colour in colours.items():
        Image.new("RGB", (30, 20), colour).save(f"photos/{name}")
    Path("photos/cut.jpg").write_bytes(b"\xff\xd8")
    Path("captions.csv").write_text("file,caption,licence\nIMG_1.png,<b>Sleepers</b> by the sea,CC0\n")
    shutil.copytree(SAMPLE_DIRECTORY, "quiz")
    files = {"data": "quiz", "graph": "quiz/graph.csv", "images": "photos", "captions": "captions.csv"}
    return (
        tiny_mke_settings
        | files
        | {"captioner": "none", "detector": tiny_checkpoint("detector"), "train_size": 24, "epochs": 1}
    )


@pytest.fixture
def page():
    """A Chromium page. The test fails if the page logs a message or requests another resource."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_program("chromium"), args=["--disable-quic"]
        )
        page = browser.new_page(offline=True)
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", errors.append)
        page.on("request", lambda request: request.url.endswith(".html") or errors.append(request))
        yield page
        assert not errors
