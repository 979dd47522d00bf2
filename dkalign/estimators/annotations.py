"""Arguments that are given as the name of a column: of an AnnData's `obs`, or of a data frame."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from dkalign.errors import InputError
from dkalign.estimators.cells import is_anndata
from dkalign.estimators.inputs import as_pandas, is_frame
from dkalign.estimators.matching.spelling import MANY, listed


def annotations_of(X: Any) -> Any:
    """The table that says things of each row, or None for an array."""
    return X.obs if is_anndata(X) else as_pandas(X) if is_frame(X) else None


def has_column(X: Any, name: Any) -> bool:
    table = annotations_of(X) if isinstance(name, str) else None
    return table is not None and name in table.columns


def column_or(value: Any, X: Any, argument: str, place: str) -> Any:
    """The column of `X` that `value` names. A value that is no name is returned as it is."""
    if not isinstance(value, str) or (table := annotations_of(X)) is None:
        return value
    if value not in table.columns:
        names = list(map(str, table.columns))
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(value, names, 1))
        raise InputError(
            f"{argument} is {value!r}, but {f'the obs of {place}' if is_anndata(X) else place} "
            f"has no such column.{hint} It has {listed(names, MANY)}."
        )
    return table[value]


def without_columns(X: Any, names: Iterable[Any]) -> Any:
    """A column that has a role is never a feature."""
    spent = [name for name in names if isinstance(name, str)]
    if not spent or not is_frame(X):
        return X
    frame = as_pandas(X)
    return frame.drop(columns=[name for name in dict.fromkeys(spent) if name in frame.columns])
