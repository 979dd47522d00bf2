"""CSV, TSV and their dialects. Every cell is read as text, exactly as typed."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from dkalign.errors import InputError, option
from dkalign.formats.batches import Cells, Piece, Reading, Request
from dkalign.formats.discovery import Listing
from dkalign.formats.limits import MAX_RECORD_BYTES, too_long
from dkalign.formats.text.dialects import Dialect, sniff
from dkalign.formats.text.lines import HEAD_BYTES, Lines, lines_of
from dkalign.formats.text.quotes import Quotes
from dkalign.formats.text.stray_rows import without_fillers, without_subheaders, without_totals
from dkalign.storage.workspace import Workspace

_WIDE = 2_000
_BLANK_LINE = re.compile(rb"\n\r?\n\S")

Ends = tuple[bool, bool]
"""Whether some records are their file's first, and its last."""


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    """A small file is one piece. A large one is cut between records, whatever its quotes hold."""
    files = lines_of(listing.files, reading, space)
    bodies = [_body(lines, reading) if lines.stop else (lines, None) for lines in files]
    cuts = [(cut, form) for body, form in bodies if form for cut in body.cut(space.piece_bytes)]
    scans, found = iter(space.map("finding records", _scan, cuts)), []
    for body, dialect in bodies:
        parts = _between_records(body, scans, space.piece_bytes) if dialect else [body]
        for at, part in enumerate(parts):
            ends = (at == 0, at == len(parts) - 1)
            read = partial(_read, part, reading, dialect, ends)
            found.append(Piece(part.size, read if space.folder else _ReadOnce(read)))
    return found


@dataclass
class _ReadOnce:
    """A small input's header, sample and rows all come from one parse, which keeps every column."""

    read: Callable[[Request], Iterator[Cells]]
    found: tuple[list[Cells], set[str]] | None = None

    def __call__(self, request: Request) -> Iterator[Cells]:
        if self.found is None:
            own = Request(request.wanted)
            self.found = list(self.read(own)), own.notes
        request.notes.update(self.found[1])
        return iter(self.found[0])


def _body(lines: Lines, reading: Reading) -> tuple[Lines, Dialect]:
    head = lines.cut(HEAD_BYTES)[0]
    dialect = sniff(head.read(set()), reading, lines.file.name)
    return replace(lines, start=_bytes_of_lines(head.located()[1], dialect.header_lines)), dialect


def _scan(cut: tuple[Lines, Dialect]) -> list[tuple[int | None, bool]]:
    """Where the first record begins and whether the lines end inside quotes, for both cases:
    that they begin outside quotes, and that they begin inside them."""
    (start, data), dialect = cut[0].located(), cut[1]
    data = data if dialect.quoted else b""
    outside, inside = (Quotes(data, dialect.separator[0], state) for state in (False, True))
    end = inside.first_record_end()
    return [(start, outside.ends_inside), (end and start + end, inside.ends_inside)]


def _between_records(body: Lines, scans: Iterator[Any], size: int) -> list[Lines]:
    """The body cut where records begin. It takes the next of `scans` for each `size` bytes."""
    starts, inside = {body.start, body.stop or 0}, False
    for _ in body.cut(size):
        start, inside = next(scans)[inside]
        starts.add(start or body.start)
    parts = [replace(body, start=start, stop=stop) for start, stop in pairwise(sorted(starts))]
    for part in parts:
        if (part.stop or 0) - part.start > size + MAX_RECORD_BYTES:
            raise too_long(f"{part.place(b'')} or soon after: a quoted cell")
    return parts or [body]


def _read(
    lines: Lines, reading: Reading, known: Dialect | None, ends: Ends, request: Request
) -> Iterator[Cells]:
    """Whole records. A whole file finds its own dialect."""
    data, name = lines.read(request.notes), lines.file.name
    dialect = known or sniff(data[: data.find(b"\n", HEAD_BYTES) + 1 or None], reading, name)
    if reading.header and not dialect.header_lines:
        request.notes.add(f"there is no header, so it was read as with {option('header', False)}")
    skip = 0 if known else dialect.header_lines
    table = read_records(data, dialect, skip, ends, lines.place, request.notes)
    yield Cells(table, name, dialect.decimal)


def read_records(
    data: bytes,
    dialect: Dialect,
    skip: int,
    ends: Ends,
    place: Callable[..., str],
    notes: set[str],
) -> pa.Table:
    """The rows after `skip` lines, without those that are no data. `place` names a line."""
    data = dialect.regular(data)
    start = _bytes_of_lines(data, skip)
    table = _cells(data[start:], dialect, lambda offset: place(data[: start + offset]))
    if table.num_columns > 1:
        table = without_fillers(table, dialect.names, notes)
        if ends[0] and dialect.header_lines:
            table = without_subheaders(table, dialect.decimal or ".", notes)
        if ends[1]:
            table = without_totals(table, 2 if skip else 0, notes)
    elif _BLANK_LINE.search(data, start) and len(table) < data.count(b"\n", start):
        notes.add('blank lines were skipped; write an empty cell as ""')
    elif pc.any(pc.utf8_is_space(table[0])).as_py():
        notes.add("lines of only spaces were read as empty cells")
    return table.rename_columns([name or f"Unnamed: {at}" for at, name in enumerate(dialect.names)])


def _bytes_of_lines(data: bytes, count: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), count)))


def _cells(data: bytes, dialect: Dialect, place: Callable[[int], str]) -> pa.Table:
    keys, delimiter = list(map(str, range(len(dialect.names)))), dialect.delimiter
    if not data or data.isspace():
        return pa.table(dict.fromkeys(keys, pa.array([], pa.string())))
    if (
        dialect.quoted
        and b'"' in data
        and (at := Quotes(data, delimiter).first_fault()) is not None
    ):
        raise InputError(  # Arrow would take the rest of the file for this cell.
            f"{place(at)}: a quoted cell starts here and is not closed where it ends. The file "
            'may be truncated; otherwise quote the whole cell, and double the quotes in it ("").'
        )
    if len(keys) > _WIDE and (table := _wide_cells(data, dialect, keys)) is not None:
        return table
    uneven = []

    def skip(row: Any) -> str:
        uneven.extend([row] if row.text.replace(delimiter, "").strip(" \t\x1a") else [])
        return "error" if uneven else "skip"

    try:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char=dialect.quoted and '"',
                newlines_in_values=True,
                invalid_row_handler=skip,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{place(0)} or later: {error}") from None
    row, remedy = uneven[0], f"Put cells that contain {delimiter!r} in quotes"
    if row.actual_columns < row.expected_columns:
        remedy = "The file may be truncated; otherwise complete the row or remove it"
    line = re.search(rb"(?m)^%b\r?$" % re.escape(row.text.encode()), data)
    raise InputError(
        f"{place(line.start() if line else 0)} has {row.actual_columns} cells, but the header has "
        f"{row.expected_columns}: {row.text[:60]!r}. {remedy}."
    )


def _wide_cells(data: bytes, dialect: Dialect, keys: list[str]) -> pa.Table | None:
    """Arrow's reader spends 20 kB on each column. None leaves any fault for it to name."""
    try:
        if b'"' in data:
            rows = pa.array(list(filter(None, dialect.reader(io.StringIO(data.decode())))))
        else:
            lines = pa.array(list(filter(None, data.splitlines())), pa.string())
            rows = pc.split_pattern(lines, dialect.delimiter)
    except csv.Error:
        return None
    if set(rows.value_lengths().to_pylist()) != {len(keys)}:
        return None
    cells = rows.values.take(np.arange(len(rows.values)).reshape(len(rows), -1).T.ravel())
    return pa.table([cells.slice(at * len(rows), len(rows)) for at in range(len(keys))], keys)
