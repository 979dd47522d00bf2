"""JSON Lines, and small JSON arrays of objects.

Python's parser is used because Arrow's retypes values: it rounds long ids, turns some strings into
timestamps, and refuses a key that is a number in one row and a string in the next.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from dkalign.errors import InputError
from dkalign.io.formats.batches import Sheet, check_width
from dkalign.io.formats.column_names import name_key
from dkalign.io.formats.tables.parquet import flattened
from dkalign.io.formats.text.lines import Lines

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


@dataclass(frozen=True)
class Objects:
    lines: Lines

    @property
    def name(self) -> str:
        return self.lines.name

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        columns = _columns(self._objects(self.lines.read(notes).decode()), "", self.name)
        table = pa.table([column for _, column in columns], names=[name for name, _ in columns])
        yield Sheet(flattened(table, self.name), keyed=True)

    def _objects(self, text: str) -> list[dict[str, Any]]:
        objects, position = [], _skip_space(text, 0)
        try:
            while position < len(text):
                value, end = _DECODER.raw_decode(text, position)
                items = value if isinstance(value, list) else [value]
                if not all(isinstance(item, dict) for item in items):
                    raise json.JSONDecodeError('Expecting an object, {"name": ...}', text, position)
                objects += items
                position = _skip_space(text, end)
        except (json.JSONDecodeError, RecursionError) as error:
            before = text[: getattr(error, "pos", position)].encode()
            reason = getattr(error, "msg", "Nested too deeply").removesuffix(" at")
            raise InputError(
                f"{self.lines.place(before, len(before))}: {reason}. The file must hold one whole "
                "JSON object a line; it may be truncated."
            ) from None
        return objects


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position] in " \t\r\n\ufeff":
        position += 1
    return position


def _columns(rows: list[dict[str, Any]], prefix: str, name: str) -> list[tuple[str, pa.Array]]:
    keys = dict.fromkeys(chain.from_iterable(rows))
    check_width(len(keys), name)
    columns = []
    for key, values in _values_by_key(rows, keys).items():
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            columns += _columns([value or {} for value in values], f"{prefix}{key}.", name)
        else:
            columns.append((_valid(prefix + key), _cells(values, kinds)))
    return columns


def _values_by_key(rows: list[dict[str, Any]], keys: Iterable[str]) -> dict[str, list[Any]]:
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
        return pa.array([_as_text(value) for value in values], pa.string())


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    return _valid(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, as in a message that was cut inside an emoji."""
    return text.encode(errors="replace").decode()
