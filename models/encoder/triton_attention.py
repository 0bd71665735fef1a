"""Triton attention over packed sequences, with each trial's prefix and DeBERTa's relative terms inside it.

Queries are already scaled. No kernel uses atomics, so results are deterministic. In the kernels, H is the
head count, D the head size, WIDE_D the power of two that holds it, and B the block size.
"""

# pyright: reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false, reportOperatorIssue=false

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .kernel_layout import BLOCK_SIZE, KernelIndex


@triton.jit
def _multiply(left, right):
    # The default would round fp32 operands to TF32.
    return tl.dot(left, right, input_precision="ieee")


@triton.jit
def _load_tile(pointer, rows, is_valid, stride, D: tl.constexpr, WIDE_D: tl.constexpr):
    columns = tl.arange(0, WIDE_D)[None, :]
    return tl.load(pointer + rows[:, None] * stride + columns, is_valid[:, None] & (columns < D), 0.0)


@triton.jit
def _store_tile(pointer, tile, rows, is_valid, stride, D: tl.constexpr, WIDE_D: tl.constexpr):
    columns = tl.arange(0, WIDE_D)[None, :]
    tl.store(pointer + rows[:, None] * stride + columns, tile, is_valid[:, None] & (columns < D))


@triton.jit
def _load_relative(
    table, buckets, distance, max_distance, D: tl.constexpr, WIDE_D: tl.constexpr, B: tl.constexpr
):
    """Load the 2B embeddings that cover the distances of a tile whose first query and key have `distance`."""
    entries = distance - (B - 1) + max_distance + tl.arange(0, 2 * B)
    is_valid = (entries >= 0) & (entries <= 2 * max_distance)
    return _load_tile(table, tl.load(buckets + entries, is_valid, 0), is_valid, D, D, WIDE_D)


@triton.jit
def _compute_scores(
    query, key, key_table, query_table, buckets, distance, max_distance,
    D: tl.constexpr, WIDE_D: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    """Return one tile's scores. A relative term is a product by distance, whose diagonals are gathered."""
    scores = _multiply(query, tl.trans(key))
    diagonals = B - 1 + tl.arange(0, B)[:, None] - tl.arange(0, B)[None, :]
    if key_table is not None:
        relative_keys = _load_relative(key_table, buckets, distance, max_distance, D, WIDE_D, B)
        scores += tl.gather(_multiply(query, tl.trans(relative_keys)), diagonals, 1)
    if query_table is not None:
        relative_queries = _load_relative(query_table, buckets, distance, max_distance, D, WIDE_D, B)
        scores += tl.gather(_multiply(relative_queries, tl.trans(key)), diagonals, 0)
    return scores


@triton.jit
def _arrange_by_distance(d_scores, SIGN: tl.constexpr, B: tl.constexpr):
    """Map [B, B] gradients to [B, 2B]. `SIGN` is 1 if the rows are queries, and -1 if they are keys."""
    columns = tl.arange(0, B)[:, None] + SIGN * (B - 1 - tl.arange(0, 2 * B)[None, :])
    is_valid = (columns >= 0) & (columns < B)
    return tl.where(is_valid, tl.gather(d_scores, tl.where(is_valid, columns, 0), 1), 0.0).to(d_scores.dtype)


@triton.jit
def _update_softmax(scores, is_key, value, maximum, total, output):
    scores = tl.where(is_key[None, :], scores, float("-inf"))
    new_maximum = tl.maximum(maximum, tl.max(scores, 1))
    weights = tl.exp(scores - new_maximum[:, None])
    decay = tl.exp(maximum - new_maximum)
    output = output * decay[:, None] + _multiply(weights.to(value.dtype), value)
    return new_maximum, total * decay + tl.sum(weights, 1), output


@triton.jit
def _load_keys(pointer, rows, is_key, stride, value_offset, D: tl.constexpr, WIDE_D: tl.constexpr):
    key = _load_tile(pointer, rows, is_key, stride, D, WIDE_D)
    return key, _load_tile(pointer + value_offset, rows, is_key, stride, D, WIDE_D)


@triton.jit
def _load_block(blocks):
    """Return the start and length of this program's sequence, its block's offset in it, and its trial."""
    entry = blocks + 4 * tl.program_id(0)
    return tl.load(entry), tl.load(entry + 1), tl.load(entry + 2), tl.load(entry + 3)


@triton.jit(do_not_specialize=["prefix_capacity"])
def forward_kernel(
    qkv, prefix, key_table, query_table, output, log_totals, buckets, blocks, trials,
    prefix_capacity, max_distance, bucket_count,
    H: tl.constexpr, D: tl.constexpr, WIDE_D: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    start, length, query_start, trial = _load_block(blocks)
    if query_start < length:
        head = tl.program_id(1)
        if key_table is not None:
            key_table += head * bucket_count * D
        if query_table is not None:
            query_table += head * bucket_count * D
        qkv += start * 3 * H * D + head * D
        rows = query_start + tl.arange(0, B)
        query = _load_tile(qkv, rows, rows < length, 3 * H * D, D, WIDE_D)
        maximum = tl.full([B], float("-inf"), tl.float32)
        total = tl.zeros([B], tl.float32)
        context = tl.zeros([B, WIDE_D], tl.float32)
        for key_start in range(0, length, B):
            columns = key_start + tl.arange(0, B)
            key, value = _load_keys(qkv + H * D, columns, columns < length, 3 * H * D, H * D, D, WIDE_D)
            distance = query_start - key_start
            scores = _compute_scores(
                query, key, key_table, query_table, buckets, distance, max_distance, D, WIDE_D, B
            )
            maximum, total, context = _update_softmax(
                scores, columns < length, value, maximum, total, context
            )
        if prefix is not None:
            prefix += trial * 2 * prefix_capacity * H * D + head * D
            prefix_length = tl.load(trials + 3 * trial + 2)
            for key_start in range(0, prefix_length, B):
                columns = key_start + tl.arange(0, B)
                is_key = columns < prefix_length
                key, value = _load_keys(prefix, columns, is_key, H * D, prefix_capacity * H * D, D, WIDE_D)
                scores = _multiply(query, tl.trans(key))
                maximum, total, context = _update_softmax(scores, is_key, value, maximum, total, context)
        _store_tile(
            output + start * H * D + head * D, context / total[:, None], rows, rows < length, H * D, D, WIDE_D
        )
        tl.store(log_totals + (start + rows) * H + head, maximum + tl.log(total), rows < length)


@triton.jit
def _load_queries(
    qkv, output, d_output, log_totals, rows, is_query, H: tl.constexpr, D: tl.constexpr, WIDE_D: tl.constexpr
):
    """Load what the backward pass needs of `rows`. A masked row's infinite total gives it zero weights."""
    d_context = _load_tile(d_output, rows, is_query, H * D, D, WIDE_D)
    context = _load_tile(output, rows, is_query, H * D, D, WIDE_D)
    delta = tl.sum(d_context.to(tl.float32) * context.to(tl.float32), 1)
    log_total = tl.load(log_totals + rows * H, is_query, float("inf"))
    return _load_tile(qkv, rows, is_query, 3 * H * D, D, WIDE_D), d_context, delta, log_total


@triton.jit
def _differentiate_softmax(scores, is_key, value, d_context, delta, log_total):
    weights = tl.where(is_key[None, :], tl.exp(scores - log_total[:, None]), 0.0)
    d_scores = weights * (_multiply(d_context, tl.trans(value)) - delta[:, None])
    return weights.to(value.dtype), d_scores.to(value.dtype)


@triton.jit(do_not_specialize=["prefix_capacity"])
def token_backward_kernel(
    qkv, prefix, key_table, query_table, output, log_totals, d_output, d_qkv, buckets, blocks, trials,
    prefix_capacity, max_distance, bucket_count,
    H: tl.constexpr, D: tl.constexpr, WIDE_D: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    """Program 0 of axis 2 writes the gradient of a block's queries, and program 1 of its keys and values."""
    start, length, block_start, trial = _load_block(blocks)
    if block_start < length:
        head = tl.program_id(1)
        if key_table is not None:
            key_table += head * bucket_count * D
        if query_table is not None:
            query_table += head * bucket_count * D
        qkv += start * 3 * H * D + head * D
        d_qkv += start * 3 * H * D + head * D
        output += start * H * D + head * D
        d_output += start * H * D + head * D
        log_totals += start * H + head
        block = block_start + tl.arange(0, B)
        in_block = block < length
        if tl.program_id(2) == 0:
            query, d_context, delta, log_total = _load_queries(
                qkv, output, d_output, log_totals, block, in_block, H, D, WIDE_D
            )
            d_query = tl.zeros([B, WIDE_D], tl.float32)
            for key_start in range(0, length, B):
                columns = key_start + tl.arange(0, B)
                key, value = _load_keys(qkv + H * D, columns, columns < length, 3 * H * D, H * D, D, WIDE_D)
                distance = block_start - key_start
                scores = _compute_scores(
                    query, key, key_table, query_table, buckets, distance, max_distance, D, WIDE_D, B
                )
                _, d_scores = _differentiate_softmax(
                    scores, columns < length, value, d_context, delta, log_total
                )
                d_query += _multiply(d_scores, key)
                if key_table is not None:
                    relative_keys = _load_relative(key_table, buckets, distance, max_distance, D, WIDE_D, B)
                    d_query += _multiply(_arrange_by_distance(d_scores, 1, B), relative_keys)
            if prefix is not None:
                trial_prefix = prefix + trial * 2 * prefix_capacity * H * D + head * D
                prefix_length = tl.load(trials + 3 * trial + 2)
                for key_start in range(0, prefix_length, B):
                    columns = key_start + tl.arange(0, B)
                    is_key = columns < prefix_length
                    key, value = _load_keys(
                        trial_prefix, columns, is_key, H * D, prefix_capacity * H * D, D, WIDE_D
                    )
                    scores = _multiply(query, tl.trans(key))
                    _, d_scores = _differentiate_softmax(scores, is_key, value, d_context, delta, log_total)
                    d_query += _multiply(d_scores, key)
            _store_tile(d_qkv, d_query, block, in_block, 3 * H * D, D, WIDE_D)
        else:
            key, value = _load_keys(qkv + H * D, block, in_block, 3 * H * D, H * D, D, WIDE_D)
            d_key = tl.zeros([B, WIDE_D], tl.float32)
            d_value = tl.zeros([B, WIDE_D], tl.float32)
            for query_start in range(0, length, B):
                rows = query_start + tl.arange(0, B)
                query, d_context, delta, log_total = _load_queries(
                    qkv, output, d_output, log_totals, rows, rows < length, H, D, WIDE_D
                )
                distance = query_start - block_start
                scores = _compute_scores(
                    query, key, key_table, query_table, buckets, distance, max_distance, D, WIDE_D, B
                )
                weights, d_scores = _differentiate_softmax(
                    scores, in_block, value, d_context, delta, log_total
                )
                d_key += _multiply(tl.trans(d_scores), query)
                d_value += _multiply(tl.trans(weights), d_context)
                if query_table is not None:
                    relative_queries = _load_relative(
                        query_table, buckets, distance, max_distance, D, WIDE_D, B
                    )
                    d_key += _multiply(_arrange_by_distance(tl.trans(d_scores), -1, B), relative_queries)
            _store_tile(d_qkv + H * D, d_key, block, in_block, 3 * H * D, D, WIDE_D)
            _store_tile(d_qkv + 2 * H * D, d_value, block, in_block, 3 * H * D, D, WIDE_D)


@triton.jit(do_not_specialize=["prefix_capacity"])
def prefix_backward_kernel(
    qkv, prefix, output, log_totals, d_output, d_prefix, trials, prefix_capacity,
    H: tl.constexpr, D: tl.constexpr, WIDE_D: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    """Write the gradient of one block of one trial's prefix, to which all of that trial's tokens attend."""
    trial = tl.program_id(0)
    head = tl.program_id(1)
    columns = tl.program_id(2) * B + tl.arange(0, B)
    is_key = columns < tl.load(trials + 3 * trial + 2)
    offset = trial * 2 * prefix_capacity * H * D + head * D
    key, value = _load_keys(prefix + offset, columns, is_key, H * D, prefix_capacity * H * D, D, WIDE_D)
    qkv += head * D
    output += head * D
    d_output += head * D
    log_totals += head
    d_key = tl.zeros([B, WIDE_D], tl.float32)
    d_value = tl.zeros([B, WIDE_D], tl.float32)
    stop = tl.load(trials + 3 * trial + 1)
    for query_start in range(tl.load(trials + 3 * trial), stop, 2 * B):
        rows = query_start + tl.arange(0, 2 * B)
        query, d_context, delta, log_total = _load_queries(
            qkv, output, d_output, log_totals, rows, rows < stop, H, D, WIDE_D
        )
        scores = _multiply(query, tl.trans(key))
        weights, d_scores = _differentiate_softmax(scores, is_key, value, d_context, delta, log_total)
        d_key += _multiply(tl.trans(d_scores), query)
        d_value += _multiply(tl.trans(weights), d_context)
    d_prefix += offset
    _store_tile(d_prefix, d_key, columns, columns < prefix_capacity, H * D, D, WIDE_D)
    _store_tile(
        d_prefix + prefix_capacity * H * D, d_value, columns, columns < prefix_capacity, H * D, D, WIDE_D
    )


def get_kernel_sizes(head_count: int, head_size: int) -> dict[str, int]:
    # tl.dot needs each dimension to be at least 16.
    return {
        "H": head_count,
        "D": head_size,
        "WIDE_D": max(triton.next_power_of_2(head_size), 16),
        "B": BLOCK_SIZE,
    }


class PackedAttention(torch.autograd.Function):
    """Maps `qkv`, [T, 3D], to [T, D]. `prefix` is [trials, 2, P, D], and each table [H, buckets, d]."""

    @staticmethod
    def forward(
        ctx: Any,
        qkv: Tensor,
        prefix: Tensor | None,
        tables: tuple[Tensor | None, Tensor | None],
        index: KernelIndex,
        head_count: int,
    ) -> Tensor:
        hidden_size = qkv.shape[1] // 3
        ctx.sizes = get_kernel_sizes(head_count, hidden_size // head_count)
        ctx.tables = tables
        ctx.index = index
        ctx.scalars = (
            0 if prefix is None else prefix.shape[2],
            0 if index.buckets is None else len(index.buckets) // 2,
            max((table.shape[1] for table in tables if table is not None), default=0),
        )
        # No program writes the tokens that pad a bucket, and they must stay finite.
        output = qkv.new_zeros(len(qkv), hidden_size)
        log_totals = qkv.new_empty(len(qkv), head_count, dtype=torch.float32)
        launch = forward_kernel[len(index.blocks), head_count]
        launch(qkv, prefix, *tables, output, log_totals, *index, *ctx.scalars, **ctx.sizes)
        ctx.save_for_backward(qkv, prefix, output, log_totals)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        qkv, prefix, output, log_totals = ctx.saved_tensors
        index = ctx.index
        state = output, log_totals, gradients[0].contiguous()
        d_qkv = d_prefix = None
        if ctx.needs_input_grad[0]:
            d_qkv = torch.zeros_like(qkv)
            launch = token_backward_kernel[len(index.blocks), ctx.sizes["H"], 2]
            launch(qkv, prefix, *ctx.tables, *state, d_qkv, *index, *ctx.scalars, **ctx.sizes)
        if ctx.needs_input_grad[1]:
            d_prefix = torch.empty_like(prefix)
            launch = prefix_backward_kernel[
                len(prefix), ctx.sizes["H"], triton.cdiv(prefix.shape[2], BLOCK_SIZE)
            ]
            launch(qkv, prefix, *state, d_prefix, index.trials, prefix.shape[2], **ctx.sizes)
        return d_qkv, d_prefix, None, None, None
