import json
from pathlib import Path

import mlflow
import pytest

from mvpqa.features.data.datasets import load_dataset
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.train import train
from tests.pipelines.standalone_model import predict_standalone
from tests.pipelines.support import DEV_PATH, assert_same_scores, load_logged_probabilities


@pytest.mark.slow
def test_model_predicts_with_only_its_bundled_code_and_requirements(trained_model):
    predictions = predict_standalone(trained_model["model_uri"], DEV_PATH)
    expected = load_logged_probabilities(trained_model["run_id"])
    assert_same_scores([prediction["probabilities"] for prediction in predictions], expected)
    assert any(choice["self_view"] for choice in predictions[0]["knowledge"])


def test_artifact_has_a_model_card_and_no_pickle_or_frozen_weights(tiny_settings):
    # Not the shared model: other tests import its bundled code, which writes bytecode into the artifact.
    trained_model = train(**tiny_settings)
    root = Path(mlflow.artifacts.download_artifacts(trained_model["model_uri"], dst_path="model"))
    allowed_suffixes = {"", ".py", ".json", ".yaml", ".txt", ".md", ".npy", ".arrow", ".safetensors"}
    assert {path.suffix for path in root.rglob("*")} <= allowed_suffixes
    path_weights, weights = sorted(root.rglob("*.safetensors"))
    assert path_weights.name == "path_scorer.safetensors"
    assert weights.stat().st_size < 4 * trained_model["trainable_parameters"] + 2000
    requirements = (root / "requirements.txt").read_text()
    assert "torch==" in requirements
    assert "mvpqa" not in requirements
    assert "+" not in requirements
    assert (
        "44 training questions with their answers"
        in mlflow.MlflowClient().get_model_version("sample", "1").description
    )

    metadata_path = weights.with_name("answerer.json")
    metadata_path.write_text(json.dumps(json.loads(metadata_path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="newer mvpqa"):
        load_model(str(root))


@pytest.mark.parametrize(("views", "has_graph"), [("none", False), ("self", True)])
def test_artifact_omits_data_that_the_views_do_not_read(tiny_settings, views, has_graph):
    result = train(**tiny_settings | {"epochs": 0, "views": views})
    root = Path(mlflow.artifacts.download_artifacts(result["model_uri"], dst_path="model"))
    content = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())
    assert not any(question.question.encode() in content for question in load_dataset("sample").train)
    assert any(root.rglob("names.arrow")) == has_graph
    assert b"training questions with their" not in next(root.rglob("answerer/README.md")).read_bytes()
    predicted = [record["probabilities"] for record in predict(result["model_uri"], DEV_PATH)]
    assert_same_scores(predicted, load_logged_probabilities(result["run_id"]))
