"""An input's cells as they stand in the file, for people to read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from dkalign.data.features.extracted import Wanted
from dkalign.data.features.roles import Columns
from dkalign.data.files.ids import id_texts
from dkalign.data.files.inputs import extract
from dkalign.errors import InputError, option
from dkalign.formats.batches import Cells, Piece, Request
from dkalign.formats.column_names import Header, name_key
from dkalign.formats.numbers import to_text
from dkalign.formats.opening import Arrays, Input, Tables
from dkalign.formats.options import ColumnOptions
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData, mapped

_SAMPLED_PIECES, _SAMPLED_ROWS, _SAMPLED_CHARACTERS = 4, 500, 4000


def cells_at(tables: Tables, positions: Array, names: Sequence[str]) -> list[list[str]]:
    """The columns `names` of the rows at sorted `positions`. Lists and bytes are left empty."""
    pieces, space = tables.pieces, tables.space
    counts = space.map("counting rows", partial(_count, names), pieces) if pieces[1:] else [2**62]
    edges = list(accumulate(counts, initial=0))
    shares = np.split(positions, np.searchsorted(positions, edges[1:-1]))
    work = [
        (p, own - start) for p, own, start in zip(pieces, shares, edges, strict=False) if len(own)
    ]
    return [row for rows in space.map("rows", partial(_picked, names), work) for row in rows]


def column_of(opened: Input, name: str, layer: str | None) -> RowData:
    """Any column as the names of groups, whatever role it has for a model."""
    if isinstance(opened, Arrays):
        found = extract(opened, Wanted(ColumnOptions(by=(name,), layer=layer)))
        if "by" not in found.names:
            raise InputError(found.lacks["by"])
        return found.names["by"]
    if opened.header is None or opened.format == "pictures":
        raise InputError(f"{opened.name} has no named columns. Leave out {option('by')}.")
    cells = extract(opened, Wanted(ColumnOptions(id=name), Columns(), ids=True)).ids
    assert cells is not None
    return mapped(cells, _named, dtype=object, kind="object")


def _named(cells: Array) -> Array:
    return np.array([text or "(empty)" for text in id_texts(cells)], object)


def _count(names: Sequence[str], piece: Piece) -> int:
    return sum(len(cells.table) for cells in piece.read(_request(names)))


def _picked(names: Sequence[str], work: tuple[Piece, Array]) -> list[list[str]]:
    (piece, positions), rows = work, []
    for cells in piece.read(_request(names)):
        here = positions < len(cells.table)
        rows += _rows(cells, positions[here], names)
        if not len(positions := positions[~here] - len(cells.table)):
            break
    return rows


def _rows(cells: Cells, positions: Array, names: Sequence[str]) -> list[list[str]]:
    table = cells.table.take(positions)
    header = Header(table.column_names, cells.file)

    def column(name: str) -> list[str]:
        at = header.find(name)
        if at is None or not is_readable(table.column(at).type):
            return [""] * len(table)
        return list(to_text(table.column(at)).to_pylist())

    columns = list(map(column, names))
    return [[column[row] for column in columns] for row in range(len(table))]


def is_readable(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))


def _request(names: Sequence[str]) -> Request:
    return Request(frozenset(map(name_key, names)))
