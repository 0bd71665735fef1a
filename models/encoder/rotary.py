"""ModernBERT's rotary positions. A prefix has no position, so its keys are not rotated."""

from typing import NamedTuple

import torch
from torch import Tensor


class RotaryConfig(NamedTuple):
    theta: float
    head_size: int
    window: int | None  # A local layer's greatest distance between a query and a key.


class Rotation:
    """Rotates [H, R, L, d] by the angles of `position_ids`, [R, L]."""

    def __init__(self, config: RotaryConfig, position_ids: Tensor) -> None:
        exponents = torch.arange(0, config.head_size, 2, device=position_ids.device) / config.head_size
        angles = position_ids[..., None] / config.theta**exponents
        self._cos = angles.cos().repeat(1, 1, 2)
        self._sin = torch.cat([-angles.sin(), angles.sin()], dim=2)

    def __call__(self, values: Tensor) -> Tensor:
        swapped = values.roll(values.shape[-1] // 2, -1)
        return torch.addcmul(values * self._cos, swapped, self._sin).to(values.dtype)
