import math
from pathlib import Path

import mlflow
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.features.data.questions import Question
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.infra.errors import UserError
from mvpqa.infra.model_registry import download_model
from mvpqa.pipelines.inference.bundle import ModelBundle
from mvpqa.pipelines.path_scoring.view_features import FEATURE_NAMES, compute_view_features
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from mvpqa.pipelines.update import update
from tests.pipelines.support import (
    DEV_PATH,
    assert_same_scores,
    load_logged_probabilities,
    load_logged_records,
)


def test_features_describe_each_choices_edges_and_neighbours():
    Path("graph.csv").write_text(
        "head,relation,tail\nowl,AtLocation,barn\nowl,AtLocation,forest\nfish,IsA,food\n"
    )
    pool = [Question("1", "Which building shelters an owl?", ("barn", "bank"), 0)]
    retriever = Retriever.build(load_graph("graph.csv"), pool, rule="relevant", finds_relation_paths=True)
    [pairs] = retriever.retrieve(
        [Question("2", "Where does an owl hunt?", ("barn", "dark forest", "owl", "sky"))]
    )
    assert compute_view_features(pairs[:2] + pairs[3:], FEATURE_NAMES["consensus"], 3).tolist() == [
        [1, math.log(2), 1, 0, 1, 1],
        [1, math.log(2), 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
    ]
    assert compute_view_features(pairs, ["choice is in the question"], 3)[:, 0].tolist() == [0, 0, 1, 0]
    assert not compute_view_features(pairs, ["neighbour has the self view"], 0).any()


@pytest.mark.parametrize(("name", "has_pool"), [("links", False), ("consensus", True)])
def test_serving_updating_and_warm_starts_repeat_the_scores_of_training(tiny_settings, name, has_pool):
    result = train(
        **tiny_settings | {"views": "none", "path_scorer": True, "view_features": name, "epochs": 1}
    )
    uri = result["model_uri"]
    with download_model(uri) as directory:
        bundle = ModelBundle.load(directory)
        assert bool(bundle.retriever.pool) == has_pool
    assert (*bundle.path_scorer.view_weights,) == FEATURE_NAMES[name]
    assert any(bundle.path_scorer.view_weights.values())
    assert mlflow.get_run(result["run_id"]).data.params["view_features_used"] == name

    expected = load_logged_probabilities(result["run_id"])
    served = predict(uri, DEV_PATH)
    assert_same_scores([record["probabilities"] for record in served], expected)
    knowledge = [record["knowledge"] for record in served]
    assert knowledge == [record["knowledge"] for record in load_logged_records(result["run_id"])]
    assert any(pair["consensus_view"] for pairs in knowledge for pair in pairs) == has_pool
    updated = update(uri, graph=str(SAMPLE_DIRECTORY / "graph.csv"))
    assert_same_scores(load_logged_probabilities(updated["run_id"]), expected)
    continued = train(start_from=uri, train_size=tiny_settings["train_size"], epochs=0)
    assert_same_scores(load_logged_probabilities(continued["run_id"]), expected)


def test_features_need_the_path_scorer_and_stored_neighbours():
    assert load_recipe(views="none").view_features == load_recipe("paper").view_features == "none"
    with pytest.raises(UserError, match="view_features=links needs a graph and path_scorer=true"):
        load_recipe(path_scorer=False, view_features="links")
    with pytest.raises(UserError, match="views=multi-hop"):
        load_recipe(views="multi-hop", view_features="consensus")
