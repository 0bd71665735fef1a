"""A directory of cache files that is bounded in size and shared between processes."""

import os
import shutil
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from filelock import FileLock  # A requirement of PyTorch's.

_SUFFIX = ".states"
# Matching files are deleted, so the pattern must not match a user's file. A shard's name is a hash.
_SHARD_PATTERN = "[0-9a-f]" * 32 + _SUFFIX


class ShardCache:
    """Stores up to `capacity` bytes. Callers hold `lock` while they list or change `directory`."""

    def __init__(self, directory: Path, capacity: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.capacity = capacity
        self.lock = FileLock(directory / ".lock")

    def get_shard_path(self, name: str) -> Path:
        return self.directory / (name + _SUFFIX)

    def get_shard_lock(self, path: Path) -> FileLock:
        """Return the lock for computing the shard at `path`. Shards share 256, to bound the file count."""
        return FileLock(self.directory / f".{path.name[:2]}.lock")

    def list_shards(self) -> dict[Path, os.stat_result]:
        return {path: path.stat() for path in self.directory.glob(_SHARD_PATTERN)}

    def evict_shards(self, byte_count: int, pinned_paths: Set[Path]) -> bool:
        """Evict least recently used shards until `byte_count` fits. If it cannot, only return False."""
        stats = self.list_shards()
        usage = sum(stat.st_size for stat in stats.values())
        # Half of the available space is left for checkpoints and other programs.
        limit = min(self.capacity, (usage + shutil.disk_usage(self.directory).free) // 2)
        excess = usage + byte_count - limit
        candidates = sorted(stats.keys() - pinned_paths, key=lambda path: stats[path].st_mtime_ns)
        if excess > sum(stats[path].st_size for path in candidates):
            return False
        for path in candidates:
            if excess <= 0:
                break
            path.unlink()
            excess -= stats[path].st_size
        return True

    def write_shard(self, path: Path, content: memoryview) -> None:
        """Write `content` to `path` atomically. A failure, such as a full disk, leaves it uncached."""
        temp_path = self.directory / "draft.partial"
        with suppress(OSError), temp_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            temp_path.replace(path)
        temp_path.unlink(missing_ok=True)
