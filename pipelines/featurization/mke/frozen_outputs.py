"""Computes the outputs of frozen models once, and stores them in MVP_HOME."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from transformers import AutoConfig

from ....features.mke.image_files import open_image
from ....features.mke.resources import ImageResource
from ....features.store.row_store import ParquetRowStore
from ....infra.files import compute_fingerprint, hash_directory_files
from ....infra.settings import get_home_directory
from ....models.encoder.backbone import load_backbone, select_device
from ....models.encoder.pretrained import from_pretrained, resolve_commit
from ....models.mke.text_encoder import TextEncoder
from ....models.mke.vision import ImageEncoder
from ...config.recipe import Recipe

# Increment this whenever an encoder's output changes.
_REVISION = 1
Encode = Callable[[Sequence[str]], np.ndarray]


def open_output_store(kind: str, model_version: object, columns: dict[str, pa.DataType]) -> ParquetRowStore:
    fingerprint = compute_fingerprint(_REVISION, model_version)
    return ParquetRowStore(get_home_directory() / "outputs" / f"{kind}_{fingerprint}", columns)


def get_model_version(name: str) -> object:
    """Return a value that identifies the version of the model `name`, without loading its weights."""
    from_pretrained(AutoConfig, name, None)
    return resolve_commit(name, None) or hash_directory_files(name)


def cache_encoder(kind: str, model_version: object, encode: Encode, batch_size: int) -> Encode:
    """Return `encode` with its vectors cached on disk in fp16. The result needs at least one key."""
    store = open_output_store(kind, model_version, {"vector": pa.large_binary()})

    def compute_rows(keys: Sequence[str]) -> list[tuple[bytes]]:
        return [(vector.tobytes(),) for vector in encode(keys).astype(np.float16)]

    def encode_cached(keys: Sequence[str]) -> np.ndarray:
        store.fill_missing(keys, compute_rows, f"Encoding {kind}", batch_size)
        buffer = b"".join(store.read_table(keys)["vector"].to_pylist())
        return np.frombuffer(buffer, np.float16).reshape(len(keys), -1)

    return encode_cached


def encode_resources(
    recipe: Recipe, resources: Sequence[ImageResource], paths: Mapping[str, Path]
) -> dict[str, np.ndarray]:
    """Return a [resources, hidden_size] array for each modality in use, with zeros where one lacks it."""
    device = select_device(recipe.device)
    load_text_encoder = cache(lambda name: TextEncoder(load_backbone(name, device, torch.float32)))
    load_image_encoder = cache(lambda name: ImageEncoder(name, device))

    def encode_batch(modality: str, name: str, keys: Sequence[str]) -> np.ndarray:
        if modality == "image":
            return load_image_encoder(name)([open_image(paths[key]) for key in keys])
        return load_text_encoder(name)(keys)

    encodings = {}
    for modality in recipe.active_modalities:
        keys = [
            {"image": r.pixel_hash, "caption": r.caption, "scene": r.scene_text}[modality] for r in resources
        ]
        if not any(keys):
            continue
        name = getattr(recipe, f"{modality}_encoder")
        kind, batch_size = ("images", 32) if modality == "image" else ("texts", 1024)
        encode = partial(encode_batch, modality, name)
        encode_cached = cache_encoder(kind, get_model_version(name), encode, batch_size)
        vectors = encode_cached([*filter(None, keys)]).astype(np.float32)
        # Mean-pooled states share a large common component, which would dominate their differences.
        vectors -= vectors.mean(0)
        rms_norm = max(np.sqrt(np.square(vectors).sum(1).mean()), 1e-3)
        encodings[modality] = np.zeros((len(keys), vectors.shape[1]), dtype=np.float16)
        encodings[modality][[*map(bool, keys)]] = vectors / rms_norm
    return encodings
