import multiprocessing

import pytest
import torch
from torch.testing import assert_close

from mvpqa.models.cache.layer_cache import QUESTIONS_PER_SHARD, LayerCache
from mvpqa.models.cache.shard_cache import ShardCache
from mvpqa.models.encoder.backbone import load_backbone
from mvpqa.models.inputs.packing import PackedBatch
from tests.models.helpers import CPU, requires_gpu
from tests.tiny import build_random_examples, save_checkpoint

LENGTHS = [[9, 11]] * (3 * QUESTIONS_PER_SHARD)
SHARD_BYTES = QUESTIONS_PER_SHARD * 20 * 32 * 4
INDICES = [300, 2, 129, 3]


@pytest.fixture
def backbone(tiny_checkpoint):
    return load_backbone(tiny_checkpoint("deberta-v2"), CPU, torch.float32)


def build_cache(backbone, directory, *, seed=0, layer=2, capacity=10**9):
    examples = build_random_examples(LENGTHS, seed)
    return LayerCache(backbone, examples, layer, ShardCache(directory, capacity), max_tokens=500)


def compute_expected_states(backbone):
    examples = build_random_examples(LENGTHS)
    batch = PackedBatch([examples[index] for index in INDICES], "first", CPU)
    return backbone.encoder(batch, backbone.encoder.embed(batch), 0, 2)


def list_shard_names(directory):
    return {path.name for path in directory.glob("*.states")}


def record_token_counts(backbone):
    token_counts = []
    backbone.encoder.register_forward_hook(lambda _, __, output: token_counts.append(len(output)))
    return token_counts


def test_cached_states_match_the_encoder_and_are_computed_once(backbone, tmp_path):
    expected = compute_expected_states(backbone)
    token_counts = record_token_counts(backbone)
    for _ in range(2):
        assert_close(build_cache(backbone, tmp_path).gather_states(INDICES), expected)
    assert sum(token_counts) == 20 * len(LENGTHS)


@requires_gpu
@pytest.mark.parametrize("capacity", [0, 10**9])
def test_states_cached_from_a_gpu_match_the_cpu(backbone, tiny_checkpoint, tmp_path, capacity):
    gpu_backbone = load_backbone(tiny_checkpoint("deberta-v2"), torch.device("cuda"), torch.float32)
    states = build_cache(gpu_backbone, tmp_path, capacity=capacity).gather_states(INDICES)
    assert states.is_cuda
    assert_close(states.cpu(), compute_expected_states(backbone), atol=1e-3, rtol=1e-2)


def test_the_cache_key_includes_weights_precision_layer_and_tokens(backbone, tiny_checkpoint, tmp_path):
    other_backbone = load_backbone(
        save_checkpoint("deberta-v2", tmp_path / "modified", initializer_range=0.1), CPU, torch.float32
    )
    bf16_backbone = load_backbone(tiny_checkpoint("deberta-v2"), CPU, torch.bfloat16)
    caches = [build_cache(variant, tmp_path) for variant in (backbone, other_backbone, bf16_backbone)]
    caches += [build_cache(backbone, tmp_path, layer=1), build_cache(backbone, tmp_path, seed=1)]
    assert len({shard.path for cache in caches for shard in cache.shards}) == 15
    assert caches[2].gather_states(INDICES).dtype == torch.bfloat16


def test_only_missing_or_truncated_shards_are_recomputed(backbone, tmp_path):
    cache = build_cache(backbone, tmp_path)
    expected = cache.gather_states(INDICES)
    cache.shards[0].path.unlink()
    cache.shards[1].path.unlink()
    cache.shards[1].path.write_bytes(b"truncated")
    token_counts = record_token_counts(backbone)
    assert torch.equal(build_cache(backbone, tmp_path).gather_states(INDICES), expected)
    assert sum(token_counts) == 2 * 20 * QUESTIONS_PER_SHARD


@pytest.mark.parametrize("shard_count", [0, 2])
def test_states_beyond_the_capacity_are_computed(backbone, tmp_path, shard_count):
    assert_close(
        build_cache(backbone, tmp_path, capacity=shard_count * SHARD_BYTES).gather_states(INDICES),
        compute_expected_states(backbone),
    )
    assert len(list_shard_names(tmp_path)) == shard_count


def test_eviction_removes_the_oldest_shards_and_keeps_mappings_valid(backbone, tmp_path):
    oldest, recent, newest = (
        build_cache(backbone, tmp_path, seed=seed, capacity=6 * SHARD_BYTES) for seed in range(3)
    )
    for cache in (oldest, recent, newest):
        cache.gather_states(INDICES)
    assert list_shard_names(tmp_path) == {shard.path.name for shard in recent.shards + newest.shards}
    assert_close(oldest.gather_states(INDICES), compute_expected_states(backbone))


def fill_cache(name, directory):
    backbone = load_backbone(name, CPU, torch.float32)
    token_counts = record_token_counts(backbone)
    return build_cache(backbone, directory).gather_states(INDICES).numpy(), sum(token_counts)


@pytest.mark.slow
def test_two_processes_compute_each_shard_once(backbone, tiny_checkpoint, tmp_path):
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        results = pool.starmap(fill_cache, [(tiny_checkpoint("deberta-v2"), tmp_path)] * 2, chunksize=1)
    assert sum(token_count for _, token_count in results) == 20 * len(LENGTHS)
    for states, _ in results:
        assert_close(torch.from_numpy(states), compute_expected_states(backbone))
