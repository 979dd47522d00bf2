"""Names for the columns of rows that carry none, so that messages can speak of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_NAMES: ContextVar[Sequence[str] | None] = ContextVar("feature names", default=None)


@contextmanager
def feature_names(names: Sequence[str] | None) -> Iterator[None]:
    """Fits inside this block call their columns by these names, if there are any."""
    token = _NAMES.set(names or _NAMES.get())
    try:
        yield
    finally:
        _NAMES.reset(token)


def column_name(column: int, names: Sequence[str] | None = None) -> str:
    """Its name, or else an ordinal, which no reader takes to be counted from 0."""
    if names := names or _NAMES.get():
        return repr(names[column])
    number = column + 1
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < number % 100 < 14 else number % 10, "th")
    return f"the {number:,}{ending} column"
