"""Open any table or file, with a sample from all over it by which its columns get their roles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dkalign.blocks.scratch import Scratch
from dkalign.data.dask_frames import Partitions
from dkalign.data.frames import as_pandas, is_dask, is_records
from dkalign.errors import InputError
from dkalign.formats.batches import Cells, Piece, Reading, Request, runs
from dkalign.formats.column_names import Header, name_key
from dkalign.formats.numbers import to_text
from dkalign.formats.opening import Input, Tables, open_input

_PLACES, _ROWS, _BYTES = 8, 10_000, 4 * 2**20
_RUN = 64  # So many rows stay together, so that a column which counts them still shows.


def open_data(data: Any, name: str, reading: Reading, scratch: Scratch, keep: bool = True) -> Input:
    """Open a path, or data in memory that messages call `name`.

    A Dask frame is parsed once into `scratch`, if it is to `keep` rows and the workers share it.
    """
    if is_dask(data):
        frame = data if data.ndim == 2 else data.to_frame((*reading.text, "text")[0])
        space = Partitions.of(frame, name, scratch.folder if keep else None)
        return _Sampled(name, "frame", space.pieces, space)
    opened = open_input(as_pandas(data) if is_records(data) else data, name, reading, scratch)
    if not isinstance(opened, Tables):
        return opened
    return _Sampled(**{each.name: getattr(opened, each.name) for each in fields(opened)})


class _Sampled(Tables):
    @cached_property
    def sample(self) -> Cells:
        """Rows from the start to the end, for a file may be sorted or gain a column late."""
        stretches = list(runs(self.pieces, attrgetter("size"), self.space.piece_bytes))
        places = np.unique(np.linspace(0, len(stretches) - 1, _PLACES).round().astype(int))
        read = partial(_read, frozenset(map(name_key, self.expected)), 1 / len(places))
        found = self.space.map("sampling", read, [stretches[at] for at in places])
        return _joined([cells for each in found for cells in each] or [self._head])


def _read(wanted: frozenset[str], share: float, pieces: Sequence[Piece]) -> list[Cells]:
    found = []
    with suppress(InputError):  # The whole pass will meet the first fault, and can say where.
        for piece in pieces:
            found += [_thinned(cells, share) for cells in piece.read(Request(wanted))]
    return [_thinned(_joined(found), share)] if found else []


def _thinned(cells: Cells, share: float) -> Cells:
    table = cells.table
    count = share * min(_ROWS, _BYTES * len(table) / max(table.nbytes, 1))
    if count < len(table):
        run = int(np.clip(count // 2, 1, _RUN))
        starts = np.linspace(0, len(table) - run, max(int(count / run), 1)).astype(int)
        table = table.take((starts[:, None] + np.arange(run)).ravel())
    return cells._replace(table=table, matrix=None)


def _joined(batches: list[Cells]) -> Cells:
    """Under the first batch's columns, or those of all if rows name their own."""
    first, filled = batches[0], [cells for cells in batches if len(cells.table)] or batches[:1]
    if all(cells.table.schema == first.table.schema for cells in filled):
        return first._replace(table=pa.concat_tables(cells.table for cells in filled))
    headers = [Header(cells.table.column_names, cells.file) for cells in filled]
    names, keyed = first.table.column_names, any(cells.keyed for cells in batches)
    if keyed:
        every = (name for cells in batches for name in cells.table.column_names)
        names = list(dict.fromkeys(every))

    def column(name: str) -> pa.ChunkedArray:
        parts = [
            pa.nulls(len(cells.table)) if (at := header.find(name)) is None else cells.table[at]
            for cells, header in zip(filled, headers, strict=True)
        ]
        with suppress(pa.ArrowException):
            tables = (pa.table([part], [name]) for part in parts)
            return pa.concat_tables(tables, promote_options="permissive")[0]
        return pa.chunked_array(list(map(to_text, parts)))

    return first._replace(table=pa.table(list(map(column, names)), names), keyed=keyed)
