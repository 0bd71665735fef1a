import gc
import subprocess
import sys

import pytest

from mvpqa.infra.process import raise_gc_threshold


def test_gc_threshold_is_restored_after_overlapping_or_failing_calls():
    original_threshold = gc.get_threshold()
    first = raise_gc_threshold()
    second = raise_gc_threshold()
    gc.set_threshold(700, 10, 10)
    try:
        with pytest.raises(KeyError), first:
            second.__enter__()
            raised_threshold = gc.get_threshold()
            raise KeyError
        second.__exit__(None, None, None)
        assert (raised_threshold, gc.get_threshold()) == ((700, 10, 1000), (700, 10, 10))
    finally:
        gc.set_threshold(*original_threshold)


@pytest.mark.slow
def test_command_line_process_exits_cleanly_with_native_libraries_loaded():
    # Both release native state when their modules are collected. If not, DuckDB aborts and Triton warns.
    script = """
import importlib.util
from mvpqa.pipelines.cli.app import main

main(["cache"])
import duckdb

if importlib.util.find_spec("triton"):  # PyTorch installs it on Linux only.
    import triton
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(("setup", "has_semaphore"), [("pass", True), ("configure_imports()", False)])
def test_library_progress_bars_create_no_semaphore_once_configured(setup, has_semaphore):
    script = f"""
import sys
from tqdm.auto import tqdm
from mvpqa.infra.process import configure_imports

{setup}
tqdm(disable=True)
print("multiprocessing.synchronize" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{has_semaphore}\n"
