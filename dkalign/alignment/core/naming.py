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


def column_name(column: int) -> str:
    names = _NAMES.get()
    return f"column {column}" if names is None else repr(names[column])
