"""Progress on standard error: a bar in a terminal, a line for each pass in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

from dkalign.blocks.passes import Observer, Stage, observed_by

_LOG_SECONDS = 10


@contextmanager
def showing_progress(quiet: bool = False) -> Iterator[None]:
    """Show every pass that runs in this context."""
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    if quiet:
        yield
    elif console.is_terminal:
        columns = (
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        bars = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
        with bars, observed_by(_Bars(bars)):
            yield
    else:
        with observed_by(_Log(console)):
            yield


class _Bars(Observer):
    def __init__(self, bars: progress.Progress) -> None:
        self._bars = bars
        self._task = bars.add_task("starting", total=None)

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        self._bars.reset(self._task, total=stage.tasks, description=stage.name)
        return compute()

    def advance(self, stage: Stage) -> None:
        self._bars.advance(self._task)


class _Log(Observer):
    """Names each kind of pass when it first starts, and keeps reporting long ones."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._started = self._reported = time.monotonic()
        self._named: set[str] = set()
        self._done = 0

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        if stage.name not in self._named:
            self._report(stage.name)
        self._named.add(stage.name)
        self._done = 0
        return compute()

    def advance(self, stage: Stage) -> None:
        self._done += 1
        if time.monotonic() - self._reported > _LOG_SECONDS:
            self._report(f"{stage.name} {self._done}/{stage.tasks}")

    def _report(self, text: str) -> None:
        self._reported = time.monotonic()
        self._console.print(f"[{self._reported - self._started:6.1f} s] {text}", markup=False)
