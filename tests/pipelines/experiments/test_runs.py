from pathlib import Path

import mlflow
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.study import study
from tests.pipelines.support import index_cells_by_row


def list_finished_runs():
    filter_string = "tags.`study.recipe` LIKE '%' and status = 'FINISHED'"
    return mlflow.search_runs(filter_string=filter_string, output_format="list")


@pytest.mark.slow
def test_study_trains_only_missing_runs_and_scores_each_test_set_once(study_settings):
    first = study("study.yaml", **study_settings, seeds=1, rows="short", split="dev")
    assert index_cells_by_row(first)["short"]["paper"] is None
    assert "test_accuracy" not in list_finished_runs()[0].data.metrics
    assert "| deep | not run |" in first["table"]

    second = study("study.yaml", **study_settings, seeds=2, rows="short,deep,no-knowledge,rule")
    cells = index_cells_by_row(second)
    assert len(list_finished_runs()) == 4
    assert cells["short"]["seeds"][0]["run_id"] == index_cells_by_row(first)["short"]["seeds"][0]["run_id"]
    assert cells["short"]["paper"] == 0.125
    for row in ("short", "rule"):
        expected_gain = cells[row]["accuracy"] - cells["no-knowledge"]["accuracy"]
        assert abs(expected_gain) > 0.01  # A gain of zero would hide a wrong sign or baseline.
        assert cells[row]["gain"] == pytest.approx(expected_gain)
    assert "readout_layer=9, but" in cells["deep"]["error"]
    assert "| deep | failed |" in second["table"]
    assert len(mlflow.search_runs(filter_string="status = 'FAILED'")) == 2
    assert second["table"].startswith(r"# A \| study of $5")
    for seed in cells["short"]["seeds"]:
        uri = mlflow.get_run(seed["run_id"]).data.tags["model_uri"]
        assert evaluate(uri, split="test")["accuracy"] == seed["accuracy"]

    assert (
        index_cells_by_row(study("study.yaml", **study_settings, seeds=2, rows="short"))["short"]
        == cells["short"]
    )
    client = mlflow.MlflowClient()
    assert [
        len(client.get_metric_history(run.info.run_id, "test_accuracy")) for run in list_finished_runs()
    ] == [1] * 4

    with Path("custom/graph.csv").open("a") as graph:
        graph.write(Path("custom/graph.csv").read_text().splitlines()[-1].replace(",", "s,", 1) + "\n")
    assert (
        index_cells_by_row(study("study.yaml", **study_settings, dry_run=True))["short"]["accuracy"] is None
    )
    with pytest.raises(UserError, match="Every cell failed"):
        study("study.yaml", **study_settings, seeds=1, rows="deep")
