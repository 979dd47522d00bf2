"""Turn whatever users pass as rows into validated rows. Lazy input stays lazy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.model import Schema
from dkalign.alignment.core.naming import column_name
from dkalign.blocks.rows import Kind, Rows, kind_of
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.errors import InputError
from dkalign.estimators.cells import genes_of, is_anndata, matrix_of
from dkalign.estimators.matching.panel import Offer, Panel
from dkalign.linalg.arrays import Array, Block, with_values


@dataclass(frozen=True)
class Data:
    """One argument's rows: a block in memory or lazy `Rows`, and the names of their columns.

    The results for lazy rows are lazy too, unless they are to be `gathered`.
    """

    name: str
    values: Block | Rows
    names: tuple[str, ...] | None = None
    gathered: bool = False

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.values, Rows)

    @property
    def kind(self) -> Kind:
        return self.values.kind if isinstance(self.values, Rows) else kind_of(self.values)

    @property
    def float_dtype(self) -> np.dtype[Any]:
        dtype = self.values.dtype
        return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


class RowFeaturizer(Protocol):
    """What a model may carry as `encoding_`, to take raw rows in place of features."""

    @property
    def panel(self) -> Panel:
        """The named features."""

    def transform(self, rows: Any, *, source: bool | Array = False) -> Block:
        """The features of a data frame or of strings. `source` may be a mask of rows."""

    def domain_names(self, rows: Any) -> Array | None:
        """Each row's domain, if the rows have the column that names it."""


def read_data(value: Any, name: str, objects: bool = False, panel: Panel | None = None) -> Data:
    """`objects` allows rows that are not vectors. Named columns become the `panel`'s features."""
    panel, value = panel or Panel(), as_pandas(value) if is_frame(value) else value
    offer, gathered = offer_of(value, name, panel.layer), is_anndata(value)
    match = panel.match(offer) if panel.names and offer.names else None
    if gathered:
        value = matrix_of(value, offer.place, panel.layer)
    elif is_frame(value):
        if match and len(match.used) < len(offer.names):  # The others need not be numbers.
            value, match = value.iloc[:, match.used.tolist()], match.among_used()
        value = _from_frame(value if offer.names else value[sorted(value.columns)], name)
    if is_lazy(value):
        values = as_rows(value)
    elif sp.issparse(value):
        values = (
            value if isinstance(value, sp.csr_array) or value.ndim != 2 else sp.csr_array(value)
        )
    else:
        values = _in_memory(value, name, objects)
    data = Data(name, values, tuple(offer.names) or None, gathered)
    if not (objects and data.kind == "object" and len(values.shape) == 1):
        _check_numeric_table(data)
    if match is None:
        return data
    return Data(name, panel.arranged(values, match, offer.place), panel.names, gathered)


def offer_of(value: Any, name: str, layer: str | None = None) -> Offer:
    """The names of an argument's columns. pandas' own are positions, and so are anndata's."""
    if is_anndata(value):
        return Offer(genes := genes_of(value, layer), f"the {name}", bool(genes))
    labels = list(as_pandas(value).columns) if is_frame(value) else []
    named = set(labels) != set(range(len(labels)))
    return Offer(tuple(map(str, labels)) if named else (), f"the {name}")


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns: pandas, Dask, Polars, Arrow and the like."""
    if isinstance(value, np.ndarray | list | Rows) or sp.issparse(value):
        return False
    if is_anndata(value):
        return False
    if hasattr(value, "loc"):
        return bool(value.ndim == 2)
    return isinstance(nw.from_native(value, pass_through=True), nw.DataFrame | nw.LazyFrame)


def as_pandas(frame: Any) -> Any:
    """A frame with pandas' interface. A Dask frame has it, and stays lazy."""
    if hasattr(frame, "iloc"):
        return frame
    return nw.from_native(frame).lazy().collect().to_pandas()


def _from_frame(frame: Any, name: str) -> Any:
    dtypes = [getattr(d, "numpy_dtype", getattr(d, "subtype", d)) for d in frame.dtypes]
    for column, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype != np.dtype(object) and dtype.kind not in "fiub":
            raise InputError(
                f"Column {column!r} of the {name} holds {dtype}, not numbers. Drop or encode it, "
                "or read the table with dkalign.read_domains."
            )
    single = any(d == np.float32 for d in dtypes) and np.result_type(*dtypes) == np.float32
    dtype = np.float32 if single else np.float64
    if hasattr(frame, "to_dask_array"):
        return frame.astype(dtype).to_dask_array(lengths=True)
    if hasattr(frame, "sparse") and dtypes and all(d.fill_value == 0 for d in frame.dtypes):
        return frame.sparse.to_coo()
    try:
        return frame.to_numpy(dtype, na_value=np.nan)
    except ValueError as error:
        raise InputError(f"The {name} must hold numbers only: {error}.") from None


def _in_memory(value: Any, name: str, objects: bool) -> Block:
    if np.ma.is_masked(value):
        raise InputError(f"The {name} has masked entries. Fill them, or drop their rows.")
    if isinstance(value, str | bytes) or hasattr(value, "__fspath__"):
        raise InputError(
            f"The {name} must be an array, not a path. Open it with zarr.open_array, or read files "
            "with dkalign.read_domains."
        )
    if isinstance(value, dict) and not objects:
        raise InputError(f"The {name} is a dict. Make a data frame of it: pandas.DataFrame(...).")
    value = list(value) if isinstance(value, Iterator) else value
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


def _check_numeric_table(data: Data) -> None:
    shape, dtype = data.values.shape, data.values.dtype
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: the {data.name} must hold real numbers.")
    if dtype.kind not in "fiub":
        raise InputError(
            f"The {data.name} holds {dtype}, not numbers. Read text with dkalign.read_domains, or "
            "pass a callable kernel that compares the objects."
        )
    if len(shape) != 2:
        raise InputError(
            f"The {data.name} must be a 2D array with a row for each sample, but has shape "
            f"{shape}. Reshape your data, with X.reshape(1, -1) for one row or X.reshape(len(X), "
            "-1)."
        )
    if not shape[1]:
        raise InputError(
            f"The {data.name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def common_schema(domains: Sequence[Data]) -> Schema:
    """What all domains are converted to: sparse if any is, and float32 if all are."""
    first, kinds = domains[0], {data.kind for data in domains}
    for data in domains:
        if len(data) < 2:
            raise InputError(
                f"The {data.name} has {len(data)} sample(s), and a covariance needs at least 2. "
                "Pass more rows."
            )
        if data.values.shape[1:] != first.values.shape[1:]:
            raise InputError(
                f"The {first.name} has {_described(first)}, but the {data.name} has "
                f"{_described(data)}. Both domains need the same features."
            )
    if "object" in kinds:
        return Schema("object", "float64", None, None)
    dtype = np.result_type(*(data.float_dtype for data in domains)).name
    return Schema(
        "sparse" if "sparse" in kinds else "dense", dtype, first.values.shape[1], first.names
    )


def _described(data: Data) -> str:
    return "objects" if data.kind == "object" else f"{data.values.shape[1]} features"


def read_like(
    schema: Schema, value: Any, name: str, owner: str, panel: Panel | None = None
) -> Data:
    """New rows for a model that was fitted with `schema`."""
    if schema.kind == "object" and isinstance(value, list | tuple):
        return Data(name, np.fromiter(value, object, len(value)))
    if isinstance(value, list | tuple) and not value:
        value = np.empty((0, schema.width or 0))
    data = read_data(value, name, schema.kind == "object", panel or Panel(schema.names or ()))
    if schema.kind == "object" and data.kind != "object":
        raise InputError(f"{owner} was fitted on a list of objects. Pass the {name} as one too.")
    if schema.width is not None and data.values.shape[1] != schema.width:
        raise InputError(
            f"X has {data.values.shape[1]} features, but {owner} is expecting {schema.width} "
            "features as input. Pass the features that it was fitted on."
        )
    return data


def checked_rows(data: Data, schema: Schema) -> Rows:
    """The rows in the schema's form. Each block is converted and checked as it is read."""
    rows = as_rows(data.values)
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
        what = (
            "NaN" if np.isnan(entries.data[first]) else f"infinity (or too much for {self.dtype})"
        )
        return InputError(
            f"The {self.name} holds {what} in {column_name(column, self.names)}, at row {row}, "
            "counting from 0. Fill or drop such values first."
        )
