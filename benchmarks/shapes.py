"""The published backbones' configurations, for timing with random weights without a download."""

from typing import Any

_ROBERTA = {
    "model_type": "roberta",
    "vocab_size": 50265,
    "max_position_embeddings": 514,
    "type_vocab_size": 1,
}


def _build_sizes(layer_count: int, hidden_size: int, head_count: int) -> dict[str, int]:
    sizes = {"num_hidden_layers": layer_count, "hidden_size": hidden_size, "num_attention_heads": head_count}
    return sizes | {"intermediate_size": 4 * hidden_size}


MINILM = "sentence-transformers/all-MiniLM-L6-v2"
XXLARGE = "microsoft/deberta-v2-xxlarge"
BACKBONE_CONFIGS: dict[str, dict[str, Any]] = {
    MINILM: {"model_type": "bert"} | _build_sizes(6, 384, 12),
    "FacebookAI/roberta-base": _ROBERTA | _build_sizes(12, 768, 12),
    "FacebookAI/roberta-large": _ROBERTA | _build_sizes(24, 1024, 16),
    XXLARGE: _build_sizes(48, 1536, 24)
    | {
        "model_type": "deberta-v2",
        "vocab_size": 128100,
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-7,
        "relative_attention": True,
        "position_biased_input": False,
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 256,
        "max_relative_positions": -1,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "conv_kernel_size": 3,
        "conv_act": "gelu",
    },
}
