"""A part is the parsed form of one sheet, in memory or in a temporary Zarr store."""

from __future__ import annotations

import secrets
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.io.features.labels import too_many_classes
from dkalign.io.features.roles import Columns
from dkalign.io.features.words import HASHED_COLUMNS, count_words
from dkalign.io.formats.batches import Sheet
from dkalign.io.formats.column_names import Header
from dkalign.io.formats.limits import MAX_CLASSES, MAX_LEVELS
from dkalign.io.formats.numbers import CellError, is_missing_word, to_numbers, to_text
from dkalign.io.storage.locations import reaching
from dkalign.io.storage.row_sources import ZarrArray
from dkalign.linalg.arrays import Array, Block

_CHUNK_BYTES = 8 * 2**20
_NOT_NUMERIC = "Correct the cell, or pass the column to --categorical or --ignore when fitting"


class Occurrences(NamedTuple):
    first_row: int
    rows: int


@dataclass(frozen=True)
class Part:
    """Categories and classes are numbered within the part."""

    file: str
    shape: tuple[int, int]
    arrays: dict[str, Any]
    levels: tuple[tuple[str, ...], ...] = ()
    classes: dict[str, Occurrences] = field(default_factory=dict)

    def stored_in(self, folder: str) -> Part:
        prefix = f"{folder}/{secrets.token_hex(8)}"  # A task that runs twice must not collide.
        with reaching(folder):
            arrays = {key: _stored(array, f"{prefix}/{key}") for key, array in self.arrays.items()}
        return replace(self, arrays=arrays)


def sheet_part(sheet: Sheet, file: str, columns: Columns, regression: bool) -> tuple[Part, Array]:
    """The sheet's part, and its share of the totals."""
    header = Header(sheet.table.column_names, file)

    def cells(name: str) -> Any:
        position = header.find(name) if sheet.keyed else header.require(name)
        return pa.nulls(len(sheet.table)) if position is None else sheet.table.column(position)

    if columns.text:
        part, totals = _text_part(file, [to_text(cells(name)) for name in columns.text])
    else:
        part, totals = _table_part(file, cells, columns, sheet.decimal)
    if columns.id is not None:
        part.arrays["ids"] = _ids(cells(columns.id))
    if columns.label is None:
        return part, totals
    if regression:
        remedy = "Correct it, or leave out --regression if the labels are classes"
        values = to_numbers(cells(columns.label), sheet.decimal, columns.label, remedy)
        return with_quantities(part, values), totals
    return with_classes(part, cells(columns.label), repr(columns.label)), totals


def sparse_part(file: str, rows: Block) -> Part:
    arrays = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    return Part(file, rows.shape, arrays)


def with_quantities(part: Part, labels: Array) -> Part:
    gaps = np.flatnonzero(np.isnan(labels))
    arrays = {**part.arrays, "labels": labels.astype(np.float64)}
    return replace(
        part, arrays=arrays, classes={"": Occurrences(int(gaps[0]), len(gaps))} if len(gaps) else {}
    )


def with_classes(part: Part, cells: Any, column: str) -> Part:
    codes, names = _coded(cells, MAX_CLASSES, too_many_classes(column))
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    classes = dict(zip(names, map(Occurrences, first_rows.tolist(), counts.tolist()), strict=True))
    return replace(part, arrays={**part.arrays, "labels": codes}, classes=classes)


def too_many_levels(column: str) -> str:
    return f"{column!r} has more than {MAX_LEVELS:,} categories. Merge them, or pass it to --ignore"


def _text_part(file: str, texts: list[Any]) -> tuple[Part, Array]:
    counts = count_words(pc.binary_join_element_wise(*texts, " ") if texts[1:] else texts[0])
    return sparse_part(file, counts), np.bincount(counts.indices, minlength=HASHED_COLUMNS)


def _table_part(
    file: str, cells: Callable[[str], Any], columns: Columns, decimal: str | None
) -> tuple[Part, Array]:
    numbers = [to_numbers(cells(name), decimal, name, _NOT_NUMERIC) for name in columns.numeric]
    coded = [_coded(cells(name), MAX_LEVELS, too_many_levels(name)) for name in columns.categorical]
    single = numbers and all(column.dtype == np.float32 for column in numbers)
    stacked = np.array([*numbers, *(codes for codes, _ in coded)], np.float32 if single else float)
    present = ~np.isnan(stacked[: len(numbers)])
    sums = np.sum(stacked[: len(numbers)], axis=1, where=present, dtype=np.float64)
    levels = tuple(tuple(map(_level, names)) for _, names in coded)
    values = np.ascontiguousarray(stacked.T)
    return Part(file, values.shape, {"values": values}, levels), np.array([sums, present.sum(1)])


def _coded(cells: Any, limit: int, complaint: str) -> tuple[Array, list[str]]:
    """Codes in order of first appearance, and the trimmed values that they stand for."""
    coded = pc.dictionary_encode(pc.utf8_trim_whitespace(to_text(cells)))
    codes = coded.indices.to_numpy()
    if len(coded.dictionary) > limit:
        raise CellError(int(np.argmax(codes == limit)), complaint)
    return codes, coded.dictionary.to_pylist()


def _level(cell: str) -> str:
    """One spelling for a category: spreadsheets change letter case, and pandas writes 3 as 3.0."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    if text[-2:] in (".0", ",0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return "" if is_missing_word(text) else text


def _ids(cells: Any) -> Array:
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        return cells.cast(pa.int64()).to_numpy()
    return pc.utf8_trim_whitespace(to_text(cells)).to_numpy(zero_copy_only=False)


def _stored(array: Array, url: str) -> ZarrArray:
    import zarr

    rows = min(max(len(array), 1), max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1))
    stored = zarr.create_array(
        url,
        shape=array.shape,
        dtype=str if array.dtype == object else array.dtype,
        chunks=(rows, *array.shape[1:]),
        compressors=None,
        config={"write_empty_chunks": True},
    )
    stored[...] = array
    return ZarrArray.of(stored, url, "Temporary data")
