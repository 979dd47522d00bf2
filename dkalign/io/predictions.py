"""Write a model's predictions as CSV, Parquet or Zarr, in input order and whole or not at all."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.estimators.applying import evaluate_lazily
from dkalign.estimators.inputs import read_like
from dkalign.io.datasets import Batch
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.locations import Location, filesystem, reaching
from dkalign.io.storage.row_sources import Data
from dkalign.io.storage.workspace import scratch_space
from dkalign.linalg.arrays import Array
from dkalign.linalg.linear_models import probabilities

_SUFFIXES = (".csv", ".tsv", ".parquet", ".zarr")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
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
        raise InputError(f"This {name} gives no class probabilities. Leave out --proba.")


def write_predictions(
    path: Location,
    model: Any,
    batch: Batch,
    *,
    proba: bool = False,
    overwrite: bool = False,
    scratch: Location | None = None,
) -> None:
    suffix = check_destination(path, overwrite=overwrite)
    check_predicts(model, proba)
    inputs = [_results(model, batch.X, proba)] + ([] if batch.ids is None else [batch.ids])
    id_name = "id" if batch.id_name.startswith(("prediction", "proba_")) else batch.id_name
    layout = _Layout(model.classes_ if proba else None, id_name)
    with atomic_output(path, "store" if suffix == ".zarr" else "file", overwrite=overwrite) as url:
        if suffix == ".zarr":
            _write_zarr(url, layout, inputs)
        elif isinstance(inputs[0], Rows):
            _write_in_parts(url, suffix, layout, inputs, scratch)
        else:
            _write_file(url, suffix, layout.table(*inputs), header=True)


def _results(model: Any, X: Data, proba: bool) -> Data:
    """Predictions or probabilities. Lazy ones are computed by the task that writes them."""
    if not isinstance(X, Rows):
        return model.predict_proba(X) if proba else model.predict(X)
    state = model.state_
    rows = read_like(state.schema, X, "input", type(model).__name__)
    scores = evaluate_lazily(state, state.head, rows)
    finish = state.task.predictions
    if proba:
        finish = partial(probabilities, sharpness=float(state.head.sharpness))
    example = finish(np.zeros((1, *scores.tail), scores.dtype))
    return scores.map(finish, tail=example.shape[1:], dtype=example.dtype)


@dataclass(frozen=True)
class _Layout:
    """Arranges a block of results, which are probabilities if there are `classes`."""

    classes: Array | None
    id_name: str

    def members(self, results: Array, ids: Array | None = None) -> dict[str, Array]:
        members = {} if ids is None else {"id": ids}
        if self.classes is None:
            return {**members, "prediction": results}
        return {**members, "prediction": self.classes[results.argmax(1)], "proba": results}

    def table(self, results: Array, ids: Array | None = None) -> pa.Table:
        columns = {}
        for name, values in self.members(results, ids).items():
            if values.ndim == 1:
                columns[self.id_name if name == "id" else name] = _column(values)
            else:
                titles = np.arange(values.shape[1]) if self.classes is None else self.classes
                for title, column in zip(_column(titles).cast(pa.string()), values.T, strict=True):
                    columns[f"{name}_{title}"] = _column(column)
        return pa.table(columns)


def _column(values: Array) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    return pa.array(values if values.dtype.kind == "U" else map(str, values), pa.string())


def _write_zarr(url: str, layout: _Layout, inputs: list[Data]) -> None:
    from dkalign.io.storage import zarr_writing as stores

    classes = {} if layout.classes is None else {"classes": _column(layout.classes).to_pylist()}
    stores.create_group(url, classes)
    if not isinstance(inputs[0], Rows):
        stores.write_arrays(url, layout.members(*inputs))
        return
    size = max(*np.diff(inputs[0].bounds).tolist(), _MIN_CHUNK_ROWS)
    empty = layout.members(*(np.empty((0, *rows.tail), rows.dtype) for rows in inputs))
    for name, values in empty.items():
        stores.create_array(
            f"{url}/{name}", (len(inputs[0]), *values.shape[1:]), values.dtype, size
        )

    def write(start: int, *blocks: Array) -> None:
        for name, values in layout.members(*blocks).items():
            stores.put(f"{url}/{name}", start, values)

    chunked = stores.in_chunks(inputs[0], size)
    run("predicting", Reduction(write, stores.nothing, chunked, *inputs[1:]), writes=True)


def _write_in_parts(
    url: str, suffix: str, layout: _Layout, inputs: list[Rows], scratch: Location | None
) -> None:
    """The workers each write a block's file, and this process joins them one at a time."""
    with scratch_space(scratch, beside=url) as space:
        write = partial(_write_part, space.shared, suffix, layout)
        (parts,) = run("predicting", Reduction(write, add, *inputs), writes=True)
        with reaching(url), _open(url, "wb") as output:
            (_join_parquet if suffix == ".parquet" else _join_text)(parts, output)


def _write_part(folder: str, suffix: str, layout: _Layout, start: int, *blocks: Array) -> list[str]:
    url = f"{folder}/{start}-{os.urandom(4).hex()}"
    if start and not len(blocks[0]):
        return []
    _write_file(url, suffix, layout.table(*blocks), header=start == 0)
    return [url]


def _write_file(url: str, suffix: str, table: pa.Table, header: bool) -> None:
    with reaching(url), _open(url, "wb") as output:
        if suffix == ".parquet":
            pq.write_table(table, output, write_page_checksum=True)
            return
        if header:
            output.write(_lines([pa.array([name]) for name in table.column_names], suffix))
        output.write(_lines([column.combine_chunks() for column in table.itercolumns()], suffix))


def _open(url: str, mode: str) -> Any:
    system, path = filesystem(url)
    return system.open(path, mode)


def _join_text(parts: list[str], output: IO[bytes]) -> None:
    for part in parts:
        with _open(part, "rb") as stream:
            shutil.copyfileobj(stream, output)


def _join_parquet(parts: list[str], output: IO[bytes]) -> None:
    def table(part: str) -> pa.Table:
        with _open(part, "rb") as stream:
            return pq.ParquetFile(stream).read(use_threads=False)

    with pq.ParquetWriter(output, table(parts[0]).schema, write_page_checksum=True) as writer:
        for part in parts:
            writer.write_table(table(part))


def _lines(columns: list[pa.Array], suffix: str) -> bytes:
    """Arrow's own writer would quote every string, which makes the file awkward in a shell."""
    delimiter = _DELIMITERS[suffix]
    rows = pc.binary_join_element_wise(*(_cells(each, delimiter) for each in columns), delimiter)
    return "".join(f"{row}\n" for row in rows.to_pylist()).encode()


def _cells(column: pa.Array, delimiter: str) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    matches = partial(pc.match_substring_regex, column)
    is_formula = pc.and_not(matches(_FORMULA), matches(_SIGNED_NUMBER))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(matches(f'["\r\n;{delimiter}]|^$'), quoted, text)
