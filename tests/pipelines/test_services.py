"""The commands on PostgreSQL, Redis and an MLflow server, which environment variables alone select."""

from contextlib import ExitStack
from pathlib import Path

import mlflow
import pytest
import sqlalchemy

from mvpqa.infra import tracking
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.features import features
from mvpqa.pipelines.promote import promote
from mvpqa.pipelines.submit import submit
from mvpqa.pipelines.train import train
from mvpqa.pipelines.versions import models
from tests import services
from tests.pipelines.support import MLFLOW_COMMAND, format_overrides, run_feast


def run_training_to_submission(settings, name):
    first, second = (train(**settings, seed=seed, name=name) for seed in (0, 1))
    assert promote(first["model_uri"])["promoted"]
    assert promote(second["model_uri"], dry_run=True)["basis"] == "dev"
    combined = ensemble(f"models:/{name}@champion", f"models:/{name}/latest", name=name)
    assert evaluate(combined["model_uri"])["accuracy"] == combined["dev_accuracy"]
    assert [record["aliases"] for record in models(name)] == [["champion"], [], []]
    Path("hidden.csv").write_text("question,A,B\nIs ice cold?,yes,no\n")
    assert submit(combined["model_uri"], data="piqa", questions="hidden.csv")["questions"] == 1


def stop_server_during_training(settings, server_stack):
    """Close `server_stack` at step 3 of `mvp train`, and return the command's error message."""
    log_curves = tracking.log_curves

    def stop_then_log(run_id, points):
        if any(step == 3 for step, _ in points):
            server_stack.close()
        log_curves(run_id, points)

    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        pytest.raises(SystemExit, match="MLflow failed") as exit_info,
    ):
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setattr(tracking, "log_curves", stop_then_log)
        main(["train", *format_overrides(settings)])
    return str(exit_info.value)


@pytest.mark.slow
def test_commands_use_postgresql_redis_and_an_mlflow_server_without_leaking_passwords(
    tiny_settings, monkeypatch, tmp_path, capfd
):
    with (
        services.run_postgres("mlflow", "feast") as (tracking_url, registry_url),
        services.run_redis() as redis_address,
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_url)
        monkeypatch.setenv("MVP_FEAST_REGISTRY", registry_url)
        monkeypatch.setenv("MVP_ONLINE_STORE", redis_address)
        run_training_to_submission(tiny_settings, "direct")

        stored = features(**tiny_settings)
        with sqlalchemy.create_engine(registry_url).connect() as connection:
            view_names = (
                connection.exec_driver_sql("SELECT feature_view_name FROM feature_views").scalars().all()
            )
        assert stored["feature_view"] in view_names
        assert stored["feature_view"] in run_feast(stored["repository"], "feature-views", "list")

        monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        options = ["--backend-store-uri", tracking_url, "--artifacts-destination", "served", "--workers", "1"]
        with ExitStack() as server_stack:
            port = server_stack.enter_context(
                services.run_server([*MLFLOW_COMMAND, "server", "--port", "{port}", *options])
            )
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{services.PASSWORD}@127.0.0.1:{port}")
            monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "served")
            run_training_to_submission(tiny_settings, "served")
            runs = mlflow.search_runs(search_all_experiments=True, output_format="list")
            logged_text = str([run.to_dictionary() for run in runs])
            logged_text += stop_server_during_training(tiny_settings, server_stack)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_url)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "Default")
        monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
        resumed = mlflow.get_run(train(**tiny_settings)["run_id"])
        assert mlflow.get_run(resumed.data.tags["resumed_from"]).info.status == "KILLED"
    output = "".join(capfd.readouterr())
    logged_text += output
    assert "Resuming at step 3" in output
    assert list(Path("served").rglob("weights.safetensors"))
    assert not list(tmp_path.rglob("registry.db")) + list(tmp_path.rglob("online.db"))
    assert services.PASSWORD not in logged_text
    assert [
        path
        for path in tmp_path.rglob("*")
        if path.is_file() and services.PASSWORD.encode() in path.read_bytes()
    ] == []

    with pytest.raises(
        UserError, match=r"Feast's registry \(MVP_FEAST_REGISTRY\) cannot be used"
    ) as error_info:
        features(**tiny_settings)
    assert services.PASSWORD not in str(error_info.value)
