import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

from tests.pipelines.support import MLFLOW_COMMAND, ROOT, build_project_command, format_overrides

PACKAGES = ("features", "infra", "models", "pipelines")


@pytest.fixture
def repository(tmp_path):
    """The URL of a git repository with this checkout's code, whose command line prints its own path."""
    directory = tmp_path / "repository"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "MLproject", "conda.yaml", "mvpqa.py"):
        shutil.copy(ROOT / name, directory)
    with (directory / "pipelines" / "cli" / "app.py").open("a") as file:
        file.write('\nprint("Running", __file__, file=sys.stderr)\n')
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "--initial-branch=main"], ["add", "."], [*author, "commit", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)
    return directory.as_uri()


@pytest.mark.slow
def test_install_from_git_trains_beside_user_modules_named_like_its_packages(
    repository, tiny_settings, tmp_path
):
    """pip builds a wheel from the repository, so this checks the packaging metadata too."""
    site = tmp_path / "site"
    install_command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        site,
        f"git+{repository}",
    ]
    subprocess.run(install_command, check=True)
    shipped = {
        path.relative_to(site / "mvpqa") for path in site.glob("mvpqa/**/*.*") if path.suffix != ".pyc"
    }
    sources = {path.relative_to(ROOT) for name in PACKAGES for path in ROOT.glob(f"{name}/**/*.*")}
    assert {
        path for path in sources - shipped if path.suffix != ".pyc" and "deploy" not in path.parts
    } == set()

    for name in PACKAGES:
        Path(f"{name}.py").write_text("raise SystemExit('the user has a module of this name')")
    command = [site / "bin" / "mvp", "train", *format_overrides(tiny_settings), "--json"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(site)])}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert {"run_id", "model_uri", "dev_accuracy", "trainable_parameters"} <= json.loads(
        process.stdout
    ).keys()
    assert f"Running {site}" in process.stderr
    assert "Warning" not in process.stderr


@pytest.mark.slow
def test_mlflow_run_from_a_git_url_uses_the_cloned_code(repository):
    parameters = ("study=views", "seeds=1", "rows=rule", "columns=csqa", "data=sample")
    command = [*MLFLOW_COMMAND, "run", repository, "-e", "study", "--env-manager", "local"]
    command += [f"-P{parameter}" for parameter in parameters]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Running /" in process.stderr
    [run] = mlflow.search_runs(output_format="list")
    assert mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/table.md") in process.stdout


@pytest.mark.slow
def test_mlflow_run_trains_the_sample_inside_the_run_that_it_created():
    def run_entry_point(entry_point, *parameters):
        process = subprocess.run(
            build_project_command(entry_point, *parameters), capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        assert not re.search(r"\wWarning:|WARNING mlflow", process.stderr), process.stderr
        return mlflow.search_runs(output_format="list")[0].data

    assert run_entry_point("features").metrics["pairs_retrieved"] == 1520
    run_data = run_entry_point("train", "name=first", "prefix_length=8", "epochs=1")
    assert (run_data.params["recipe.prefix_length"], run_data.metrics["pairs_retrieved"]) == ("8", 0)
    assert run_data.metrics["best_dev_accuracy_low"] > 0.45  # Chance is 26%.
    assert (
        run_entry_point("evaluate", "model=models:/first/1").metrics["accuracy"]
        == run_data.metrics["best_dev_accuracy"]
    )
    assert len(mlflow.search_runs()) == 3
