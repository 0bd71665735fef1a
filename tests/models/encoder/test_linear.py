import platform

import pytest
import torch
from torch.nn import functional

from mvpqa.models.encoder import linear

requires_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is used only on x86")


@pytest.mark.parametrize("use_onednn", [False, pytest.param(True, marks=requires_x86)])
def test_each_backend_matches_the_outputs_and_gradients_of_functional_linear(monkeypatch, use_onednn):
    monkeypatch.setattr(linear, "_USE_ONEDNN", use_onednn)
    torch.manual_seed(0)
    inputs = torch.randn(7, 16, requires_grad=True)
    weight = torch.randn(24, 16)
    bias = torch.randn(24)
    output_gradient = torch.randn(7, 16)

    actual = linear.FrozenLinear(weight, bias)(inputs, slice(8, None))
    expected = functional.linear(inputs, weight[8:], bias[8:])

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_gradient),
        torch.autograd.grad(expected, inputs, output_gradient),
    )
