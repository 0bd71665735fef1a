"""`mvp cache`: shows or clears the cache of frozen layers."""

from .preparation.shard_storage import open_shard_cache
from .records import CacheUse


def cache(*, clear: bool = False) -> CacheUse:
    """Return the cache's size, after emptying it if `clear` is set. A run keeps its mapped shards."""
    shard_cache = open_shard_cache()
    with shard_cache.lock:
        for path in shard_cache.list_shards() if clear else ():
            path.unlink()
        sizes = [status.st_size for status in shard_cache.list_shards().values()]
    return CacheUse(
        folder=str(shard_cache.directory),
        shards=len(sizes),
        bytes=sum(sizes),
        limit_bytes=shard_cache.capacity,
    )
