"""A folder of text files: one document a file, and one sub-folder a class."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from dkalign.formats.batches import (
    OPENING_BYTES,
    Cells,
    Piece,
    Reading,
    Request,
    runs,
    text_table,
)
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File
from dkalign.formats.limits import MAX_RECORD_BYTES, too_long
from dkalign.formats.text.decoding import decoded, encodings_of
from dkalign.storage.workspace import Workspace


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    groups = runs(listing.files, lambda file: file.size + OPENING_BYTES, space.piece_bytes)
    return [Piece(space.piece_bytes, partial(_read, run, listing.name, reading)) for run in groups]


def _read(files: list[File], name: str, reading: Reading, request: Request) -> Iterator[Cells]:
    """The text, "id" (the path in the folder) and "label"."""
    texts = []
    for file in files:
        data = file.read(MAX_RECORD_BYTES + 1)
        if len(data) > MAX_RECORD_BYTES:
            raise too_long(file.name)
        texts.append(decoded(data, encodings_of(reading), file.name, request.notes))
    table = text_table(pa.array(texts, pa.string()), reading.text)
    yield Cells(with_ids_and_labels(table, files), name)


def with_ids_and_labels(table: pa.Table, files: list[File]) -> pa.Table:
    ids = [(file.member or file.name).encode(errors="replace").decode() for file in files]
    labels = [
        path.split("/")[0] if "/" in file.member else ""
        for path, file in zip(ids, files, strict=True)
    ]
    return table.append_column("id", [ids]).append_column("label", [labels])
