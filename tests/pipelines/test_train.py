import mlflow
import pytest
import yaml

from mvpqa.features.data.datasets import load_dataset
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from tests.pipelines.support import (
    assert_same_scores,
    get_metric_history,
    load_logged_probabilities,
    load_logged_records,
)


def test_run_is_tracked_and_its_best_checkpoint_is_registered(tiny_settings, mvp_home):
    result = train(**tiny_settings, name="mine")
    run = mlflow.get_run(result["run_id"])
    assert (run.info.status, result["model_uri"]) == ("FINISHED", "models:/mine/1")
    assert result["trainable_parameters"] == 2 * 2 * 32 * 32 + 64
    assert run.data.params["recipe.train_size"] == "44"
    assert {"fingerprint.train", "fingerprint.dev", "fingerprint.graph", "backbone.weights_hash"} < set(
        run.data.tags
    )
    assert run.data.metrics["tokens_per_second"] > run.data.metrics["questions_per_second"] > 0

    accuracies = dict(get_metric_history(run.info.run_id, "dev_accuracy"))
    assert list(accuracies) == [0, 3, 6, 9, 12]
    assert result["dev_accuracy"] == max(accuracies.values()) == accuracies[run.data.metrics["best_step"]]
    logged = load_logged_records(run.info.run_id)
    assert sum(record["answer"] == record["label"] for record in logged) / 80 == result["dev_accuracy"]
    recipe = yaml.safe_load(mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/recipe.yaml"))
    assert Recipe(**recipe) == load_recipe(**tiny_settings, name="mine", view_features="none")
    assert mlflow.artifacts.load_dict(f"runs:/{run.info.run_id}/validation.json")["pairs"] > 0
    assert not list(mvp_home.rglob("checkpoint.safetensors"))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("roberta", {"prefix_form": "mlp", "prefix_init": "relation", "readout_layer": "auto"}),
        ("deberta-v1", {"prefix_init": "relation", "views": "consensus", "activation_checkpointing": True}),
        ("deberta-v2", {"tuned_layers": "all", "head": "random", "readout": "first", "max_tokens": 24}),
        ("bert", {"prefix_length": 0, "graph": "none"}),
        ("bert", {"epochs": 0, "train_size": 1}),
        ("deberta-v2", {"tuning": "full", "backbone_learning_rate": 1e-3, "views": "multi-hop"}),
        ("bert", {"layout": "joint", "siblings": "exclude", "max_tokens": 100}),
        ("roberta", {"layout": "unimc", "readout_layer": "auto"}),
    ],
)
def test_loaded_model_reproduces_the_training_probabilities(tiny_checkpoint, tiny_settings, family, settings):
    settings = tiny_settings | {"backbone": tiny_checkpoint(family)} | settings
    result = train(**settings)
    model = load_model(result["model_uri"])
    answers = model.predict(load_dataset("sample").dev)
    assert_same_scores(
        [answer.probabilities for answer in answers], load_logged_probabilities(result["run_id"])
    )
    if settings.get("prefix_init"):
        [bundle] = model.members
        assert bundle.scorer.prefix().shape[2] == len(bundle.retriever.graph.relations)


def test_non_finite_loss_fails_the_run_and_registers_nothing(tiny_settings):
    with pytest.raises(UserError, match="Try a lower learning_rate"):
        train(**tiny_settings, learning_rate=1e37)
    assert [run.info.status for run in mlflow.search_runs(output_format="list")] == ["FAILED"]
    assert not mlflow.search_registered_models()
