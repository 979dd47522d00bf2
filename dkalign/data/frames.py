"""Tables in memory, and arguments that name a column of one or of an AnnData's `obs`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.formats.arrays.cells import is_anndata
from dkalign.formats.spelling import MANY, listed, name_key


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns: pandas, Dask, Polars, Arrow and the like."""
    if isinstance(value, np.ndarray | list | Rows) or sp.issparse(value) or is_anndata(value):
        return False
    if hasattr(value, "loc"):
        return bool(value.ndim == 2)
    import narwhals.stable.v2 as nw

    return isinstance(nw.from_native(value, pass_through=True), nw.DataFrame | nw.LazyFrame)


def is_dask(value: Any) -> bool:
    """A Dask frame or series."""
    return hasattr(value, "to_dask_array")


def is_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def is_text(value: Any) -> bool:
    """One column of strings."""
    if is_dask(value):
        return bool(value.ndim == 1 and value.dtype.kind in "OU")
    if hasattr(value, "type"):
        import narwhals.stable.v2 as nw

        value = nw.from_native(value, series_only=True, pass_through=True)
    one_column = isinstance(value, Sequence) or len(getattr(value, "shape", ())) == 1
    return one_column and isinstance(next(iter(value), None), str) and not isinstance(value, str)


def as_rows_or_frame(value: Any) -> Any:
    """An iterator as a list, and a table with pandas' interface, which a Dask frame has."""
    if isinstance(value, Iterator):
        return list(value)
    if hasattr(value, "iloc") or not is_frame(value):
        return value
    import narwhals.stable.v2 as nw

    return nw.from_native(value).lazy().collect().to_pandas()


def as_pandas(value: Any) -> Any:
    """Records too. What is no table stays as it is."""
    import pandas as pd

    if not is_records(value := as_rows_or_frame(value)):
        return value
    if not all(isinstance(each, Mapping) for each in value):
        raise InputError("A list of records must hold a dict for every row.")
    return pd.DataFrame(list(value))


def with_gaps(records: Any, features: Sequence[str]) -> Any:
    """The frame of some records, with the keys that a few may well leave out, as in JSON."""
    keys = {name_key(str(name)) for name in records.columns}
    spellings = ((name, re.split(r"[.\[]", name)[0]) for name in features)  # Nested ones too.
    absent = [name for name, top in spellings if keys.isdisjoint(map(name_key, (name, top)))]
    return records.assign(**dict.fromkeys(absent)) if 2 * len(absent) <= len(features) else records


def columns_of(X: Any) -> list[Any]:
    """The names of what `X` says of each row. An array says nothing."""
    if is_records(X):
        return list(dict.fromkeys(key for record in X for key in record))
    return list(getattr(X.obs if is_anndata(X) else X, "columns", ()))


def column(X: Any, name: Any, argument: str = "", place: str = "X") -> Any:
    if name not in (known := columns_of(X)):
        names = list(map(str, known))
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, 1))
        raise InputError(
            f"{argument} is {name!r}, but {f'the obs of {place}' if is_anndata(X) else place} "
            f"has no such column.{hint} It has {listed(names, MANY)}."
        )
    if is_records(X):
        return [record.get(name) for record in X]
    return (X.obs if is_anndata(X) else X)[name]


def named_by(value: Any, X: Any) -> tuple[str, ...]:
    """The columns of `X` that `value` names, if it is one such name or a list of them."""
    names = [value] if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
    if not names or not isinstance(names[0], str):
        return ()
    known = set(columns_of(X))
    return tuple(names) if all(name in known for name in names) else ()


def without_columns(X: Any, names: Sequence[Any]) -> Any:
    """A column that has a role is never a feature."""
    spent = [name for name in dict.fromkeys(names) if is_frame(X) and name in X.columns]
    return X.drop(columns=spent) if spent else X
