"""Loading of a pretrained encoder and its tokenizer, with a fingerprint of the weights.

transformers takes seconds to import, so each module that a prediction needs imports it inside functions.
"""

import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from tokenizers import Tokenizer
from tokenizers.processors import BertProcessing

from ..errors import ModelError
from ..inputs.packing import PackedBatch
from ..inputs.tokenization import RowTokenizer
from .allocator import configure_allocator
from .bert_checkpoint import read_bert_checkpoint
from .encoder import Encoder
from .families import check_supported, get_max_length, pack_encoder
from .pretrained import from_pretrained, load_complete_model, resolve_commit
from .quantization import CALIBRATION_TEXTS, quantize_layers

Precision = Literal["auto", "fp32", "bf16", "int8"]


@dataclass(frozen=True)
class BackboneFingerprint:
    name: str
    revision: str | None
    weights_hash: str


@dataclass(frozen=True)
class Backbone:
    fingerprint: BackboneFingerprint
    encoder: Encoder
    max_length: int


def select_device(name: str = "auto") -> torch.device:
    if name == "cpu" or not _count_visible_gpus():
        if name == "cuda":
            raise ModelError("device=cuda, but PyTorch finds no GPU")
        return torch.device("cpu")
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"A GPU is present, but CUDA {torch.version.cuda} fails to initialise. Check the NVIDIA driver, "
            f"or use the CPU with device=cpu or an empty CUDA_VISIBLE_DEVICES. PyTorch says: {reason}"
        ) from error
    return torch.device("cuda")


def _count_visible_gpus() -> int:
    """Unlike `is_available`, `device_count` uses NVML, which also lists a GPU whose driver is too old."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Can't initialize NVML")  # The library is installed, with no GPU.
        return torch.cuda.device_count()


def get_device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def select_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision == "int8" and device.type == "cpu":
        return torch.int8
    if precision in ("auto", "int8"):
        is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16" if is_native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def load_tokenizer(name: str, revision: str | None = None) -> Tokenizer:
    from transformers import AutoTokenizer, DebertaTokenizer

    tokenizer = from_pretrained(AutoTokenizer, name, revision)
    # With no vocabulary file, transformers builds a tokenizer that has only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 2:
        raise ModelError(f"The model {name!r} has no tokenizer files")
    backend = tokenizer.backend_tokenizer
    if isinstance(tokenizer, DebertaTokenizer):
        # transformers 5 gives it RoBERTa's double separator. DeBERTa's pair is [CLS] A [SEP] B [SEP].
        sep, cls = str(tokenizer.sep_token), str(tokenizer.cls_token)
        backend.post_processor = BertProcessing(
            (sep, backend.token_to_id(sep)), (cls, backend.token_to_id(cls))
        )
    return backend


def load_backbone(
    name: str,
    device: torch.device,
    dtype: torch.dtype,
    revision: str | None = None,
    expected_hash: str | None = None,
) -> Backbone:
    """Load the model `name`. A local BERT whose weights have `expected_hash` is read without transformers."""
    model = read_bert_checkpoint(name, revision) if expected_hash else None
    if model and expected_hash and _hash_weights(model) == expected_hash:
        return _build_backbone(model, BackboneFingerprint(name, revision, expected_hash), device, dtype)
    from transformers import AutoConfig, AutoModel

    check_supported(from_pretrained(AutoConfig, name, revision), name)
    revision = resolve_commit(name, revision)
    model = load_complete_model(AutoModel, name, revision)
    return _build_backbone(model, BackboneFingerprint(name, revision, _hash_weights(model)), device, dtype)


def _build_backbone(
    model: Any, fingerprint: BackboneFingerprint, device: torch.device, dtype: torch.dtype
) -> Backbone:
    if device.type == "cpu":
        configure_allocator()
    encoder = pack_encoder(model).to(device, torch.float32 if dtype == torch.int8 else dtype)
    max_length = get_max_length(model.config)
    if dtype == torch.int8:
        row_tokenizer = RowTokenizer(load_tokenizer(fingerprint.name, fingerprint.revision), max_length)
        batch = PackedBatch([row_tokenizer.encode_texts(CALIBRATION_TEXTS)], "first", device)
        run_calibration = partial(encoder, batch, encoder.embed(batch), 0, len(encoder.layers))
        encoder.int8_layers = quantize_layers(encoder.layers, run_calibration)
    return Backbone(fingerprint, encoder, max_length)


def _hash_weights(model: torch.nn.Module) -> str:
    """Hash the fp32 values of `model`, so that the result is independent of file format and precision."""
    weights = [weight for name, weight in sorted(model.named_parameters()) if not name.startswith("pooler.")]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        digests = pool.map(lambda w: hashlib.sha256(w.detach().contiguous().numpy().data).digest(), weights)
        return hashlib.sha256(b"".join(digests)).hexdigest()
