"""Attention over a prefix and a sequence's tokens, for every model family. Queries are already scaled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..inputs.packing import Grid, GridIndex
from .linear import FrozenLinear
from .relative import RelativeBias, RelativePositions
from .rotary import Rotation

# One layer's prefix, [2, P, D], of each trial.
Prefixes = Sequence[Tensor] | None
# A prefix's keys and values, each [H, P, d].
PrefixHeads = tuple[Tensor, ...] | None


@dataclass(frozen=True)
class AttentionMetadata:
    """Holds the indices and masks of one batch, which all layers share."""

    query_grid: Grid
    key_grid: Grid
    masks: list[Tensor]  # [1, R, 1 or Q, L] for each group: zero, or minus infinity where masked.
    relative_positions: list[RelativePositions | None]
    rotations: list[tuple[Rotation, Rotation] | None]  # Of the queries, and of the keys.
    trial_ids: list[int]  # Of each group.
    fused: bool


class _Regroup(torch.autograd.Function):
    """Moves [T, C x d] to its grid or back. Both directions gather, far faster than autograd's scatter."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, index: GridIndex, to_grid: bool) -> Tensor:
        ctx.index = index
        ctx.to_grid = to_grid
        return index.to_grid(values) if to_grid else index.to_packed(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        if not ctx.to_grid:
            return ctx.index.to_grid(gradients[0]).mul_(ctx.index.mask), None, None
        # Padding is masked or discarded, so it contributes no gradient.
        packed = ctx.index.to_packed(gradients[0])
        packed[ctx.index.token_count :].zero_()
        return packed, None, None


def _unpack_groups(packed: Tensor, grid: Grid, head_count: int, part_count: int) -> list[list[Tensor]]:
    """Split `packed`, [T, part_count x D], into `part_count` tensors of [H, R, L, d] for each group."""
    padded = _Regroup.apply(packed, grid.get_index(part_count * head_count), True)
    sizes = [head_count * row_count * length for row_count, length in grid.shapes for _ in range(part_count)]
    parts = iter(padded.split(sizes))
    return [[next(parts).unflatten(0, (head_count, *s)) for _ in range(part_count)] for s in grid.shapes]


def _pack_groups(groups: list[Tensor], grid: Grid) -> Tensor:
    flat = [group.flatten(0, 2) for group in groups]
    index = grid.get_index(len(groups[0]))
    return _Regroup.apply(torch.cat(flat) if len(flat) > 1 else flat[0], index, False)


def _split_prefix_heads(
    prefixes: Prefixes, metadata: AttentionMetadata, head_count: int
) -> list[PrefixHeads]:
    """Return the prefix of each group."""
    by_trial = [prefix.unflatten(2, (head_count, -1)).transpose(1, 2).unbind() for prefix in prefixes or ()]
    return [by_trial[trial] if by_trial else None for trial in metadata.trial_ids]


def compute_attention(
    qkv: Tensor | tuple[Tensor, Tensor],
    relative_bias: RelativeBias | None,
    prefixes: Prefixes,
    metadata: AttentionMetadata,
    head_count: int,
) -> Tensor:
    """Attend with `qkv`, [T, 3D] or a pair of some tokens' queries and [T, 2D]."""
    if isinstance(qkv, Tensor):
        groups = _unpack_groups(qkv, metadata.key_grid, head_count, 3)
    else:
        queries = _unpack_groups(qkv[0], metadata.query_grid, head_count, 1)
        key_values = _unpack_groups(qkv[1], metadata.key_grid, head_count, 2)
        groups = [query + key_value for query, key_value in zip(queries, key_values, strict=True)]
    group_inputs = (
        metadata.masks,
        metadata.relative_positions,
        metadata.rotations,
        _split_prefix_heads(prefixes, metadata, head_count),
    )
    attend = _attend_fused if metadata.fused else _attend_eager
    outputs = []
    for group, mask, positions, rotations, prefix_heads in zip(groups, *group_inputs, strict=True):
        # In fp32 on a CPU: oneDNN would compile a half-precision kernel for every new length.
        query, key, value = group if metadata.fused else [part.float() for part in group]
        if rotations:
            query, key = rotations[0](query), rotations[1](key)
        bias = mask + relative_bias(query, key, positions) if relative_bias and positions else mask
        outputs.append(attend(query, key, value, prefix_heads, bias).to(group[0].dtype))
    return _pack_groups(outputs, metadata.query_grid)


def compute_absorbed_attention(
    queries: Tensor,
    hidden_states: Tensor,
    qkv: FrozenLinear,
    prefixes: Prefixes,
    metadata: AttentionMetadata,
    head_count: int,
) -> Tensor:
    """Attend with a few `queries`, absorbing the weights of `qkv` so that no key or value is computed.

    q . (Wx + b) is (W'q) . x + q . b, and the weighted sum of the values is W times that of `hidden_states`.
    """
    _, key_weight, value_weight = qkv.weight.unflatten(0, (3, head_count, -1))
    _, key_bias, value_bias = qkv.bias[:, None].unflatten(0, (3, head_count, -1))
    group_inputs = metadata.masks, _split_prefix_heads(prefixes, metadata, head_count)
    query_groups = _unpack_groups(queries, metadata.query_grid, head_count, 1)
    state_groups = _unpack_groups(hidden_states, metadata.key_grid, 1, 1)
    outputs = []
    for (query,), ((states,),), mask, prefix_heads in zip(
        query_groups, state_groups, *group_inputs, strict=True
    ):
        shape = query.shape[1:3]
        flat_query = query.flatten(1, 2)
        absorbed = (flat_query @ key_weight).unflatten(1, shape).transpose(0, 1).flatten(1, 2)
        scores = (absorbed @ states.mT).unflatten(1, (head_count, -1)).transpose(0, 1)  # [H, R, Q, L]
        scores = scores + (flat_query @ key_bias).unflatten(1, shape) + mask
        weights, prefix_output = _softmax_with_prefix(query, scores, prefix_heads)
        context = (weights.transpose(0, 1).flatten(1, 2) @ states).unflatten(1, (head_count, -1))
        values = (context.transpose(0, 1).flatten(1, 2) @ value_weight.mT).unflatten(1, shape)
        outputs.append(values + weights.sum(-1, keepdim=True) * value_bias.mT[:, None] + prefix_output)
    return _pack_groups(outputs, metadata.query_grid)


def _softmax_with_prefix(query: Tensor, scores: Tensor, prefix: PrefixHeads) -> tuple[Tensor, Tensor | float]:
    """Return the attention weights for `scores`, [H, R, Q, L], and the output term of `prefix`."""
    if prefix is None:
        return scores.softmax(-1), 0.0
    prefix_key, prefix_value = (part.float() for part in prefix)
    # With the head dimension first, one product covers all rows, and the prefix is never copied.
    prefix_scores = (query.flatten(1, 2) @ prefix_key.mT).unflatten(1, query.shape[1:3])
    weights = torch.cat([prefix_scores, scores], dim=-1).softmax(-1)
    prefix_weights, token_weights = weights.split([prefix_key.shape[1], scores.shape[3]], dim=-1)
    return token_weights, (prefix_weights.flatten(1, 2) @ prefix_value).unflatten(1, query.shape[1:3])


def _attend_eager(query: Tensor, key: Tensor, value: Tensor, prefix: PrefixHeads, bias: Tensor) -> Tensor:
    """Attend with explicit matrix products, which is fastest on a CPU."""
    weights, prefix_output = _softmax_with_prefix(query, (query @ key.mT).add_(bias), prefix)
    return (weights @ value).add_(prefix_output)


def _attend_fused(query: Tensor, key: Tensor, value: Tensor, prefix: PrefixHeads, bias: Tensor) -> Tensor:
    """Attend with PyTorch's fused kernel, which is fastest on a GPU. `prefix` is prepended to every row."""
    query, key, value, bias = (part.transpose(0, 1) for part in (query, key, value, bias))  # [R, H, L, d]
    if prefix is not None:
        key = torch.cat([prefix[0].expand(len(key), -1, -1, -1), key], dim=2)
        value = torch.cat([prefix[1].expand(len(value), -1, -1, -1), value], dim=2)
        bias = functional.pad(bias, (prefix[0].shape[1], 0))
    # cuDNN's kernel is excluded because it builds a new plan for every length.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0).transpose(0, 1)
