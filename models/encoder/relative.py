"""DeBERTa's additions to a BERT layer: two relative-position terms, and a convolution in the first layer.

A prefix has no position, so both terms are computed only between a sequence's tokens.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..inputs.packing import pad_to_multiple


@dataclass(frozen=True)
class RelativePositions:
    span: slice  # The range of relative embeddings that one group of rows uses.
    buckets: Tensor  # [R, Q, L]: each query-key pair's index in `span`.


class RelativePositionTable(nn.Module):
    """Maps distances to `buckets`, which is non-decreasing and has distance 0 at its midpoint."""

    def __init__(self, buckets: Tensor) -> None:
        super().__init__()
        self.buckets = nn.Buffer(buckets)
        self._host_buckets: list[int] = buckets.tolist()

    def forward(self, query_positions: Tensor, key_positions: Tensor) -> RelativePositions:
        midpoint = len(self._host_buckets) // 2
        first = self._host_buckets[midpoint - key_positions.shape[1] + 1]
        last = self._host_buckets[midpoint + key_positions.shape[1] - 1]
        distances = query_positions[:, :, None] - key_positions[:, None]
        return RelativePositions(slice(first, last + 1), self.buckets[distances + midpoint] - first)


class RelativeBias(nn.Module):
    """Holds a layer's frozen, precomputed projections of the relative embeddings, [H, buckets, d]."""

    def __init__(self, keys: Tensor | None, queries: Tensor | None) -> None:
        super().__init__()
        self.keys = None if keys is None else nn.Buffer(keys)
        self.queries = None if queries is None else nn.Buffer(queries)

    def forward(self, query: Tensor, key: Tensor, positions: RelativePositions) -> Tensor:
        """Return the attention bias, [H, R, Q, L], for `query`, [H, R, Q, d], and `key`, [H, R, L, d]."""

        def score_buckets(content: Tensor, table: Tensor) -> Tensor:
            embeddings = table[:, positions.span].to(content.dtype)
            return (content.flatten(1, 2) @ embeddings.mT).unflatten(1, content.shape[1:3])

        buckets = positions.buckets.expand(len(query), -1, -1, -1)
        terms = []
        if self.keys is not None:
            terms.append(score_buckets(query, self.keys).gather(-1, buckets))
        if self.queries is not None:
            terms.append(score_buckets(key, self.queries).gather(-1, buckets.mT).mT)
        return sum(terms[1:], terms[0])


class PackedConvolution(nn.Module):
    """Applies transformers' `ConvLayer` to packed sequences, separated by enough zeros to be independent."""

    def __init__(self, hf_layer: Any) -> None:
        from transformers.activations import ACT2FN

        super().__init__()
        self.conv = hf_layer.conv
        self.norm = hf_layer.LayerNorm
        self.activation = ACT2FN[hf_layer.conv_act]

    def forward(
        self,
        inputs: Tensor,
        residual: Tensor,
        sequence_ids: Tensor,
        sequence_count: int,
        indices: Tensor | None,
    ) -> Tensor:
        gap = self.conv.padding[0]
        slots = torch.arange(len(sequence_ids), device=inputs.device) + gap * sequence_ids
        padded = inputs.new_zeros(len(inputs) + gap * sequence_count, inputs.shape[1])
        convolved = self.conv(padded.index_copy_(0, slots, inputs[: len(slots)]).T[None])[0].T
        output_slots = pad_to_multiple(slots) if indices is None else slots[indices]
        return self.norm(residual + self.activation(convolved[output_slots]))
