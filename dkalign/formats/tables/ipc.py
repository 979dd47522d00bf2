"""Arrow IPC (Feather). A file is cut between record batches; a stream is one piece."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from dkalign.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request, runs
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File
from dkalign.formats.tables.frames import table_cells
from dkalign.linalg.arrays import spans
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import Workspace


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    plans = space.map("finding records", partial(_plan, space.piece_bytes), listing.files)
    return [piece for plan in plans for piece in plan]


def _plan(piece_bytes: int, file: File) -> list[Piece]:
    with _opened(file) as reader:
        if not (count := getattr(reader, "num_record_batches", 0)):
            return [Piece(file.size + OPENING_BYTES, partial(_read, file, None, 0, piece_bytes))]
        sizes = [(len(batch), batch.nbytes) for batch in map(reader.get_batch, range(count))]
    found, first_row = [], 0
    for run in runs(range(count), lambda at: sizes[at][1], piece_bytes):
        rows, size = map(sum, zip(*(sizes[at] for at in run), strict=True))
        found.append(Piece(size + OPENING_BYTES, partial(_read, file, run, first_row, piece_bytes)))
        first_row += rows
    return found


def _read(file: File, run: list[int] | None, start: int, size: int, _: Request) -> Iterator[Cells]:
    with _opened(file) as reader:
        is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
        first = start
        for batch in map(reader.get_batch, run or ()) if is_file else reader:
            batch.validate(full=True)  # The format has no checksums, and Arrow trusts offsets.
            for rows in spans(len(batch), max(len(batch) * size // max(batch.nbytes, size), 1)):
                yield table_cells(pa.table(batch[rows]), file.name, start + rows.start)
            start += len(batch)
        if start == first:
            yield table_cells(reader.schema.empty_table(), file.name)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    opener = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
    with file.open() as stream, refusing_damage(file.name, "Arrow IPC"):
        yield opener(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
