"""The passes that the running work expects, so that progress can be told as pass N of M."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Forecast:
    """How many passes follow the present one. With `or_more`, that is only the least."""

    ahead: int = 0
    or_more: bool = True


@dataclass
class _Announcement:
    names: list[str]
    or_more: bool


_announcements: ContextVar[tuple[_Announcement, ...]] = ContextVar("announcements", default=())


@contextmanager
def expecting(*names: str, or_more: bool = False) -> Iterator[None]:
    """Announce the passes of this context, by name and in order. Repeat a name that recurs.

    It only informs: a pass that is skipped, or that was not announced, revises the count.
    Announcements nest, and a pass that several name counts once. `or_more` is for a caller that
    knows only some of the passes to come.
    """
    token = _announcements.set((*_announcements.get(), _Announcement(list(names), or_more)))
    try:
        yield
    finally:
        _announcements.reset(token)


def begin_pass(name: str) -> Forecast:
    """Strike off a pass that is starting, and those announced before it that never came."""
    ahead: Counter[str] = Counter()
    or_more = True
    for announcement in _announcements.get():
        if name in announcement.names:
            del announcement.names[: announcement.names.index(name) + 1]
            or_more = or_more and announcement.or_more
        ahead |= Counter(announcement.names)
    return Forecast(ahead.total(), or_more)
