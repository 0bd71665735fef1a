import importlib
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_conda_installs_the_projects_dependencies_at_their_tested_versions():
    lock = tomllib.loads((ROOT / "uv.lock").read_text())
    tested = {package["name"]: package["version"] for package in lock["package"]}
    declared = [
        *map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    ]
    conda = map(Requirement, yaml.safe_load((ROOT / "conda.yaml").read_text())["dependencies"][-1]["pip"])
    assert [(r.name, r.extras, r.specifier) for r in conda] == [
        (r.name, r.extras, f"=={tested[r.name]}") for r in declared
    ]
    assert all(tested[r.name] in r.specifier for r in declared)


def test_every_file_requires_the_same_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    assert version == "{}.{}".format(*sys.version_info)
    assert (
        f">={version}," in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    )
    assert f"python={version}" in yaml.safe_load((ROOT / "conda.yaml").read_text())["dependencies"]
    assert f"FROM python:{version}-" in (ROOT / "infra" / "deploy" / "Dockerfile").read_text()
    assert f"Python {version}" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("benchmarks/[a-z]*.py")))
def test_benchmark_finds_all_that_it_imports(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__
