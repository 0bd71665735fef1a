"""Times one command through the command line, `mlflow run` or Python.

This process imports nothing large, since Linux counts its memory into the peak of each child process.
"""

import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from .report import time_call

ROOT = Path(__file__).parents[1]
_COMMANDS_WITH_FLAGS = ("knowledge", "cache")
_COMMAND_MODULES = {"ask": "predict", "models": "versions"}
# MLproject's entry points, and the parameter that takes each one's arguments.
_ENTRY_POINTS = {"evaluate": "model", "submit": "model", "ensemble": "models", "study": "study"}
_ENTRY_POINTS |= dict.fromkeys(("features", "train", "pretrain", "tune"), "recipe")


class Call(NamedTuple):
    name: str
    arguments: Sequence[Any] = ()
    options: Mapping[str, Any] = {}
    is_cached: bool = False  # Whether it stores anything that a second call can reuse.


def _time_process(*command: object) -> str:
    """Return the seconds that `command` takes, and the peak gigabytes of its largest process."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output)
        start_time = time.perf_counter()
        _, status, usage = os.wait4(process.pid, 0)
        duration = time.perf_counter() - start_time
        if status:
            output.seek(0)
            sys.exit(f"{process.args} failed:\n{output.read()}")
    return f"{duration:.1f} ({usage.ru_maxrss * 1024 / 1e9:.1f})"


def _time_command_line(call: Call) -> str:
    arguments = [item for value in call.arguments for item in (value if type(value) is tuple else [value])]
    prefix = "--" if call.name in _COMMANDS_WITH_FLAGS else ""
    settings = [f"{prefix}{key}={value}" for key, value in call.options.items()]
    return _time_process(sys.executable, "-m", "mvpqa", call.name, *arguments, *settings)


def _time_mlflow_run(call: Call) -> str:
    if call.name not in _ENTRY_POINTS:
        return ""
    positional = {_ENTRY_POINTS[call.name]: " ".join(call.arguments)} if call.arguments else {}
    parameters = [f"-P{key}={value}" for key, value in {**positional, **call.options}.items()]
    return _time_process("mlflow", "run", ROOT, "-e", call.name, "--env-manager", "local", *parameters)


def create_executor(**options: Any) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), **options)


@contextmanager
def _open_python_interface() -> Iterator[Callable[[Call], str]]:
    """Yield a timer whose calls share one process that has imported everything, as a notebook's would."""
    with create_executor(initializer=_import_everything) as executor:
        yield lambda call: f"{executor.submit(_time_function, call).result():.1f}"


def _import_everything() -> None:
    for module in pkgutil.walk_packages([str(ROOT / "pipelines")], "mvpqa.pipelines."):
        import_module(module.name)
    store_modules = "mvpqa.features.store.pair_store", "mvpqa.features.store.validation"
    for name in (*store_modules, "deepspeed", "ibis.backends.duckdb"):
        import_module(name)


def _time_function(call: Call) -> float:
    module = import_module(f"mvpqa.pipelines.{_COMMAND_MODULES.get(call.name, call.name)}")
    return time_call(lambda: getattr(module, call.name)(*call.arguments, **call.options))


INTERFACES = {
    "mvp": lambda: nullcontext(_time_command_line),
    "mlflow": lambda: nullcontext(_time_mlflow_run),
    "python": _open_python_interface,
}
