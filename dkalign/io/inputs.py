"""Open any input, so that its columns can be seen before its rows are parsed."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError, warn
from dkalign.io.features.extracted import Parsed
from dkalign.io.features.extraction import parse_svmlight, parse_tables
from dkalign.io.features.roles import SAMPLE_ROWS, Choices, Columns, choose_columns, find_id
from dkalign.io.formats.arrays import stored as arrays
from dkalign.io.formats.batches import Piece, Reading
from dkalign.io.formats.column_names import Header, listed, name_key
from dkalign.io.formats.discovery import File, Listing, find_files
from dkalign.io.formats.tables import parquet as columnar
from dkalign.io.formats.text import delimited
from dkalign.io.formats.text.documents import Documents, runs_of
from dkalign.io.formats.text.jsonlines import Objects
from dkalign.io.formats.text.lines import HEAD_BYTES, Lines, head_of, lines_of, opened
from dkalign.io.formats.text.svmlight import looks_like_svmlight
from dkalign.io.storage.workspace import Scratch, Workspace, is_small

_SAMPLE_BYTES = 4 * 2**20
_JSON_EXPANSION = 12  # Python's objects, against the text that they came from.
_EXPANSION = 4  # A guess at what compressed data unpacks to; it only decides where to parse.


@dataclass(frozen=True)
class Wanted:
    """What to take from an input. Without `columns`, a table's are chosen from its first rows."""

    choices: Choices
    columns: Columns | None = None
    labels: bool = False
    ids: bool = False
    regression: bool = False


@dataclass(frozen=True)
class Tables:
    """An input with named columns."""

    name: str
    pieces: Sequence[Piece]
    space: Workspace

    @cached_property
    def sample(self) -> pa.Table:
        """The first rows. Small files are joined for as long as their columns agree."""
        sheets = (sheet for piece in self.pieces for sheet in piece.sheets(set()))
        sample = next(sheets).table
        while len(sample) < SAMPLE_ROWS and sample.nbytes < _SAMPLE_BYTES:
            if (sheet := next(sheets, None)) is None:
                break
            try:
                joining = "permissive" if sheet.keyed else "none"
                sample = pa.concat_tables([sample, sheet.table], promote_options=joining)
            except pa.ArrowException:
                if len(sample):
                    break
                sample = sheet.table
        return sample.slice(0, SAMPLE_ROWS)

    @property
    def header(self) -> Header:
        return Header(self.sample.column_names, self.name)

    @property
    def layout_advice(self) -> str:
        """For errors: a table that is saved by columns, or under a key, looks like one row."""
        if len(self.pieces) > 1 or len(self.sample) != 1 or not isinstance(self.pieces[0], Objects):
            return ""
        return (
            "It holds one JSON object, which is one row. Save a table as one object a line, as "
            "pandas' to_json(orient='records', lines=True) does."
        )

    def parse(self, wanted: Wanted) -> Parsed:
        columns = self._columns(wanted)
        read = replace(
            columns,
            label=columns.label if wanted.labels else None,
            id=columns.id if wanted.ids else None,
        )
        parsed = parse_tables(self.name, self.pieces, read, wanted.regression, self.space)
        return replace(parsed, columns=columns)

    def _columns(self, wanted: Wanted) -> Columns:
        if wanted.columns is None:
            if not len(self.sample):
                raise InputError(f"{self.name} has no rows of data.")
            return choose_columns(self.sample, self.name, wanted.choices)
        header, label, id = self.header, wanted.choices.label, wanted.choices.id
        remedy = f"It must have every feature of the source. {self.layout_advice}"
        for name in wanted.columns.features:
            header.require(name, remedy)
        for name in filter(None, (label, id)):
            header.require(name)
        return replace(wanted.columns, label=label, id=id or find_id(header, wanted.columns))


@dataclass(frozen=True)
class Svmlight:
    name: str
    pieces: Sequence[Lines]
    space: Workspace
    header = None

    def parse(self, wanted: Wanted) -> Parsed:
        _refuse_columns(self.name, wanted.choices)
        if wanted.choices.id:
            raise InputError(f"{self.name} is an svmlight file, which has no ids. Leave out --id.")
        return parse_svmlight(self.name, self.pieces, wanted.labels, wanted.regression, self.space)


@dataclass(frozen=True)
class Arrays:
    """Files of arrays, or a `block` that is in memory already."""

    name: str
    listing: Listing | None
    block: Any = None
    header = None

    def parse(self, wanted: Wanted) -> Parsed:
        if self.listing and self.listing.format == "zarr":
            from dkalign.io.converted import converted_description

            if description := converted_description(self.listing.files[0]):
                _check_converted(self.name, description["columns"], wanted.choices)
                return replace(self._read(replace(wanted, choices=Choices())), **description)
        _refuse_columns(self.name, wanted.choices)
        return self._read(wanted)

    def _read(self, wanted: Wanted) -> Parsed:
        label, id = wanted.choices.label, wanted.choices.id
        separate = label is not None and label.lower().endswith(".npy")
        stores = self._stores(None if separate else label, id, wanted.labels and not separate)
        if label is not None and separate:
            if len(stores) > 1:
                raise InputError(f"{label} can label one file, but {self.name} is several.")
            stores[0]["y"] = arrays.open_npy(find_files(label).files[0])
        parsed = arrays.read_arrays(self.name, stores)
        return replace(parsed, columns=Columns(id=None if parsed.ids is None else id or "id"))

    def _stores(self, label: str | None, id: str | None, labelled: bool) -> list[dict[str, Any]]:
        if self.listing is None:
            return [{"X": arrays.in_memory(self.block)}]
        if self.listing.format == "npy":
            return [{"X": arrays.open_npy(file)} for file in self.listing.files]
        opener = arrays.open_zarr if self.listing.format == "zarr" else arrays.open_npz
        return [opener(file, label, id, labelled) for file in self.listing.files]


Input = Tables | Svmlight | Arrays


def open_input(
    data: Any, role: str, reading: Reading, text: Sequence[str], scratch: Scratch
) -> Input:
    """Open a path, folder, glob or URL, or data in memory, which messages call `role`.

    Bare documents make the first of the `text` columns.
    """
    names = tuple(text) or ("text",)
    if sp.issparse(data) or (isinstance(data, np.ndarray) and data.dtype.kind in "biuf"):
        return Arrays(role, None, sp.csr_array(data) if sp.issparse(data) else data)
    if not isinstance(data, str | os.PathLike):
        return Tables(role, [columnar.InMemory(data, role, names)], scratch.workspace(0))
    listing = find_files(data)
    if listing.format in ("zarr", "npy", "npz"):
        return Arrays(listing.name, listing)
    space = scratch.workspace(sum(map(_unpacked_size, listing.files)))
    if listing.format == "parquet":
        return Tables(listing.name, columnar.pieces(listing.files, space), space)
    if listing.format == "documents" or (text and _is_one_document(listing, reading, text[0])):
        runs = runs_of(listing.files, space.piece_bytes)
        pieces = [Documents(run, listing.name, names, reading.encoding) for run in runs]
        return Tables(listing.name, pieces, space)
    return _open_lines(listing, reading, space, scratch)


def _is_one_document(listing: Listing, reading: Reading, column: str) -> bool:
    """Whether this is a .txt file that does not name the column, as a table of documents would."""
    file = listing.files[0]
    if file.suffix != ".txt" or file.size > HEAD_BYTES or file.compression:
        return False
    text = Lines(file, reading.encoding).read(set()).decode()
    if name_key(column) in map(name_key, re.split(r'[\t;|,"\n]', text[: 2**14])):
        return False
    if "\n" in text.strip():
        warn(f"{file.name} was read as one document. For one a line, add a first line {column!r}.")
    return True


def _open_lines(listing: Listing, reading: Reading, space: Workspace, scratch: Scratch) -> Input:
    prepare = partial(lines_of, encoding=reading.encoding, space=space)
    if any(file.compression or file.size > space.piece_bytes for file in listing.files):
        prepared = space.map("opening files", prepare, listing.files)
    else:
        prepared = list(map(prepare, listing.files))
    files = [lines for lines, _ in prepared]
    if not space.parallel and not is_small((size := sum(each.file.size for each in files)) / 2):
        return _open_lines(listing, reading, scratch.workspace(size), scratch)  # It unpacked large.
    for note in sorted(set().union(*(notes for _, notes in prepared))):
        warn(f"{listing.name}: {note}.")
    form = _form_of(files[0]) if listing.format == "text" else listing.format
    if form == "delimited":
        return Tables(listing.name, delimited.pieces(files, reading, space), space)
    if form == "json":
        return Tables(listing.name, [Objects(cut) for cut in _json_cuts(files, space)], space)
    return Svmlight(
        listing.name, [cut for each in files for cut in each.cut(space.piece_bytes)], space
    )


def _form_of(lines: Lines) -> str:
    head = head_of(lines, set())[:HEAD_BYTES]
    if head.lstrip().startswith((b'{"', b'{ "')):
        return "json"
    return "svmlight" if looks_like_svmlight(head) else "delimited"


def _json_cuts(files: list[Lines], space: Workspace) -> list[Lines]:
    cuts = []
    for lines in files:
        if lines.stop is not None and _begins_array(lines.file):
            remedy = "Write it as JSON Lines, one object a line"
            size = _JSON_EXPANSION * lines.file.size
            Plan.current().require_task(size, f"{lines.name}, which is one JSON array,", remedy)
            lines = replace(lines, stop=None)
        cuts += lines.cut(space.piece_bytes)
    return cuts


def _begins_array(file: File) -> bool:
    with opened(file) as stream:
        return stream.read(HEAD_BYTES).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"[")


def _unpacked_size(file: File) -> int:
    return file.size * (_EXPANSION if file.compression or file.suffix == ".parquet" else 1)


def _refuse_columns(name: str, choices: Choices) -> None:
    if roles := [role for role, _ in choices.roles if role not in ("label", "id")]:
        raise InputError(
            f"{name} holds arrays, which have no named columns. Leave out --{roles[0]}."
        )


def _check_converted(name: str, columns: Columns, choices: Choices) -> None:
    """Roles were fixed in converting. Repeating them is harmless, but they cannot be changed."""
    for role, column in choices.roles:
        stored = columns.features if role == "ignore" else getattr(columns, role)
        known = list(stored) if isinstance(stored, tuple) else [stored or role]
        known += ["y"] * (role == "label")
        if (name_key(column) in map(name_key, known)) == (role == "ignore"):
            raise InputError(
                f"{name} was converted without --{role} {column} (its named features are "
                f"{listed(columns.features)}). Convert it again with that option."
            )
