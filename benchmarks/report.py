"""Cold starts, timing and Markdown tables for the benchmarks. It needs only rich and the standard library."""

import os
import platform
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from rich import box
from rich.console import Console
from rich.table import Table


@contextmanager
def use_empty_home() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        environment = {"MVP_HOME": directory, "MLFLOW_TRACKING_URI": f"sqlite:///{directory}/mlflow.db"}
        with patch.dict(os.environ, environment):
            yield directory


def time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def get_peak_gigabytes(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def _describe_hardware() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return f"{match[1] if match else platform.processor()}, {os.cpu_count()} cores"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=2**16, markup=False, highlight=False).print(f"\n{title} ({_describe_hardware()})", table)


def print_ratios(title: str, times: dict[str, float]) -> None:
    """Print each of `times` in seconds, and as a multiple of the entry named mvpqa."""
    rows = [(name, duration, f"{duration / times['mvpqa']:.2f}x") for name, duration in times.items()]
    print_table(title, ["", "Seconds", "Ratio"], rows)
