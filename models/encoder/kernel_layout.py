"""A packed batch as the Triton kernels read it, in arrays whose shapes depend only on a token bucket."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..inputs.packing import PackedBatch, enumerate_segments

BLOCK_SIZE = 32
_MIN_BUCKET_STEP = 128
# From 1,024 tokens on, each doubling has 2^3 buckets, so padding adds at most an eighth.
_BUCKET_BITS = 3
_TOKENS_PER_BLOCK_ENTRY = 8


class KernelIndex(NamedTuple):
    buckets: Tensor | None  # The relative embedding of each distance, with distance 0 at the midpoint.
    blocks: Tensor  # [blocks, 4]: a sequence's start and length, an offset in it, and its trial.
    trials: Tensor  # [trials, 3]: a trial's first and end token, and its prefix length.


def round_to_bucket(token_count: int) -> int:
    step = max(_MIN_BUCKET_STEP, 1 << max(token_count.bit_length() - 1 - _BUCKET_BITS, 0))
    return -(-token_count // step) * step


def build_layout(
    batch: PackedBatch, prefix_lengths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `blocks` and `trials` of a `KernelIndex`, and each token's sequence, padded to a bucket."""
    lengths = batch.sequence_lengths
    sequence = np.repeat(np.arange(len(lengths)), -(-lengths // BLOCK_SIZE))
    capacity = round_to_bucket(max(int(lengths.sum()), len(sequence) * _TOKENS_PER_BLOCK_ENTRY))
    blocks = np.zeros((capacity // _TOKENS_PER_BLOCK_ENTRY, 4), dtype=np.int32)
    starts = np.cumsum(lengths) - lengths
    columns = (
        starts[sequence],
        lengths[sequence],
        enumerate_segments(sequence) * BLOCK_SIZE,
        batch.trial_ids[sequence],
    )
    blocks[: len(sequence)] = np.column_stack(columns)

    token_counts = np.bincount(batch.trial_ids, lengths)
    stops = np.cumsum(token_counts)
    trials = np.column_stack([stops - token_counts, stops, prefix_lengths or np.zeros(len(stops))])
    sequence_ids = np.repeat(np.arange(len(lengths) + 1), [*lengths, capacity - lengths.sum()])
    return blocks, trials.astype(np.int32), sequence_ids
