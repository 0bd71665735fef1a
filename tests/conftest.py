import gc
import os
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import tests.startup.sitecustomize  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
if not torch.cuda.is_available():  # Triton reads this when it is imported.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.hookimpl(tryfirst=True)  # Before `-m` deselects.
def pytest_collection_modifyitems(items):
    """Mark the tests on public data as slow, and run the longest first, so that workers finish together."""
    for item in items:
        if "public_data" in item.fixturenames:
            item.add_marker("slow")
    items.sort(key=lambda item: (not item.get_closest_marker("slow"), "pipelines" not in item.path.parts))


def pytest_collection_finish():
    """Exempt the imported libraries from the garbage collection that a study runs after each job."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolate_environment():
    """Hide the user's stores and cluster from all tests, and from fixtures of any scope."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("MIRROR", "FEAST_REGISTRY", "ONLINE_STORE", "TRACES"):
            monkeypatch.delenv(f"MVP_{name}", raising=False)
        for name in ("RUN_ID", "REGISTRY_URI", "EXPERIMENT_ID", "EXPERIMENT_NAME"):
            monkeypatch.delenv(f"MLFLOW_{name}", raising=False)
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)
        # A Ray worker has a thread for each core. Beside other tests, their spinning slows it many times.
        monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
        # MLflow starts `python` and `uvicorn` by name.
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def mvp_home(tmp_path, monkeypatch):
    """Give each test its own data directory and tracking store, and return its MVP_HOME."""
    monkeypatch.setenv("MVP_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.setenv("TYPEGUARD_DISABLE", "1")  # Not in this process, which has imported Feast already.
    return tmp_path / "home"


@pytest.fixture(scope="session")
def public_data():
    """The directory of real benchmarks and ConceptNet files that docs/contributing.md describes."""
    directory = Path(os.environ.get("MVP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("set MVP_TEST_DATA to run the tests on public data")
    return directory


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """A function that returns the directory of a random-weight checkpoint, by family or vision role."""
    from tests.tiny import CONFIGS, save_checkpoint, save_vision_checkpoint

    @cache
    def get_checkpoint(kind):
        save = save_checkpoint if kind in CONFIGS else save_vision_checkpoint
        return save(kind, tmp_path_factory.mktemp(kind))

    return get_checkpoint
