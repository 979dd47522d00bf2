"""Weka's ARFF, dense or sparse, by the rules of Weka's tokenizer. A file is read whole.

SciPy's reader and liac-arff each refuse much that Weka writes, such as weighted rows.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.io.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request
from dkalign.io.formats.column_names import name_key
from dkalign.io.formats.discovery import Listing
from dkalign.io.formats.files import File
from dkalign.io.formats.limits import check_width
from dkalign.io.formats.text.lines import Lines
from dkalign.io.storage.workspace import Workspace, is_small

WEIGHT_COLUMN = "instance_weight"
"""The rows' own weights. The column exists only if it is asked for, so it is never a feature."""

_TOKEN = re.compile(
    r"""(?x) '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+"
    | [^\0-\ ,%'"{}]++                      # A word. Commas count as spaces.
    | (?<=,)(?=[\0-\ ]*+(?:,|$)) | ^(?=,)   # An empty cell, which other programs write.
    | %.* | [{}'"]"""
)
_NEEDS_TOKENS = re.compile(r"""[\0- %'"{}]""")
_KEYWORD = re.compile(r"(?i)@(attribute|data)\b")
_NUMERIC = re.compile(r"(?i)(numeric|real|integer)(\[.*)?")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_EXPANSION = 20  # Python's objects, against the text that they came from.
_CELL_BYTES = 32


class _Attribute(NamedTuple):
    name: str
    numeric: bool = False
    values: tuple[str, ...] | None = None

    @property
    def zero(self) -> str | None:
        """What a sparse row means by leaving it out."""
        return "0" if self.numeric else self.values[0] if self.values else None


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    if space.folder:
        largest = max(listing.files, key=lambda file: file.size)
        Plan.current().require_task(_EXPANSION * largest.size, largest.name, "Export it as CSV")
    return [Piece(f.size + OPENING_BYTES, partial(_read, f, reading)) for f in listing.files]


def _read(file: File, reading: Reading, request: Request) -> Iterator[Cells]:
    text = Lines(file, reading.encoding).read(request.notes).decode()
    lines = enumerate((line.strip(" \t\r") for line in text.split("\n")), start=1)
    attributes = _header(lines, file)
    if not is_small(size := _CELL_BYTES * len(attributes) * text.count("\n")):
        Plan.current().require_client(size, file.name, "Export it as svmlight or CSV")
    zeros, rows, numbers = [each.zero for each in attributes], [], []
    for number, line in lines:
        try:
            if row := _row(line, zeros):
                rows.append(row)
                numbers.append(number)
        except ValueError as error:
            raise _fault(file, number, error) from None
    names = [each.name for each in attributes]
    key = name_key(WEIGHT_COLUMN)
    if key in request.wanted and key not in map(name_key, names):
        attributes.append(_Attribute(WEIGHT_COLUMN, numeric=True))
    elif any(row[-1] not in ("1", "1.0") for row in rows):
        request.notes.add(f"left out its rows' weights; a source takes --weight {WEIGHT_COLUMN}")
    cells = np.array(rows, object).reshape(len(rows), len(zeros) + 1)
    columns = [_column(each, cells[:, at], numbers, file) for at, each in enumerate(attributes)]
    yield Cells(pa.table(columns, names=[each.name for each in attributes]), file.name)


def _header(lines: Iterator[tuple[int, str]], file: File) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if (keyword := _KEYWORD.match(line)) is None:
            continue
        if keyword[1].lower() == "data" and attributes:
            check_width(len(attributes), file.name)
            return attributes
        try:
            attributes.append(_attribute([token for token in _tokens(line) if token]))
        except ValueError as error:
            raise _fault(file, number, error) from None
    raise InputError(f"{file.name} is truncated or is not ARFF: it has no line @data.")


def _attribute(tokens: list[str]) -> _Attribute:
    match tokens:
        case [_, name, "{", *values, "}"]:
            return _Attribute(_unquoted(name), values=tuple(map(_unquoted, values)))
        case [_, name, kind, *_] if _NUMERIC.fullmatch(kind):
            return _Attribute(_unquoted(name), numeric=True)
        case [_, name, kind, *_] if kind.lower() in ("string", "date"):
            return _Attribute(_unquoted(name))
        case [_, name, kind] if kind.lower() == "relational":
            raise ValueError(f"{name} is relational. Flatten it with MultiInstanceToPropositional")
    raise ValueError("expected @attribute, a name, and numeric, string, date or {values}")


def _row(line: str, zeros: list[str | None]) -> list[str | None]:
    """A cell for each attribute, then the weight. Nothing for a blank line or a comment."""
    tokens, weight = _tokens(line) if _NEEDS_TOKENS.search(line) else line.split(","), "1"
    if not line or not tokens:
        return []
    filled = [token for token in tokens if token]
    if len(filled) > 3 and (filled[-3], filled[-1]) == ("{", "}"):
        weight, filled, tokens = filled[-2], filled[:-3], tokens[: -3 - tokens[::-1].index("}")]
    if filled[:1] == ["{"]:
        return [*_sparse_row(filled, zeros), weight]
    tokens = filled if len(filled) >= len(zeros) else tokens
    if len(tokens) != len(zeros) or "{" in tokens or "}" in tokens:
        raise ValueError(f"it has {len(tokens)} values for {len(zeros)} attributes")
    return [*map(_value, tokens), weight]


def _sparse_row(tokens: list[str], zeros: list[str | None]) -> list[str | None]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row must be {index value, index value, ...}")
    row, last = zeros.copy(), -1
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(row) or int(index) == last:
            raise ValueError(f"{index[:40]!r} is repeated, or is no index from 0 to {len(row) - 1}")
        row[last := int(index)] = _value(token)
    return row


def _tokens(line: str) -> list[str]:
    """With their quotes, so that '?' and '{' stay values."""
    tokens = _TOKEN.findall(line)
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote is not closed")
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _value(token: str) -> str | None:
    return None if token in ("?", "") else _unquoted(token)


def _unquoted(token: str) -> str:
    return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "'\"" else token


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)


def _column(attribute: _Attribute, cells: np.ndarray, numbers: list[int], file: File) -> pa.Array:
    if attribute.numeric:
        try:
            return pa.array(cells.astype(np.float64), from_pandas=True)
        except ValueError:
            at = next(at for at, cell in enumerate(cells) if not _is_number(cell))
            reason = f"{cells[at][:40]!r} in {attribute.name!r} is not a number"
            raise _fault(file, numbers[at], reason) from None
    if attribute.values is None:
        return pa.array(cells, pa.string())
    declared = {None, *attribute.values}
    for at in (at for at, cell in enumerate(cells) if cell not in declared):
        reason = f"{cells[at][:40]!r} is not among the values declared for {attribute.name!r}"
        raise _fault(file, numbers[at], reason)
    return pa.array(cells, pa.string()).dictionary_encode()


def _is_number(cell: str | None) -> bool:
    try:
        float(0 if cell is None else cell)
    except ValueError:
        return False
    return True


def _fault(file: File, number: int, reason: object) -> InputError:
    return InputError(f"{file.name} is truncated or unreadable ARFF, in line {number:,}: {reason}.")
