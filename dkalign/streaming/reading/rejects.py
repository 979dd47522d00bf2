"""The rows of a delivery that are set aside, and the search for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dkalign.data.outputs.predictions import text_lines
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, spans

MOST_REJECTS = 1_000_000
_LONGEST_RECORD = 32_000  # A spreadsheet's cell holds little more.
_BRANCHES = 4


class Reject(NamedTuple):
    position: int
    reason: str
    id: str = ""
    record: str = ""


class Rejects:
    """Rows go in several rounds. Each counts among the rows that the earlier ones have left."""

    def __init__(self) -> None:
        self._rows: list[Reject] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, found: Iterable[Reject]) -> None:
        new = []
        for each in found:
            new.append(each._replace(record=each.record[:_LONGEST_RECORD]))
            if len(self) + len(new) > MOST_REJECTS:
                raise InputError(
                    f"Over {MOST_REJECTS:,} rows cannot be used. One is: {each.reason}."
                )
        places = self.origins(np.array([each.position for each in new], int)).tolist()
        self._rows += [each._replace(position=at) for each, at in zip(new, places, strict=True)]
        self._rows.sort()

    def origins(self, positions: Array) -> Array:
        """Where the rows that are left stood in the delivery."""
        return origins(self.gaps, positions)

    @property
    def gaps(self) -> Array:
        """For each rejected row, the number of remaining rows before it."""
        return np.array([each.position for each in self._rows], int) - np.arange(len(self))

    @property
    def first(self) -> str:
        return f"Row {self._rows[0].position + 1:,}: {self._rows[0].reason}."

    def as_csv(self) -> bytes:
        positions, reasons, ids, records = map(pa.array, zip(*self._rows, strict=True))
        rows = pa.array(np.asarray(positions) + 1)
        return text_lines({"row": rows, "id": ids, "reason": reasons, "record": records})


def origins(gaps: Array, positions: Array) -> Array:
    return positions + np.searchsorted(gaps, positions, "right")


def failures(count: int, fault: Callable[[slice], str | None]) -> Iterator[tuple[int, str]]:
    """Each item that has a `fault`, in order. Runs that have none are tried only once."""
    pending = [slice(0, count)] * bool(count)
    while pending:
        run = pending.pop()
        if (reason := fault(run)) is None:
            continue
        if (length := run.stop - run.start) == 1:
            yield run.start, reason
        else:
            parts = reversed(list(spans(length, -(-length // _BRANCHES))))
            pending += [slice(run.start + part.start, run.start + part.stop) for part in parts]
