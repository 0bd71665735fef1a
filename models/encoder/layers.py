"""The frozen layers: BERT's post-norm layer, which DeBERTa shares, and ModernBERT's pre-norm layer."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .attention import AttentionMetadata, compute_absorbed_attention, compute_attention
from .linear import FrozenLinear
from .relative import RelativeBias
from .rotary import RotaryConfig

# That of PyTorch's attention, or a kernel that replaces it and has its own form of prefix.
Metadata = AttentionMetadata | Callable[..., Tensor]


class EncoderLayer(nn.Module):
    """`qkv` already includes `query_scale`. A call returns the tokens at `indices`, or all if it is None."""

    relative_bias: RelativeBias | None
    rotary: RotaryConfig | None = None

    def __init__(self, qkv: FrozenLinear, query_scale: float, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.qkv = qkv
        self.query_scale = query_scale

    def _attend(self, states: Tensor, prefix: Any, metadata: Metadata, indices: Tensor | None) -> Tensor:
        if not isinstance(metadata, AttentionMetadata):
            return metadata(self.qkv(states), self.relative_bias, prefix, self.head_count)
        arguments = prefix, metadata, self.head_count
        if indices is None:
            return compute_attention(self.qkv(states), self.relative_bias, *arguments)
        queries = self.qkv(states[indices], slice(states.shape[1]))
        if self._should_absorb_projections(states, metadata):
            return compute_absorbed_attention(queries, states, self.qkv, *arguments)
        key_values = self.qkv(states, slice(states.shape[1], None))
        return compute_attention((queries, key_values), self.relative_bias, *arguments)

    def _should_absorb_projections(self, hidden_states: Tensor, metadata: AttentionMetadata) -> bool:
        """Compare multiplication counts, with a margin for slower shapes. Relative positions need keys."""
        if metadata.fused or self.relative_bias or self.rotary or hidden_states.dtype != torch.float32:
            return False
        shapes = zip(metadata.query_grid.shapes, metadata.key_grid.shapes, strict=True)
        cost = sum(math.prod(q) * (hidden_states.shape[1] + self.head_count * k[1]) for q, k in shapes)
        return 2 * cost < hidden_states.numel()


class PostNormLayer(EncoderLayer):
    """Reuses the weights of `hf_layer`, a transformers layer of BERT, RoBERTa or DeBERTa."""

    def __init__(
        self, hf_layer: Any, qkv: FrozenLinear, query_scale: float, head_count: int, bias: RelativeBias | None
    ) -> None:
        super().__init__(qkv, query_scale, head_count)
        self.relative_bias = bias
        self.output_proj, self.up_proj, self.down_proj = (
            FrozenLinear(module.dense.weight, module.dense.bias)
            for module in (hf_layer.attention.output, hf_layer.intermediate, hf_layer.output)
        )
        self.attention_norm = _convert_layer_norm(hf_layer.attention.output.LayerNorm)
        self.output_norm = _convert_layer_norm(hf_layer.output.LayerNorm)
        self.activation = hf_layer.intermediate.intermediate_act_fn

    def forward(self, states: Tensor, prefix: Any, metadata: Metadata, indices: Tensor | None) -> Tensor:
        context = self._attend(states, prefix, metadata, indices)
        residual = states if indices is None else states[indices]
        residual = self.attention_norm(self.output_proj(context).add_(residual))
        return self.output_norm(self.down_proj(self.activation(self.up_proj(residual))).add_(residual))


class PreNormLayer(EncoderLayer):
    """Reuses the weights of `hf_layer`, a layer of ModernBERT. The last has the model's `final_norm`."""

    def __init__(self, hf_layer: Any, head_count: int, rotary: RotaryConfig, final_norm: nn.Module) -> None:
        attention, mlp = hf_layer.attn, hf_layer.mlp
        query_scale = attention.head_dim**-0.5
        qkv = FrozenLinear(attention.Wqkv.weight, attention.Wqkv.bias)
        for tensor in (qkv.weight, qkv.bias):
            tensor[: len(tensor) // 3] *= query_scale
        super().__init__(qkv, query_scale, head_count)
        self.relative_bias = None
        self.rotary = rotary
        self.output_proj, self.up_proj, self.down_proj = (
            FrozenLinear(linear.weight, linear.bias) for linear in (attention.Wo, mlp.Wi, mlp.Wo)
        )
        self.attention_norm = hf_layer.attn_norm
        self.mlp_norm = hf_layer.mlp_norm
        self.final_norm = final_norm
        self.activation = mlp.act

    def forward(self, states: Tensor, prefix: Any, metadata: Metadata, indices: Tensor | None) -> Tensor:
        context = self._attend(self.attention_norm(states), prefix, metadata, indices)
        residual = self.output_proj(context).add_(states if indices is None else states[indices])
        values, gates = self.up_proj(self.mlp_norm(residual)).chunk(2, dim=1)
        return self.final_norm(self.down_proj(self.activation(values) * gates).add_(residual))


def _convert_layer_norm(hf_norm: Any) -> nn.LayerNorm:
    """Return `hf_norm` as PyTorch's fused module. DeBERTa-v1 implements it in seven operations."""
    if isinstance(hf_norm, nn.LayerNorm):
        return hf_norm
    norm = nn.LayerNorm(len(hf_norm.weight), eps=hf_norm.variance_epsilon)
    norm.load_state_dict(hf_norm.state_dict())
    return norm
