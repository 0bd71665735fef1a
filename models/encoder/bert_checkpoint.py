"""Reads a local BERT or RoBERTa checkpoint without transformers, which takes seconds to import."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from .families import BERT_TYPES, find_unsupported_options

# transformers has a default for each, which differs between families.
_REQUIRED_KEYS = {
    "hidden_size",
    "layer_norm_eps",
    "max_position_embeddings",
    "num_attention_heads",
    "num_hidden_layers",
    "pad_token_id",
}
_LEGACY_NAMES = {"gamma": "weight", "beta": "bias"}


class _Embeddings(nn.Module):
    def forward(self, input_ids: Tensor, token_type_ids: Tensor, position_ids: Tensor) -> Tensor:
        modules = dict(self.named_children())
        states = modules["word_embeddings"](input_ids) + modules["token_type_embeddings"](token_type_ids)
        return modules["LayerNorm"](states + modules["position_embeddings"](position_ids))


def read_bert_checkpoint(name: str, revision: str | None) -> Any:
    """Return the fp32 modules of `name` under transformers' names, or None if it needs transformers.

    It needs transformers unless it is on this disk as one safetensors file, with GELU and no other option.
    """
    config_path = _find_local_file(name, revision, "config.json")
    weights_path = _find_local_file(name, revision, "model.safetensors")
    if not (config_path and weights_path):
        return None
    try:
        return _read_files(config_path, weights_path)
    except (ValueError, KeyError, AttributeError, SafetensorError):  # transformers reports a damaged file.
        return None


def _read_files(config_path: Path, weights_path: Path) -> nn.Module | None:
    settings = json.loads(config_path.read_bytes())
    config = SimpleNamespace(**settings)
    is_standard = settings.get("model_type") in BERT_TYPES and settings.get("hidden_act") == "gelu"
    if not is_standard or _REQUIRED_KEYS - settings.keys() or find_unsupported_options(config):
        return None
    tensors = {}
    for key, tensor in load_file(weights_path).items():
        path, _, kind = key.removeprefix("bert.").removeprefix("roberta.").rpartition(".")
        tensors[path, _LEGACY_NAMES.get(kind, kind)] = tensor
    return _build_model(config, tensors)


def _find_local_file(name: str, revision: str | None, file_name: str) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file_name)).is_file() else None
    # Only a pinned commit is certain to be current without a request to the Hub.
    cached = revision and try_to_load_from_cache(name, file_name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _build_model(config: Any, tensors: dict[tuple[str, str], Tensor]) -> nn.Module:
    def build_module(path: str) -> nn.Module:
        weight = tensors[path, "weight"].float()
        if path.endswith("_embeddings"):
            return nn.Embedding.from_pretrained(weight)
        module = nn.LayerNorm(len(weight), config.layer_norm_eps) if weight.ndim == 1 else nn.Module()
        module.weight = nn.Parameter(weight)
        module.bias = nn.Parameter(tensors[path, "bias"].float())
        return module

    model: Any = nn.Module()
    model.config = config
    model.embeddings = _Embeddings()
    model.encoder = nn.Module()
    model.encoder.layer = nn.ModuleList(nn.Module() for _ in range(config.num_hidden_layers))
    prefixes = "embeddings.", *(f"encoder.layer.{index}." for index in range(config.num_hidden_layers))
    for path in (path for path, kind in tensors if kind == "weight" and path.startswith(prefixes)):
        *parent_names, child_name = path.split(".")
        parent = model
        for parent_name in parent_names:
            if not hasattr(parent, parent_name):
                parent.add_module(parent_name, nn.Module())
            parent = getattr(parent, parent_name)
        parent.add_module(child_name, build_module(path))
    for layer in model.encoder.layer:
        layer.get_submodule("intermediate").add_module("intermediate_act_fn", nn.GELU())
    return model
