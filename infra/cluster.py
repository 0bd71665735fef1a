"""Joins the Ray cluster that RAY_ADDRESS names, or starts a local one that listens only on loopback."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import RayError

from .errors import UserError
from .settings import get_ray_address

# Only settings pass through the object store, which by default takes a third of the memory.
_LOCAL_OPTIONS: dict[str, Any] = {"object_store_memory": 200 * 2**20, "include_dashboard": False}
_LOGGING_OPTIONS: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_TUNE_ENV = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow stores the metrics.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C must reach the caller.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # A trial that fails reports no accuracy.
    "RAY_AIR_NEW_OUTPUT": "0",  # The new reporter prints a banner at any verbosity.
}
_LOCAL_CLUSTER_ENV = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this makes Ray bind loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    # Ray would write a token to the user's home. It caches the first that it reads, so a process has one.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make Ray's new processes bind loopback. If Ray renames a patched name, this raises on entry."""
    with (
        patch.dict(os.environ, _LOCAL_CLUSTER_ENV),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # Read from the variable on import.
        # The API server probes cloud metadata addresses, and no setting disables that.
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        yield


@contextmanager
def connect_to_ray() -> Iterator[None]:
    """Connect to Ray for the duration of the block. An existing connection is reused and left open."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _TUNE_ENV))
        if not ray.is_initialized():
            # Not under TMPDIR, which on macOS is too long for the paths of Ray's sockets.
            parent = os.environ.get("RAY_TMPDIR", "/tmp")
            temp_directory = stack.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True))
            stack.callback(ray.shutdown)
            if address := get_ray_address():
                _join_cluster(address)
            else:
                stack.enter_context(restrict_to_loopback())
                ray.init("local", _temp_dir=temp_directory, **_LOCAL_OPTIONS, **_LOGGING_OPTIONS)
        yield


def _join_cluster(address: str) -> None:
    try:
        ray.init(address, **_LOGGING_OPTIONS)
    except (ConnectionError, RuntimeError, ValueError, RayError) as error:
        raise UserError(f"The Ray cluster at RAY_ADDRESS={address} cannot be joined: {error}") from error


def get_node_resources() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
