"""Copy a table without the rows that hold a cell which cannot be used."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.data.features.batch_features import tally_of
from dkalign.data.features.roles import Columns, with_date_orders
from dkalign.errors import reaching, warn
from dkalign.formats.batches import Cells, Request
from dkalign.formats.column_names import Header, name_key
from dkalign.formats.numbers import CellError, decimal_mark, is_number, to_text
from dkalign.formats.opening import Tables
from dkalign.streaming.reading.rejects import Reject, failures

_SAMPLE_CELLS = 200
_TO_DECIMAL_POINTS = ((r"\.(\d)", "\0\\1"), (r",(\d)", r".\1"), (r"(\d),", r"\1."), ("\0", ","))


def copy_cells(tables: Tables, known: Columns, regression: bool, folder: str) -> Iterator[Reject]:
    """Into Arrow files. `known` names the model's features, and this table's id and label."""
    checks, names = dict(_checks(tables, known)), tables.first.table.column_names
    numbers = [name for name, role in checks.items() if role.numeric or (role.label and regression)]
    request, start = Request(frozenset(map(name_key, names))), 0
    for number, cells in enumerate(c for piece in tables.pieces for c in piece.read(request)):
        table, header = cells.table, Header(cells.table.column_names, cells.file)
        for name in (name for name in names if cells.keyed and header.find(name) is None):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        find = Header(table.column_names, cells.file).require
        mark = cells.decimal or decimal_mark(
            cell for name in numbers for cell in pc.unique(to_text(table[find(name)])).to_pylist()
        )
        reasons: dict[int, str] = {}
        for name, role in checks.items():
            reasons = dict(_faults(table[find(name)], name, role, regression, mark)) | reasons
        rows = sorted(reasons)
        bad = table.take(pa.array(rows, pa.int64()))
        ids = to_text(bad[find(known.id)]).to_pylist() if known.id else [""] * len(rows)
        for row, id, record in zip(rows, ids, bad.to_pylist(), strict=True):
            record = json.dumps(record, ensure_ascii=False, default=str)
            yield Reject(start + row, reasons[row], id, record)
        start += len(table)
        table = table.filter(np.isin(np.arange(len(table)), rows, invert=True))
        for at in map(find, numbers) if mark == "," else ():
            table = table.set_column(at, table.column_names[at], _with_decimal_points(table[at]))
        url = f"{folder}/{number}.arrow"
        with (
            reaching(url),
            fsspec.open(url, "wb") as file,
            pa.ipc.new_file(file, table.schema) as ipc,
        ):
            ipc.write(table)
    for note in sorted(request.notes):
        warn(f"{tables.name}: {note}.")


def _checks(tables: Tables, known: Columns) -> Iterator[tuple[str, Columns]]:
    """Each column that can hold a bad cell, and what reads it alone."""
    header, bare = Header(tables.first.table.column_names, tables.name), Columns()
    by = known.by_columns
    numeric = known.numeric
    if not known.features or None in map(header.find, numeric):  # They are matched in other ways.
        others = (*known.date, *known.categorical, *known.text, *by, known.id, known.label)
        taken, sample = set(map(name_key, filter(None, others))), tables.first.table[:_SAMPLE_CELLS]
        numeric = tuple(
            name
            for name, cells in zip(header.names, sample.columns, strict=True)
            if name_key(name) not in taken
            and 2 * sum(map(is_number, to_text(cells).to_pylist())) >= len(cells)
        )
    one_number = replace(known.tabular, categorical=(), date=())
    yield from ((name, replace(one_number, numeric=(name,))) for name in numeric)
    dated = with_date_orders(known, tables.sample, tables.name) if known.date else bare
    for name, order in zip(dated.date, dated.day_first, strict=True):
        yield name, Columns(date=(name,), day_first=(order,))
    yield from ((name, Columns(by=name)) for name in by if header.find(name) is not None)
    if known.label and header.find(known.label) is not None:
        yield known.label, Columns(label=known.label, unlabelled=known.unlabelled)


def _faults(
    cells: Any, name: str, role: Columns, regression: bool, mark: str | None
) -> Iterator[tuple[int, str]]:
    """Each distinct value is tried, so a column that is wrong throughout costs little."""

    def fault(values: Any, run: slice) -> str | None:
        try:
            tally_of(Cells(pa.table([values[run]], [name]), "", mark), role, regression)
        except CellError as error:
            return str(error.args[1]).rsplit(". Correct", 1)[0]
        return None

    if fault(cells, slice(0, len(cells))) is None:
        return
    coded = pc.dictionary_encode(to_text(cells))
    reasons = dict(failures(len(coded.dictionary), partial(fault, coded.dictionary)))
    codes = coded.indices.to_numpy()
    for row in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
        yield row, reasons[codes[row]]


def _with_decimal_points(cells: Any) -> Any:
    """Arrow files have no other mark."""
    for pattern, replacement in _TO_DECIMAL_POINTS:
        cells = pc.replace_substring_regex(to_text(cells), pattern, replacement)
    return cells
