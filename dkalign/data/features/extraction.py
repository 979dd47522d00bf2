"""The one pass over an input's batches, and the joining of what they gave."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import add, attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dkalign.blocks.scratch import TemporaryFolder
from dkalign.data.dask_frames import Partitions
from dkalign.data.encoders.encoding import check_workers, embeddings_of
from dkalign.data.features import labels
from dkalign.data.features.batch_features import BatchTally, tally_of
from dkalign.data.features.categories import key_of
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.roles import Columns
from dkalign.data.features.row_names import NAMING_ROLES
from dkalign.errors import InputError, warn
from dkalign.formats.batches import Cells, Piece, Request, runs
from dkalign.formats.column_names import listed, name_key
from dkalign.formats.numbers import CellError
from dkalign.formats.opening import Tables
from dkalign.formats.tables.frames import frame_cells
from dkalign.linalg.arrays import Array, Block, with_width
from dkalign.storage.row_sources import Converted, RowData, joined, mapped

# Features may take about so many times the bytes that decide whether a file is small.
_TERMS_GROWTH, _EMBEDDINGS_GROWTH = 4, 32
_PICTURE_BYTES = 4096


def extract_tables(tables: Tables, columns: Columns, wanted: Wanted) -> Extracted:
    """Read `columns`; of its label and id, only what is `wanted`."""
    name, space = tables.name, tables.space
    if wanted.useful_terms and columns.text:
        from dkalign.data.features.term_trial import with_useful_terms

        columns = with_useful_terms(tables, columns, wanted.options.regression)
    read = replace(columns, label=columns.label if wanted.labels else None)
    read = replace(read, id=columns.id if wanted.ids else None)
    tasks = list(runs(tables.pieces, attrgetter("size"), space.piece_bytes))
    growth = _EMBEDDINGS_GROWTH if columns.encoder else _TERMS_GROWTH if columns.terms else 0
    folder = tables.folder_for(0 if columns.pictures else growth * tables.size)
    if columns.encoder:
        check_workers(columns.encoder)
    again = space if isinstance(space, Partitions) and folder is None else None
    regression, kept = wanted.options.regression, _Nowhere("") if again else folder
    parse = partial(_tally, read, regression, space.piece_bytes, kept)
    tally = space.reduce("parsing", parse, add, tasks)
    if tally.fault:
        raise InputError(f"{tally.place(tally.fault[0])}: {tally.fault[1]}.")
    for note in sorted(tally.notes):
        warn(f"{name}: {note}.")
    reparse = partial(_parsed_again, again, read, regression) if again else None
    member = partial(_member, tally, reparse)
    found = Extracted(name, "table", np.empty((0, 0)), columns=columns, totals=tally.totals)
    if isinstance(space, Partitions):
        found = replace(found, partitions=tally.lengths)
    if "matrix" in tally.parts[0]:
        kind: Any = "text" if columns.text else "svmlight"
        found = replace(found, kind=kind, values=member("matrix"))
        if columns.text:
            found = _with_text(found, tally, member("values"))
    elif columns.pictures:
        found = replace(found, kind="pictures", values=member("documents"))
        folder = tables.folder_for(len(found) * _PICTURE_BYTES)
    elif columns.features:
        found = _with_table(found, tally, member("values"))
    if columns.encoder:
        size = None if columns.pictures else tally.text_bytes
        embed = partial(embeddings_of, columns.encoder, member("documents"), size, folder)
        found = replace(found, embed=embed)
    ids, weights, keys = map(member, ("ids", "weights", "labels"))
    names = {role: member(role) for role in NAMING_ROLES if role in tally.parts[0]}
    found = replace(found, ids=ids, weights=weights, labels=keys, names=names)
    found = found if read.label is None else _with_labels(found, tally, wanted)
    return found.encoded() if wanted.encoded else found


def _tally(
    columns: Columns,
    regression: bool,
    batch_bytes: int,
    folder: TemporaryFolder | None,
    pieces: Sequence[Piece],
) -> BatchTally:
    named = (*columns.features, *columns.by_columns)
    named += tuple(filter(None, (columns.label, columns.id, columns.weight, columns.pairs)))
    coded = (*columns.categorical, *filter(None, [columns.label] * (not regression)))
    request = Request(frozenset(map(name_key, named)), coded=frozenset(map(name_key, coded)))
    total = BatchTally(notes=request.notes)
    batches = (cells for piece in pieces for cells in piece.read(request))
    for run in _gathered(batches, batch_bytes):
        table = pa.concat_tables([cells.table for cells in run]) if run[1:] else run[0].table
        try:
            tally = tally_of(run[0]._replace(table=table), columns, regression)
        except CellError as error:
            tally = BatchTally(fault=error.args)
        tally.files = [(cells.file, len(cells.table)) for cells in run]
        if folder and tally.parts:
            tally.parts = [{key: folder.keep(each) for key, each in tally.parts[0].items()}]
        if (total := total + tally).fault:
            break
    lengths = (sum(rows for _, rows in total.files),)
    return replace(total, notes=total.notes | request.notes, lengths=lengths)


def _gathered(batches: Iterator[Cells], size: int) -> Iterator[list[Cells]]:
    """Small batches of one form are converted together, for each conversion has a fixed cost."""

    def form(cells: Cells) -> Any:
        return (cells.table.schema, cells.decimal) if cells.matrix is None else object()

    for _, alike in groupby(batches, form):
        yield from runs(alike, lambda cells: cells.table.get_total_buffer_size(), size)


class _Nowhere(TemporaryFolder):
    """Keeps only the shapes and types of what will be parsed again."""

    def write(self, data: bytes) -> str:
        return ""


def _member(tally: BatchTally, again: Callable[..., RowData] | None, key: str) -> RowData | None:
    """All batches' arrays as one, in one type and at one width."""
    if key not in tally.parts[0]:
        return None
    parts = [part[key] for part in tally.parts]
    lengths, layout = [part.shape[0] for part in parts], tuple[Any, ...]()
    if key == "matrix":
        first, width = parts[0].data, max(part.shape[1] for part in parts)
        entries = sum(len(part.data) for part in parts) / max(sum(lengths), 1)
        layout = ((width,), first.dtype, "sparse", 4 + (4 + max(first.dtype.itemsize, 4)) * entries)
        convert = partial(with_width, width)
    else:
        first, dtype = parts[0], np.result_type(*{part.dtype for part in parts})
        layout = (first.shape[1:], dtype, "object" if dtype.hasobject else "dense")
        convert = partial(_cast, dtype)
    if again:
        return again(key, convert, tally.lengths, layout)
    sources = [Converted(part, convert) for part in parts]
    return joined(sources, lengths, not isinstance(first, np.ndarray), *layout)


def _cast(dtype: np.dtype[Any], block: Array) -> Array:
    if block.dtype == dtype:
        return block
    return (block.astype(str) if dtype.hasobject else block).astype(dtype)


def _parsed_again(
    space: Partitions,
    columns: Columns,
    regression: bool,
    key: str,
    convert: Callable[[Block], Block],
    lengths: Sequence[int],
    layout: tuple[Any, ...],
) -> RowData:
    unread: Any = {} if key in ("matrix", "documents") else {"text": ()}
    unread |= (
        {} if key == "values" else {"numeric": (), "categorical": (), "date": (), "day_first": ()}
    )
    parse = partial(_parsed, replace(columns, **unread), regression, key, convert)
    return space.rows(parse, lengths, *layout)


def _parsed(columns: Columns, regression: bool, key: str, convert: Any, rows: Any) -> Block:
    return convert(tally_of(frame_cells(rows, "", ()), columns, regression).parts[0][key])


def _with_text(found: Extracted, tally: BatchTally, values: RowData) -> Extracted:
    if len(found) and not tally.term_totals.any():
        warn(f"{found.name}: there are no words in {listed(found.columns.text)}.")
    table = None
    if (beside := found.columns.tabular).features:
        table = _with_table(replace(found, kind="table", columns=beside), tally, values)
    return replace(found, totals=tally.term_totals, table=table)


def _with_table(found: Extracted, tally: BatchTally, values: RowData) -> Extracted:
    counts: list[dict[str, int]] = [{} for _ in found.columns.categorical]
    for (at, level), count in sorted(tally.levels.items()):
        counts[at][level] = count
    coders = [_lookup(list(each), np.arange(len(each))) for each in counts]
    values = mapped(values, partial(_recoded, coders))
    levels, level_counts = tuple(map(tuple, counts)), tuple(tuple(c.values()) for c in counts)
    return replace(found, values=values, levels=levels, level_counts=level_counts)


def _recoded(coders: list[Any], block: Array) -> Array:
    block = block.copy() if coders else block
    for column, coder in enumerate(coders, start=block.shape[1] - len(coders)):
        block[:, column] = coder(block[:, column])
    return block


def _lookup(names: list[str], values: Array) -> Any:
    """A function from the keys of `names` to their `values`."""
    keys = np.array(list(map(key_of, names)), np.float64)
    return partial(_look_up, np.sort(keys), values[keys.argsort()])


def _look_up(keys: Array, values: Array, block: Array) -> Array:
    return values[np.searchsorted(keys, block)]


def _with_labels(found: Extracted, tally: BatchTally, wanted: Wanted) -> Extracted:
    gaps = tally.gaps
    if not wanted.options.regression:
        names, place = sorted(tally.classes), f"{found.name}: {found.columns.label!r}"
        spelled = labels.usual_spellings(tally.classes, place)
        values = labels.typed_classes([spelled[name] for name in names])
        if wanted.complete:
            labels.check_classes(values, [tally.classes[name] for name in names], place)
        missing = labels.is_gap(values)
        gaps = {name: gaps[name] for name, gap in zip(names, missing, strict=True) if gap}
        kind = "object" if values.dtype.hasobject else "dense"
        typed = mapped(found.labels, _lookup(names, values), dtype=values.dtype, kind=kind)
        found = replace(found, labels=typed, classes=tuple(np.unique(values[~missing]).tolist()))
    return replace(found, unlabelled=tally.place(min(gaps.values())) if gaps else None)
