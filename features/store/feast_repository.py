"""The Feast repository's files, and the connection to the configured registry and online store."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from feast import FeatureStore, RepoConfig
from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from ...infra.errors import UserError, summarize_error
from ...infra.output_files import OutputFile, append_checksum, has_valid_checksum
from ...infra.settings import get_feast_registry_url, get_home_directory, get_online_store
from . import feast_definitions

_COMMENT = "# {}"
_REGISTRY_VARIABLE = "${MVP_FEAST_REGISTRY}"
_REDIS_VARIABLE = "${MVP_ONLINE_STORE}"
# The digest of the definitions.py that mvpqa wrote before its files had a checksum line.
_LEGACY_DEFINITIONS_SHA256 = "60bbc2fe22964b6ca9021446f06136ea22af3286a8a6879d127537cb87b41fb7"


def get_repository_path() -> Path:
    return get_home_directory() / "features"


def connect_feature_store(*, timeout_seconds: int = 60) -> FeatureStore:
    """Connect with a Redis socket timeout of `timeout_seconds`, unless MVP_ONLINE_STORE sets one."""
    if (redis_url := _get_redis_url()) is not None:
        address, *options = redis_url.split(",")
        redis_url = ",".join([address, f"socket_timeout={timeout_seconds}", *options])
    config = _build_config(get_repository_path(), get_feast_registry_url(), redis_url)
    return FeatureStore(str(get_repository_path()), RepoConfig(**config))


def write_repository() -> None:
    """Write the files for the `feast` CLI. It expands environment variables, so no password is stored."""
    registry_url = get_feast_registry_url() and _REGISTRY_VARIABLE
    config = _build_config(get_repository_path(), registry_url, _get_redis_url() and _REDIS_VARIABLE)
    # Both are checked before either is written, so that no file is added to a user's repository.
    config_file = _open_output("feature_store.yaml", _is_legacy_config)
    definitions_file = _open_output("definitions.py", _is_legacy_definitions)
    config_file.write(append_checksum(yaml.safe_dump(config).encode(), _COMMENT))
    definitions_file.write(append_checksum(Path(feast_definitions.__file__).read_bytes(), _COMMENT))


def _open_output(name: str, is_legacy: Callable[[bytes], bool]) -> OutputFile:
    return OutputFile(
        get_repository_path() / name,
        command="mvp features",
        remedy="set MVP_HOME to another directory",
        is_unmodified_output=lambda content: has_valid_checksum(content, _COMMENT) or is_legacy(content),
    )


def _is_legacy_definitions(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == _LEGACY_DEFINITIONS_SHA256


def _is_legacy_config(content: bytes) -> bool:
    """Return whether `content` is a generated configuration with no checksum line, for any MVP_HOME."""
    try:
        config = yaml.safe_load(content)
        database_path = config["online_store"].get("path") or config["registry"]["path"]
        root = Path(database_path.removeprefix("sqlite:///")).parent
    except yaml.YAMLError, AttributeError, KeyError, TypeError:
        return False
    return any(
        content == yaml.safe_dump(_build_config(root, registry_url, redis_url)).encode()
        for registry_url, redis_url in product((None, _REGISTRY_VARIABLE), (None, _REDIS_VARIABLE))
    )


@contextmanager
def translate_store_errors() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        reason = summarize_error(error)
        raise UserError(f"The online store (MVP_ONLINE_STORE) cannot be used: {reason}") from error
    except SQLAlchemyError as error:
        reason = summarize_error(error)
        raise UserError(f"Feast's registry (MVP_FEAST_REGISTRY) cannot be used: {reason}") from error


def _get_redis_url() -> str | None:
    return None if get_online_store() == "sqlite" else get_online_store()


def _build_config(root: Path, registry_url: str | None, redis_url: str | None) -> dict[str, Any]:
    sqlite_store = {"type": "sqlite", "path": str(root / "online.db")}
    return {
        "project": "mvpqa",
        "provider": "local",
        "registry": {"registry_type": "sql", "path": registry_url or f"sqlite:///{root / 'registry.db'}"},
        "offline_store": {"type": "duckdb"},
        "online_store": {"type": "redis", "connection_string": redis_url} if redis_url else sqlite_store,
        "entity_key_serialization_version": 3,
    }
