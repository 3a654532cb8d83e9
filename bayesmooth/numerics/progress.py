"""A progress bar that appears only on a terminal, and only once work has run for a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

lazy from rich import progress
lazy from rich.console import Console

DELAY = 2.0  # seconds


@dataclass
class _Bar:
    description: str
    total: int | None
    done: int = 0
    shown: Any = None

    def show(self) -> None:
        count = progress.MofNCompleteColumn() if self.total else "{task.completed:.0f} steps"
        columns = "{task.description}", progress.BarColumn(), count, progress.TimeElapsedColumn()
        streams: Any = {"redirect_stdout": False, "redirect_stderr": False}
        shown = progress.Progress(*columns, console=Console(stderr=True), transient=True, **streams)
        shown.add_task(self.description, total=self.total, completed=self.done)
        shown.start()
        self.shown = shown


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def working(description: str, total: int | None = None) -> Iterator[None]:
    """Report on the work inside. Within other such work, this is silent."""
    nested = _current.get() is not None
    bar, timer = _Bar(description, total), None
    token = _current.set(bar)
    if not nested and sys.stderr is not None and sys.stderr.isatty():
        timer = threading.Timer(DELAY, bar.show)
        timer.start()
    try:
        yield
    finally:
        _current.reset(token)
        if timer is not None:
            timer.cancel()
            timer.join()
        if bar.shown is not None:
            bar.shown.stop()


def advance(steps: int = 1) -> None:
    """Count work done."""
    if (bar := _current.get()) is not None:
        bar.done += steps
        if bar.shown is not None:
            bar.shown.update(bar.shown.task_ids[0], completed=bar.done)
