"""Attaches the cache of the frozen layers to a task, and fills it with a progress bar."""

from dataclasses import replace

from ...infra.console import ProgressBar, get_logger
from ...models.cache.layer_cache import LayerCache
from ...models.encoder.backbone import Backbone
from ...models.scoring.config import ScorerConfig
from .objective import Objective
from .shard_storage import open_shard_cache
from .task import Task

logger = get_logger(__name__)


def attach_layer_cache(task: Task, backbone: Backbone, config: ScorerConfig) -> list[Objective]:
    """Return the train and dev objectives of `task`, with the layers below the prefix cached on disk."""
    objectives = [task.train, task.dev]
    if not (task.recipe.cache and config.frozen_layer_count):
        return objectives
    max_tokens = task.recipe.get_max_batch_tokens(backbone.encoder.device.type)
    shard_cache = open_shard_cache()
    train_cache, dev_cache = caches = [
        LayerCache(backbone, objective.inputs.examples, config.frozen_layer_count, shard_cache, max_tokens)
        for objective in objectives
    ]
    train_cache.pinned_paths = dev_cache.pinned_paths = train_cache.pinned_paths | dev_cache.pinned_paths
    # Dev first: it is read most often. With no steps, only `fit_head` reads training questions.
    train_count = 0 if task.recipe.epochs == 0 else len(task.train.inputs)
    if count := fill_layer_cache((dev_cache, len(task.dev.inputs)), (train_cache, train_count)):
        total = len(task.dev.inputs) + train_count
        logger.info(f"{count:,} of {total:,} questions exceed MVP_CACHE_GB, so training is slower")
    return [
        replace(objective, inputs=replace(objective.inputs, cache=cache))
        for objective, cache in zip(objectives, caches, strict=True)
    ]


def fill_layer_cache(*parts: tuple[LayerCache, int]) -> int:
    """Compute the missing shards of `parts`, and return the number of questions that did not fit.

    Each part is a cache and a count of its first questions.
    """
    shards = [
        (cache, index, len(shard.question_indices))
        for cache, count in parts
        for index, shard in enumerate(cache.shards)
        if shard.question_indices.start < count
    ]
    total = sum(size for *_, size in shards)
    uncached_count = 0
    with ProgressBar("Caching frozen layers", total, "questions") as bar:
        for cache, index, size in shards:
            uncached_count += size * (cache.load_shard(index) is None)
            bar.update(size)
    return uncached_count
