import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import mlflow
import psutil
import pytest
from ray.cluster_utils import Cluster

from mvpqa.infra.cluster import restrict_to_loopback
from mvpqa.pipelines.preparation.shard_storage import open_shard_cache
from mvpqa.pipelines.training.checkpoint import read_trainer_state
from mvpqa.pipelines.tune import tune
from tests import services
from tests.pipelines.support import (
    MLFLOW_COMMAND,
    MVP_COMMAND,
    assert_all_exit,
    format_overrides,
    get_metric_history,
    list_descendants,
    list_trial_locks,
    list_trial_runs,
    read_stored_trials,
    start_mvp,
)
from tests.services import wait_until


@pytest.mark.slow
def test_search_resumes_after_sigkill_and_after_a_tracking_server_failure(
    tiny_settings, mvp_home, monkeypatch
):
    """With no steps, a trial's first report is its last, and so the one that the server misses."""
    settings = tiny_settings | {"epochs": 0, "trials": 1}
    tracking_uri = os.environ["MLFLOW_TRACKING_URI"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        environment = os.environ | {"RAY_TMPDIR": temp_directory, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        with (
            start_mvp("tune", *format_overrides(settings), env=environment) as process,
            open_shard_cache().lock,
        ):
            [lock_path] = wait_until(lambda: list_trial_locks(mvp_home), process)
            processes = [process, *list_descendants(process)]
            for tree_process in processes:
                with suppress(psutil.NoSuchProcess):
                    tree_process.kill()
            assert_all_exit(processes[1:])
        lock_path.unlink()

        monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        options = ["--backend-store-uri", tracking_uri, "--workers", "1"]
        server_command = [*MLFLOW_COMMAND, "server", "--port", "{port}", *options]
        with open_shard_cache().lock, services.run_server(server_command) as port:
            environment["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
            process = start_mvp("tune", *format_overrides(settings), env=environment, stderr=subprocess.PIPE)
            wait_until(lock_path.exists, process)
            descendants = list_descendants(process)
        output = process.communicate(timeout=200)[1]
    assert_all_exit(descendants)
    assert output.splitlines()[-1].startswith("Error: MLflow failed"), output
    assert "Traceback" not in output, output
    [checkpoint] = mvp_home.glob("searches/*/*.safetensors")
    assert read_trainer_state(checkpoint).is_finished

    assert [trial["outcome"] for trial in tune(**settings)["trials"]] == ["completed"]
    assert sorted(mlflow.search_runs()["status"]) == ["FINISHED", "FINISHED", "KILLED", "KILLED"]


@pytest.mark.slow
def test_trial_restarts_from_its_checkpoint_after_a_node_failure(tiny_settings, mvp_home):
    settings = tiny_settings | {"epochs": 60, "patience": "none", "evaluations_per_epoch": 1, "trials": 2}
    settings["trials_per_device"] = 1  # A shared pass rounds differently, and the curves must be equal.
    # The trials differ in nothing that changes their curves, so neither is stopped early.
    Path("space.yaml").write_text("checkpoint_seconds: [50, 60]")
    node_options = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}

    def count_reporting_trials():
        return sum(
            trial["outcome"] == "running" and bool(trial["history"]) for trial in read_stored_trials(mvp_home)
        )

    with restrict_to_loopback(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        os.environ["RAY_TMPDIR"] = temp_directory  # Until `restrict_to_loopback` restores the variables.
        cluster = Cluster(initialize_head=True, head_node_args=node_options)
        try:
            second_node = cluster.add_node(**node_options)
            command = [*MVP_COMMAND, "tune", *format_overrides(settings), "space=space.yaml", "--json"]
            environment = os.environ | {"RAY_ADDRESS": cluster.address}
            with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
                # Both wait at the cache, or one could end before the other's node has imported PyTorch.
                with open_shard_cache().lock:
                    wait_until(lambda: len(list_trial_locks(mvp_home)) == 2, process)
                wait_until(lambda: count_reporting_trials() == 2, process)
                cluster.remove_node(second_node, allow_graceful=False)
                result = json.loads(process.communicate(timeout=400)[0])
        finally:
            cluster.shutdown()
    first_run, second_run = list_trial_runs(result["run_id"])
    assert [trial["outcome"] for trial in result["trials"]] == ["completed"] * 2
    assert sorted(run.data.tags.get("restarts", "0") for run in (first_run, second_run)) == ["0", "1"]
    losses = get_metric_history(first_run.info.run_id, "dev_loss")
    assert len(losses) == 61
    assert get_metric_history(second_run.info.run_id, "dev_loss") == losses
