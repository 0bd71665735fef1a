"""Full fine-tuning: trainable fp32 copies of an encoder's weights, which leave the shared encoder frozen."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..encoder.encoder import Encoder, ModuleCaller
from ..encoder.layers import EncoderLayer

# The keys are stored, and their sorted order indexes the optimizer state, so they keep these names.
_STORED_NAMES = {"output_proj": "merge", "up_proj": "expand", "down_proj": "contract"}
_ATTRIBUTE_NAMES = {stored: attribute for attribute, stored in _STORED_NAMES.items()}


class TunedWeights(nn.ParameterDict):
    """Holds each weight under its stored key, such as `layers:0:merge:weight`."""

    @classmethod
    def from_encoder(cls, encoder: Encoder, layer_count: int) -> "TunedWeights":
        """Copy the embeddings and `layer_count` layers, without DeBERTa's relative bias and convolution."""
        copies = {}
        for module, path in list(_get_module_paths(encoder).items())[: layer_count + 1]:
            weights = {name: w.float() for name, w in module.state_dict().items() if "relative" not in name}
            for name, weight in _scale_query(module, weights, -1).items():
                copies[":".join([path, *(_STORED_NAMES.get(p, p) for p in name.split("."))])] = weight.clone()
        return cls(copies)

    def build_caller(self, encoder: Encoder) -> ModuleCaller:
        paths = _get_module_paths(encoder)

        def call_module(module: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
            path = f"{paths[module]}:"
            weights = {
                ".".join(_ATTRIBUTE_NAMES.get(part, part) for part in key[len(path) :].split(":")): weight
                for key, weight in self.items()
                if key.startswith(path)
            }
            weights = {name: w.to(encoder.dtype) for name, w in _scale_query(module, weights, 1).items()}
            return functional_call(module, weights, args, kwargs)

        return call_module


def _get_module_paths(encoder: Encoder) -> dict[nn.Module, str]:
    return {encoder.embeddings: "embeddings"} | {m: f"layers:{i}" for i, m in enumerate(encoder.layers)}


def _scale_query(module: nn.Module, weights: Mapping[str, Tensor], exponent: int) -> dict[str, Tensor]:
    """Multiply the query in `weights` by `module.query_scale ** exponent`."""
    scaled = dict(weights)
    # Adam's step size is independent of a weight's scale, so the copies keep the checkpoint's scale.
    if isinstance(module, EncoderLayer):
        for name in ("qkv.weight", "qkv.bias"):
            query, key, value = weights[name].chunk(3)
            scaled[name] = torch.cat([query * module.query_scale**exponent, key, value])
    return scaled
