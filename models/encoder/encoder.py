"""The frozen encoder: one layer loop over packed tokens, for every model family."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..inputs.packing import Grid, PackedBatch, pad_to_multiple
from ..inputs.tokenization import RowLayout
from .attention import AttentionMetadata
from .layers import EncoderLayer
from .relative import PackedConvolution, RelativePositionTable
from .rotary import RotaryConfig, Rotation

# Calls a module with the remaining arguments. Fine-tuning passes one that substitutes its weights.
ModuleCaller = Callable[..., Any]


class LayerOptions(NamedTuple):
    checkpointed: bool
    graphed: bool
    call_module: ModuleCaller


class Encoder(nn.Module):
    """Hidden state 0 is the embeddings, and layer n maps hidden state n - 1 to hidden state n."""

    def __init__(
        self,
        embeddings: Any,
        layers: Sequence[EncoderLayer],
        position_offset: int,
        position_table: RelativePositionTable | None,
        convolution: PackedConvolution | None,
        readout_norm: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.embeddings = embeddings
        self.layers = nn.ModuleList(layers)
        self.position_offset = position_offset
        self.position_table = position_table
        self.convolution = convolution
        self.readout_norm = readout_norm
        self.hidden_size: int = layers[0].qkv.weight.shape[1]
        token_types = embeddings.token_type_embeddings
        self.has_token_types = token_types is not None and token_types.num_embeddings > 1
        self.rotary_configs = [layer.rotary for layer in layers]
        # The Triton path, if `configure_attention` has selected it.
        self.kernel_pass: Callable[..., Tensor] | None = None
        # With `precision=int8`, these replace the layers below the prefix.
        self.int8_layers: list[EncoderLayer] = []
        self.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return self.embeddings.word_embeddings.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.embeddings.word_embeddings.weight.dtype

    @property
    def frozen_dtype(self) -> torch.dtype:
        """The type of the matrix products below the prefix."""
        return torch.int8 if self.int8_layers else self.dtype

    def embed(self, batch: PackedBatch, call_module: ModuleCaller = operator.call) -> Tensor:
        return call_module(
            self.embeddings,
            input_ids=batch.input_ids[None],
            token_type_ids=batch.token_type_ids[None] * self.has_token_types,
            position_ids=batch.position_ids[None] + self.position_offset,
        )[0]

    def forward(
        self,
        batch: PackedBatch,
        hidden_states: Tensor,
        start: int,
        stop: int,
        prefixes: Tensor | Sequence[Tensor] = (),
        *,
        readout_only: bool = False,
        checkpointed: bool = False,
        graphed: bool = False,
        fused: bool | None = None,
        call_module: ModuleCaller = operator.call,
    ) -> Tensor:
        """Map `hidden_states`, [T, D], from hidden state `start` to hidden state `stop`.

        `prefixes`, [n, 2, P, D] or one such for each of the batch's trials, apply to the last n layers. With
        `readout_only`, only the normalised states of `batch.readout_indices` are returned. `graphed` allows a
        CUDA graph, for a call whose backward pass, if any, precedes the next call.
        """
        if start == stop:
            return hidden_states
        trial_prefixes = [prefixes] if isinstance(prefixes, Tensor) else prefixes
        # An empty prefix counts too, since a gradient may pass through its layers.
        tuned_start = stop - len(trial_prefixes[0]) if trial_prefixes else stop
        trial_prefixes = [prefix.to(self.dtype) for prefix in trial_prefixes if prefix.numel()]
        is_fine_tuning = call_module is not operator.call
        options = LayerOptions(checkpointed, graphed and not is_fine_tuning, call_module)
        if self.kernel_pass and self.get_attention_name(batch.rows[0].layout) == "triton":
            states = self.kernel_pass(batch, hidden_states, range(start, stop), trial_prefixes, options)
            return states.index_select(0, batch.readout_indices) if readout_only else states

        fused = hidden_states.is_cuda if fused is None else fused
        top_prefixes = [*zip(*(prefix.unbind() for prefix in trial_prefixes), strict=True)]
        layer_prefixes = [None] * (stop - start - len(top_prefixes)) + top_prefixes
        output_count = len(hidden_states)
        hidden_states = pad_to_multiple(hidden_states)
        indices = None
        get_metadata = cache(partial(self._build_metadata, batch, batch.full_grid, fused))
        for layer_index, prefix in zip(range(start, stop), layer_prefixes, strict=True):
            if readout_only and layer_index == stop - 1:
                output_count = len(batch.readout_indices)
                indices = pad_to_multiple(batch.readout_indices)
                get_metadata = partial(self._build_metadata, batch, batch.readout_grid, fused)
            metadata = get_metadata(self.rotary_configs[layer_index])
            arguments = hidden_states, prefix, metadata, indices
            if self.int8_layers and layer_index < tuned_start and indices is None and not is_fine_tuning:
                output = self.int8_layers[layer_index](*arguments)
            else:
                output = self.run_layer(layer_index, options, *arguments)
            if layer_index == 0 and self.convolution:
                output = self.convolution(hidden_states, output, batch.sequence_ids, len(batch.rows), indices)
            hidden_states = output
        states = hidden_states[:output_count]
        return self.normalize_readout(states, stop) if readout_only else states

    def normalize_readout(self, states: Tensor, layer: int) -> Tensor:
        """Normalise a pre-norm `layer` as the last one is. A few huge tokens would dominate any mean."""
        return self.readout_norm(states) if self.readout_norm and layer < len(self.layers) else states

    def get_attention_name(self, layout: RowLayout) -> str:
        """Return the attention that rows of `layout` get. The Triton kernels have no mask for UniMC."""
        return "triton" if self.kernel_pass and layout != "unimc" else "torch"

    def run_layer(
        self, index: int, options: LayerOptions, states: Tensor, prefix: Any, *arguments: Any
    ) -> Any:
        call = partial(options.call_module, self.layers[index])
        needs_grad = torch.is_grad_enabled() and (prefix is not None or states.requires_grad)
        if options.checkpointed and needs_grad:
            return checkpoint(call, states, prefix, *arguments, use_reentrant=False, preserve_rng_state=False)
        return call(states, prefix, *arguments)

    def _build_metadata(
        self, batch: PackedBatch, queries: Grid, fused: bool, rotary: RotaryConfig | None
    ) -> AttentionMetadata:
        keys = batch.full_grid
        key_masks = [mask[:, None] for mask in keys.split_groups(keys.mask)]
        if queries.choice_ids is not None and keys.choice_ids is not None:
            choice_ids = queries.split_groups(queries.choice_ids), keys.split_groups(keys.choice_ids)
            key_masks = [
                mask & ((query[..., None] == key[:, None]) | (query[..., None] < 0) | (key[:, None] < 0))
                for mask, query, key in zip(key_masks, *choice_ids, strict=True)
            ]
        pairs = [*zip(*(grid.split_groups(grid.position_ids) for grid in (queries, keys)), strict=True)]
        if rotary and rotary.window is not None:
            key_masks = [
                mask & ((query[..., None] - key[:, None]).abs() <= rotary.window)
                for mask, (query, key) in zip(key_masks, pairs, strict=True)
            ]
        masks = [torch.where(mask, 0.0, -math.inf).to(self.dtype)[None] for mask in key_masks]
        rotations = [rotary and (Rotation(rotary, query), Rotation(rotary, key)) for query, key in pairs]
        relative_positions = [self.position_table(*pair) if self.position_table else None for pair in pairs]
        return AttentionMetadata(
            queries, keys, masks, relative_positions, rotations, batch.group_trial_ids, fused
        )
