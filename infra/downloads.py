"""Finds official files in the user's mirror, or downloads them once, and verifies their checksums."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from .console import ProgressBar, get_logger
from .errors import UserError
from .files import compute_fingerprint, hash_file, lock_path, write_atomically
from .settings import get_home_directory, get_mirror_directory

logger = get_logger(__name__)

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


def get_downloads_directory() -> Path:
    return get_home_directory() / "downloads"


def find_in_mirror(name: str) -> Path | None:
    directory = get_mirror_directory()
    if directory and not directory.is_dir():
        # Otherwise a mistyped path would start a download that the user meant to avoid.
        raise UserError(f"MVP_MIRROR is {directory}, which is not a directory")
    return directory / name if directory and (directory / name).is_file() else None


def fetch_file(download: Download) -> Path:
    """Return the verified file of `download`: from MVP_MIRROR, else an earlier download, else its URL."""
    if mirror_path := find_in_mirror(download.name):
        if mismatch := _describe_checksum_mismatch(mirror_path, download):
            raise UserError(f"{mirror_path}: {mismatch}. Remove it, or replace it with {download.url}")
        return mirror_path
    directory = get_downloads_directory()
    target = directory / download.name
    with lock_path(target):
        if _is_verified(target, download):
            return target
        if os.path.lexists(target):
            # It may be a user's file of the same name, so the official one goes in a subdirectory.
            logger.info(f"{target} is not the official {download.name}, and is ignored")
            target = directory / compute_fingerprint(download.url, download.sha256) / download.name
            if _is_verified(target, download):
                return target
        try:
            _download_file(download, target)
        except (OSError, UserError) as error:
            raise UserError(
                f"Could not download {download.name}: {error}\n"
                f"Get it from {download.url} and put it in {directory}, "
                "or in a directory that MVP_MIRROR names."
            ) from error
    return target


def fetch_archive(download: Download) -> Path:
    """Return the directory that holds the extracted contents of the archive `download`."""
    archive = fetch_file(download)
    directory = get_downloads_directory() / f"{archive.stem}-{hash_file(archive)[:12]}"
    with lock_path(directory):
        if not directory.is_dir():
            with write_atomically(directory) as temp_path:
                shutil.unpack_archive(archive, temp_path)
    return directory


def _download_file(download: Download, target: Path) -> None:
    # Not `pooch.retrieve`, whose temporary file is private to one user and outlives a killed process.
    from pooch import HTTPDownloader

    is_new = not os.path.lexists(target)

    def check_not_created() -> None:
        if is_new and os.path.lexists(target):
            raise UserError(f"{target} was created during the download, and is not overwritten")

    logger.info(f"Downloading {download.url}")
    bar = ProgressBar(download.name, None, "bytes")
    downloader = HTTPDownloader(bar, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)  # pyright: ignore[reportArgumentType]
    with write_atomically(target, before_replace=check_not_created) as temp_path, bar:
        downloader(download.url, str(temp_path), None)
        if mismatch := _describe_checksum_mismatch(temp_path, download):
            raise UserError(mismatch)


def _is_verified(path: Path, download: Download) -> bool:
    return path.is_file() and not _describe_checksum_mismatch(path, download)


def _describe_checksum_mismatch(path: Path, download: Download) -> str | None:
    if download.sha256 is None or (digest := hash_file(path)) == download.sha256:
        return None
    return f"its SHA-256 checksum is {digest}, and the official file's is {download.sha256}"
