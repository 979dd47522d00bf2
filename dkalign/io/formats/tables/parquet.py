"""Tables that are typed already: Parquet files, data frames and lists of strings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dkalign.errors import InputError
from dkalign.io.formats.batches import Sheet, check_width, text_table
from dkalign.io.formats.discovery import File
from dkalign.io.formats.text.lines import opened
from dkalign.io.storage.workspace import Workspace

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclass(frozen=True)
class RowGroups:
    file: File
    groups: tuple[int, ...]
    batch_rows: int

    @property
    def name(self) -> str:
        return self.file.name

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        with _parquet(self.file) as parquet:
            batches = parquet.iter_batches(self.batch_rows, list(self.groups), use_threads=False)
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            for table in tables if self.groups else [parquet.schema_arrow.empty_table()]:
                yield Sheet(flattened(self._with_partitions(table), self.name))

    def _with_partitions(self, table: pa.Table) -> pa.Table:
        """Folders named `column=value` hold a column that the files leave out."""
        for folder in self.file.member.split("/")[:-1]:
            name, equals, value = folder.partition("=")
            if equals and name not in table.column_names:
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                table = table.append_column(name, pa.repeat(pa.scalar(cell, "string"), len(table)))
        return table


@dataclass(frozen=True)
class InMemory:
    """A data frame, an Arrow table, or strings that make the first of `text_names`."""

    data: Any
    name: str
    text_names: tuple[str, ...]

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        yield Sheet(flattened(self._table(), self.name))

    def _table(self) -> pa.Table:
        if isinstance(self.data, pa.Table):
            return self.data
        if hasattr(self.data, "iloc") and hasattr(self.data, "columns"):
            names = [str(name) for name in self.data.columns]
            return pa.table([_cells(column) for _, column in self.data.items()], names=names)
        try:
            return text_table(pa.array(self.data, pa.string(), from_pandas=True), self.text_names)
        except (pa.ArrowException, TypeError, UnicodeError):
            raise InputError(
                f"{self.name} must be a path, a pandas or Arrow table, or a list of strings."
            ) from None


def pieces(files: Sequence[File], space: Workspace) -> list[RowGroups]:
    size = space.piece_bytes
    plans = space.map("finding records", lambda file: _row_groups(file, size), files)
    return [piece for plan in plans for piece in plan]


def flattened(table: pa.Table, name: str) -> pa.Table:
    """Give each field of a struct, and each entry of a vector, a column of its own."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    names: list[str] = []
    columns = []
    for title, column in zip(table.column_names, table.itercolumns(), strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if length := _vector_length(column):
            check_width(len(names) + length, name)
            values = pc.list_flatten(column).to_numpy().reshape(-1, length)
            names += [f"{title}[{index}]" for index in range(length)]
            columns += list(np.ascontiguousarray(values.T))
        else:
            names.append(title.strip() or f"Unnamed: {len(names)}")
            columns.append(column)
    check_width(len(names), name)
    return pa.table(columns, names=names)


def _vector_length(column: pa.ChunkedArray) -> int:
    if not isinstance(column.type, _LISTS) or column.null_count:
        return 0
    lengths, kind = pc.unique(pc.list_value_length(column)), column.type.value_type
    numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind)
    return lengths[0].as_py() if numeric and len(lengths) == 1 else 0


def _cells(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)


def _row_groups(file: File, piece_bytes: int) -> list[RowGroups]:
    with _parquet(file) as parquet:
        meta = parquet.metadata
        check_width(meta.num_columns, file.name)
        groups = [meta.row_group(index) for index in range(meta.num_row_groups)]
    runs: list[list[int]] = [[]]
    filled, widest = 0, 1
    for index, group in enumerate(groups):
        if group.num_rows:
            size = max(group.total_byte_size, 8 * group.num_rows * meta.num_columns)
            if runs[-1] and filled + size > piece_bytes:
                runs.append([])
                filled = 0
            runs[-1].append(index)
            filled, widest = filled + size, max(widest, size // group.num_rows)
    return [RowGroups(file, tuple(run), max(piece_bytes // widest, 1)) for run in runs]


@contextmanager
def _parquet(file: File) -> Iterator[pq.ParquetFile]:
    with opened(file) as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{file.name} is truncated or is not Parquet ({str(error).strip()[:100]}). Copy or "
                "export it again."
            ) from None
