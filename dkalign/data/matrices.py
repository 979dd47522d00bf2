"""Inputs that are numbers already, and the checks that all features pass. Lazy rows stay lazy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.rows import Kind, Rows
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.core.naming import column_name
from dkalign.data.dask_frames import lazy_rows
from dkalign.data.dataset import Dataset
from dkalign.data.features.batch_features import totals_of
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.roles import Columns
from dkalign.data.frames import is_dask
from dkalign.errors import InputError
from dkalign.formats.arrays.cells import genes_of, matrix_of
from dkalign.formats.column_names import is_id
from dkalign.linalg.arrays import Block, with_values
from dkalign.pipeline.model import Schema
from dkalign.storage.row_sources import RowData, reduced


def as_matrix(value: Any, name: str, objects: bool = False, windows: bool = False) -> RowData:
    """`objects` allows rows that are not vectors, and `windows` rows of channels x time."""
    if is_lazy(value):
        values = as_rows(value)
    elif sp.issparse(value):
        is_ready = isinstance(value, sp.csr_array) or value.ndim != 2
        values = value if is_ready else sp.csr_array(value)
    else:
        values = _in_memory(value, name, objects)
    if not (objects and values.dtype == object and len(values.shape) == 1):
        _check_numeric_table(values, name, windows)
    return values


def from_anndata(cells: Any, name: str, layer: str | None, known: Sequence[str]) -> Extracted:
    rows = as_matrix(matrix_of(cells, f"the {name}", layer), name)
    genes = genes_of(cells, layer, known)
    return Extracted(name, "array", rows, columns=Columns(genes), genes=bool(genes))


def is_plain(frame: Any, known: Columns | None = None, width: int = 0) -> bool:
    """Whether the frame is all numbers, each of them a feature: none is named like an id.

    A later frame must suit the `known` columns, which are `width` features.
    """
    if known and len(known.features) > len(known.numeric):
        return False
    if not all(dtype.kind in "fiubc" for dtype in set(frame.dtypes)):
        return False
    if known and not (known.numeric and _names(frame)):
        return bool(frame.shape[1] == width)
    return not any(map(is_id, _names(frame)))


def from_plain(frame: Any, name: str) -> Extracted:
    """A frame without names is an array, whose columns go by their numbers."""
    names, index = _names(frame), frame.index.name
    frame = frame if names else frame[sorted(frame.columns)]
    dtypes = {getattr(d, "numpy_dtype", getattr(d, "subtype", d)) for d in set(frame.dtypes)}
    dtype = np.result_type(np.float32, *dtypes)
    dtype = dtype if dtype.kind == "c" or np.dtype("f4") in dtypes else np.dtype("f8")
    ids, partitions = None, None
    if is_dask(frame):
        values, ids = lazy_rows(frame, dtype), index and lazy_rows(frame.index.to_series())
        partitions = tuple(np.diff(values.edges).tolist())
    elif hasattr(frame, "sparse") and dtypes and all(d.fill_value == 0 for d in frame.dtypes):
        values = frame.sparse.to_coo()
    else:
        values, ids = frame.to_numpy(dtype, na_value=np.nan), index and frame.index.to_numpy()
    columns = Columns(names, id=str(index) if index else None)
    found = Extracted(name, "array", as_matrix(values, name), columns=columns)
    found = replace(found, ids=ids if index else None, partitions=partitions)
    if not names or sp.issparse(values):
        return found
    return replace(found, kind="table", totals=reduced("finding gaps", _totals, add, found.values))


def _names(frame: Any) -> tuple[str, ...]:
    labels = frame.columns.tolist()
    return () if set(labels) == set(range(len(labels))) else tuple(map(str, labels))


def _totals(_start: int, block: Block) -> Block:
    return totals_of(block)


def _in_memory(value: Any, name: str, objects: bool) -> Block:
    if np.ma.is_masked(value):
        raise InputError(f"The {name} has masked entries. Fill them, or drop their rows.")
    if isinstance(value, str | bytes) or hasattr(value, "__fspath__"):
        raise InputError(
            f"The {name} must be rows, not a path or one string. Put a document in a list, and "
            "read files with dkalign.read_domains or read_batch."
        )
    if isinstance(value, dict) and not objects:
        raise InputError(
            f"The {name} is a dict. Put a record in a list, and columns in a data frame."
        )
    try:
        # Rows that are not sequences of numbers, such as graphs, must not be unpacked by NumPy.
        vectors = not objects or hasattr(value, "__array__") or all(map(_is_vector, value))
        array = np.asarray(value) if vectors else None
    except ValueError:
        array = None
    if objects and (array is None or (array.ndim == 1 and array.dtype.kind not in "fiubc")):
        return np.fromiter(value, object, len(value))
    if array is None:
        raise InputError(f"The rows of the {name} differ in length. Pass a rectangular array.")
    try:
        return array.astype(np.float64) if array.dtype == object else array
    except ValueError as error:
        raise InputError(f"The {name} must hold numbers only: {error}.") from None


def _is_vector(row: Any) -> bool:
    return isinstance(row, list | np.ndarray) and np.ndim(row) == 1


def _check_numeric_table(values: RowData, name: str, windows: bool) -> None:
    shape, dtype = values.shape, values.dtype
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: the {name} must hold real numbers.")
    if dtype.kind not in "fiub":
        raise InputError(
            f"The {name} holds {dtype}, not numbers. Pass a table as a data frame, text as a list "
            "of strings, and other objects with a callable kernel that compares them."
        )
    if windows and len(shape) > 3:
        raise InputError(
            f"The {name} has shape {shape}. Pass rows x features, or windows of a recording as "
            "rows x channels x time."
        )
    if len(shape) != 2 and not (windows and len(shape) == 3 and not sp.issparse(values)):
        raise InputError(
            f"The {name} must be a 2D array with a row for each sample, but has shape {shape}. "
            "Reshape your data, with X.reshape(1, -1) for one row or X.reshape(len(X), -1)."
        )
    if 0 in shape[1:]:
        raise InputError(
            f"The {name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def common_schema(domains: Sequence[Dataset]) -> Schema:
    """What all domains are converted to: sparse if any is, and float32 if all are."""
    first, kinds = domains[0], {data.kind for data in domains}
    for data in domains:
        if len(data) < 2:
            raise InputError(
                f"The {data.name} has {len(data)} sample(s), and a covariance needs at least 2. "
                "Pass more rows."
            )
    if "object" in kinds:
        return Schema("object", "float64", None, None)
    dtype = np.result_type(*(data.float_dtype for data in domains)).name
    return Schema("sparse" if "sparse" in kinds else "dense", dtype, first.X.shape[1], first.names)


def checked_rows(data: Dataset, schema: Schema) -> Rows:
    """The rows in the schema's form. Each block is converted and checked as it is read."""
    rows = as_rows(data.X)
    if schema.kind == "object":
        return rows
    size = np.dtype(schema.dtype).itemsize
    if schema.kind == "dense":
        rows = rows.weighing(size * rows.tail[0])
    elif rows.kind == "dense":
        rows = rows.weighing((size + 4) * rows.tail[0])
    check = BlockCheck(data.name, schema.kind, schema.dtype, data.names)
    return rows.map_with_start(check, dtype=schema.dtype, kind=schema.kind)


@dataclass(frozen=True)
class BlockCheck:
    """Converts a block, never in place, and refuses values that are not finite."""

    name: str
    kind: Kind
    dtype: str
    names: tuple[str, ...] | None
    takes_any_rows: ClassVar = True  # A fit's survey has checked them all by then.

    def __call__(self, block: Block, start: int) -> Block:
        if self.kind == "object":
            return block
        with np.errstate(over="ignore"):
            block = self._sparse(block) if self.kind == "sparse" else self._dense(block)
        if not np.isfinite(block.data if self.kind == "sparse" else block).all():
            raise self._not_finite(sp.coo_array(block), start)
        return block

    def _dense(self, block: Block) -> Block:
        return np.ascontiguousarray(block.toarray() if sp.issparse(block) else block, self.dtype)

    def _sparse(self, block: Block) -> Block:
        if not sp.issparse(block):
            block = sp.csr_array(block.astype(self.dtype, copy=False))
        elif not isinstance(block, sp.csr_array) or block.dtype != self.dtype:
            block = sp.csr_array(block)
            block = with_values(block, block.data.astype(self.dtype, copy=False))
        if not block.has_canonical_format:
            block = block.copy()
            block.sum_duplicates()
        return block

    def _not_finite(self, entries: Block, start: int) -> InputError:
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        row, column = start + int(entries.row[first]), int(entries.col[first])
        gaps = np.isnan(entries.data[entries.row == row - start]).sum()
        if gaps == len(self.names or ()) > 1:
            return InputError(  # A gap in a window spoils all of its features.
                f"The {self.name} has a gap (NaN) or infinity in row {row}, counting from 0. Fill "
                "it, or drop that row."
            )
        what = (
            "NaN" if np.isnan(entries.data[first]) else f"infinity (or too much for {self.dtype})"
        )
        return InputError(
            f"The {self.name} holds {what} in {column_name(column, self.names)}, at row {row}, "
            "counting from 0. Fill or drop such values first."
        )
