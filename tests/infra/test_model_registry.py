import os
from pathlib import Path

from mlflow.models import infer_signature

from mvpqa.infra import model_registry

SCRIPT = """from mlflow.models import set_model

set_model(lambda model_input: model_input)
"""


def test_uv_project_in_the_working_directory_is_not_registered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_UV_AUTO_DETECT", "true")
    project_files = {"uv.lock": "version = 1\n", "pyproject.toml": "[project]\n", ".python-version": "3.9\n"}
    for name, text in project_files.items():
        Path(name).write_text(text)
    Path("weights").mkdir()
    uri = model_registry.register_directory(
        "quiz",
        Path("weights"),
        script=SCRIPT,
        signature=infer_signature(["question"], ["answer"]),
        input_example=["question"],
        config={},
        requirements=["mlflow"],
        description="",
        tags={},
    )
    with model_registry.download_artifacts(uri) as root:
        names = {path.name for path in root.rglob("*")}
    assert "requirements.txt" in names
    assert not names & project_files.keys()
    assert os.environ["MLFLOW_UV_AUTO_DETECT"] == "true"  # The caller's other models are unaffected.
