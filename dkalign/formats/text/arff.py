"""Weka's ARFF, dense or sparse, through liac-arff. A file is read whole.

The library lacks dates, weighted rows, tabs and comments after a line, so it gets plainer lines.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError, option
from dkalign.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request
from dkalign.formats.column_names import name_key
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File, optional
from dkalign.formats.limits import check_width
from dkalign.formats.text.decoding import encodings_of
from dkalign.formats.text.lines import Lines
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import Workspace, is_small

WEIGHT_COLUMN = "instance_weight"
"""The rows' own weights. The column exists only if it is asked for, so it is never a feature."""

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_SEPARATOR = re.compile(rf"(?<![^\s,])({_QUOTED})(?![^\s,])|\s*,\s*|\s+")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}$|(\w*))")
_WEIGHT = re.compile(r"(?<=.)\{\s*([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)\s*\}$")
_TYPES = {"integer": "numeric", "date": "string"}  # It would cut an "integer" 1.5 down to 1.
_EXPANSION = 20  # Python's objects, against the text that they came from.
_CELL_BYTES = 32


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    if space.folder:
        largest = max(listing.files, key=lambda file: file.size)
        Plan.current().require_task(_EXPANSION * largest.size, largest.name, "Export it as CSV")
    return [Piece(f.size + OPENING_BYTES, partial(_read, f, reading)) for f in listing.files]


def _read(file: File, reading: Reading, request: Request) -> Iterator[Cells]:
    text = Lines(file, encodings_of(reading)).read(request.notes).decode()
    lines, titles, weights = _plainer(typed := text.split("\n"))
    check_width(len(titles), file.name)
    if not is_small(size := _CELL_BYTES * len(titles) * len(weights)):
        Plan.current().require_client(size, file.name, "Export it as svmlight or CSV")
    content = _parsed(lines, typed, file)
    as_rows = ["@attribute name string", "@data", *titles]  # For the library to unquote.
    names = [name for (name,) in _parsed(as_rows, as_rows, file)["data"]]
    columns = [
        _column([row[at] for row in content["data"]], kind)
        for at, (_, kind) in enumerate(content["attributes"])
    ]
    table, key = pa.table(columns, names=names), name_key(WEIGHT_COLUMN)
    if key in request.wanted and key not in map(name_key, names):
        table = table.append_column(WEIGHT_COLUMN, pa.array(weights, pa.float64()))
    elif set(weights) - {1}:
        advice = f"a source takes {option('weight', WEIGHT_COLUMN)}"
        request.notes.add(f"left out its rows' weights; {advice}")
    yield Cells(table, file.name)


def _plainer(typed: list[str]) -> tuple[list[str], list[str], list[float]]:
    """A line for each line; and, taken out of them, the attributes' names and the rows' weights."""
    titles: list[str] = []
    lines, weights, in_data = [], [], False
    for line in typed:
        line = (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()
        if in_data and line:
            weight = _WEIGHT.search(line) if line.endswith("}") else None
            weights.append(float(weight[1]) if weight else 1)
            line = line[: weight.start()].rstrip(", \t") if weight else line
            line = line if line.startswith("{") else _with_commas(line)
        elif found := _ATTRIBUTE.match(line):
            title, values, kind = found.groups("")
            kind = _TYPES.get(kind.lower(), kind) if not values else f"{{{_with_commas(values)}}}"
            line = f"@attribute {len(titles)} {kind}"
            titles.append(title)
        elif line.lower().startswith("@data"):
            in_data = True
        else:
            line = ""
        lines.append(line)
    return lines, titles, weights


def _with_commas(values: str) -> str:
    if " " not in values and "\t" not in values:
        return values
    return _SEPARATOR.sub(lambda found: found[1] or ",", values.strip())


def _parsed(lines: list[str], typed: list[str], file: File) -> dict[str, Any]:
    arff = optional("arff", "arff", file)
    with refusing_damage(file.name, "ARFF"):
        try:
            return dict(arff.load(["@relation r", *lines]))
        except arff.ArffException as error:
            fault = re.sub("(?=[A-Z])", " ", type(error).__name__).lower()
            number = error.line - 1  # Its own message fails on a line that holds a per cent sign.
            raise InputError(
                f"{file.name} is truncated or unreadable ARFF. Line {number:,} has a{fault}: "
                f"{typed[number - 1][:60]!r}."
            ) from None


def _column(cells: list[Any], kind: str | list[str]) -> pa.Array:
    if kind in ("NUMERIC", "REAL"):
        return pa.array(cells, pa.float64(), from_pandas=True)
    text = pa.array(cells, pa.string())
    return text if kind == "STRING" else text.dictionary_encode()
