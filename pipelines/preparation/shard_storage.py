"""The location of the frozen layers' cache. This module is apart so that `mvp cache` needs no PyTorch."""

from ...infra.settings import get_cache_limit, get_home_directory
from ...models.cache.shard_cache import ShardCache


def open_shard_cache() -> ShardCache:
    return ShardCache(get_home_directory() / "layers", get_cache_limit())
