"""Collect the warnings of one piece of work, for a log or for a client elsewhere."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from dkalign.errors import AlignmentWarning

_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)
_lock = threading.Lock()
_collectors: list[None] = []
_hook = ExitStack()


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather this context's warnings as text, in place of showing them.

    `catch_warnings` alone would take those of jobs on other threads too. Its hook is
    process-wide, so the first collector sets it and the last to leave lifts it.
    """
    messages: list[str] = []
    with _lock:
        if not _collectors:
            _hook.enter_context(warnings.catch_warnings(action="always", category=AlignmentWarning))
            warnings.showwarning = partial(_collect_or_show, warnings.showwarning)
        _collectors.append(None)
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
        with _lock:
            _collectors.pop()
            if not _collectors:
                _hook.close()


def _collect_or_show(show: Callable[..., None], message: Any, *details: Any, **named: Any) -> None:
    messages = _collected.get()
    if messages is None:
        show(message, *details, **named)
    else:
        messages.append(str(message))
