"""Write a model's predictions as CSV, Parquet or Zarr, in input order and whole or not at all."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from operator import add
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.blocks.passes import Reduction, computed_once, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch, TemporaryFolder
from dkalign.blocks.sources import as_rows
from dkalign.core.tasks import Classification
from dkalign.data.dataset import Dataset
from dkalign.errors import InputError, option, reaching
from dkalign.formats.files import File
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import Location, absolute, filesystem
from dkalign.storage.row_sources import RowData, mapped

_SUFFIXES = (".csv", ".tsv", ".parquet", ".zarr")
_MIN_CHUNK_ROWS = 2**14
# A spreadsheet would run these as formulas. Signed numbers and lone signs are harmless.
_FORMULA = r"^\s*[=+@-].|^[\t\r]"
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_destination(path: Location, *, overwrite: bool) -> str:
    """Refuse a path that predictions cannot be written to. Return its suffix."""
    suffix = os.path.splitext(os.fspath(path).rstrip("/"))[1].lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"The output {path} must end in one of {', '.join(_SUFFIXES)}, .h5ad.")
    check_output(path, "store" if suffix == ".zarr" else "file", overwrite=overwrite)
    return suffix


def check_predicts(model: Any, proba: bool) -> None:
    if not hasattr(model, "predict"):
        name = type(model).__name__
        raise InputError(f"This model is a bare {name}, which aligns rows but predicts nothing.")
    if proba and not hasattr(model, "predict_proba"):
        raise InputError(f"This model gives no class probabilities. Leave out {option('proba')}.")


@dataclass(frozen=True)
class RowResults:
    """`columns` by name, and the `ids`, for every row of the input. All or none are lazy."""

    columns: dict[str, Any]
    classes: Array | None
    ids: RowData | None
    id_name: str

    @property
    def members(self) -> dict[str, Any]:
        return self.columns | ({} if self.ids is None else {"id": self.ids})

    @property
    def class_titles(self) -> list[str]:
        classes = np.empty(0) if self.classes is None else self.classes
        return list(_column(classes).cast(pa.string()).to_pylist())


def results_of(
    model: Any,
    batch: Dataset,
    *,
    proba: bool = False,
    confidence: bool = False,
    novelty: bool = False,
    interval: float | None = None,
) -> RowResults:
    """The predictions and what else is asked for, of a batch that the `model` has met."""
    held: Any = as_rows if isinstance(batch.X, Rows) else np.asarray

    def response(method: Any, *arguments: Any) -> Any:
        return held(method(batch, *arguments))

    def for_several_columns(method: Any, *arguments: Any) -> Any:
        found = response(method, *arguments)
        return computed_once(found) if isinstance(found, Rows) else found

    classes = getattr(model, "classes_", None)
    if classes is not None and (proba or confidence):
        chances, task = for_several_columns(model.predict_proba), model.state_.task
        kind = "object" if classes.dtype.hasobject else "dense"
        decided = partial(_decided, task)
        columns = {"prediction": mapped(chances, decided, tail=(), dtype=classes.dtype, kind=kind)}
        if confidence:
            columns["confidence"] = mapped(chances, partial(_confidence, task), tail=())
        if proba:
            columns["proba"] = chances
    else:
        columns = {"prediction": response(model.predict)}
    if interval is not None:
        ends = for_several_columns(model.predict_interval, interval)
        for at, name in enumerate(("lower", "upper")):
            columns[name] = mapped(ends, partial(np.take, indices=at, axis=1), tail=ends.shape[2:])
    if novelty:
        columns["novelty"] = response(model.novelty)
    ids = None if batch.ids is None else held(batch.ids)
    taken = batch.id_name.startswith(("prediction", "proba_")) or batch.id_name in columns
    return RowResults(columns, classes, ids, "id" if taken else batch.id_name)


def _decided(task: Classification, chances: Array) -> Array:
    return task.classes[task.decided(chances)]


def _confidence(task: Classification, chances: Array) -> Array:
    return chances[np.arange(len(chances)), task.decided(chances)]


def write_predictions(
    path: Location, results: RowResults, *, overwrite: bool = False, scratch: Location | None = None
) -> None:
    """Workers write the chunks of Zarr, or a part of a file each, which this process joins."""
    suffix = check_destination(path, overwrite=overwrite)
    members = results.members
    with (
        atomic_output(path, "store" if suffix == ".zarr" else "file", overwrite=overwrite) as url,
        Scratch(scratch, beside=absolute(path)) as space,
    ):
        if suffix == ".zarr":
            _write_zarr(url, members, results.classes if "proba" in members else None)
            return
        layout = _Layout.of(results, suffix)
        if isinstance(members["prediction"], Rows):
            write = Reduction(partial(_write_part, space.shared, layout), add, *members.values())
            parts: Iterable[bytes] = map(File.read, run("predicting", write, writes=True)[0])
        else:
            parts = [layout.part(True, *members.values())]
        system, staged = filesystem(url)
        with reaching(url), system.open(staged, "wb") as output:
            _join(output, suffix, parts)


def predictions_file(results: RowResults, suffix: str) -> bytes:
    """What `write_predictions` would write for results in memory."""
    part = _Layout.of(results, suffix).part(True, *results.members.values())
    _join(output := io.BytesIO(), suffix, [part])
    return output.getvalue()


@dataclass(frozen=True)
class _Layout:
    """Arranges a block of each of the members that have these `names`."""

    names: tuple[str, ...]
    classes: list[str]
    id_name: str
    suffix: str

    @classmethod
    def of(cls, results: RowResults, suffix: str) -> Self:
        titles = results.class_titles if "proba" in results.columns else []
        return cls(tuple(results.members), titles, results.id_name, suffix)

    def part(self, header: bool, *blocks: Array) -> bytes:
        """Lines of text; or, for Parquet, an Arrow stream."""
        columns = {}
        named = zip(self.names, blocks, strict=True)
        for name, values in sorted(named, key=lambda member: member[0] != "id"):
            if values.ndim == 1:
                columns[self.id_name if name == "id" else name] = _column(values)
            else:
                titles = self.classes if name == "proba" else range(values.shape[1])
                for title, column in zip(titles, values.T, strict=True):
                    columns[f"{name}_{title}"] = _column(column)
        if self.suffix == ".parquet":
            batch = pa.record_batch(columns)
            return b"".join([batch.schema.serialize(), batch.serialize()])
        return text_lines(columns, "," if self.suffix == ".csv" else "\t", header)


def text_lines(columns: dict[str, pa.Array], delimiter: str = ",", header: bool = True) -> bytes:
    names = [_heading(tuple(columns), delimiter)] * header
    rows = pc.binary_join_element_wise(
        *(text_cells(column, delimiter) for column in columns.values()), delimiter
    )
    return "".join(f"{row}\n" for row in (*names, *rows.to_pylist())).encode()


@lru_cache(maxsize=4)
def _heading(names: tuple[str, ...], delimiter: str) -> str:
    return delimiter.join(text_cells(pa.array(names), delimiter).to_pylist())


def _column(values: Array) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    return pa.array(values if values.dtype.kind == "U" else map(str, values), pa.string())


def text_cells(column: pa.Array, delimiter: str) -> pa.Array:
    """Arrow's own writer would quote every string, which makes the file awkward in a shell."""
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    matches = partial(pc.match_substring_regex, column)
    if not pc.any(matches(f'{_FORMULA}|["\r\n;{delimiter}]|^$')).as_py():
        return column
    is_formula = pc.and_not(matches(_FORMULA), matches(_SIGNED_NUMBER))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(matches(f'["\r\n;{delimiter}]|^$'), quoted, text)


def _write_part(folder: TemporaryFolder, layout: _Layout, start: int, *blocks: Array) -> list[File]:
    url = folder.write(data := layout.part(start == 0, *blocks))
    return [File(url, len(data), url)]


def _join(output: IO[bytes], suffix: str, parts: Iterable[bytes]) -> None:
    if suffix != ".parquet":
        for part in parts:
            output.write(part)
        return
    import pyarrow.parquet as pq

    first = next(tables := (pa.ipc.open_stream(part).read_all() for part in parts))
    with pq.ParquetWriter(output, first.schema, write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_zarr(url: str, members: dict[str, Any], classes: Array | None) -> None:
    from dkalign.storage import zarr_writing as stores

    stores.create_group(url, {} if classes is None else {"classes": _column(classes).to_pylist()})
    first, *others = members.values()
    if not isinstance(first, Rows):
        return stores.write_arrays(url, members)
    size = max(*np.diff(first.bounds).tolist(), _MIN_CHUNK_ROWS)
    for name, rows in members.items():
        stores.create_array(f"{url}/{name}", rows.shape, rows.dtype, size)
    names = list(members)

    def write(start: int, *blocks: Array) -> None:
        for name, values in zip(names, blocks, strict=True):
            stores.put(f"{url}/{name}", start, values)

    chunked = stores.in_chunks(first, size)
    run("predicting", Reduction(write, stores.nothing, chunked, *others), writes=True)
