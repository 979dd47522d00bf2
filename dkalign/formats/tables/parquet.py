"""Parquet files, cut between row groups, also in folders named `column=value`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dkalign.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request, runs
from dkalign.formats.column_names import name_key
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File
from dkalign.formats.limits import check_width
from dkalign.formats.tables.frames import table_cells
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import Workspace

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    plans = space.map("finding records", partial(_plan, space.piece_bytes), listing.files)
    return [piece for plan in plans for piece in plan]


def _plan(piece_bytes: int, file: File) -> list[Piece]:
    with _opened(file) as parquet:
        meta = parquet.metadata
    check_width(meta.num_columns, file.name)
    groups = [meta.row_group(at) for at in range(meta.num_row_groups)]
    sizes = [max(group.total_byte_size, 8 * group.num_rows * meta.num_columns) for group in groups]
    found, first_row = [], 0
    for run in runs(range(len(groups)), sizes.__getitem__, piece_bytes):
        size, rows = sum(sizes[at] for at in run), sum(groups[at].num_rows for at in run)
        batch_rows = max(rows * piece_bytes // max(size, piece_bytes), 1)
        read = partial(_read, file, run if rows else [], first_row, batch_rows)
        found.append(Piece(size + OPENING_BYTES, read))
        first_row += rows
    return found


def _read(
    file: File, groups: list[int], start: int, count: int, request: Request
) -> Iterator[Cells]:
    folders = (each.split("=", 1) for each in file.member.split("/")[:-1] if "=" in each)
    partitions = [(unquote(name), unquote(value)) for name, value in folders]
    with _opened(file, request.coded) as parquet:
        batches = parquet.iter_batches(count, groups, use_threads=False)
        for table in map(pa.table, batches) if groups else [parquet.schema_arrow.empty_table()]:
            for name, value in partitions:
                if name not in table.column_names:
                    cell = pa.scalar(None if value == _HIVE_NULL else value, "utf8")
                    table = table.append_column(name, pa.repeat(cell, len(table)))
            yield table_cells(table, file.name, start)
            start += len(table)


@contextmanager
def _opened(file: File, coded: frozenset[str] = frozenset()) -> Iterator[pq.ParquetFile]:
    with file.open() as stream, refusing_damage(file.name, "Parquet"):
        plain = pq.ParquetFile(stream)
        strings = (e.name for e in plain.schema_arrow if e.type in (pa.string(), pa.large_string()))
        yield pq.ParquetFile(
            stream,
            metadata=plain.metadata,
            read_dictionary=[name for name in strings if name_key(name) in coded],
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
        )
