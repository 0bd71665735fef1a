from pathlib import Path

import numpy as np
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.train import train
from tests.pipelines.support import (
    DEV_PATH,
    assert_same_scores,
    get_model_uris,
    load_logged_probabilities,
    load_logged_records,
)


@pytest.mark.slow
def test_metrics_are_cross_validated_and_match_the_registered_ensemble(members):
    for method in ("weighted", "vote"):
        result = ensemble(*get_model_uris(members), method=method, name=method)
        evaluated = evaluate(result["model_uri"])
        assert evaluated["accuracy"] == result["dev_accuracy"]
        assert_same_scores(
            load_logged_probabilities(evaluated["run_id"], "predictions.jsonl"),
            load_logged_probabilities(result["run_id"]),
        )
        logged = load_logged_records(result["run_id"])
        cross_validated_accuracy = np.mean(
            [record["cross_validated_answer"] == record["label"] for record in logged]
        )
        assert result["cross_validated_accuracy"] == result["methods"][method] == cross_validated_accuracy
        assert result["best_member_accuracy"] == max(member["dev_accuracy"] for member in members)
        assert result["gain"] == pytest.approx(cross_validated_accuracy - result["best_member_accuracy"])
        assert 0 < result["agreement"] < 1
        selected_uris = [member["model_uri"] for member in result["members"] if member["weight"]]
        assert load_model(result["model_uri"]).ensemble.members == selected_uris
    with pytest.raises(UserError, match="is an ensemble itself"):
        ensemble("models:/vote/1", "models:/sample/1")


def test_members_with_different_dev_sets_require_data(tiny_settings, custom_data, disable_report):
    Path("custom/dev.jsonl").write_text("".join(DEV_PATH.read_text().splitlines(keepends=True)[:50]))
    uris = [train(**tiny_settings, **overrides)["model_uri"] for overrides in ({}, custom_data)]
    with pytest.raises(UserError, match="different dev sets"):
        ensemble(*uris)
    with pytest.raises(UserError, match=r"40 questions of .* are test questions"):
        ensemble(*uris, data=SAMPLE_DIRECTORY / "test.jsonl")
    with pytest.raises(UserError, match="at least two different models"):
        ensemble(uris[0], "models:/sample/latest")
    result = ensemble(*uris, data=DEV_PATH)
    evaluated = evaluate(result["model_uri"])
    assert (evaluated["questions"], evaluated["accuracy"]) == (80, result["dev_accuracy"])
