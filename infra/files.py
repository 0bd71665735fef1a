"""Atomic writes, file locks and content hashes."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .console import get_logger
from .errors import UserError
from .settings import get_home_directory

logger = get_logger(__name__)

# Directories with this prefix are deleted, also beside a user's files, so it names the program.
_TEMP_PREFIX = ".partial-mvpqa-"
_encode_json = json.JSONEncoder(sort_keys=True).encode  # `json.dumps` would make an encoder for each call.
# Smaller files are hashed every time, which costs a few hundredths of a second.
_DIGEST_CACHE_THRESHOLD_BYTES = 32 * 2**20


@contextmanager
def write_atomically(target: Path, *, before_replace: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, which replaces `target` only if the block succeeds.

    `before_replace` runs immediately before the rename, and cancels it by raising.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_temp_files(target.parent)
    temp_directory = Path(tempfile.mkdtemp(prefix=_TEMP_PREFIX, dir=target.parent))
    # No suffix, so that a recursive search for finished files never finds it.
    temp_path = temp_directory / "draft"
    try:
        with FileLock(temp_directory / "lock"):
            yield temp_path
            for path in temp_path.rglob("*") if temp_path.is_dir() else [temp_path]:
                if path.is_file():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
            if before_replace:
                before_replace()
            temp_path.replace(target)
    finally:
        shutil.rmtree(temp_directory, ignore_errors=True)


def read_or_compute_text(path: Path, compute_text: Callable[[], str]) -> str:
    """Return the content of `path`. If it is missing, one process writes the result of `compute_text`."""
    with lock_path(path):
        if not path.exists():
            with write_atomically(path) as temp_path:
                temp_path.write_text(compute_text())
    return path.read_text()


def _remove_stale_temp_files(directory: Path) -> None:
    """Delete killed processes' temporary files in `directory`. A live writer still holds its lock."""
    for temp_path in directory.glob(f"{_TEMP_PREFIX}*/draft"):
        with suppress(OSError), FileLock(temp_path.with_name("lock"), timeout=0):
            shutil.rmtree(temp_path.parent)


@contextmanager
def lock_path(target: Path) -> Iterator[None]:
    """Hold an exclusive lock on `target`. The operating system releases the lock of a killed process."""
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=2)
    except Timeout:
        logger.info(f"Waiting for another process that is working on {target}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def compute_fingerprint(*parts: object) -> str:
    """Return a stable 128-bit hash of the JSON-serializable `parts`."""
    return hashlib.sha256(_encode_json(parts).encode()).hexdigest()[:32]


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`. A large file's digest is cached until it changes."""
    stat = path.stat()
    cache_key = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    cache_path = get_home_directory() / "digests" / compute_fingerprint(cache_key)
    if cache_path.exists():
        return cache_path.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size > _DIGEST_CACHE_THRESHOLD_BYTES:
        with write_atomically(cache_path) as temp_path:
            temp_path.write_text(digest)
    return digest


def hash_directory_files(name: str) -> list[str]:
    """Return the digests of the files of the model `name` if it is a directory, whose files can change."""
    files = sorted(filter(Path.is_file, Path(name).iterdir())) if Path(name).is_dir() else []
    return [*map(hash_file, files)]


def check_format(stored_format: int, supported_format: int, path: Path) -> None:
    if stored_format > supported_format:
        raise UserError(
            f"{path} was written by a newer mvpqa (format {stored_format}; this one reads up to "
            f"{supported_format}). Upgrade mvpqa to open it"
        )
