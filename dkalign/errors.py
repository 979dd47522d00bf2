"""The error and the warning that users see."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)
_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


class InputError(ValueError):
    """Data, a file or a parameter cannot be used. The message names the place and the remedy."""


class AlignmentWarning(UserWarning):
    """The result is valid, but may not be what was wanted."""


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings instead of issuing them. `catch_warnings` is process-wide."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Issue an `AlignmentWarning` that points at the first caller outside the package."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AlignmentWarning, stacklevel=level)
