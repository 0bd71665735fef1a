import mlflow
import pytest
from sqlalchemy import Engine, event

from mvpqa.infra import tracking
from tests.services import wait_until


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_run_interrupted_during_a_database_query_is_marked_killed(interrupt):
    def raise_interrupt(connection, cursor, statement, *_):
        if "FROM runs" in statement:
            raise interrupt

    with pytest.raises(interrupt), tracking.start_run("interrupted", {}, {}) as run_id:
        # The query has unread rows at this event, so its cursor holds SQLite's shared lock.
        event.listen(Engine, "after_cursor_execute", raise_interrupt)
        try:
            mlflow.get_run(run_id)
        finally:
            event.remove(Engine, "after_cursor_execute", raise_interrupt)
    assert mlflow.get_run(run_id).info.status == "KILLED"


def get_experiment_name(run_id):
    return mlflow.get_experiment(mlflow.get_run(run_id).info.experiment_id).name


def test_runs_go_to_the_project_experiment_unless_the_user_chose_one(monkeypatch, tmp_path):
    def run_once():
        with tracking.start_run("run", {}, {}) as run_id, tracking.start_run("child", {}, {}) as child_id:
            assert get_experiment_name(child_id) == get_experiment_name(run_id)
        return get_experiment_name(run_id)

    monkeypatch.chdir(tmp_path)
    client = mlflow.MlflowClient()
    with monkeypatch.context() as context:  # As `mlflow run` starts a command.
        context.setenv("MLFLOW_RUN_ID", client.create_run("0").info.run_id)
        context.setenv("MLFLOW_EXPERIMENT_ID", "0")
        assert run_once() == "mvpqa"
    assert len(mlflow.search_runs()) == 2

    # The default experiment has earlier runs, so it keeps its name.
    client.rename_experiment("0", "Default")
    assert run_once() == "mvpqa"
    assert client.get_experiment("0").name == "Default"
    client.delete_experiment(client.get_experiment_by_name("mvpqa").experiment_id)
    assert run_once() == "Default"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("chosen"))
    assert run_once() == "chosen"


def test_a_run_logs_its_inputs_and_system_metrics(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL", "0.05")
    tags = {f"fingerprint.{part}": part[0] * 32 for part in ("train", "dev", "graph")}
    with tracking.start_run(
        "run", {"recipe.data": "/data/quiz.csv", "recipe.graph": "facts.csv"}, tags
    ) as run_id:
        wait_until(lambda: "system/system_memory_usage_megabytes" in mlflow.get_run(run_id).data.metrics)
    inputs = mlflow.get_run(run_id).inputs.dataset_inputs
    assert {(item.dataset.name, item.dataset.digest, item.tags[0].value) for item in inputs} == {
        ("quiz.csv train", "t" * 32, "training"),
        ("quiz.csv dev", "d" * 32, "validation"),
        ("facts.csv", "g" * 32, "knowledge"),
    }


def test_an_input_that_another_run_logs_at_the_same_time_is_logged(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    tags = {"fingerprint.graph": "g" * 32}
    rival_ids = []

    def log_from_rival_run(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO datasets") and not rival_ids:
            with mlflow.start_run(nested=True) as rival:
                rival_ids.append(rival.info.run_id)
                tracking.log_inputs(tags, {})

    event.listen(Engine, "before_cursor_execute", log_from_rival_run)
    try:
        with tracking.start_run("run", {}, tags) as run_id:
            pass
    finally:
        event.remove(Engine, "before_cursor_execute", log_from_rival_run)
    assert [len(mlflow.get_run(key).inputs.dataset_inputs) for key in (run_id, *rival_ids)] == [1, 1]
