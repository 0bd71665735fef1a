"""Implements `precision=int8`: oneDNN's integer products, for CPU layers that need no gradient.

Plain rounding destroys RoBERTa's features, as a few channels are far larger than the rest. So inputs are
centred, rescaled by channel and rotated, and the weights absorb the inverse of all three.
"""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from .linear import FrozenLinear

_MAX_BLOCK_SIZE = 32
# AVX2 adds pairs of products in 16 bits, which 8-bit weights could overflow. 7 bits are exact on any CPU.
_MAX_WEIGHT = 63
_ZERO_POINT = 128
# Of the median. The calibration text may leave a channel constant that other text does not.
_MIN_DEVIATION = 0.2
# Model-written. A stored model's scores depend on it, so it must not change.
CALIBRATION_TEXTS = (
    "Q: Where would a tired traveller leave her suitcase for the night? A: hotel room.",
    "When water freezes in the cracks of a rock, it expands and slowly breaks the rock apart.",
    "Q: What does a baker need to make the dough rise? A: yeast. Yeast is used for baking.",
    "The committee met on 14 March 1998 and voted, by 7 to 2, to close the old railway bridge.",
    "Q: He forgot his umbrella, so how did he arrive at work? A: wet.",
    "Which drug treats high blood pressure without causing a cough?",
    "A plant that is kept in the dark will most likely turn yellow and stop growing.",
    "Q: Who directed the films that share a writer with The Long Winter? A: nobody knows.",
    "Sam apologised to his sister because he had broken her favourite cup; she forgave him.",
    "Q: The children were laughing and running, what were they probably doing? A: playing games.",
    "To remove a stripped screw, press a rubber band into its head and turn it gently.",
    "Copper conducts electricity well, whereas glass, wood and dry air do not.",
    "Q: If you want to see a whale, what should you travel on? A: boat.",
    "The company's revenue fell by 12% last year, although its costs (mainly wages) were unchanged.",
    "Q: What might a person feel after losing a close friend? A: grief.",
    "owl capable of hunt at night; feather part of bird; nest at location tree",
)


def _build_hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / size**0.5


class Int8Linear(nn.Module):
    """Approximates `linear`, given a sample of its `inputs`. Each token has its own scale."""

    def __init__(self, linear: FrozenLinear, inputs: Tensor) -> None:
        super().__init__()
        mean = inputs.mean(0)
        deviation = inputs.std(0)
        deviation = deviation.clamp(min=_MIN_DEVIATION * deviation.median().item() + 1e-6)
        # The square root divides a channel's range equally between the inputs and the weights.
        channel_scale = (deviation / linear.weight.norm(dim=0).clamp(min=1e-6)).sqrt()
        self._input_scale = 1 / channel_scale
        self._input_offset = -mean / channel_scale
        self._bias = linear.bias + linear.weight @ mean
        self._rotation = _build_hadamard(math.gcd(len(mean), _MAX_BLOCK_SIZE))
        weight = self._rotate(linear.weight * channel_scale)
        self._weight_scale = weight.abs().amax(1).clamp(min=1e-12) / _MAX_WEIGHT
        integers = weight.div_(self._weight_scale[:, None]).round_().to(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(integers, None)
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.long)

    def _rotate(self, values: Tensor) -> Tensor:
        return (values.view(-1, len(self._rotation)) @ self._rotation).view_as(values)

    def forward(self, inputs: Tensor) -> Tensor:
        values = self._rotate(torch.addcmul(self._input_offset, inputs, self._input_scale))
        scale = torch.maximum(values.amax(1, True), -values.amin(1, True)).clamp_(min=1e-12) / 127
        # The conversion truncates, so adding a half rounds.
        integers = torch.addcmul(torch.tensor(_ZERO_POINT + 0.5), values, 1 / scale, out=values).byte()
        weight = self._packed_weight, self._weight_scale, self._weight_zero_points
        outputs = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO_POINT, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, outputs, scale, out=outputs)


def quantize_layers(layers: nn.ModuleList, run_calibration: Callable[[], object]) -> list[Any]:
    """Return int8 copies of `layers`. `run_calibration` must call each of their linear layers once."""
    replacements: dict[int, Any] = {}

    def quantize_linear(linear: Any, arguments: tuple[Tensor, ...]) -> None:
        replacements[id(linear)] = Int8Linear(linear, arguments[0])

    with ExitStack() as hooks:
        for module in layers.modules():
            if isinstance(module, FrozenLinear):
                hooks.enter_context(module.register_forward_pre_hook(quantize_linear))
        run_calibration()
    # `deepcopy` takes an object that its memo lists from there, so all other tensors are shared.
    shared = {id(tensor): tensor for tensor in (*layers.parameters(), *layers.buffers())}
    return copy.deepcopy([*layers], shared | replacements)
