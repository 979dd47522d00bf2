"""Where quoted cells lie in CSV bytes, so that a large file can be cut between records.

Only a run of an odd number of quotes changes anything. At the start of a cell it toggles between
inside and outside; elsewhere it closes a cell or is a literal (5" disk), and both leave us outside.
"""

from __future__ import annotations

import re

import numpy as np

from dkalign.linalg.arrays import Array

_QUOTE, _NEWLINE = ord('"'), ord("\n")


class Quotes:
    """The quotes of whole lines, which begin `inside` a quoted cell or not."""

    def __init__(self, data: bytes, delimiter: str, inside: bool = False) -> None:
        self._bytes, self._separator = np.frombuffer(data, np.uint8), ord(delimiter)
        at = np.flatnonzero(self._bytes == _QUOTE) if b'"' in data else np.empty(0, int)
        starts = at[np.diff(at, prepend=-2) != 1]
        ends = at[np.diff(at, append=-2) != 1] + 1
        odd = (ends - starts) % 2 == 1
        self._starts, self._ends = starts[odd], ends[odd]
        before = self._bytes[self._starts - 1]
        toggles = (self._starts == 0) | (before == self._separator) | (before == _NEWLINE)
        count = np.cumsum(toggles)
        at_reset = np.maximum.accumulate(np.where(toggles, -int(inside), count))
        self._inside: Array = np.concatenate([[inside], (count - at_reset) % 2 == 1])

    @property
    def ends_inside(self) -> bool:
        return bool(self._inside[-1])

    def first_record_end(self) -> int | None:
        """The offset after the first line end that is outside quotes."""
        ends = np.flatnonzero(self._bytes == _NEWLINE)
        outside = ends[~self._inside[np.searchsorted(self._starts, ends)]]
        return int(outside[0]) + 1 if len(outside) else None

    def first_fault(self) -> int | None:
        """Where the first quoted cell opens that is never closed, or goes on after closing."""
        closing = np.flatnonzero(self._inside[:-1] & (self._ends < len(self._bytes)))
        after = self._bytes[self._ends[closing]]
        faulty = closing[~np.isin(after, [self._separator, *b"\r\n"])]
        for run in faulty:
            rest = self._bytes[self._ends[run] :][:256].tobytes().lstrip(b" ")
            if rest and rest[0] not in (self._separator, *b"\r\n"):
                return int(self._starts[run - 1])
        return int(self._starts[-1]) if self.ends_inside else None


def without_padding(data: bytes, delimiter: str) -> bytes:
    """Remove the spaces before a quoted cell, as in `1, "a, b"`, so that it is seen as quoted."""
    separator = re.escape(delimiter.encode())
    if delimiter == " " or not re.search(separator + rb' +"[^"]', data):
        return data
    cell = rb'(?<![^%b\n]) *("(?:[^"]++|"")*+")(?= *(?:[%b\r\n]|\Z))' % (separator, separator)
    return re.sub(cell, rb"\1", data)
