"""Find the separator, the header row and the decimal mark from the start of a delimited file."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import pyarrow as pa

from dkalign.errors import InputError
from dkalign.io.formats.batches import Reading, check_width
from dkalign.io.formats.column_names import name_key
from dkalign.io.formats.numbers import decimal_mark, is_missing_word
from dkalign.io.formats.text.quotes import Quotes, without_padding

_DELIMITERS = "\t;|, "
_NO_DELIMITER = "\x1f"
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 50_000
_TITLE_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_LONG_RUN = re.compile(r'([^\t;|,"\r\n]{200})[^\t;|,"\r\n]+')


@dataclass(frozen=True)
class Dialect:
    """`header_lines` counts the lines up to the first row of data."""

    delimiter: str
    quoted: bool
    names: tuple[str, ...]
    header_lines: int
    decimal: str | None


class _Record(NamedTuple):
    cells: list[str]
    last_line: int


class _Guess(NamedTuple):
    """The first three fields rank the guesses."""

    known_names: int
    is_table: bool
    even_rows: int
    delimiter: str
    quoted: bool
    header: _Record
    body: list[list[str]]


def sniff(head: bytes, reading: Reading, name: str) -> Dialect:
    """The dialect of a file that begins with the whole lines `head`."""
    expected = {name_key(column) for column in (*reading.expected, "label")} - {""}
    guesses = [_guess(head, delimiter, expected) for delimiter in _DELIMITERS + _NO_DELIMITER]
    found = [guess for guess in guesses if guess is not None]
    if not found:
        raise InputError(f"{name} holds no rows.")
    best = max(found, key=lambda guess: guess[:3])
    check_width(len(best.header.cells), name)
    decimal = reading.decimal or _decimal(best)
    if best.known_names or not _is_data(best.header.cells, best.body):
        return Dialect(best.delimiter, best.quoted, _names(best), best.header.last_line, decimal)
    names = tuple(f"column {number}" for number in range(1, len(best.header.cells) + 1))
    by_position = all(re.fullmatch(r"column\d+", name_key(column)) for column in reading.expected)
    if best.header.last_line > 1 or not by_position:
        raise InputError(
            f"{name} seems to have no header: line {best.header.last_line} holds data. Add a first "
            "line that names the columns, or name them by position, as in --label 'column 5'."
        )
    return Dialect(best.delimiter, best.quoted, names, 0, decimal)


def _guess(head: bytes, delimiter: str, expected: set[str]) -> _Guess | None:
    single = delimiter == _NO_DELIMITER
    if not single and delimiter.encode() not in head:
        return None
    quoted = _is_quoted(head, delimiter)
    records = _records(without_padding(head, delimiter) if quoted else head, delimiter, quoted)
    if not records:
        return None
    widths = Counter(len(record.cells) for record in reversed(records))
    width = widths.most_common(1)[0][0]
    known, first = _named_row(records, width, expected)
    first = first if known else _first_full_row(records, width)
    body = [record.cells for record in records[first + 1 :]]
    even = sum(len(record.cells) == width for record in records[first:])
    is_table = not single and width > 1 and even >= 0.8 * len(body)
    if not single and len(records[first].cells) == 1:
        return None
    if delimiter == " " and known < 2 and not (is_table and _is_numeric(records[-1].cells)):
        return None
    return _Guess(known, is_table, even, delimiter, quoted, records[first], body)


def _is_quoted(head: bytes, delimiter: str) -> bool:
    """Tab-separated files and plain lines are often written with no quoting at all."""
    if delimiter not in ("\t", _NO_DELIMITER):
        return True
    quotes = Quotes(head + b'"' * Quotes(head, delimiter).ends_inside, delimiter)
    return quotes.first_fault() is None


def _records(head: bytes, delimiter: str, quoted: bool) -> list[_Record]:
    """The first rows that are not blank."""
    lines = (_LONG_RUN.sub(r"\1", line.decode()) for line in io.BytesIO(head))
    reader = csv.reader(lines, delimiter=delimiter, quotechar='"' if quoted else None)
    records, cells = [], 0
    try:
        for row in islice(filter(lambda row: "".join(row).strip(), reader), _SAMPLE_ROWS):
            records.append(_Record([cell.strip() for cell in row], reader.line_num))
            cells += len(row)
            if cells > _SAMPLE_CELLS and len(records) > 3:
                break
    except csv.Error:
        pass  # A cell too long for this module ends the sample; the real reader may still take it.
    return records


def _named_row(records: list[_Record], width: int, expected: set[str]) -> tuple[int, int]:
    """The most expected names in one row, and the row. A title may mention one of them too."""

    def rank(index: int) -> tuple[bool, int, int]:
        cells = records[index].cells
        known = len(expected & set(map(name_key, cells)))
        return (
            known > 0 and len(cells) >= width - 1,
            known,
            min(sum(map(bool, cells[1:])), width - 1),
        )

    first = max(range(min(len(records), _TITLE_ROWS)), key=rank)
    return rank(first)[1], first


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _first_full_row(records: list[_Record], width: int) -> int:
    """Titles are narrower than the table, or padded with empty cells."""
    rows = [record.cells for record in records]
    used = {at for row in rows if len(row) == width for at, cell in enumerate(row) if cell}
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        named = {at for at, cell in enumerate(row) if cell}
        if (len(row) >= width and len(named) > max(len(used) // 2, 2)) or named >= used - {0}:
            return index
        below = rows[index + 1 : index + 2]
        if (
            len(row) == width - 1 > 1
            and all(row)
            and below
            and any(map(_NUMBER.fullmatch, below[0]))
        ):
            return index
    return 0


def _is_data(header: list[str], body: list[list[str]]) -> bool:
    """Numbers can name columns, as wavelengths do, but only in order."""
    numbers = [float(cell.replace(",", ".")) for cell in header if _NUMBER.fullmatch(cell)]
    if not _is_numeric(header):
        return False
    below = [row for row in body if len(row) == len(header)]
    words = [at for at, cell in enumerate(header) if cell and not _NUMBER.fullmatch(cell)]
    if any(is_missing_word(header[at]) or header[at] in (row[at] for row in below) for at in words):
        return True
    rises = {second > first for first, second in pairwise(numbers)}
    return len(rises) != 1 or len(set(numbers)) < len(numbers) or _steps_vary(numbers)


def _steps_vary(numbers: list[float]) -> bool:
    """A short row of data may be in order by chance, but hardly in even steps too."""
    steps = [abs(second - first) for first, second in pairwise(numbers)]
    return len(numbers) < 8 and (
        (len(steps) < 2 and numbers != [0, 1]) or max(steps) > 1.01 * min(steps)
    )


def _names(guess: _Guess) -> tuple[str, ...]:
    """Rows have one cell more than the header if they end in a separator, or if R wrote them."""
    names = tuple(guess.header.cells)
    widths = {len(row) for row in guess.body}
    if widths == {len(names) + 1}:
        if not any(row[-1] for row in guess.body):
            return (*names, "")
        if guess.delimiter != "," and len({row[0] for row in guess.body}) == len(guess.body) > 2:
            return ("", *names)
    if widths == {len(names) - 1} and not names[-1]:
        return names[:-1]
    return names


def _decimal(guess: _Guess) -> str | None:
    cells = [cell for row in (guess.body or [guess.header.cells]) for cell in row if len(cell) < 40]
    if mark := decimal_mark(pa.array(cells, pa.string())):
        return mark
    commas = any("," in cell and _NUMBER.fullmatch(cell) for cell in cells)
    return "." if guess.delimiter == "," or (guess.delimiter != ";" and not commas) else None
