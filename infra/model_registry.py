"""Registers a directory in MLflow as a pyfunc model, finds its versions, and downloads it again."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature

from .errors import UserError
from .tracking import create_local_store

_SOURCE_ROOT = Path(__file__).parents[1]
_PACKAGES = ("features", "infra", "models", "pipelines")
_ARTIFACT_KEY = "answerer"
_MARKER_TAG = "fingerprint.dev"  # Only the versions that mvpqa registered have it.
_VERSION_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:/(?P<number>\d+)|(?:@|/(?=latest$))(?P<alias>.+))")


def register_directory(
    name: str,
    directory: Path,
    *,
    script: str,
    signature: ModelSignature,
    input_example: list[Any],
    config: dict[str, Any],
    requirements: Iterable[str],
    description: str,
    tags: Mapping[str, Any],
) -> str:
    """Register a directory and mvpqa's code as the pyfunc model that `script` defines, and return its URI."""
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        warnings.catch_warnings(),
        # MLflow would copy the working directory's uv project into the model, and restore that environment.
        patch.dict(os.environ, MLFLOW_UV_AUTO_DETECT="false"),
        # To check the example, MLflow would load the backbone again. `log_model` has no option to skip that.
        patch("mlflow.models.utils._validate_serving_input"),
    ):
        # MLflow causes this warning, and Feast's warning filter makes it visible.
        warnings.filterwarnings("ignore", r"codecs\.open", DeprecationWarning)
        code_directory = Path(temp_directory, "mvpqa")
        for source in (path for package in _PACKAGES for path in (_SOURCE_ROOT / package).rglob("*.py")):
            destination = code_directory / source.relative_to(_SOURCE_ROOT)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
        (code_directory / "__init__.py").touch()
        Path(temp_directory, "model.py").write_text(script)
        info = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(temp_directory, "model.py")),
            artifacts={_ARTIFACT_KEY: shutil.copytree(directory, f"{temp_directory}/{_ARTIFACT_KEY}")},
            code_paths=[str(code_directory)],
            signature=signature,
            input_example=input_example,
            model_config=config,
            # A local version, such as torch's "+cpu", is on no index.
            pip_requirements=[f"{item}=={metadata.version(item).split('+')[0]}" for item in requirements],
        )
    client = mlflow.MlflowClient()
    with suppress(MlflowException):  # The model exists. Any other error recurs on the next line.
        client.create_registered_model(name)
    version = client.create_model_version(
        name, info.model_uri, info.run_id, dict(tags), description=description, model_id=info.model_id
    )
    return get_version_uri(version)


@contextmanager
def download_artifacts(uri: str) -> Iterator[Path]:
    if ":/" in uri:
        create_local_store()
    with tempfile.TemporaryDirectory() as temp_directory:
        try:
            root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=temp_directory))
        except (MlflowException, OSError) as error:
            raise _build_read_error(uri, error) from error
        yield root


@contextmanager
def download_model(uri: str) -> Iterator[Path]:
    """Yield a temporary copy of the directory that was registered as `uri`, without running its code."""
    with download_artifacts(uri) as root:
        if not (root / "artifacts" / _ARTIFACT_KEY).is_dir():
            raise UserError(f"{uri} is not a model that mvpqa registered")
        yield root / "artifacts" / _ARTIFACT_KEY


def resolve_model_uri(uri: str) -> str:
    """Return the logged model's immutable `models:/m-...` URI if `uri` names an alias or a version."""
    return str(find_version(uri).source) if _VERSION_URI.fullmatch(uri) else uri


def find_version(uri: str) -> ModelVersion:
    """Return the version that `uri` currently names by its number, an alias or `latest`."""
    if not (match := _VERSION_URI.fullmatch(uri)):
        raise UserError(f"{uri!r} names no registered version. Write models:/NAME/1 or models:/NAME@ALIAS")
    create_local_store()
    client = mlflow.MlflowClient()
    try:
        if match["alias"]:
            version = client.get_model_version_by_alias(match["name"], match["alias"])
        else:
            version = client.get_model_version(match["name"], match["number"])
    except MlflowException as error:
        raise _build_read_error(uri, error) from error
    if _MARKER_TAG not in version.tags:
        raise UserError(f"{uri} is not a model that mvpqa registered")
    return version


def list_versions() -> Iterator[tuple[ModelVersion, list[str]]]:
    """Yield each version that mvpqa registered with its aliases, which MLflow's search omits."""
    create_local_store()
    aliases = {model.name: model.aliases for model in mlflow.search_registered_models()}
    for version in mlflow.search_model_versions():
        if _MARKER_TAG in version.tags:
            numbers = aliases.get(version.name, {})
            yield version, sorted(alias for alias in numbers if int(numbers[alias]) == int(version.version))


def get_version_uri(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def _build_read_error(uri: str, error: Exception) -> UserError:
    return UserError(
        f"No model can be read from {uri!r}. Give a URI such as models:/NAME/1, and use the same working "
        f"directory or MLFLOW_TRACKING_URI as in training. MLflow reports: {error}"
    )
