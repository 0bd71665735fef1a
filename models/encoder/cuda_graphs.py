"""Replays a function of fixed-shape tensors, and its gradient by the last of them, as CUDA graphs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

_MAX_CAPTURE_COUNT = 48


@dataclass
class _Capture:
    inputs: list[Tensor]
    output: Tensor  # The backward graph reads the output's gradient from it too.
    input_gradient: Tensor | None
    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph


class GraphCache:
    """All graphs share one memory pool, so a backward pass must directly follow its forward pass."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        self._captures: dict[Hashable, _Capture] = {}  # The least recently used first.
        self._buffers: WeakValueDictionary[Hashable, Tensor] = WeakValueDictionary()
        self.replay_count = 0

    def run(self, key: Hashable, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Tensor:
        """Return `function(*inputs)`, which has the shape and type of the first. `key` names the function."""
        needs_grad = torch.is_grad_enabled() and inputs[-1].requires_grad
        key = key, needs_grad, *(tensor.shape for tensor in inputs)
        capture = self._captures.pop(key, None) or self._capture(function, inputs, needs_grad)
        self._captures[key] = capture
        if len(self._captures) > _MAX_CAPTURE_COUNT:
            del self._captures[next(iter(self._captures))]
        return _Replay.apply(self, capture, *inputs)

    def _get_buffer(self, role: Hashable, like: Tensor) -> Tensor:
        """Return a tensor outside the pool. Graphs share it, since a prefix's may take hundreds of MB."""
        key = role, like.shape, like.dtype
        if (buffer := self._buffers.get(key)) is None:
            buffer = self._buffers[key] = torch.zeros(like.shape, dtype=like.dtype, device=like.device)
        return buffer

    def _capture(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], needs_grad: bool
    ) -> _Capture:
        buffers = [
            self._get_buffer(index, tensor).copy_(tensor.detach()) for index, tensor in enumerate(inputs)
        ]
        output = self._get_buffer("output", inputs[0])
        gradient = self._get_buffer("gradient", inputs[-1]) if needs_grad else None
        capture = _Capture(buffers, output, gradient, torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph())

        def run_passes(forward_context: Any, backward_context: Any) -> None:
            leaf = buffers[-1].detach().requires_grad_(needs_grad)
            with forward_context:
                result = function(*buffers[:-1], leaf)
                output.copy_(result.detach())
            if gradient is not None:
                with backward_context:
                    gradient.copy_(torch.autograd.grad(result, leaf, output)[0])

        # Compilation and the libraries' first allocations cannot be captured.
        self._stream.wait_stream(torch.cuda.current_stream())
        run_passes(torch.cuda.stream(self._stream), torch.cuda.stream(self._stream))
        # NCCL's watchdog thread queries events, which the default mode would count as an error.
        record = partial(
            torch.cuda.graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"
        )
        run_passes(record(capture.forward), record(capture.backward))
        torch.cuda.current_stream().wait_stream(self._stream)
        return capture


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cache: GraphCache, capture: _Capture, *inputs: Tensor) -> Tensor:
        for buffer, tensor in zip(capture.inputs, inputs, strict=True):
            buffer.copy_(tensor)
        capture.forward.replay()
        cache.replay_count += 1
        ctx.state = cache, capture, cache.replay_count
        return capture.output.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        cache, capture, replay_count = ctx.state
        if replay_count != cache.replay_count:
            raise RuntimeError("A later CUDA graph has overwritten the activations of this backward pass")
        capture.output.copy_(gradients[0])
        capture.backward.replay()
        cache.replay_count += 1
        return *[None] * (1 + len(capture.inputs)), capture.input_gradient.clone()
