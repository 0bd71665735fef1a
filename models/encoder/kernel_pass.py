"""Runs an encoder's layers with the Triton kernels, on shapes that are fixed for each token bucket."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..inputs.packing import PackedBatch
from .cuda_graphs import GraphCache
from .encoder import Encoder, LayerOptions
from .kernel_layout import KernelIndex, build_layout
from .relative import RelativeBias
from .triton_attention import PackedAttention


class KernelPass:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._graphs = GraphCache() if encoder.device.type == "cuda" else None
        self._buckets = encoder.position_table.buckets.int() if encoder.position_table else None

    def __call__(
        self,
        batch: PackedBatch,
        states: Tensor,
        layers: range,
        prefixes: Sequence[Tensor],
        options: LayerOptions,
    ) -> Tensor:
        """Return `states` after `layers`. `prefixes` has one [n, 2, P, D] for each trial, or is empty."""
        lengths = [prefix.shape[2] for prefix in prefixes]
        blocks, trials, sequence_ids = map(batch.to_device, build_layout(batch, lengths))
        inputs = [_pad_rows(states, len(sequence_ids)), blocks, trials, sequence_ids]
        if prefixes:
            inputs.append(torch.stack([_pad_rows(prefix, max(lengths)) for prefix in prefixes], dim=1))
        run_layers = partial(self.run_layers, layers, options)
        if self._graphs and options.graphed and not states.requires_grad:
            return self._graphs.run((layers, options), run_layers, inputs)[: len(states)]
        return run_layers(*inputs)[: len(states)]

    def run_layers(
        self,
        layers: range,
        options: LayerOptions,
        states: Tensor,
        blocks: Tensor,
        trials: Tensor,
        sequence_ids: Tensor,
        prefixes: Tensor | None = None,
    ) -> Tensor:
        """A CUDA graph captures this, so it may depend on the tensors' shapes but not on their values."""
        encoder = self._encoder
        attend = partial(_attend, KernelIndex(self._buckets, blocks, trials))
        top_prefixes = () if prefixes is None else prefixes.unbind()
        for index, prefix in zip(
            layers, [None] * (len(layers) - len(top_prefixes)) + [*top_prefixes], strict=True
        ):
            output = encoder.run_layer(index, options, states, prefix, attend, None)
            if index == 0 and encoder.convolution:
                output = encoder.convolution(states, output, sequence_ids, len(blocks) + 1, None)
            states = output
        return states


def _attend(
    index: KernelIndex, qkv: Tensor, bias: RelativeBias | None, prefix: Tensor | None, head_count: int
) -> Tensor:
    tables = (bias.keys, bias.queries) if bias else (None, None)
    return PackedAttention.apply(qkv, prefix, tables, index, head_count)


def _pad_rows(values: Tensor, row_count: int) -> Tensor:
    pad_count = row_count - values.shape[-2]
    return functional.pad(values, (0, 0, 0, pad_count)) if pad_count else values
