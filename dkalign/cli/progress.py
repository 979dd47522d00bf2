"""Show a command's passes, from the first one on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any

from dkalign.blocks.passes import Observer, Stage, observed_by
from dkalign.blocks.progress import Tracker


@contextmanager
def showing_progress(quiet: bool = False) -> Iterator[None]:
    """Show every pass that runs in this context."""
    with ExitStack() as stack, nullcontext() if quiet else observed_by(_OnDemand(stack)):
        yield


class _OnDemand(Observer):
    """A small prediction makes no pass, and should not wait for the display's imports."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._tracker = stack, Tracker()

    @cached_property
    def _display(self) -> Observer:
        from dkalign.cli.displays import display

        return self._stack.enter_context(display(self._tracker))

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        return self._display.around(stage, compute)

    def advance(self, stage: Stage) -> None:
        self._display.advance(stage)
