"""MLflow traces of predictions. They hold users' text, so they are written only if MVP_TRACES asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .settings import is_tracing_enabled

_is_tracing = ContextVar("is_tracing", default=False)
# It takes a function that returns the outputs, so that they cost nothing unless they are recorded.
OutputSetter = Callable[[Callable[[], Any]], None]


@contextmanager
def start_span(
    name: str, span_type: str, get_inputs: Callable[[], Any] | None = None
) -> Iterator[OutputSetter]:
    """Record the block within the current trace, if any. With `get_inputs`, it may start a trace."""
    if not (_is_tracing.get() or (get_inputs and is_tracing_enabled())):
        yield lambda _: None
        return
    import mlflow  # It takes seconds, which `mvp ask` otherwise avoids.

    from .tracking import get_trace_destination

    destination = None if _is_tracing.get() else get_trace_destination()
    with _is_tracing.set(True), mlflow.start_span(name, span_type, trace_destination=destination) as span:
        if get_inputs:
            span.set_inputs(get_inputs())
        yield lambda get_outputs: span.set_outputs(get_outputs())
