"""Settings that come from the environment."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

from .errors import UserError


def get_home_directory() -> Path:
    """Return the directory for downloads, graph indexes, features, caches and checkpoints."""
    return Path(os.environ.get("MVP_HOME") or user_data_path("mvpqa")).expanduser().resolve()


def get_mirror_directory() -> Path | None:
    """Return the directory that is searched for official files before any download."""
    directory = os.environ.get("MVP_MIRROR")
    return Path(directory).expanduser() if directory else None


def get_feast_registry_url() -> str | None:
    """Return the SQLAlchemy URL of Feast's registry, or None for the SQLite file in MVP_HOME."""
    return os.environ.get("MVP_FEAST_REGISTRY") or None


def get_online_store() -> str | None:
    """Return `sqlite`, a Redis connection string in Feast's syntax, or None for no online store."""
    value = os.environ.get("MVP_ONLINE_STORE") or None
    if value and value != "sqlite" and not re.fullmatch(r"[\w.-]+:\d+(,\w+=[^,]*)*", value):
        # The message omits the value, which may contain a password.
        raise UserError("MVP_ONLINE_STORE must be sqlite, or Redis's HOST:PORT[,password=...][,ssl=true]")
    return value


def get_ray_address() -> str | None:
    """Return the address of an existing Ray cluster, or None if a local one must be started."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    if "://" in address:
        raise UserError(f"RAY_ADDRESS must be auto or the head's HOST:PORT, on a cluster node, not {address}")
    return None if address == "local" else address


def is_ray_configured() -> bool:
    """Return whether to use Ray where it is optional. `RAY_ADDRESS=local` selects a local cluster."""
    return bool(os.environ.get("RAY_ADDRESS"))


def is_tracing_enabled() -> bool:
    value = (os.environ.get("MVP_TRACES") or "false").lower()
    if value not in ("true", "1", "false", "0"):
        raise UserError(f"MVP_TRACES must be true or false, not {value!r}")
    return value in ("true", "1")


def get_cache_limit() -> int:
    """Return the maximum size of the layer cache, in bytes."""
    value = os.environ.get("MVP_CACHE_GB") or "30"
    try:
        return int(float(value) * 1e9)
    except ValueError, OverflowError:
        raise UserError(f"MVP_CACHE_GB must be a number of gigabytes, not {value!r}") from None


def get_commons_settings() -> tuple[str, str]:
    """Return the URL of the Wikimedia Commons API, and the contact that its User-Agent policy requires."""
    contact = os.environ.get("MVP_CONTACT", "").strip()
    if not re.fullmatch(r"[ -~]*(@|://)[ -~]+", contact):
        raise UserError(
            "Wikimedia requires clients to identify their operator. Set MVP_CONTACT to your e-mail address "
            "or web page, in ASCII. It is sent to Commons, with your questions' keywords"
        )
    return os.environ.get("MVP_COMMONS_API") or "https://commons.wikimedia.org/w/api.php", contact


def get_worker_env() -> dict[str, str]:
    """Return the variables that give a worker these settings, whatever its user and working directory."""
    mirror = get_mirror_directory()
    paths = {"MVP_HOME": str(get_home_directory()), "MVP_MIRROR": str(mirror.absolute()) if mirror else ""}
    return {key: value for key, value in os.environ.items() if key.startswith("MVP_")} | paths
