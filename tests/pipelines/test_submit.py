import json
import subprocess
from pathlib import Path

import mlflow
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.models.encoder.backbone import get_device_name, select_device
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.promote import promote
from mvpqa.pipelines.submit import submit
from tests.pipelines.support import build_project_command


@pytest.mark.slow
def test_submission_has_the_predictions_and_is_logged_with_its_lineage(trained_model, tmp_path):
    rows = [
        {
            "context": "Ice is cold.",
            "question": f"Why {index}?",
            "answerA": "a",
            "answerB": "ice",
            "answerC": "the",
        }
        for index in range(9)
    ]
    questions_path = tmp_path / "hidden.jsonl"
    questions_path.write_text("\n".join(map(json.dumps, rows)))
    promote(trained_model["model_uri"])
    output_path = tmp_path / "new" / "predictions.lst"
    parameters = [
        "model=models:/sample@champion",
        "data=siqa",
        f"out={output_path}",
        f"questions={questions_path}",
    ]
    subprocess.run(build_project_command("submit", *parameters), check=True)
    assert output_path.read_text() == "".join(
        f"{record['answer'] + 1}\n" for record in predict(trained_model["model_uri"], questions_path)
    )

    run = mlflow.search_runs(output_format="list")[0]
    assert run.data.params["submitted.model"] == "models:/sample/1"
    assert run.data.tags["model.run_id"] == trained_model["run_id"]
    assert mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/predictions.lst") == output_path.read_text()
    assert run.data.tags["device_used"] == get_device_name(select_device())
    assert all(name.startswith("system/") for name in run.data.metrics)

    for options, message in (
        ({}, "sample has no leaderboard"),
        ({"data": "obqa-oracle"}, "trained on obqa-oracle"),
        ({"data": "piqa", "questions": questions_path, "out": output_path}, "has 3 choices"),
        ({"data": "siqa", "questions": questions_path, "out": questions_path}, "the questions themselves"),
    ):
        with pytest.raises(UserError, match=message):
            submit(trained_model["model_uri"], **options)
    assert len(output_path.read_text().splitlines()) == len(questions_path.read_text().splitlines()) == 9


@pytest.mark.slow
def test_official_test_sets_keep_their_ids_and_order(trained_model, public_data, monkeypatch):
    monkeypatch.setenv("MVP_MIRROR", str(public_data / "mirror"))
    official_lines = (public_data / "mirror" / "test_rand_split_no_answers.jsonl").read_text().splitlines()
    lines = Path(submit(trained_model["model_uri"], data="csqa")["file"]).read_text().splitlines()
    assert [line[:-2] for line in lines] == [json.loads(line)["id"] for line in official_lines]
    lines = Path(submit(trained_model["model_uri"], data="obqa")["file"]).read_text().splitlines()
    assert (len(lines), lines[0][:-1]) == (500, "8-343,")
    with pytest.raises(UserError, match="questions=FILE"):
        submit(trained_model["model_uri"], data="siqa")
