import logging
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from io import StringIO
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.infra import console
from mvpqa.infra.console import PACKAGE_LOGGER, ProgressBar, format_columns, get_logger

URL = "postgresql://user:hunter2@host/db"
logger = get_logger("mvpqa.test_console")


@pytest.fixture
def clock(monkeypatch):
    state = SimpleNamespace(seconds=0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: state.seconds))
    return state


def run_in_terminal(script):
    """Return all that `script` writes to a pseudo-terminal. Its bars appear at their first update."""
    header = "from mvpqa.infra import console\nfrom mvpqa.infra.console import *\n"
    command = [sys.executable, "-c", f"{header}console._BAR_DELAY_SECONDS = 0\n{script}"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    reader, writer = pty.openpty()
    output = b""
    with subprocess.Popen(command, stderr=writer, env=environment) as process:
        os.close(writer)
        with suppress(OSError):  # Linux reports a closed terminal as an error.
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    assert process.returncode == 0, output
    return output.decode()


def render_screen(output):
    """Return the lines that a terminal shows after `output`, which may move up and erase whole lines."""
    lines = [""]
    row = 0
    for token in re.findall(r"\x1b\[[\d;?]*[A-Za-z]|[^\r]", output):
        if token == "\n":
            row += 1
            lines.append("")
        elif token == "\x1b[1A":
            row -= 1
        elif token == "\x1b[2K":
            lines[row] = ""
        elif not token.startswith("\x1b"):
            lines[row] += token
    return [line.partition("━")[0].rstrip() for line in lines if line]


def test_secrets_are_redacted_for_every_handler(monkeypatch, capsys):
    stream = StringIO()
    monkeypatch.setattr(PACKAGE_LOGGER, "handlers", [logging.StreamHandler(stream), *PACKAGE_LOGGER.handlers])
    try:
        raise OSError(f"{URL} is unreachable")
    except OSError:
        logger.exception("100%% of %s", "host:1,password=hunter2")
    for text in (stream.getvalue(), capsys.readouterr().err):
        assert text.startswith("100% of host:1,password=***\nTraceback")
        assert text.count("OSError: postgresql://***@host/db") == 1
        assert "hunter2" not in text


def test_messages_go_verbatim_to_standard_error(capsys):
    message = "[bold] :smile: 5% " + "long " * 100
    logger.debug("hidden")
    logger.info(message)
    logger.warning("few questions")
    assert capsys.readouterr() == ("", f"{message}\nWarning: few questions\n")


def test_pipe_gets_an_occasional_plain_line(clock, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with ProgressBar("Training", 1060, "steps", completed=1000) as bar:
        for _ in range(40):
            clock.seconds += 1
            bar.update()
    assert capsys.readouterr().err.splitlines() == [
        "Training: 1,015 of 1,060 steps, 0:00:45 left",
        "Training: 1,030 of 1,060 steps, 0:00:30 left",
    ]


def test_time_estimate_excludes_the_setup_before_the_first_update(clock, capsys):
    with ProgressBar("Training", 100) as bar:
        clock.seconds += 600
        for _ in range(16):
            bar.update()
            clock.seconds += 1
    assert capsys.readouterr().err.splitlines() == ["Training: 1 of 100", "Training: 16 of 100, 0:01:24 left"]


@pytest.mark.parametrize(("total", "expected"), [(None, "Indexing: 7\n"), (5, "Indexing: 7 of 5\n")])
def test_unknown_or_exceeded_total_has_no_time_estimate(clock, capsys, total, expected):
    with ProgressBar("Indexing", total) as bar:
        clock.seconds += 15
        bar.update(7)
    assert capsys.readouterr().err == expected


@pytest.mark.slow
def test_terminal_shows_log_lines_above_nested_bars_and_then_erases_the_bars():
    output = run_in_terminal("""
with ProgressBar("Outer", 4, "runs") as outer:
    outer.update()
    with ProgressBar("Inner [red]", 9) as inner:
        inner.update(3)
        PACKAGE_LOGGER.info("first")
    outer.update()
    console._get_display().refresh()
    PACKAGE_LOGGER.warning("second")
PACKAGE_LOGGER.info("third")
""")

    def render_until(text, start):
        return render_screen(output[: output.index(text, output.index(start)) + len(text)])

    assert render_until("3 of 9", start="first") == ["first", "Outer: 1 of 4 runs", "Inner [red]: 3 of 9"]
    assert render_until("runs", start="second") == ["first", "Warning: second", "Outer: 2 of 4 runs"]
    assert render_screen(output) == ["first", "Warning: second", "third"]


@pytest.mark.slow
def test_cursor_is_restored_if_a_bar_is_never_closed():
    output = run_in_terminal("ProgressBar('Training', 4).update()")
    assert re.findall(r"\x1b\[\?25(.)", output) == ["l", "h"]


@pytest.mark.slow
def test_terminal_shows_no_bar_at_warning_level():
    assert run_in_terminal("PACKAGE_LOGGER.setLevel('WARNING')\nProgressBar('Training', 4).update()") == ""


@given(st.lists(st.tuples(*[st.text("ab[/]: ").map(str.strip)] * 3), max_size=4))
def test_columns_equal_left_justified_cells(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    assert format_columns(rows) == [
        "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
    ]


def test_columns_keep_long_cells_markup_and_an_empty_column():
    assert format_columns([["[red]:smile:", "", "x " * 200 + "y"]]) == ["[red]:smile:    " + "x " * 200 + "y"]
