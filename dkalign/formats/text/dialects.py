"""Find the separator, the header row and the decimal mark from the start of a delimited file.

Arrow's reader finds none of these, and DuckDB's sniffer is misled by titles and spaces.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from dkalign.errors import InputError, option
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import BY_POSITION, name_key, numbered
from dkalign.formats.limits import check_width
from dkalign.formats.numbers import decimal_mark, is_missing_word
from dkalign.formats.text.quotes import Quotes, without_padding

_NONE = "\x1f"  # Stands for no separator.
_SPACES = (" +", "  +", " ")  # Patterns: columns that are aligned, or a space to a cell.
_SAMPLE_ROWS, _SAMPLE_CELLS, _TITLE_ROWS = 200, 5_000, 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"\d[.,]\d\d\d")
_LONG_RUN = re.compile(r'([^\t;|,"\r\n]{1000})[^\t;|,"\r\n]+')


class Dialect(NamedTuple):
    """`header_lines` counts the lines up to the first row of data."""

    separator: str
    quoted: bool
    names: tuple[str, ...] = ()
    header_lines: int = 0
    decimal: str | None = None

    @property
    def delimiter(self) -> str:
        """The one character between cells, once the data is `regular`."""
        return "\t" if self.separator == "  +" else self.separator[0]

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, quotechar='"' if self.quoted else None)

    def regular(self, data: bytes) -> bytes:
        if self.separator.endswith("+"):
            trimmed = b"\n".join(line.strip(b" \t") for line in data.splitlines())
            return re.sub(self.separator.encode(), self.delimiter.encode(), trimmed) + b"\n"
        return without_padding(data, self.separator) if self.quoted else data


class _Guess(NamedTuple):
    """The first three fields rank the guesses."""

    known_names: int
    is_table: bool
    even_rows: int
    dialect: Dialect
    body: list[list[str]]


def sniff(head: bytes, reading: Reading, name: str, separators: str = "\t;|,") -> Dialect:
    """The dialect of a file that begins with the whole lines `head`."""
    if "header" in reading.assumed and _has_header(head, reading, name, separators):
        reading = replace(reading, header=True)
    best = _best_guess(head, reading, name, separators)
    first, line = list(best.dialect.names), best.dialect.header_lines
    check_width(len(first), name)
    dialect = best.dialect._replace(decimal=_decimal(best, reading))
    if reading.header and (best.known_names or not _is_data(first, best.body)):
        return dialect._replace(names=_names(best))
    by_position = all(BY_POSITION.fullmatch(name_key(column)) for column in reading.expected)
    if reading.header and (line > 1 or not by_position or not _is_numeric(first)):
        raise InputError(
            f"{name} seems to have no header: line {line} holds data. Add a first line that names "
            f"the columns, or pass {option('header', False)}. They are then named by position, as "
            f"in {option('label', 'column 5')}."
        )
    return dialect._replace(names=numbered(len(first)), header_lines=0)


def _best_guess(head: bytes, reading: Reading, name: str, separators: str) -> _Guess:
    expected = {name_key(column) for column in (*reading.expected, "label")} - {""}
    guesses = [_guess(head, each, expected, reading.header) for each in separators]
    if not any(guess and guess.is_table for guess in guesses):
        guesses += [_guess(head, each, expected, reading.header) for each in _SPACES]
    if not any(guess and guess.is_table and guess.known_names for guess in guesses):
        guesses.append(_guess(head, _NONE, expected, reading.header))
    if (best := max(filter(None, guesses), key=lambda guess: guess[:3], default=None)) is None:
        raise InputError(f"{name} holds no rows.")
    return best


def _has_header(head: bytes, reading: Reading, name: str, separators: str) -> bool:
    """Beyond doubt: a line has the columns' names or, if they have none, words above numbers."""
    best = _best_guess(head, replace(reading, header=True), name, separators)
    names, expected = best.dialect.names, set(map(name_key, reading.expected))
    if expected.intersection(map(name_key, names)):
        return True
    words = not any(_NUMBER.fullmatch(cell) or is_missing_word(cell) for cell in names[1:])
    unnamed = not any(map(BY_POSITION.fullmatch, expected))
    return unnamed and words and not _is_data(list(names), best.body)


def _guess(head: bytes, separator: str, expected: set[str], header: bool) -> _Guess | None:
    if separator != _NONE and separator.rstrip("+").encode() not in head:
        return None
    dialect = Dialect(separator, _is_quoted(head, separator))
    lines, rows = _rows(dialect.regular(head), dialect)
    if not rows:
        return None
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    known, first = _named_row(rows, width, expected) if header else (0, 0)
    first = first if known or not header else _first_full_row(rows, width)
    body, even = rows[first + 1 :], sum(len(row) == width for row in rows[first:])
    is_table = width > 1 and even >= 0.8 * len(body)
    if separator != _NONE and len(rows[first]) == 1:
        return None
    if separator in _SPACES and known < 2:  # Prose has spaces too.
        aligned = even == len(rows) - first > 2 and (separator == "  +" or _numeric_columns(body))
        if not (is_table and (aligned or _is_numeric(rows[-1]))):
            return None
    dialect = dialect._replace(names=tuple(rows[first]), header_lines=lines[first])
    return _Guess(known, is_table, even, dialect, body)


def _is_quoted(head: bytes, separator: str) -> bool:
    """Tab-separated files and plain lines are often written with no quoting at all."""
    if separator not in ("\t", _NONE) or b'"' not in head:
        return True
    return (
        Quotes(head + b'"' * Quotes(head, separator).ends_inside, separator).first_fault() is None
    )


def _rows(head: bytes, dialect: Dialect) -> tuple[list[int], list[list[str]]]:
    """The first rows that are not blank, and the line on which each ends."""
    text = (line.decode() for line in io.BytesIO(head))
    short = (_LONG_RUN.sub(r"\1", line) if len(line) > 2**16 else line for line in text)
    reader = dialect.reader(short)
    lines, rows = [], []
    with suppress(csv.Error):  # A cell too long for this module; Arrow may still take it.
        for row in islice(filter(lambda row: "".join(row).strip(), reader), _SAMPLE_ROWS):
            lines.append(reader.line_num)
            rows.append([cell.strip() for cell in row])
            if len(rows) > 8 and len(rows) * len(row) > _SAMPLE_CELLS:
                break
    return lines, rows


def _named_row(rows: list[list[str]], width: int, expected: set[str]) -> tuple[int, int]:
    """The most expected names in one row, and the row. A title may mention one of them too."""
    best = (False, 0, 0, 0)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        known = len(expected & {name_key(cell) for cell in row if len(cell) < 200})
        filled = min(sum(map(bool, row[1:])), width - 1)
        best = max(best, (known > 0 and len(row) >= width - 1, known, filled, -index))
        if best[0] and (2 * known > width or known + 1 >= len(expected) > 2):
            break
    return best[1], -best[3]


def _first_full_row(rows: list[list[str]], width: int) -> int:
    """Titles are narrower than the table, or padded with empty cells."""
    used = {at for row in rows if len(row) == width for at, cell in enumerate(row) if cell}
    for index, (row, below) in enumerate(pairwise([*rows[:_TITLE_ROWS], []])):
        named = {at for at, cell in enumerate(row) if cell}
        if (len(row) >= width and len(named) > max(len(used) // 2, 2)) or named >= used - {0}:
            return index
        if len(row) == width - 1 > 1 and all(row) and any(map(_NUMBER.fullmatch, below)):
            return index
    return 0


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _numeric_columns(body: list[list[str]]) -> list[int]:
    return [
        at
        for at, cells in enumerate(zip(*body, strict=False))
        if all(map(_NUMBER.fullmatch, cells))
    ]


def _is_data(header: list[str], body: list[list[str]]) -> bool:
    """Whether the first row is like the others. Numbers can name columns, but only in order."""
    below = [row for row in body if len(row) == len(header) and row != header]
    words = [at for at, cell in enumerate(header) if cell and not _NUMBER.fullmatch(cell)]
    if not _is_numeric(header):
        if any(not is_missing_word(header[at]) for at in set(words) & set(_numeric_columns(below))):
            return False
        recurs = any(cell and cell in (row[at] for row in below) for at, cell in enumerate(header))
        return recurs or any(_NUMBER.fullmatch(cell) and not cell.isdecimal() for cell in header)
    if any(is_missing_word(header[at]) or header[at] in (row[at] for row in below) for at in words):
        return True
    numbers = [float(cell.replace(",", ".")) for cell in header if _NUMBER.fullmatch(cell)]
    steps = [second - first for first, second in pairwise(numbers)]
    if not steps or min(steps) * max(steps) <= 0:
        return True
    sizes = list(map(abs, steps))  # A short row may be in order by chance, but hardly evenly too.
    return len(numbers) < 8 and (
        (not steps[1:] and numbers != [0, 1]) or max(sizes) > 1.01 * min(sizes)
    )


def _names(guess: _Guess) -> tuple[str, ...]:
    """Rows have one cell more than the header if they end in a separator, or if R wrote them."""
    names, body = guess.dialect.names, guess.body
    widths = set(map(len, body))
    if widths == {len(names) + 1}:
        if not any(row[-1] for row in body):
            return (*names, "")
        if guess.dialect.separator != "," and len({row[0] for row in body}) == len(body) > 2:
            return ("", *names)
    return names[:-1] if widths == {len(names) - 1} and not names[-1] else names


def _decimal(guess: _Guess, reading: Reading) -> str | None:
    cells = list(islice(chain(*guess.body or [list(guess.dialect.names)]), _SAMPLE_CELLS))
    with_comma, separator = [cell for cell in cells if "," in cell], guess.dialect.separator
    if separator == ",":
        return reading.decimal_for(decimal_mark(cells) if with_comma else ".") or "."
    shown = decimal_mark(cells)
    if not shown and "decimal" in reading.assumed and not any(map(_EITHER_WAY.search, cells)):
        return None if separator == ";" else reading.decimal  # Later rows may yet show it.
    unclear = separator == ";" or any(map(_NUMBER.fullmatch, with_comma))
    return reading.decimal_for(shown) or (None if unclear else ".")
