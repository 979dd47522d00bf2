"""Progress on standard error: a bar in a terminal, a line for each pass in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

from dkalign.blocks.passes import Observer, Stage
from dkalign.blocks.progress import Tracker

_LOG_SECONDS = 10


@contextmanager
def display(tracker: Tracker) -> Iterator[Observer]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        yield _Log(console, tracker)
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False
    ) as bars:
        yield _Bars(bars, tracker)


class _Bars(Observer):
    def __init__(self, bars: progress.Progress, tracker: Tracker) -> None:
        self._bars, self._tracker = bars, tracker
        self._task = bars.add_task("starting", total=None, left="")

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        self._tracker.begin(stage)
        self._show()
        return compute()

    def advance(self, stage: Stage) -> None:
        self._tracker.advance()
        self._show()

    def _show(self) -> None:
        at = self._tracker.position()
        self._bars.update(
            self._task,
            description=f"{at.which_pass}: {at.activity}",
            total=1,
            completed=at.share_done,
            left="" if at.remaining_seconds is None else at.time_left,
        )


class _Log(Observer):
    """Names each kind of pass when it first starts, and keeps reporting long ones."""

    def __init__(self, console: Console, tracker: Tracker) -> None:
        self._console, self._tracker = console, tracker
        self._reported = time.monotonic()
        self._named: set[str] = set()

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        self._tracker.begin(stage)
        if stage.name not in self._named:
            at = self._tracker.position()
            self._report(f"[{at.elapsed_seconds:6.1f} s] {at.which_pass}: {at.activity}")
        self._named.add(stage.name)
        return compute()

    def advance(self, stage: Stage) -> None:
        self._tracker.advance()
        if time.monotonic() - self._reported > _LOG_SECONDS:
            at = self._tracker.position()
            self._report(f"[{at.elapsed_seconds:6.1f} s] {at.describe()}")

    def _report(self, text: str) -> None:
        self._reported = time.monotonic()
        self._console.print(text, markup=False)
