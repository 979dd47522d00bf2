"""CSV, TSV and their dialects. Every cell is read as text, exactly as typed."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dkalign.errors import InputError
from dkalign.io.formats.batches import Reading, Sheet
from dkalign.io.formats.limits import MAX_RECORD_BYTES
from dkalign.io.formats.numbers import filled, reads_as_number
from dkalign.io.formats.text.dialects import Dialect, sniff
from dkalign.io.formats.text.lines import HEAD_BYTES, Lines, head_of, too_long
from dkalign.io.formats.text.quotes import Quotes, without_padding
from dkalign.io.storage.workspace import Workspace

_BLANK_LINE = re.compile(rb"\n\r?\n\S")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Records:
    """Whole records. A whole file finds its own dialect."""

    lines: Lines
    reading: Reading
    dialect: Dialect | None = None

    @property
    def name(self) -> str:
        return self.lines.name

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        data = self.lines.read(notes)
        head = data[: data.find(b"\n", HEAD_BYTES) + 1 or None]
        dialect = self.dialect or sniff(head, self.reading, self.name)
        if dialect.quoted:
            data = without_padding(data, dialect.delimiter)
        if not dialect.header_lines:
            notes.add(
                "there is no header, so the columns are named 'column 1', 'column 2' and so on"
            )
        skipped = 0 if self.dialect else _bytes_of_lines(data, dialect.header_lines)

        def place(offset: int) -> str:
            return self.lines.place(data, skipped + offset)

        table = _read_cells(data[skipped:], dialect, place)
        if table.num_columns > 1:
            table = _without_filler(table, dialect.names, notes)
            is_end = self.lines.stop == self.lines.file.size if self.dialect else len(table) > 2
            if is_end and _ends_in_totals(table):
                table = table.slice(0, len(table) - 1)
                notes.add("a last row of totals was skipped")
        elif _BLANK_LINE.search(data, skipped) and len(table) < data.count(b"\n", skipped):
            notes.add('blank lines were skipped; write an empty cell as ""')
        names = [name or f"Unnamed: {position}" for position, name in enumerate(dialect.names)]
        yield Sheet(table.rename_columns(names), dialect.decimal)


def pieces(files: Sequence[Lines], reading: Reading, space: Workspace) -> list[Records]:
    bodies = [_body(lines, reading) for lines in files]
    cuts = [
        replace(body, lines=part)
        for body in bodies
        if body.dialect
        for part in body.lines.cut(space.piece_bytes)
    ]
    scans = iter(space.map("finding records", _scan, cuts))
    found = []
    for body in bodies:
        own = islice(scans, len(body.lines.cut(space.piece_bytes)))
        found += _between_records(body, list(own), space.piece_bytes) if body.dialect else [body]
    return found


class _Scan(NamedTuple):
    """A run of lines, for both cases: it begins outside quotes [0], or inside them [1]."""

    first_record: tuple[int, int | None]
    ends_inside: tuple[bool, bool]


def _body(lines: Lines, reading: Reading) -> Records:
    if lines.stop is None:
        return Records(lines, reading)
    dialect = sniff(head_of(lines, set()), reading, lines.file.name)
    start = _bytes_of_lines(lines.cut(HEAD_BYTES)[0].located()[1], dialect.header_lines)
    return Records(replace(lines, start=start), reading, dialect)


def _scan(cut: Records) -> _Scan:
    assert cut.dialect is not None
    start, data = cut.lines.located()
    if not cut.dialect.quoted:
        return _Scan((start, None), (False, False))
    outside, inside = (Quotes(data, cut.dialect.delimiter, state) for state in (False, True))
    end = inside.first_record_end()
    return _Scan((start, end and start + end), (outside.ends_inside, inside.ends_inside))


def _between_records(body: Records, scans: list[_Scan], size: int) -> list[Records]:
    assert body.lines.stop is not None
    starts, inside = {body.lines.start, body.lines.stop}, False
    for scan in scans:
        starts.add(scan.first_record[inside] or body.lines.start)
        inside = scan.ends_inside[inside]
    parts = []
    for start, stop in pairwise(sorted(starts)):
        parts.append(replace(body.lines, start=start, stop=stop))
        if stop - start > size + MAX_RECORD_BYTES:
            raise too_long(f"{parts[-1].place(b'', 0)} or soon after: a quoted cell")
    return [replace(body, lines=part) for part in parts or [body.lines]]


def _bytes_of_lines(data: bytes, count: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), count)))


def _read_cells(data: bytes, dialect: Dialect, place: Callable[[int], str]) -> pa.Table:
    keys = [str(position) for position in range(len(dialect.names))]
    if not data.strip():
        return pa.table(dict.fromkeys(keys, pa.array([], pa.string())))
    if dialect.quoted and (fault := Quotes(data, dialect.delimiter).first_fault()) is not None:
        raise InputError(
            f"{place(fault)}: a quoted cell starts here and is not closed where it ends. The file "
            'may be truncated; otherwise quote the whole cell, and double the quotes in it ("").'
        )
    uneven: list[Any] = []
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.quoted else False,
                newlines_in_values=True,
                invalid_row_handler=partial(_skip_if_blank, dialect.delimiter, uneven),
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{place(0)} or later: {error}") from None
    row = uneven[0]
    raise InputError(
        f"{place(_offset_of(row.text.encode(), data))} has {row.actual_columns} cells, but the "
        f"header has {row.expected_columns}: {row.text[:60]!r}. "
        + (
            "The file may be truncated; otherwise complete the row or remove it."
            if row.actual_columns < row.expected_columns
            else f"Put cells that contain {dialect.delimiter!r} in quotes."
        )
    )


def _skip_if_blank(delimiter: str, uneven: list[Any], row: Any) -> str:
    if not row.text.replace(delimiter, "").strip(" \t\x1a"):
        return "skip"
    uneven.append(row)
    return "error"


def _offset_of(line: bytes, data: bytes) -> int:
    padded = b"\n" + data + b"\n"
    return max(0, *(padded.find(b"\n" + line + end) for end in (b"\n", b"\r")))


def _without_filler(table: pa.Table, header: Sequence[str], notes: set[str]) -> pa.Table:
    for cells, kind in (
        ([""] * len(header), "have only empty cells"),
        (header, "repeat the header"),
    ):
        if (mask := _rows_equal_to(table, cells)) is not None:
            table = table.filter(pc.invert(mask))
            notes.add(f"rows that {kind} were skipped")
    return table


def _ends_in_totals(table: pa.Table) -> bool:
    """Whether the last row is the word "Total", seen nowhere above it, and numbers."""
    if not len(table) or not _TOTAL.fullmatch((word := table.column(0)[-1].as_py()).strip()):
        return False
    rest = filled(pa.array([column[-1].as_py() for column in table.columns[1:]]))
    return (
        len(rest) > 0
        and bool(reads_as_number(rest).all())
        and word not in table.column(0)[:-1].to_pylist()
    )


def _rows_equal_to(table: pa.Table, cells: Sequence[str]) -> Any:
    """A mask of such rows, or None if there are none."""
    mask = pa.scalar(True)
    for column, cell in zip(table.itercolumns(), cells, strict=True):
        mask = pc.and_(mask, pc.equal(pc.utf8_trim_whitespace(column), cell))
        if not pc.any(mask).as_py():
            return None
    return mask
