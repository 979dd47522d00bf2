"""The errors and the warning that users see."""

import ast
import contextlib
import errno
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_INSIDE = (str(Path(__file__).parent), contextlib.__file__)
_OPTION = re.compile(r"""(?<![\w'"])`(\w+)=([^`]*)`""")
_SENTENCE_START = re.compile(r"(?<=[.?])(?= [A-Z`]|\n)")
_TEMPORARY = re.compile(r"/\.([^/]+)\.[0-9a-f]{8}-\d+-[0-9a-f]{8}\.tmp\b")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_muted: ContextVar[tuple[str, ...]] = ContextVar("muted", default=())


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
    >>> import pandas as pd
    >>> source = pd.DataFrame({"size": [1.0, 2.0, 3.0], "label": ["low", "high", None]})
    >>> with warnings.catch_warnings(record=True, action="always") as given:
    ...     with read_domains(source, source[["size"]]):
    ...         print(given[0].message)
    source: left out 1 of 3 rows, which have no label. The first is row 3 of the data.
    """


class RevealingNote(str):
    """A warning that quotes a few rows' cells. A model keeps its `discreet` wording."""

    discreet: str


def warn(message: str, topic: str | None = None) -> None:
    """Issue an `AlignmentWarning` that points at the first caller outside the package."""
    if topic not in _muted.get():
        warn_once([message])


@contextmanager
def muting(topic: str) -> Iterator[None]:
    """Drop the warnings on a `topic`, for a caller that tells of it itself."""
    token = _muted.set((*_muted.get(), topic))
    try:
        yield
    finally:
        _muted.reset(token)


def warn_once(messages: Sequence[str]) -> None:
    """One warning with a line for each, if there are any."""
    if (notes := _notes.get()) is not None:
        notes.extend(each for each in messages if each not in notes)
    elif messages:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(_INSIDE):
            frame, level = frame.f_back, level + 1
        warnings.warn("\n".join(map(printable, messages)), AlignmentWarning, stacklevel=level)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Gather what `warn` is given, each thing once. It is only issued if the work then fails."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        try:
            yield notes
        finally:
            _notes.reset(token)
    except InputError:
        warn_once(notes)
        raise


def option(keyword: str, value: Any = ...) -> str:
    """How a message names an option: as Python's keyword, in backticks, with a plain `value`.

    Being part of the text, it survives pickles, JSON and being quoted in another message. Give
    advice a sentence of its own, which a command that lacks the option can leave out.
    """
    return f"`{keyword}={'' if value is ... else repr(value)}`"


def install_advice(extra: str) -> str:
    """The sentence that tells how to get an extra. No package index has dkalign under its name."""
    return f"In your clone of dkalign, run: pip install '.[{extra}]'"


def respelled(message: str, spell: Callable[[str, Any], str | None]) -> str:
    """`message` with `spell(keyword, value)` for each `option`.

    Where that is None, the option is not on offer, and a sentence after the first is left out.
    """

    def spelled(found: re.Match[str]) -> str | None:
        try:
            return spell(found[1], ast.literal_eval(found[2] or "..."))
        except (ValueError, SyntaxError):  # A user's text.
            return found[0]

    first, *others = _SENTENCE_START.split(message)
    kept = (each for each in others if all(map(spelled, _OPTION.finditer(each))))
    return _OPTION.sub(lambda found: spelled(found) or found[0], first + "".join(kept))


def as_known(location: str | os.PathLike[str]) -> str:
    """A place as the user knows it: for a hidden temporary name, what it stands for."""
    if not (found := _TEMPORARY.search(path := printable(os.fspath(location)))):
        return path
    folder, name = path[: found.start()], found[1]
    return f"temporary data in {folder}" if name == "dkalign-scratch" else f"{folder}/{name}"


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
                f"The disk is full ({reason}), so {as_known(location)} was not written; any "
                "earlier version is unchanged. Free some space or write elsewhere."
            ) from error
        check = "address, the endpoint and the credentials" if remote else "path and its rights"
        place = as_known(location)
        raise StorageError(f"Cannot use {place}: {reason}. Check the {check}.") from error
