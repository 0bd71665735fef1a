import json
import os
import signal

import mlflow
import pytest

from mvpqa.pipelines.tune import tune
from tests.pipelines.support import (
    assert_all_exit,
    format_overrides,
    get_metric_history,
    list_descendants,
    list_trial_runs,
    read_stored_trials,
    start_mvp,
)
from tests.services import wait_until


@pytest.mark.slow
def test_interrupted_search_resumes_without_repeating_finished_trials(tiny_settings, mvp_home):
    settings = tiny_settings | {"epochs": 12, "patience": "none", "evaluations_per_epoch": 1, "trials": 8}
    settings["trials_per_device"] = 3

    def is_in_progress():
        outcomes = [trial["outcome"] for trial in read_stored_trials(mvp_home)]
        return "completed" in outcomes and "running" in outcomes

    def suspend_if_in_progress():
        """Trials are short, so suspend the search and check its state again."""
        if is_in_progress():
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if is_in_progress():
                return True
            process.send_signal(signal.SIGCONT)
        return False

    with start_mvp("tune", *format_overrides(settings)) as process:
        wait_until(suspend_if_in_progress, process)
        descendants = list_descendants(process)
        os.killpg(process.pid, signal.SIGINT)
        process.send_signal(signal.SIGCONT)
    assert_all_exit(descendants)
    assert process.returncode == 130
    [stopped_run] = mlflow.search_runs(
        filter_string="attributes.run_name = 'search sample'", output_format="list"
    )
    earlier_runs = list_trial_runs(stopped_run.info.run_id)
    assert {run.info.status for run in earlier_runs} == {"FINISHED", "KILLED"}
    assert stopped_run.info.status == "KILLED"

    result = tune(**settings)
    later_runs = list_trial_runs(result["run_id"])
    assert [run.info.run_id for run in later_runs[: len(earlier_runs)]] == [
        run.info.run_id for run in earlier_runs
    ]
    assert [run.info.status for run in later_runs] == ["FINISHED"] * 8
    assert len({json.dumps(trial["settings"]) for trial in result["trials"]}) == 8
    for before, after in zip(earlier_runs, later_runs, strict=False):
        assert (before.info.end_time == after.info.end_time) == (before.info.status == "FINISHED")
    last_steps = {
        (run.data.tags["outcome"], get_metric_history(run.info.run_id, "dev_loss")[-1][0] == 72)
        for run in later_runs
        if run.info.run_id not in [run.info.run_id for run in earlier_runs if run.info.status == "KILLED"]
    }
    assert last_steps == {("completed", True), ("pruned", False)}
    assert result["dev_accuracy"] == max(run.data.metrics["best_dev_accuracy"] for run in later_runs)
