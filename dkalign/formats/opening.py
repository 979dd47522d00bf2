"""Open any input, so that its columns can be seen before its rows are read."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dkalign.blocks.scratch import Scratch, TemporaryFolder
from dkalign.formats.arrays.stored import Members, Stored, in_memory
from dkalign.formats.arrays.turning import by_rows
from dkalign.formats.batches import Cells, Piece, Reading, Request
from dkalign.formats.column_names import Header, MissingNameError, name_key
from dkalign.formats.discovery import Listing, find_files
from dkalign.formats.tables.frames import frame_cells
from dkalign.formats.text.recognition import text_format
from dkalign.storage import workspace
from dkalign.storage.workspace import Workspace, is_small

# A format's module has `pieces(listing, reading, space)` if it holds tables, and otherwise
# `arrays(file, members)`. Each is imported when it is needed.
_TABLE_READERS = {
    "delimited": "text.delimited",
    "json": "text.jsonlines",
    "svmlight": "text.svmlight",
    "documents": "text.documents",
    "pictures": "pictures",
    "arff": "text.arff",
    "parquet": "tables.parquet",
    "ipc": "tables.ipc",
    "spreadsheet": "tables.spreadsheets",
}
_ARRAY_READERS = {
    "npy": "arrays.numpy_files",
    "npz": "arrays.numpy_files",
    "zarr": "arrays.zarr_stores",
    "h5ad": "arrays.anndata_stores",
    "mtx": "arrays.tenx",
    "h5": "arrays.tenx",
    "mat": "arrays.matlab",
}
_PACKED = ("parquet", "ipc", "spreadsheet")
_EXPANSION = 4  # A guess at what packed data unpacks to; it only decides where to parse.
_SAMPLE_ROWS, _SAMPLE_BYTES = 10_000, 4 * 2**20


@dataclass(frozen=True)
class Tables:
    """An input that is read in batches of cells."""

    name: str
    format: str
    pieces: Sequence[Piece]
    space: Workspace
    expected: tuple[str, ...] = ()
    size: float = 0
    scratch: Scratch | None = None

    def folder_for(self, feature_bytes: float) -> TemporaryFolder | None:
        """Where features are kept, unless in memory. Those of a small file may be large."""
        if self.space.folder or is_small(feature_bytes) or self.scratch is None:
            return self.space.folder
        return self.scratch.folder

    @cached_property
    def first(self) -> Cells:
        """The first batch; or the sample, if later rows may name more columns."""
        return self.sample if self._head.keyed and self.pieces[1:] else self._head

    @cached_property
    def sample(self) -> Cells:
        """The first rows. Small files are joined for as long as their columns agree."""
        every = (cells for piece in self.pieces for cells in piece.read(self._request))
        table, batches = (first := self._head).table, islice(every, 1, None)
        while len(table) < _SAMPLE_ROWS and table.nbytes < _SAMPLE_BYTES:
            if (cells := next(batches, None)) is None:
                break
            try:
                joining = "permissive" if cells.keyed or first.keyed else "none"
                table = pa.concat_tables([table, cells.table], promote_options=joining)
            except pa.ArrowException:
                if len(table):
                    break
                table = cells.table
        return first._replace(table=table.slice(0, _SAMPLE_ROWS))

    @cached_property
    def header(self) -> Header | None:
        named = self.format != "svmlight"
        return Header(self.first.table.column_names, self.name) if named else None

    @property
    def layout_advice(self) -> str:
        """For errors: a table that is saved by columns, or under a key, looks like one row."""
        if self.format != "json" or len(self.first.table) != 1:
            return ""
        return (
            "It holds one JSON object, which is one row. Save a table as one object a line, as "
            "pandas' to_json(orient='records', lines=True) does."
        )

    @cached_property
    def _head(self) -> Cells:
        return next(self.pieces[0].read(self._request))

    @property
    def _request(self) -> Request:
        return Request(frozenset(map(name_key, self.expected)))


@dataclass(frozen=True)
class Arrays:
    """An input that holds matrices. `open` gives the wanted members of each of its files."""

    name: str
    open: Callable[[Members], list[dict[str, Stored]]]
    listing: Listing | None = None
    header = None


Input = Tables | Arrays


def open_input(data: Any, role: str, reading: Reading, scratch: Scratch) -> Input:
    """Open a path, folder, glob or URL, or data in memory, which messages call `role`."""
    if sp.issparse(data) or (isinstance(data, np.ndarray) and data.dtype.kind in "biuf"):
        return Arrays(role, lambda _: [{"X": in_memory(data)}])
    if not isinstance(data, str | os.PathLike):
        cells = frame_cells(data, role, reading.text)
        pieces = [Piece(0, lambda _: iter([cells]))]
        return Tables(role, "frame", pieces, Workspace.for_size(0, scratch))
    name, form, files = listing = find_files(data)
    if form in _ARRAY_READERS:
        return Arrays(name, partial(_arrays_of, listing, scratch), listing)
    form = text_format(files[0], reading) if form == "text" else form
    size = sum(file.size for file in files) * (_EXPANSION if form in _PACKED else 1)
    for file in (file for file in files if file.compression):
        size += len(file.read(workspace.SMALL_BYTES + 1)) if is_small(size) else 0
    space = Workspace.for_size(size, scratch)
    reader = import_module(f"{__package__}.{_TABLE_READERS[form]}")
    pieces = reader.pieces(listing, reading, space)
    return Tables(name, form, pieces, space, reading.expected, size, scratch)


def _arrays_of(listing: Listing, scratch: Scratch, members: Members) -> list[dict[str, Stored]]:
    arrays = import_module(f"{__package__}.{_ARRAY_READERS[listing.format]}").arrays
    files = [arrays(listing.files[0], members)]
    try:
        files += [arrays(file, members) for file in listing.files[1:]]
    except MissingNameError as error:
        error.in_later_file = True
        raise
    return [{role: by_rows(each, scratch) for role, each in found.items()} for found in files]
