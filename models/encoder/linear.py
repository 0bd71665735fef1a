"""A frozen linear layer that uses the device's fastest matrix product."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# PyTorch sends fp32 products to MKL, which reaches half of oneDNN's throughput on an AMD processor with
# AVX-512. On Intel's processors, which lack SSE4a, and with AVX2 alone, MKL is the faster.
_USE_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.cpu.get_capabilities()["sse4a"]
)


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `functional.linear` without support for autograd."""
    if _USE_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


class _FrozenLinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.weight = weight
        return apply_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return apply_linear(gradients[0], ctx.weight.T), None, None


class FrozenLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.detach())
        self.bias = nn.Buffer(weight.new_zeros(len(weight)) if bias is None else bias.detach())

    def forward(self, inputs: Tensor, output_slice: slice = slice(None)) -> Tensor:
        # Fine-tuning substitutes trainable weights for the duration of a call.
        apply = functional.linear if self.weight.requires_grad else _FrozenLinearFunction.apply
        return apply(inputs, self.weight[output_slice], self.bias[output_slice])
