import os
import shutil
from collections import deque
from pathlib import Path
from statistics import fmean

import mlflow
import pytest
from playwright.sync_api import expect

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.mke_sample import TASKS
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.predict import ask, predict
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from mvpqa.pipelines.training.checkpoint import Checkpoint
from mvpqa.pipelines.training.launcher import train_task
from tests.pipelines.standalone_model import predict_standalone
from tests.pipelines.support import DEV_PATH, assert_same_scores, load_logged_probabilities, prepare_training


@pytest.mark.slow
@pytest.mark.parametrize("modality", TASKS)
def test_each_modality_solves_only_its_task(tiny_mke_settings, modality):
    inputs = {"modalities": "none"} if modality == "subgraph" else {"modalities": modality, "max_nodes": 0}
    sizes = {"interaction_layers": 1, "tuned_layers": 1, "batch_size": 32, "network_learning_rate": 0.01}
    recipe = load_recipe("mke-sample", **tiny_mke_settings | inputs | sizes, epochs=12, patience="none")
    data, backbone = prepare_training(recipe)
    deque(train_task(data.task, backbone), maxlen=0)
    answers = (
        Checkpoint.load(data.task.checkpoint_path).best_probabilities["dev"].view(-1, 4).argmax(1).tolist()
    )
    outcomes = [*zip(load_dataset("mke-sample").dev, answers, strict=True)]
    for task in TASKS:
        accuracy = fmean(q.answer == answer for q, answer in outcomes if q.id.startswith(task))
        # Chance is 25%, and exceeds 45% once in 600 sets of 40 questions.
        assert accuracy >= 0.9 if task == modality else accuracy <= 0.45, (task, accuracy)


@pytest.mark.slow
def test_model_predicts_standalone_shows_its_images_and_joins_an_ensemble(
    image_settings, tiny_settings, page
):
    result = train("mke-sample", **image_settings | {"views": "multi"}, keywords=5, head="random", name="mke")
    mvp_result = train(**tiny_settings | {"epochs": 0})
    expected = load_logged_probabilities(result["run_id"])
    for directory in (os.environ["MVP_HOME"], "photos", "quiz"):
        shutil.rmtree(directory)
    answers = predict_standalone("models:/mke/1", DEV_PATH)
    assert_same_scores([answer["probabilities"] for answer in answers], expected)
    assert [image["keyword"] for image in answers[1]["images"]] == ["pencil"]
    assert ["pencil", "used for", "drawing"] in answers[1]["knowledge"][0]["subgraph"]
    assert "yake==" in Path(mlflow.pyfunc.get_model_dependencies("models:/mke/1")).read_text()
    assert "thumbnails of 2 images" in mlflow.MlflowClient().get_model_version("mke", "1").description
    # An image has this word in its name, but it is a keyword of no stored question.
    assert ask("models:/mke/1", "What is a copy?", ["zorb", "?"])["images"] == []

    page.goto(Path(mlflow.artifacts.download_artifacts(f"runs:/{result['run_id']}/report.html")).as_uri())
    page.fill("#search", "dev-003")
    expect(page.locator("figcaption")).to_contain_text("sea <b>Sleepers</b> by the sea")
    expect(page.locator(".subgraph").first).to_be_visible()
    assert page.locator("figure img").evaluate("image => image.naturalWidth") == 30

    ensemble_result = ensemble("models:/mke/1", mvp_result["model_uri"], method="mean")
    combined = predict(ensemble_result["model_uri"], DEV_PATH)
    assert_same_scores(
        [answer["probabilities"] for answer in combined], load_logged_probabilities(ensemble_result["run_id"])
    )
    assert combined[1]["images"] == answers[1]["images"]
