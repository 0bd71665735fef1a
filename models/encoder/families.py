"""Conversion of a transformers model's weights and modules into the packed `Encoder`."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ModelError
from .encoder import Encoder
from .layers import PostNormLayer, PreNormLayer
from .linear import FrozenLinear
from .relative import PackedConvolution, RelativeBias, RelativePositionTable
from .rotary import RotaryConfig

_ROBERTA_TYPES = ("roberta", "xlm-roberta", "camembert")
_DEBERTA_TYPES = ("deberta", "deberta-v2")
BERT_TYPES = ("bert", *_ROBERTA_TYPES)
MODEL_TYPES = (*BERT_TYPES, *_DEBERTA_TYPES, "modernbert")


def check_supported(config: Any, name: str) -> None:
    if config.model_type not in MODEL_TYPES:
        raise ModelError(
            f"{name} has model_type={config.model_type!r}, which is not supported. "
            f"Supported types: {', '.join(MODEL_TYPES)}"
        )
    if keys := find_unsupported_options(config):
        raise ModelError(f"{name} has {keys[0]}={getattr(config, keys[0])!r}, which is not supported")


def find_unsupported_options(config: Any) -> list[str]:
    keys = [key for key in ("is_decoder", "talking_head") if getattr(config, key, False)]
    if config.model_type == "modernbert":  # It ignores `position_embedding_type`.
        if any(parameters["rope_type"] != "default" for parameters in config.rope_parameters.values()):
            keys.append("rope_parameters")
    elif getattr(config, "position_embedding_type", "absolute") != "absolute":
        keys.append("position_embedding_type")
    return keys


def get_position_offset(config: Any) -> int:
    """Return the first position id, which in RoBERTa follows the padding id."""
    return config.pad_token_id + 1 if config.model_type in _ROBERTA_TYPES else 0


def get_max_length(config: Any) -> int:
    return config.max_position_embeddings - get_position_offset(config)


@torch.no_grad()
def pack_encoder(model: Any) -> Encoder:
    """Convert `model` destructively, one layer at a time, so that its weights are never held twice."""
    config = model.config
    if config.model_type == "modernbert":
        return _pack_modernbert(model)
    bias_types = (config.pos_att_type or []) if config.model_type in _DEBERTA_TYPES else []
    table = model.encoder.get_rel_embedding() if bias_types and model.encoder.relative_attention else None
    scale = (config.hidden_size // config.num_attention_heads * (1 + len(bias_types))) ** -0.5
    layers = []
    while model.encoder.layer:
        hf_layer = model.encoder.layer.pop(0)
        attention = hf_layer.attention.self
        qkv = FrozenLinear(*(torch.cat([q * scale, k, v]) for q, k, v in _get_qkv_tensors(attention, config)))
        relative_bias = None if table is None else _build_relative_bias(attention, config, table, scale)
        layers.append(PostNormLayer(hf_layer, qkv, scale, config.num_attention_heads, relative_bias))
    position_table = None if table is None else _build_position_table(config, model.encoder, len(table) // 2)
    convolution = PackedConvolution(model.encoder.conv) if getattr(model.encoder, "conv", None) else None
    return Encoder(model.embeddings, layers, get_position_offset(config), position_table, convolution)


class _ModernBertEmbeddings(nn.Module):
    """Has the interface of BERT's embeddings, with no position or token type."""

    token_type_embeddings = None

    def __init__(self, hf_embeddings: Any) -> None:
        super().__init__()
        self.word_embeddings = hf_embeddings.tok_embeddings
        self.norm = hf_embeddings.norm

    def forward(self, input_ids: Tensor, **_: Tensor) -> Tensor:
        return self.norm(self.word_embeddings(input_ids))


def _pack_modernbert(model: Any) -> Encoder:
    config = model.config
    layers = []
    for hf_layer, layer_type in zip(model.layers, config.layer_types, strict=True):
        window = config.sliding_window if layer_type == "sliding_attention" else None
        rotary = RotaryConfig(
            config.rope_parameters[layer_type]["rope_theta"], hf_layer.attn.head_dim, window
        )
        final_norm = model.final_norm if hf_layer is model.layers[-1] else nn.Identity()
        layers.append(PreNormLayer(hf_layer, config.num_attention_heads, rotary, final_norm))
    return Encoder(_ModernBertEmbeddings(model.embeddings), layers, 0, None, None, model.final_norm)


def _get_qkv_tensors(attention: Any, config: Any) -> tuple[list[Tensor], list[Tensor]]:
    """Return the weights and the biases of the query, key and value projections of `attention`."""
    if config.model_type == "deberta":  # Interleaved head by head, and the key has no bias.
        weights = attention.in_proj.weight.unflatten(0, (config.num_attention_heads, 3, -1)).unbind(1)
        biases = [attention.q_bias, torch.zeros_like(attention.q_bias), attention.v_bias]
        return [weight.flatten(0, 1) for weight in weights], biases
    suffix = "_proj" if config.model_type == "deberta-v2" else ""
    linears = [getattr(attention, name + suffix) for name in ("query", "key", "value")]
    return [linear.weight for linear in linears], [linear.bias for linear in linears]


def _build_relative_bias(attention: Any, config: Any, table: Tensor, scale: float) -> RelativeBias:
    if config.model_type == "deberta":
        names = "pos_proj", "pos_q_proj"
    else:
        names = ("key_proj", "query_proj") if attention.share_att_key else ("pos_key_proj", "pos_query_proj")

    def project_table(bias_type: str, name: str, factor: float) -> Tensor | None:
        if bias_type not in config.pos_att_type:
            return None
        projected = getattr(attention, name)(table) * factor
        return projected.unflatten(1, (config.num_attention_heads, -1)).transpose(0, 1).contiguous()

    return RelativeBias(project_table("c2p", names[0], 1.0), project_table("p2c", names[1], scale))


def _build_position_table(config: Any, encoder: Any, span: int) -> RelativePositionTable:
    buckets = torch.arange(1 - get_max_length(config), get_max_length(config))
    if getattr(encoder, "position_buckets", -1) > 0:
        from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

        buckets = make_log_bucket_position(buckets, encoder.position_buckets, encoder.max_relative_positions)
    return RelativePositionTable((buckets.long() + span).clamp(0, 2 * span - 1))
