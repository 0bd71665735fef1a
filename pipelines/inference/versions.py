"""Reads a registered version's predictions and tags without loading its weights."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from ...infra.errors import UserError
from ...infra.model_registry import get_version_uri
from .lineage import WEIGHTS_TAG


def log_records(records: Iterable[Mapping[str, Any]], name: str, run_id: str | None = None) -> None:
    """Log `records` as the JSON Lines artifact `name` of the run `run_id`, or of the active run."""
    mlflow.log_text("".join(json.dumps(record) + "\n" for record in records), name, run_id)


def load_records(run_id: str, split: str) -> list[dict[str, Any]] | None:
    """Return the predictions on `split` that the run `run_id` logged, or None if it has none."""
    try:
        text = mlflow.artifacts.load_text(f"runs:/{run_id}/{split}_predictions.jsonl")
    except MlflowException, OSError:
        return None
    return [json.loads(line) for line in text.splitlines()]


def load_dev_records(version: ModelVersion) -> list[dict[str, Any]]:
    if (records := load_records(version.run_id or "", "dev")) is None:
        uri = get_version_uri(version)
        raise UserError(f"The run of {uri} has no dev predictions. Pass a file of labelled questions")
    return records


def get_weights_id(version: ModelVersion) -> str:
    """Return a value that is equal for a trained version and all that `mvp update` derived from it."""
    return version.tags.get(WEIGHTS_TAG, str(version.source))


def check_same_oracle_setting(versions: Sequence[ModelVersion]) -> None:
    uri_by_setting = {version.tags["oracle"]: get_version_uri(version) for version in versions}
    if len(uri_by_setting) > 1:
        raise UserError(
            f"{uri_by_setting['true']} is an oracle, which is given each question's gold fact, and "
            f"{uri_by_setting['false']} is not. They cannot be compared or combined"
        )
