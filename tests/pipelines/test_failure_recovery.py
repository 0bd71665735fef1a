import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from tests import services
from tests.pipelines.support import format_overrides, load_logged_probabilities

STORES = {
    "downloads",
    "graphs",
    "heads",
    "features",
    "database",
    "probes",
    "layers",
    "path_scorers",
    "checkpoints",
    "registry",
}


@pytest.mark.slow
def test_train_resumes_after_sigkill_or_a_full_disk_at_each_store(tiny_settings, tmp_path, monkeypatch):
    Path("site").mkdir()
    Path("site/graph.csv.gz").write_bytes(gzip.compress((SAMPLE_DIRECTORY / "graph.csv").read_bytes()))
    overrides = format_overrides(
        tiny_settings | {"graph": "conceptnet", "readout_layer": "auto", "tuned_layers": 1}
    )
    with services.run_server(
        [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", "site", "{port}"]
    ) as port:
        command = [
            sys.executable,
            Path(__file__).with_name("fault_injection.py"),
            f"http://127.0.0.1:{port}/graph.csv.gz",
        ]
        subprocess.run(
            [*command, *overrides], env=os.environ | {"FAULT_DIRECTORY": str(tmp_path)}, check=True
        )
    attempts = json.loads(Path("attempts.json").read_text())
    scores = []

    assert [exit_code for exit_code, _ in attempts["concurrent"]] == [0, 0], attempts["concurrent"]
    assert sum("of which 0 had to be retrieved" in output for _, output in attempts["concurrent"]) == 1
    killed_attempts = attempts["kill_process"][:-1]
    assert {exit_code for exit_code, _ in killed_attempts} == {-signal.SIGKILL}, killed_attempts
    for _, output in attempts["fill_disk"][:-1]:
        assert "Error: " in output
        assert "Traceback" not in output, output
    for scenario, (*_, (exit_code, output)) in attempts.items():
        assert exit_code == 0, output
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / scenario}/mlflow.db")
        scores.append(load_logged_probabilities(json.loads(output.splitlines()[-1])["run_id"]))
        if scenario != "concurrent":
            assert {path.name for path in Path(scenario, "injected").iterdir()} == STORES
            assert "Epoch" not in output  # The last fault was in registration, so training is not repeated.
            assert len(mlflow.search_model_versions()) == 1
            assert "RUNNING" not in {*mlflow.search_runs()["status"]}
            assert not list(Path(scenario).rglob("draft*"))
    assert scores[0] == scores[1] == scores[2]
