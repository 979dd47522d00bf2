"""Write a model's predictions as CSV, Parquet or Zarr, in input order and whole or not at all."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch, TemporaryFolder
from dkalign.blocks.sources import as_rows
from dkalign.errors import InputError, option, reaching
from dkalign.io.datasets import Batch
from dkalign.io.formats.files import File
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.locations import Location, absolute, filesystem
from dkalign.linalg.arrays import Array

_SUFFIXES = (".csv", ".tsv", ".parquet", ".zarr")
_MIN_CHUNK_ROWS = 2**14
# A spreadsheet would run these as formulas. Signed numbers and lone signs are harmless.
_FORMULA = r"^\s*[=+@-].|^[\t\r]"
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_destination(path: Location, *, overwrite: bool) -> str:
    """Refuse a path that predictions cannot be written to. Return its suffix."""
    suffix = os.path.splitext(os.fspath(path).rstrip("/"))[1].lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"The output {path} must end in one of {', '.join(_SUFFIXES)}.")
    check_output(path, "store" if suffix == ".zarr" else "file", overwrite=overwrite)
    return suffix


def check_predicts(model: Any, proba: bool) -> None:
    name = type(model).__name__
    if not hasattr(model, "predict"):
        raise InputError(f"This model is a bare {name}, which aligns rows but predicts nothing.")
    if proba and not hasattr(model, "predict_proba"):
        raise InputError(f"This {name} gives no class probabilities. Leave out {option('proba')}.")


def write_predictions(
    path: Location,
    model: Any,
    batch: Batch,
    *,
    proba: bool = False,
    overwrite: bool = False,
    scratch: Location | None = None,
) -> None:
    """Workers write the chunks of Zarr, or a part of a file each, which this process joins."""
    suffix = check_destination(path, overwrite=overwrite)
    check_predicts(model, proba)
    inputs: list[Any] = [(model.predict_proba if proba else model.predict)(batch.X), batch.ids]
    lazy = isinstance(batch.X, Rows)
    inputs = [as_rows(each) if lazy else each for each in inputs if each is not None]
    id_name = "id" if batch.id_name.startswith(("prediction", "proba_")) else batch.id_name
    layout = _Layout(model.classes_ if proba else None, id_name, suffix)
    with (
        atomic_output(path, "store" if suffix == ".zarr" else "file", overwrite=overwrite) as url,
        Scratch(scratch, beside=absolute(path)) as space,
    ):
        if suffix == ".zarr":
            _write_zarr(url, layout, inputs)
        elif lazy:
            write = partial(_write_part, space.shared, layout)
            (parts,) = run("predicting", Reduction(write, add, *inputs), writes=True)
            _join(url, suffix, map(File.read, parts))
        else:
            _join(url, suffix, [layout.part(True, *inputs)])


@dataclass(frozen=True)
class _Layout:
    """Arranges a block of results, which are probabilities if there are `classes`."""

    classes: Array | None
    id_name: str
    suffix: str

    def members(self, results: Array, ids: Array | None = None) -> dict[str, Array]:
        members = {} if ids is None else {"id": ids}
        if self.classes is None:
            return {**members, "prediction": results}
        return {**members, "prediction": self.classes[results.argmax(1)], "proba": results}

    def part(self, header: bool, *blocks: Array) -> bytes:
        """Lines of text; or, for Parquet, an Arrow stream."""
        columns = {}
        for name, values in self.members(*blocks).items():
            if values.ndim == 1:
                columns[self.id_name if name == "id" else name] = _column(values)
            else:
                titles = np.arange(values.shape[1]) if self.classes is None else self.classes
                for title, column in zip(_column(titles).cast(pa.string()), values.T, strict=True):
                    columns[f"{name}_{title}"] = _column(column)
        if self.suffix == ".parquet":
            batch = pa.record_batch(columns)
            return b"".join([batch.schema.serialize(), batch.serialize()])
        delimiter = "," if self.suffix == ".csv" else "\t"
        heading = text_cells(pa.array(list(columns)), delimiter).to_pylist()
        names = [delimiter.join(heading)] * header
        rows = pc.binary_join_element_wise(
            *(text_cells(c, delimiter) for c in columns.values()), delimiter
        )
        return "".join(f"{row}\n" for row in (*names, *rows.to_pylist())).encode()


def _column(values: Array) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    return pa.array(values if values.dtype.kind == "U" else map(str, values), pa.string())


def text_cells(column: pa.Array, delimiter: str) -> pa.Array:
    """Arrow's own writer would quote every string, which makes the file awkward in a shell."""
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    matches = partial(pc.match_substring_regex, column)
    is_formula = pc.and_not(matches(_FORMULA), matches(_SIGNED_NUMBER))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(matches(f'["\r\n;{delimiter}]|^$'), quoted, text)


def _write_part(folder: TemporaryFolder, layout: _Layout, start: int, *blocks: Array) -> list[File]:
    url = folder.write(data := layout.part(start == 0, *blocks))
    return [File(url, len(data), url)]


def _join(url: str, suffix: str, parts: Iterable[bytes]) -> None:
    system, path = filesystem(url)
    with reaching(url), system.open(path, "wb") as output:
        if suffix != ".parquet":
            for part in parts:
                output.write(part)
            return
        import pyarrow.parquet as pq

        first = next(tables := (pa.ipc.open_stream(part).read_all() for part in parts))
        with pq.ParquetWriter(output, first.schema, write_page_checksum=True) as writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _write_zarr(url: str, layout: _Layout, inputs: list[Any]) -> None:
    from dkalign.io.storage import zarr_writing as stores

    classes = {} if layout.classes is None else {"classes": _column(layout.classes).to_pylist()}
    stores.create_group(url, classes)
    if not isinstance(results := inputs[0], Rows):
        return stores.write_arrays(url, layout.members(*inputs))
    size = max(*np.diff(results.bounds).tolist(), _MIN_CHUNK_ROWS)
    empty = layout.members(*(np.empty((0, *rows.tail), rows.dtype) for rows in inputs))
    for name, values in empty.items():
        stores.create_array(f"{url}/{name}", (len(results), *values.shape[1:]), values.dtype, size)

    def write(start: int, *blocks: Array) -> None:
        for name, values in layout.members(*blocks).items():
            stores.put(f"{url}/{name}", start, values)

    chunked = stores.in_chunks(results, size)
    run("predicting", Reduction(write, stores.nothing, chunked, *inputs[1:]), writes=True)
