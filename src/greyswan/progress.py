"""Progress and time left, on standard error: a bar on a terminal, plain lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

log = logging.getLogger("greyswan")
"""Set this logger's level above INFO to silence progress as well as messages."""

abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)
"""Says whether nobody waits for a task any more. It then stops when it next reports progress."""

_SETTLING, _COMPILING, _BETWEEN_LINES, _LONG = 2.0, 15.0, 15.0, 3600.0  # Seconds.
_DISPLAY_LOCK = threading.Lock()
_RESUMES = "interrupt it at any time, and the same command carries on"


class AbandonedError(Exception):
    """Ends a task whose result is no longer wanted."""


def duration(seconds: float) -> str:
    """A length of time as people say it."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def warn_if_long(what: str, seconds: float, advice: str) -> bool:
    """Give the estimate for any work of over an hour. Returns whether it was given."""
    if seconds > _LONG:
        log.warning("%s will take about %s on this machine; %s", what, duration(seconds), advice)
    return seconds > _LONG


class Progress:
    """Counts finished work from any thread, and estimates the time left from this run's pace."""

    def __init__(
        self, label: str, total: float, resumes: bool, show: Callable[["Progress", float], None]
    ) -> None:
        self.label, self.total, self.done, self._show = label, total, 0.0, show
        self._origin: tuple[float, float] | None = None
        self._lock, self._warned = threading.Lock(), False
        self._cold, self._is_abandoned = True, abandoned.get()
        self._advice = _RESUMES if resumes else "an interruption loses it"

    def advance(self, amount: float) -> None:
        with self._lock:
            self.reach(self.done + amount)

    def reach(self, done: float) -> None:
        """The first call marks where this run begins, which after a resume is not zero."""
        if self._is_abandoned() or abandoned.get()():
            raise AbandonedError
        self.done, now = done, time.monotonic()
        began, before = self._origin = self._origin or (now, done)
        if self._cold and done > before:
            self._cold = False
            if now - began < _COMPILING:  # The first piece of work says little of the pace.
                self._origin = now, done
                return
        if now - began < _SETTLING or not before < done < self.total:
            return
        left = (now - began) * (self.total - done) / (done - before)
        self._warned = self._warned or warn_if_long(self.label, left, self._advice)
        self._show(self, left)


@contextmanager
def track(label: str, total: float, *, resumes: bool = True) -> Iterator[Progress]:
    """`resumes` says whether an interruption keeps the work done so far."""
    begin = partial(Progress, label, total, resumes)
    if log.level > logging.INFO:
        yield begin(lambda progress, left: None)
    elif sys.stderr.isatty():
        with _bar(label, total) as update:
            yield begin(
                lambda p, left: update(completed=p.done, left=f"{duration(left)} left"),
            )
    else:
        due = 0.0

        def print_line(progress: Progress, left: float) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _BETWEEN_LINES
                print(
                    f"{label}: {progress.done / total:.0%}, {duration(left)} left",
                    file=sys.stderr,
                    flush=True,
                )

        yield begin(print_line)


@cache
def _display() -> Any:
    from rich import progress as rich
    from rich.console import Console

    label, left = (
        rich.TextColumn(f"{{task.{part}}}", markup=False)
        for part in ("description", "fields[left]")
    )
    columns = label, rich.BarColumn(), rich.TaskProgressColumn(), left
    return rich.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )


@contextmanager
def _bar(label: str, total: float) -> Iterator[Callable[..., None]]:
    """A row in the one display that all work under way shares."""
    with _DISPLAY_LOCK:
        display = _display()
        task = display.add_task(label, total=total, left="")
        display.start()
    try:
        yield partial(display.update, task)
    finally:
        with _DISPLAY_LOCK:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
