"""JSON Lines, and small JSON arrays of objects.

Python's parser is used because Arrow's retypes values: it rounds long ids, turns some strings into
timestamps, and refuses a key that is a number in one row and a string in the next.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.formats.batches import Cells, Piece, Reading, Request
from dkalign.formats.column_names import name_key
from dkalign.formats.discovery import Listing
from dkalign.formats.limits import check_width
from dkalign.formats.tables.frames import table_cells
from dkalign.formats.text.lines import Lines, lines_of
from dkalign.storage.workspace import Workspace

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_CONTENT = re.compile(r"[^\s\ufeff]")
_EXPANSION = 12  # Python's objects, against the text that they came from.
_RARE = 100  # Among more keys than this, one that is in fewer rows than one in this is no column.


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    cuts = []
    for lines in lines_of(listing.files, reading, space):
        if lines.stop and lines.file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
            what = f"{lines.file.name}, which is one JSON array,"
            Plan.current().require_task(_EXPANSION * lines.stop, what, "Write one object a line")
            lines = replace(lines, stop=None)
        cuts += lines.cut(space.piece_bytes)
    return [Piece(cut.size, partial(_read, cut)) for cut in cuts]


def _read(lines: Lines, request: Request) -> Iterator[Cells]:
    text, name = lines.read(request.notes).decode(), lines.file.name
    rows, end = [], 0
    try:
        while content := _CONTENT.search(text, end):
            value, end = _DECODER.raw_decode(text, content.start())
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, dict) for item in items):
                raise json.JSONDecodeError('Expecting an object, {"a": 1}', text, content.start())
            rows += items
    except (json.JSONDecodeError, RecursionError) as error:
        reason = getattr(error, "msg", "Nested too deeply").removesuffix(" at")
        raise InputError(
            f"{lines.place(text[: getattr(error, 'pos', end)].encode())}: {reason}. The file must "
            "hold one JSON object a line, or one array of them; it may be truncated."
        ) from None
    columns = dict(_columns(rows, "", name, request))
    table = pa.table(columns or {"Unnamed: 1": pa.nulls(len(rows))})
    yield table_cells(table, name)._replace(keyed=True)


def _columns(
    rows: list[Any], prefix: str, name: str, request: Request
) -> Iterator[tuple[str, Any]]:
    counts = Counter(chain.from_iterable(rows))
    keys = list(counts)
    if len(keys) > _RARE and _RARE * min(counts.values()) < len(rows):
        stems = {
            want[: cut.start()] for want in request.wanted for cut in re.finditer(r"[.[]|$", want)
        }
        keys = [k for k in keys if _RARE * counts[k] >= len(rows) or name_key(prefix + k) in stems]
        if len(keys) < len(counts):
            request.notes.add(f"left out keys {prefix}* that fewer than 1 in {_RARE} rows have")
    check_width(len(keys), name)
    for key, values in _values_by_key(rows, keys).items():
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            yield from _columns([value or {} for value in values], f"{prefix}{key}.", name, request)
        else:
            yield _as_text(prefix + key), _cells(values, kinds)


def _values_by_key(rows: list[dict[str, Any]], keys: list[str]) -> dict[str, list[Any]]:
    """Spellings of one name are one column, unless some row holds both."""
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for key in keys:
        values, first = [row.get(key) for row in rows], spellings.setdefault(name_key(key), key)
        if first == key or any(first in row and key in row for row in rows):
            columns[key] = values
        else:
            pairs = zip(columns[first], values, strict=True)
            columns[first] = [old if new is None else new for old, new in pairs]
    return columns


def _cells(values: list[Any], kinds: set[type]) -> pa.Array:
    try:
        if kinds == {list}:
            return pa.array(values, pa.list_(pa.string())).cast(pa.list_(pa.float64()))
        return pa.array(values, pa.string())
    except (pa.ArrowException, UnicodeError):
        return pa.array([value if value is None else _as_text(value) for value in values], "utf8")


def _as_text(value: Any) -> str:
    """JSON can spell half of a surrogate pair, as in a message that was cut inside an emoji."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()
