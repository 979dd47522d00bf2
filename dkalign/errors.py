"""The errors and the warning that users see."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Data, a file or a parameter cannot be used. The message names the place and the remedy.

    It is a `ValueError`. The command line prints it and exits with 2.

    Examples
    --------
    >>> from dkalign import load
    >>> try:
    ...     load("no-such-model.zarr")
    ... except InputError as error:
    ...     print(error)
    There is no model at no-such-model.zarr. Check the path.
    """


class StorageError(InputError):
    """Storage is full or out of reach. The same input may succeed later."""


class DiskFullError(StorageError):
    """There is no room for what is being written. The command line exits with 1."""


class AlignmentWarning(UserWarning):
    """The result is valid, but may not be what was wanted: a column was left out, for example.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", AlignmentWarning)  # doctest: +SKIP
    """


def warn(message: str) -> None:
    """Issue an `AlignmentWarning` that points at the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AlignmentWarning, stacklevel=level)


def printable(text: str) -> str:
    """`text` with its control characters escaped, so that a terminal shows them and obeys none."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


@contextmanager
def reaching(location: str | os.PathLike[str]) -> Iterator[None]:
    """Report a failure to reach storage as `StorageError`. Each fsspec backend has its own."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        remote = "://" in os.fspath(location)
        if not remote and not isinstance(error, OSError):
            raise
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        if is_full(error):
            raise DiskFullError(
                f"The disk is full ({reason}), so {location} was not written; any earlier version "
                "is unchanged. Free some space or write elsewhere."
            ) from error
        check = "address, the endpoint and the credentials" if remote else "path and its rights"
        raise StorageError(f"Cannot use {location}: {reason}. Check the {check}.") from error
