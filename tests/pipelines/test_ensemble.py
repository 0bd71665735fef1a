import subprocess

import mlflow
import numpy as np
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.ensemble_recipe import EnsembleRecipe
from mvpqa.pipelines.config.settings import read_settings
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.promote import promote
from tests.pipelines.support import (
    DEV_PATH,
    assert_same_scores,
    build_project_command,
    get_model_uris,
    load_logged_probabilities,
)


@pytest.mark.slow
def test_ensemble_pins_member_versions_and_averages_their_probabilities(members):
    promote(members[0]["model_uri"])
    model_argument = " ".join(["models:/sample@champion", *get_model_uris(members)[1:]])
    subprocess.run(build_project_command("ensemble", f"models={model_argument}", "method=mean"), check=True)
    promote(members[1]["model_uri"], force=True)
    mlflow.MlflowClient().delete_model_version("sample", "3")

    answers = predict("models:/ensemble/1", DEV_PATH)
    member_probabilities = [load_logged_probabilities(member["run_id"]) for member in members]
    assert_same_scores(
        [answer["probabilities"] for answer in answers],
        [np.mean(rows, 0) for rows in zip(*member_probabilities, strict=True)],
    )
    assert [member["model_uri"] for member in answers[0]["members"]] == get_model_uris(members)
    for index, expected in enumerate(member_probabilities):
        assert_same_scores([answer["members"][index]["probabilities"] for answer in answers], expected)
    assert (
        answers[0]["knowledge"]
        == answers[0]["members"][0]["knowledge"]
        != answers[0]["members"][2]["knowledge"]
    )


def test_paper_ensemble_recipe_loads_backbones_one_at_a_time():
    recipe = EnsembleRecipe.from_mapping(read_settings("ensemble-paper-obqa", EnsembleRecipe.model_fields))
    assert (len(recipe.members), recipe.one_at_a_time) == (4, True)
    with pytest.raises(UserError, match="No model can be read from 'models:/deberta-v3-large-obqa/latest'"):
        ensemble("ensemble-paper-obqa")
