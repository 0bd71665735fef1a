import json
import subprocess

import mlflow
import pytest

from mvpqa.pipelines.cache import cache
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.train import train
from tests.pipelines.support import (
    assert_same_scores,
    build_project_command,
    format_overrides,
    get_metric_history,
    list_descendants,
    list_trial_runs,
    load_logged_probabilities,
    read_stored_trials,
    start_mvp,
)
from tests.services import wait_until


@pytest.mark.slow
def test_search_is_tracked_and_a_failed_trial_does_not_stop_the_others(tiny_settings, mvp_home, tmp_path):
    # No machine has the memory for the second prefix, and the second rate makes the loss infinite.
    space_path = tmp_path / "space.yaml"
    space_path.write_text(f"prefix_length: [4, {10**14}]\nlearning_rate: [0.04, 1e37]")
    subprocess.run(
        build_project_command("tune", *format_overrides(tiny_settings), f"space={space_path}", "trials=9"),
        check=True,
    )
    [parent] = mlflow.search_runs(filter_string="attributes.run_name = 'search sample'", output_format="list")
    parent_id = parent.info.run_id
    trials = {
        (int(run.data.params["recipe.prefix_length"]), float(run.data.params["recipe.learning_rate"])): run
        for run in list_trial_runs(parent_id)
    }
    assert (parent.info.status, len(mlflow.search_runs())) == ("FINISHED", 5)
    assert {key: run.info.status for key, run in trials.items() if run.info.status != "FAILED"} == {
        (4, 0.04): "FINISHED"
    }
    for key, message in (((10**14, 0.04), "allocate"), ((4, 1e37), "lower learning_rate")):
        assert message in mlflow.artifacts.load_text(f"runs:/{trials[key].info.run_id}/error.txt")
    assert mlflow.artifacts.load_image(f"runs:/{parent_id}/search.png").width > 1000
    assert mlflow.MlflowClient().get_model_version("sample", "1").run_id == parent_id
    assert cache()["shards"] == 2
    assert not list(mvp_home.glob("searches/*/*"))

    retrained = train(mlflow.artifacts.download_artifacts(f"runs:/{parent_id}/recipe.yaml"))
    assert_same_scores(
        load_logged_probabilities(parent_id), load_logged_probabilities(retrained["run_id"]), 1e-4
    )
    assert_same_scores(
        get_metric_history(trials[4, 0.04].info.run_id, "dev_loss"),
        get_metric_history(retrained["run_id"], "dev_loss"),
        1e-4,
    )


@pytest.mark.slow
def test_shared_trials_survive_a_killed_actor_and_the_best_are_registered(tiny_settings, mvp_home):
    settings = tiny_settings | {"epochs": 12, "patience": "none", "evaluations_per_epoch": 1, "device": "cpu"}
    search_options = "trials=3", "trials_per_device=3", "keep_best=2", "--json"
    with start_mvp("tune", *format_overrides(settings), *search_options, stdout=subprocess.PIPE) as process:
        wait_until(lambda: any(len(trial["history"]) > 1 for trial in read_stored_trials(mvp_home)), process)
        [actor] = [child for child in list_descendants(process) if child.name().startswith("ray::TrialWork")]
        actor.kill()
        result = json.loads(process.communicate(timeout=200)[0])
    runs = list_trial_runs(result["run_id"])
    assert {(run.info.status, run.data.tags["device_used"]) for run in runs} == {("FINISHED", "CPU")}
    assert "1" in {run.data.tags.get("restarts") for run in runs}

    registered = {trial["model_uri"]: trial for trial in result["trials"]}
    assert result["model_uri"] == "models:/sample/2"
    accuracies = [registered[uri]["dev_accuracy"] for uri in (None, "models:/sample/1", "models:/sample/2")]
    assert accuracies == sorted(accuracies)
    assert evaluate("models:/sample/1")["accuracy"] == accuracies[1]
    completed = next(trial for trial in result["trials"] if trial["outcome"] == "completed")
    assert_same_scores(
        get_metric_history(completed["run_id"], "dev_loss"),
        get_metric_history(train(**settings | completed["settings"])["run_id"], "dev_loss"),
        2e-3,
    )
