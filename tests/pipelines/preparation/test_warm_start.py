import shutil
from pathlib import Path

import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.config.search_space import load_search
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe, resolve_recipe
from mvpqa.pipelines.train import train
from tests.pipelines.support import assert_same_scores, get_metric_history, load_logged_probabilities

pytestmark = pytest.mark.usefixtures("disable_report")


def test_training_continues_from_the_weights_and_architecture_of_a_registered_model(
    tiny_settings, tiny_checkpoint
):
    first = train(
        **tiny_settings | {"backbone": tiny_checkpoint("roberta")},
        prefix_length=4,
        prefix_form="mlp",
        name="first",
    )
    unchanged = train(start_from="models:/first/latest", train_size=44, epochs=0)
    assert_same_scores(
        load_logged_probabilities(unchanged["run_id"]), load_logged_probabilities(first["run_id"])
    )
    continued = train(start_from="models:/first/1", train_size=5, seed=1, graph="none")
    assert len({loss for _, loss in get_metric_history(continued["run_id"], "dev_loss")}) > 1
    assert len(set(load_model(continued["model_uri"]).lineage.question_hashes["train"])) > 44
    for settings, message in (
        ({"prefix_length": 8}, "has prefix_length=4"),
        ({"backbone": tiny_checkpoint("bert")}, "weights"),
    ):
        with pytest.raises(UserError, match=message):
            train(start_from="models:/first/1", train_size=44, **settings)


def test_only_unset_input_settings_are_inherited(tiny_settings):
    graph = Path(shutil.copy(SAMPLE_DIRECTORY / "graph.csv", "own.csv")).absolute()
    inputs = {"views": "multi-hop", "m": 2, "self_view": "paper", "max_tokens": 40, "graph": str(graph)}
    first = train(**tiny_settings | {"epochs": 0} | inputs, prefix_length=4)
    uri = first["model_uri"]
    continued = train(start_from=uri, train_size=44, epochs=0)
    assert_same_scores(
        load_logged_probabilities(continued["run_id"]), load_logged_probabilities(first["run_id"])
    )
    assert load_recipe(start_from=uri).model_dump(include=set(inputs)) == inputs
    assert (
        load_search("sample", {"start_from": uri}, resolve_recipe).build_example_recipe().views == "multi-hop"
    )

    defaults = Recipe().model_dump(include={"views", "m", "self_view", "max_tokens", "backbone"})
    assert load_recipe(start_from=uri, **defaults).model_dump(include=set(defaults)) == defaults
    for key, value in (("prefix_length", Recipe().prefix_length), ("prefix_form", "mlp")):
        with pytest.raises(UserError, match=f"{key}={value}, but"):
            load_recipe(start_from=uri, **{key: value})
    graph.unlink()
    with pytest.raises(UserError, match=r"own\.csv, which does not exist here\. Set graph"):
        load_recipe(start_from=uri)

    without_graph = train(**tiny_settings | {"epochs": 0}, graph="none")["model_uri"]
    assert load_recipe(start_from=without_graph).views == "none"
    assert load_recipe(start_from=without_graph, graph="conceptnet").views == "auto"
    assert load_recipe(start_from=without_graph, views="self").views == "self"
