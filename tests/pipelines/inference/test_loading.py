import shutil
import sys

import mlflow
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.models.errors import ModelError
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.inference.loading import load_model
from tests.tiny import save_checkpoint


def test_backbone_path_may_change_but_its_weights_may_not(
    trained_model, tiny_settings, tmp_path, monkeypatch
):
    moved_path = shutil.copytree(tiny_settings["backbone"], tmp_path / "moved")
    assert (
        evaluate(trained_model["model_uri"], backbone=str(moved_path))["accuracy"]
        == trained_model["dev_accuracy"]
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(ModelError, match="absent' cannot be loaded"):
        mlflow.pyfunc.load_model(trained_model["model_uri"], model_config={"serving_backbone": "./absent"})
    with pytest.raises(UserError, match="not those that this model was trained on"):
        load_model(
            trained_model["model_uri"],
            backbone=save_checkpoint("bert", tmp_path / "other", initializer_range=0.1),
        )


@pytest.mark.parametrize("uri", ["models:/absent/1", "models:/absent@champion", "runs:/0123/model", "absent"])
def test_missing_model_error_names_the_uri(uri):
    with pytest.raises(UserError, match=f"No model can be read from '{uri}'"):
        load_model(uri)
