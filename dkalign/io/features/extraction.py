"""The one pass that parses an input, and the joining of its parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dkalign.errors import InputError, warn
from dkalign.io.features.batch_features import (
    Part,
    sheet_part,
    sparse_part,
    too_many_levels,
    with_classes,
    with_quantities,
)
from dkalign.io.features.extracted import Parsed
from dkalign.io.features.labels import (
    check_classes,
    is_gap,
    typed_classes,
    usual_spellings,
    warn_of_lone_classes,
)
from dkalign.io.features.roles import Columns
from dkalign.io.formats.batches import Piece
from dkalign.io.formats.column_names import listed
from dkalign.io.formats.limits import MAX_LEVELS
from dkalign.io.formats.numbers import CellError
from dkalign.io.formats.text.lines import Lines
from dkalign.io.formats.text.svmlight import read_svmlight
from dkalign.io.storage.row_sources import Converted, Data, SparseRows, joined
from dkalign.io.storage.workspace import Workspace
from dkalign.linalg.arrays import Array


@dataclass(frozen=True)
class _Progress:
    """Parts up to the first bad cell, whose row can be numbered only once they are all counted."""

    parts: list[Part] = field(default_factory=list)
    totals: Any = 0
    notes: set[str] = field(default_factory=set)
    fault: tuple[str, int, str] | None = None

    def __add__(self, later: _Progress) -> _Progress:
        if self.fault:
            return self
        totals, notes = self.totals + later.totals, self.notes | later.notes
        return _Progress(self.parts + later.parts, totals, notes, later.fault)


def parse_tables(
    name: str, pieces: Sequence[Piece], columns: Columns, regression: bool, space: Workspace
) -> Parsed:
    def parts(piece: Piece, notes: set[str]) -> Iterator[tuple[Part, Array]]:
        for sheet in piece.sheets(notes):
            yield sheet_part(sheet, piece.name, columns, regression)

    done = _parse(name, parts, pieces, space)
    if columns.text:
        parsed = Parsed(name, "text", _sparse_values(done.parts, space))
        if len(parsed) and not any(part.arrays["data"].shape[0] for part in done.parts):
            warn(f"{name}: there are no words in {listed(columns.text)}.")
    else:
        levels = _all_levels(name, done.parts, columns)
        parsed = Parsed(name, "table", _table_values(done.parts, levels, space), levels=levels)
    ids = _ids(done.parts, space) if columns.id is not None else None
    parsed = replace(parsed, columns=columns, totals=done.totals, ids=ids)
    if columns.label is None:
        return parsed
    return _with_labels(parsed, done.parts, regression, f"{name}: {columns.label!r}", space)


def parse_svmlight(
    name: str, pieces: Sequence[Lines], labelled: bool, regression: bool, space: Workspace
) -> Parsed:
    def parts(lines: Lines, notes: set[str]) -> Iterator[tuple[Part, int]]:
        rows, labels = read_svmlight(lines, notes)
        part = sparse_part(lines.name, rows)
        if labelled and regression:
            part = with_quantities(part, labels)
        elif labelled:
            part = with_classes(part, pa.array(labels), "the label")
        yield part, 0

    done = _parse(name, parts, pieces, space)
    parsed = Parsed(name, "svmlight", _sparse_values(done.parts, space))
    place = f"{name}: the label"
    return _with_labels(parsed, done.parts, regression, place, space) if labelled else parsed


def _parse(
    name: str, parts: Callable[..., Iterable[Any]], pieces: Sequence[Any], space: Workspace
) -> _Progress:
    done = space.reduce("parsing", partial(_parse_piece, parts, space), _Progress.__add__, pieces)
    if done.fault:
        file, row, reason = done.fault
        raise InputError(f"{_place(done.parts, file, row)}: {reason}.")
    for note in sorted(done.notes):
        warn(f"{name}: {note}.")
    return done


def _parse_piece(parts: Callable[..., Iterable[Any]], space: Workspace, piece: Any) -> _Progress:
    done, notes = _Progress(), set[str]()
    try:
        for part, totals in parts(piece, notes):
            done += _Progress([part.stored_in(space.folder) if space.parallel else part], totals)
    except CellError as error:
        return replace(done, fault=(piece.name, error.row, error.reason))
    return replace(done, notes=notes)


def _place(earlier: Sequence[Part], file: str, row: int) -> str:
    before = sum(part.shape[0] for part in earlier if part.file == file)
    return f"{file}, data row {before + row + 1:,}"


def _joined(
    sources: list[Any], parts: list[Part], space: Workspace, *tail: int, **layout: Any
) -> Data:
    lengths = [part.shape[0] for part in parts]
    kept = [index for index, length in enumerate(lengths) if length] or [0]
    sources, lengths = [sources[index] for index in kept], [lengths[index] for index in kept]
    return joined(sources, lengths, space.parallel and any(lengths), tail, **layout)


def _sparse_values(parts: list[Part], space: Workspace) -> Data:
    width, dtype = max(part.shape[1] for part in parts), parts[0].arrays["data"].dtype
    sources = [
        SparseRows(part.arrays["data"], part.arrays["indices"], part.arrays["indptr"], width)
        for part in parts
    ]
    entries = sum(source.data.shape[0] for source in sources)
    row_bytes = 4 + (4 + dtype.itemsize) * entries / max(sum(part.shape[0] for part in parts), 1)
    return _joined(sources, parts, space, width, dtype=dtype, kind="sparse", row_bytes=row_bytes)


def _all_levels(name: str, parts: list[Part], columns: Columns) -> tuple[tuple[str, ...], ...]:
    levels = []
    for index, column in enumerate(columns.categorical):
        levels.append(tuple(sorted({level for part in parts for level in part.levels[index]})))
        if len(levels[-1]) > MAX_LEVELS:
            raise InputError(f"{name}: {too_many_levels(column)}.")
    return tuple(levels)


def _table_values(parts: list[Part], levels: Sequence[Sequence[str]], space: Workspace) -> Data:
    dtype = np.result_type(*{part.arrays["values"].dtype for part in parts})
    positions = [{level: at for at, level in enumerate(names)} for names in levels]
    sources = []
    for part in parts:
        pairs = zip(positions, part.levels, strict=True)
        codes = [np.array([position[name] for name in names], int) for position, names in pairs]
        sources.append(Converted(part.arrays["values"], partial(_recoded, codes, dtype)))
    return _joined(sources, parts, space, parts[0].shape[1], dtype=dtype)


def _recoded(codes: list[Array], dtype: Any, block: Array) -> Array:
    block = block.astype(dtype, copy=bool(codes))
    for column, new in enumerate(codes, start=block.shape[1] - len(codes)):
        block[:, column] = new[block[:, column].astype(int)]
    return block


def _ids(parts: list[Part], space: Workspace) -> Data:
    sources = [part.arrays["ids"] for part in parts]
    if all(source.dtype != object for source in sources):
        return _joined(sources, parts, space, dtype=np.int64)
    sources = [ids if ids.dtype == object else Converted(ids, _as_text) for ids in sources]
    return _joined(sources, parts, space, dtype=object, kind="object")


def _as_text(ids: Array) -> Array:
    return ids.astype(str).astype(object)


def _with_labels(
    parsed: Parsed, parts: list[Part], regression: bool, place: str, space: Workspace
) -> Parsed:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update({name: seen.rows for name, seen in part.classes.items()})
    names, spelled = sorted(counts), usual_spellings(counts, place)
    values = typed_classes([spelled[name] for name in names])
    sources = [part.arrays["labels"] for part in parts]
    gaps = {name for name, gap in zip(names, is_gap(values), strict=True) if gap}
    unlabelled = _first_place_of(gaps, parts)
    if regression:
        labels = _joined(sources, parts, space, dtype=np.float64)
        return replace(parsed, labels=labels, unlabelled=unlabelled)
    check_classes(names, len(parsed), place)
    warn_of_lone_classes(values, [counts[name] for name in names], place)
    position = {name: at for at, name in enumerate(names)}
    sources = [
        Converted(source, partial(np.take, values[[position[name] for name in part.classes]]))
        for source, part in zip(sources, parts, strict=True)
    ]
    labels = _joined(sources, parts, space, dtype=values.dtype)
    classes = tuple(np.unique(values[~is_gap(values)]).tolist())
    return replace(parsed, labels=labels, classes=classes, unlabelled=unlabelled)


def _first_place_of(classes: set[str], parts: list[Part]) -> str | None:
    for index, part in enumerate(parts):
        if rows := [part.classes[name].first_row for name in classes & set(part.classes)]:
            return _place(parts[:index], part.file, min(rows))
    return None
