"""Implements the `attention` setting. Triton is used only after it has agreed with PyTorch on this device."""

import logging
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError
from ..inputs.packing import PackedBatch
from ..inputs.tokenization import Row
from .encoder import Encoder

logger = logging.getLogger(__name__)

Attention = Literal["auto", "triton", "torch"]

# Of the difference's norm over the result's. A wrong index or mask gives about 1.
_TOLERANCES = {torch.float32: 2e-3, torch.bfloat16: 6e-2}
# Two batches of one bucket, so that the second replays the graph that the first has captured.
_CHECK_LENGTHS = ((37, 5), (9, 33)), ((7, 41), (34, 12))
_CHECK_PREFIX_LENGTHS = 35, 3


def configure_attention(encoder: Encoder, attention: Attention) -> None:
    """Make `encoder` use the kernels that `attention` selects on its present device."""
    encoder.kernel_pass = None
    if attention == "torch" or (attention == "auto" and encoder.device.type != "cuda"):
        return
    if any(encoder.rotary_configs):
        if attention == "triton":
            raise ModelError("attention=triton cannot be used: it has no rotary positions or local window")
        return
    expected = _run_check_batches(encoder)
    try:
        from triton import knobs

        from .kernel_pass import KernelPass

        if encoder.device.type != "cuda" and not (knobs.runtime.interpret and encoder.dtype == torch.float32):
            raise ModelError("it needs a GPU, or TRITON_INTERPRET=1 with precision=fp32")
        encoder.kernel_pass = KernelPass(encoder)
        pairs = zip(_run_check_batches(encoder), expected, strict=True)
        error = max(((actual - value).norm() / value.norm()).nan_to_num(1).item() for actual, value in pairs)
        if error > _TOLERANCES[encoder.dtype]:
            raise ModelError(f"its results differ from PyTorch's by {error:.1%}")
    except Exception as failure:  # Compilers and drivers raise errors of many types.
        encoder.kernel_pass = None
        reason = " ".join(str(failure).split())[-300:] or type(failure).__name__
        if attention == "triton":
            raise ModelError(f"attention=triton cannot be used: {reason}") from failure
        logger.warning(f"PyTorch's slower attention is used, as Triton's failed its check: {reason}")


@torch.enable_grad()
def _run_check_batches(encoder: Encoder) -> list[Tensor]:
    """Return the states of the first two layers for `_CHECK_LENGTHS`, and two trials' prefix gradients."""
    generator = torch.Generator().manual_seed(0)
    vocab_size = len(encoder.embeddings.word_embeddings.weight)
    depth = min(2, len(encoder.layers))

    def draw_normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(encoder.device)

    results = []
    for lengths in _CHECK_LENGTHS:
        examples = [
            [Row(np.arange(5, 5 + n, dtype=np.int32) % vocab_size, 2, 3) for n in row] for row in lengths
        ]
        batch = PackedBatch(examples, "first", encoder.device, trial_sizes=(1, 1))
        prefixes = [
            draw_normal(depth, 2, n, encoder.hidden_size).requires_grad_() for n in _CHECK_PREFIX_LENGTHS
        ]
        embeddings = encoder.embed(batch)
        results.append(encoder(batch, embeddings, 0, depth, graphed=True).float())
        states = encoder(batch, embeddings, 0, depth, prefixes, graphed=True).float()
        results += states.detach(), *torch.autograd.grad(states, prefixes, draw_normal(*states.shape))
    return results
