import mlflow
import pytest

from mvpqa.infra import cluster
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.search_space import load_search
from mvpqa.pipelines.evaluation.metrics import Accuracy
from mvpqa.pipelines.preparation.recipe_resolution import resolve_recipe
from mvpqa.pipelines.tuning.dispatcher import Dispatcher
from mvpqa.pipelines.tuning.resources import WorkerPlan
from mvpqa.pipelines.tuning.search_log import SearchLog


@pytest.fixture
def start_search(tiny_settings, tmp_path, monkeypatch):
    """A function that returns the dispatcher and the log of a search on one-GPU nodes."""

    def build_dispatcher(node_count=1, **settings):
        monkeypatch.setattr(cluster, "get_node_resources", lambda: [{"CPU": 4, "GPU": 1}] * node_count)
        search = load_search("sample", tiny_settings | settings, resolve_recipe)
        log = SearchLog(tmp_path, mlflow.MlflowClient().create_run("0").info.run_id)
        return Dispatcher(search, log, WorkerPlan.build(search), Accuracy(0, 10, 0.25)), log

    return build_dispatcher


def build_result(percent, accuracy):
    metrics = {"dev_accuracy": accuracy, "dev_loss": 1.0}
    progress = {"percent": percent, "planned_steps": 100, "completed": percent == 100}
    return metrics | progress | {"points": [(percent, metrics)], "first_point": 1000, "hardware": {}}


def test_trials_are_spread_over_devices_before_they_share_one(start_search):
    dispatcher, _ = start_search(node_count=3, trials=5)
    assert [dispatcher.add_worker(name) for name in "abcd"] == [True, True, True, False]
    assert [[*dispatcher.assign_trials(name, capacity=8)] for name in "abc"] == [[0, 1], [2, 3], [4]]


def test_trials_on_several_devices_never_outnumber_what_the_cluster_holds(start_search):
    dispatcher, _ = start_search(node_count=5, devices=2)
    assert [dispatcher.add_worker(name) for name in "abc"] == [True, True, False]
    assert len(dispatcher.assign_trials("a", capacity=8)) == 1
    with pytest.raises(UserError, match="trials_per_device=2 needs devices=1"):
        start_search(node_count=5, devices=2, trials_per_device=2)


@pytest.mark.parametrize("accuracies", [(0.9, 0.5, 0.3), (0.3, 0.5, 0.9)])
def test_pruning_in_a_pass_keeps_the_best_in_any_order_and_frees_slots(start_search, accuracies):
    dispatcher, log = start_search(trials=4, trials_per_device=3)
    dispatcher.add_worker("a")
    assert [*dispatcher.assign_trials("a", capacity=1)] == [0, 1, 2]
    dispatcher.record_results("a", {n: build_result(20, accuracy) for n, accuracy in enumerate(accuracies)})
    assert [*dispatcher.assign_trials("a", capacity=1)] == [accuracies.index(0.9), 3]
    assert sorted(trial.outcome for trial in log.trials) == ["pruned", "pruned", "running", "running"]


def test_a_dead_workers_trials_restart_three_times_and_then_fail(start_search):
    dispatcher, log = start_search(trials=2)
    for name in "abcd":
        assert dispatcher.add_worker(name)
        assert [*dispatcher.assign_trials(name, capacity=2)] == [0, 1]
        dispatcher.remove_worker(name, "The actor died")
    assert [(trial.outcome, trial.restart_count) for trial in log.trials] == [("failed", 3)] * 2
    assert dispatcher.is_finished
