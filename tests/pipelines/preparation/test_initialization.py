from pathlib import Path

import numpy as np
import pytest
import torch

from mvpqa.infra.settings import get_home_directory
from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.scorer import ScorerInputs
from mvpqa.pipelines.cache import cache
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.preparation import probe
from mvpqa.pipelines.preparation.layer_caching import attach_layer_cache
from mvpqa.pipelines.preparation.objective import ChoiceObjective
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.shard_storage import open_shard_cache
from mvpqa.pipelines.preparation.task import load_recipe_backbone
from mvpqa.pipelines.train import train
from tests.pipelines.support import (
    DEV_PATH,
    assert_same_run,
    get_metric_history,
    load_logged_probabilities,
    prepare_training,
)


def test_layer_cache_does_not_change_the_result_and_can_be_cleared(tiny_settings, disable_report):
    uncached = train(**tiny_settings, cache=False)
    assert cache()["shards"] == 0
    assert_same_run(train(**tiny_settings)["run_id"], uncached["run_id"], 1e-4)
    assert cache()["shards"] == 2
    assert cache(clear=True)["bytes"] == cache()["shards"] == 0


def test_full_layer_cache_is_reported_once(tiny_settings, disable_report, monkeypatch, capsys):
    monkeypatch.setenv("MVP_CACHE_GB", "0")
    train(**tiny_settings | {"views": "auto", "readout_layer": "auto", "tuned_layers": 1, "epochs": 1})
    [message] = [line for line in capsys.readouterr().err.splitlines() if "MVP_CACHE_GB" in line]
    assert message.startswith("124 of 124 questions")


def test_head_fit_is_shared_only_by_runs_with_the_same_initial_features(tiny_settings, disable_report):
    def train_and_count_heads(**overrides):
        run_id = train(**tiny_settings | {"train_size": "all", "epochs": 0} | overrides)["run_id"]
        return load_logged_probabilities(run_id), len([*get_home_directory().glob("heads/[0-9a-f]*")])

    expected, _ = train_and_count_heads()
    assert train_and_count_heads(learning_rate=0.1) == (expected, 1)
    assert train_and_count_heads(seed=1)[1] == 2
    assert train_and_count_heads(readout="first")[1] == 3


@pytest.mark.parametrize(("question_count", "expected"), [(12, 3), (400, 2)])
def test_another_layer_is_read_only_if_it_clearly_beats_the_default(
    tiny_settings, monkeypatch, question_count, expected
):
    """Layer 2 is right for 2 of 3 questions, and the default layer for 1 of 2, in different ones."""
    is_right = {
        2: [index % 3 > 0 for index in range(question_count)],
        3: [False, True] * (question_count // 2),
    }
    scores = {
        layer: torch.tensor([[1.0, 0] if r else [0, 1.0] for r in rows]) for layer, rows in is_right.items()
    }
    monkeypatch.setattr(probe, "probe_layers", lambda *_: scores)
    recipe = load_recipe(backbone=tiny_settings["backbone"], cache=False)
    train_objective = ChoiceObjective(ScorerInputs([]), [0] * question_count)
    assert probe.select_readout_layer(recipe, load_recipe_backbone(recipe), train_objective) == expected


def test_probes_leave_the_states_of_the_default_layer_in_the_cache(tiny_settings):
    recipe = load_recipe(**tiny_settings | {"views": "none", "readout_layer": "auto"})
    data, backbone = prepare_training(recipe)
    probe.select_readout_layer(recipe, backbone, data.task.train)
    paths = [*open_shard_cache().list_shards()]
    train_objective, _ = attach_layer_cache(data.task, backbone, ScorerConfig("first", 3, 2, 4))
    assert paths == [shard.path for shard in train_objective.inputs.cache.shards]


def test_int8_model_is_served_as_it_was_trained(tiny_settings, disable_report):
    exact, quantized = (train(**tiny_settings, precision=precision) for precision in ("fp32", "int8"))
    served = np.concatenate([record["probabilities"] for record in predict(quantized["model_uri"], DEV_PATH)])
    exact_error, error = (
        np.median(abs(served - np.concatenate(load_logged_probabilities(result["run_id"]))))
        for result in (exact, quantized)
    )
    assert error < exact_error / 20


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_paper_recipe_overfits_a_few_questions(tiny_checkpoint, custom_data, disable_report, family):
    # Dev is scored after every step here, so it is kept small.
    Path("custom/dev.jsonl").write_text("".join(DEV_PATH.read_text().splitlines(keepends=True)[:2]))
    settings = custom_data | {"backbone": tiny_checkpoint(family), "train_size": 4, "epochs": 40}
    result = train("paper", **settings, learning_rate=0.1, head_learning_rate=0.02)
    losses = [loss for _, loss in get_metric_history(result["run_id"], "train_loss")]
    assert losses[0] > 1.2
    assert losses[-1] < 0.1
