import subprocess
import sys

import pytest

PROGRAM = """
import atexit, os, sys, threading
from mvpqa.pipelines.cli.entry_point import run_process

class Sentinel:
    def __del__(self, write=os.write):
        write(1, b"teardown\\n")

sentinel = Sentinel()
try:
    run_process()
finally:
    atexit.register(print, "handler")
    threading.Timer(0.1, print, ["thread"]).start()
"""


@pytest.mark.parametrize(
    ("arguments", "exit_code", "last_lines"),
    [(["cache"], 0, ["thread", "handler"]), (["cache", "--quiet=very"], 1, ["handler", "teardown"])],
)
def test_exit_waits_for_threads_and_handlers_and_skips_teardown_on_success(arguments, exit_code, last_lines):
    process = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True)
    assert process.returncode == exit_code, process.stderr
    assert process.stdout.splitlines()[-2:] == last_lines
