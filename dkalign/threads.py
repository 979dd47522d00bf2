"""Many small requests to a disk or an object store, at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_REQUESTS_AT_ONCE = 10


def for_each(request: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`map`, on threads.

    The bulk calls of fsspec would take a name with [ ] for a pattern, and keys that are limited to
    a prefix may not delete in bulk.
    """
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, *arguments))
