"""Typed tables as batches of plain columns: data frames, Arrow tables and lists of strings."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.errors import InputError
from dkalign.formats.batches import Cells, text_table
from dkalign.formats.limits import check_width

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_DASK_INDEX = "__null_dask_index__"


def frame_cells(data: Any, name: str, text: tuple[str, ...]) -> Cells:
    """Strings make the first of the `text` columns."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return table_cells(pa.table(data), name)
    if not hasattr(data, "iloc") and hasattr(type(data), "columns"):
        import narwhals.stable.v2 as nw

        return table_cells(nw.from_native(data).lazy().collect().to_arrow(), name)
    if not hasattr(data, "columns"):
        return Cells(text_table(strings(data, name), text), name)
    frame = data.compute() if hasattr(data, "compute") else data
    index = [each for each in frame.index.names if each is not None and each not in frame.columns]
    series = [*frame.items(), *((each, frame.index.get_level_values(each)) for each in index)]
    table = pa.table([_from_pandas(cells) for _, cells in series], [str(key) for key, _ in series])
    return table_cells(table, name)._replace(row_names=tuple(map(str, index)))


def strings(data: Any, name: str) -> pa.Array:
    if isinstance(data, Mapping):  # Its keys would be taken for the strings.
        raise InputError(f"{name} is a dict. Make a data frame of it: pandas.DataFrame({name}).")
    try:
        typed = isinstance(data, list) or hasattr(data, "iloc")
        items = data if typed else data.to_pylist() if hasattr(data, "to_pylist") else list(data)
        text = pa.array(items, pa.string(), from_pandas=True)
    except (pa.ArrowException, TypeError, UnicodeError):
        raise InputError(f"{name} must be a path, a data frame or a list of strings.") from None
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def table_cells(table: pa.Table, name: str, first_row: int = 0) -> Cells:
    """Give each field of a struct, and each entry of a vector, a column of its own."""
    table, index = _as_pandas_meant(table, first_row)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    names: list[str] = []
    columns, keyed = [], False
    for title, cells in zip(table.column_names, table.itercolumns(), strict=True):
        keyed |= isinstance(cells.type, _LISTS) and cells.null_count == len(cells)
        for suffix, column in _entries(cells, name):
            names.append(title.strip() + suffix or f"Unnamed: {len(names)}")
            columns.append(column)
        check_width(len(names), name)
    return Cells(pa.table(columns, names=names), name, keyed=keyed, row_names=index)


def _as_pandas_meant(table: pa.Table, first_row: int) -> tuple[pa.Table, tuple[str, ...]]:
    """Restore what only pandas' metadata tells: the index, categories, intervals and periods."""
    metadata, index = table.schema.pandas_metadata or {}, []
    for each in metadata.get("columns", ()):
        special = each["numpy_type"].startswith(("period", "interval"))
        at = table.schema.get_field_index(each.get("field_name") or "")
        if at >= 0 and (special or each["pandas_type"] == "categorical"):
            series = (
                table.select([at]).to_pandas(ignore_metadata=not special).reset_index().iloc[:, -1]
            )
            cells = _from_pandas(series if special else series.astype("category"))
            table = table.set_column(at, table.column_names[at], cells)
    for each in metadata.get("index_columns", ()):
        if isinstance(each, dict) and each["name"] not in (None, *table.column_names):
            numbers = each["start"] + each["step"] * (first_row + np.arange(len(table)))
            table, each = table.append_column(str(each["name"]), [numbers]), str(each["name"])
        if each == _DASK_INDEX and each in table.column_names:
            table = table.drop_columns(each)
        elif each in table.column_names:
            index.append(each)
    return table, tuple(index)


def _entries(cells: Any, name: str) -> Iterator[tuple[str, Any]]:
    """A column as it is, or the entries of its vectors of numbers, with NaN for a missing one."""
    if isinstance(cells.type, pa.BaseExtensionType) and isinstance(cells.type.storage_type, _LISTS):
        cells = cells.combine_chunks().storage
    kind = cells.type.value_type if isinstance(cells.type, _LISTS) else pa.null()
    numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind)
    lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist() if numeric else []
    if len(lengths) != 1 or not lengths[0]:
        yield "", cells
        return
    check_width(lengths[0], name)
    values = np.full((lengths[0], len(cells)), np.nan, "f4" if kind == pa.float32() else "f8")
    values.T[np.asarray(cells.is_valid())] = np.asarray(pc.list_flatten(cells)).reshape(
        -1, *lengths
    )
    yield from ((f"[{at}]", entry) for at, entry in enumerate(values))


def _from_pandas(series: Any) -> pa.Array:
    kind = "" if isinstance(series.dtype, np.dtype) else series.dtype.name
    if kind == "category" or kind.startswith("interval"):
        return pa.array(series.astype("string"), pa.string(), from_pandas=True).dictionary_encode()
    try:
        plain = series.array.to_timestamp() if kind.startswith("period") else series
        return pa.array(plain if kind else plain.to_numpy(), from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)
