import json
import shutil

import pytest

from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.study import study
from tests.pipelines.support import format_overrides


@pytest.mark.slow
def test_study_on_ray_equals_the_in_process_study(study_settings, tmp_path, monkeypatch, capfd):
    settings = study_settings | {"seeds": 1, "rows": "short,deep"}
    database = shutil.copy("mlflow.db", tmp_path / "other.db")
    with monkeypatch.context() as context:
        context.setenv("RAY_ADDRESS", "local")
        context.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        main(["study", "study.yaml", *format_overrides(settings), "--json"])
    output = capfd.readouterr()
    assert "Epoch" not in output.err  # Ray does not forward the workers' logs.
    assert json.loads(output.out)["table"] == study("study.yaml", **settings)["table"]
    assert "Epoch" in capfd.readouterr().err
