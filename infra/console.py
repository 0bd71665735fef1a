"""Logging, progress bars and tables. rich is imported on first use, to keep start-up fast."""

import atexit
import logging
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cache
from io import StringIO
from typing import TYPE_CHECKING

from .errors import redact_secrets

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_BAR_DELAY_SECONDS = 2
_LOG_INTERVAL_SECONDS = 15


class _ConsoleHandler(logging.StreamHandler):
    """A handler for the current `sys.stderr`, which rich redirects above an active progress bar."""

    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno == logging.WARNING else "") + super().format(record)

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def _redact_record(record: logging.LogRecord) -> bool:
    # The traceback becomes part of the message, since a handler would format `exc_info` unredacted.
    record.msg = record.message = redact_secrets(logging.Formatter().format(record))
    record.args = ()
    record.exc_info = record.exc_text = record.stack_info = None
    return True


def get_logger(name: str) -> logging.Logger:
    """Return the logger of the module `name`. It redacts secrets before any handler sees a record."""
    logger = logging.getLogger(name)
    logger.addFilter(_redact_record)
    return logger


PACKAGE_LOGGER = get_logger("mvpqa")
PACKAGE_LOGGER.addHandler(_ConsoleHandler())
PACKAGE_LOGGER.setLevel(PACKAGE_LOGGER.level or logging.INFO)
PACKAGE_LOGGER.propagate = False


@cache
def _get_display() -> Progress:
    """Return the display that all bars share, since separate displays would overwrite each other."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    atexit.register(display.live.stop)  # A bar in a suspended generator would leave the cursor hidden.
    return display


class ProgressBar(AbstractContextManager["ProgressBar", None]):
    """A progress bar that is hidden for quick work, and is an occasional log line outside a terminal."""

    def __init__(self, description: str, total: int | None, unit: str = "", *, completed: int = 0) -> None:
        self.total = total
        self._description = description
        self._unit = unit
        self._completed = completed
        self._first_update: tuple[float, int] | None = None  # Its time and count.
        self._task_id: TaskID | None = None
        self._is_interactive = sys.stderr and sys.stderr.isatty() and _get_display().console.is_interactive
        delay = _BAR_DELAY_SECONDS if self._is_interactive else _LOG_INTERVAL_SECONDS
        self._next_display_time = time.monotonic() + delay

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(self, count: int = 1) -> None:
        """Advance the bar by `count` units."""
        self._completed += count
        now = time.monotonic()
        # The rate is measured from here, since the first unit also waits for set-up or for its whole batch.
        start_time, start_count = self._first_update = self._first_update or (now, self._completed)
        if now < self._next_display_time or not PACKAGE_LOGGER.isEnabledFor(logging.INFO):
            return
        total = f" of {self.total:,}" if self.total else ""
        status = f"{self._description}: {self._completed:,}{total} {self._unit}".rstrip()
        if self._is_interactive:
            self._draw_bar(status)
            return
        if self.total and start_count < self._completed < self.total:
            seconds_per_unit = (now - start_time) / (self._completed - start_count)
            status += f", {timedelta(seconds=round((self.total - self._completed) * seconds_per_unit))} left"
        PACKAGE_LOGGER.info(status)
        self._next_display_time = now + _LOG_INTERVAL_SECONDS

    def _draw_bar(self, status: str) -> None:
        display = _get_display()
        if self._task_id is None:
            self._task_id = display.add_task(status, total=self.total or None, completed=self._completed)
            display.start()
        display.update(self._task_id, description=status, completed=self._completed)

    def reset(self) -> None:
        """Set the count to zero. pooch calls this, as it would on a tqdm bar."""
        self._completed = 0
        self._first_update = None

    def close(self) -> None:
        if self._task_id is not None:
            display = _get_display()
            display.remove_task(self._task_id)
            self._task_id = None
            if not display.tasks:
                display.stop()


def format_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line for each of `rows`, with the cells aligned in columns and never wrapped."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*row)
    output = StringIO()
    Console(file=output, width=2**16, color_system=None, markup=False, emoji=False).print(table)
    return [line.rstrip() for line in output.getvalue().splitlines()] if rows else []
