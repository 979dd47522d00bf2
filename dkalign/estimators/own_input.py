"""Features from which the table that a wrapped model takes can be made again, cell for cell."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from dkalign.data.features.categories import MAX_LEVELS, RARE, is_common, level_of, spelling_of
from dkalign.data.features.roles import Columns
from dkalign.data.features.tables import TableFeaturizer
from dkalign.errors import InputError
from dkalign.formats.column_names import is_id
from dkalign.learners.trained import OwnCategory, OwnTable, is_filled
from dkalign.linalg.arrays import Array
from dkalign.records import record

_TRIED_ROWS = 256
_UNKNOWN_WORD, _UNKNOWN_NUMBER = "(unknown)", -(2**31)


@record("io.own-table-encoding")
class GapKeepingFeaturizer(TableFeaturizer):
    """The wrapped model gets every gap back, so there is no filling to tell of."""

    def _tell_of_gaps(self, name: str, gaps: Array) -> None:
        pass


def own_table(
    model: Any, X: Any, lists: list[Array], is_frame: bool
) -> tuple[TableFeaturizer, OwnTable]:
    """The steps from a frame to features, and back. `lists` are the model's categories."""
    some = X.iloc[:: len(X) // _TRIED_ROWS + 1].reset_index(drop=True)

    def answers(**cells: Any) -> Any:
        """With these cells in every row. None if the model refuses them."""
        rows = some.assign(**cells)
        rows = rows.astype({name: "category" for name in cells if X[name].dtype == "category"})
        try:
            respond = getattr(model, "predict_proba", model.predict)
            return respond(rows if is_frame else rows.to_numpy())
        except (ValueError, TypeError, AttributeError, LookupError):
            return None

    numeric: list[str] = []
    categorical: list[str] = []
    for name, cells in X.items():
        is_number = cells.dtype.kind in "fiub"
        is_free = not is_number and (
            cells.dtype.kind in "mM" or cells.nunique() > min(max(len(X) / 2, 20), MAX_LEVELS)
        )
        if (is_free or is_id(name)) and np.array_equal(answers(**{name: None}), answers()):
            continue
        if is_free:
            raise InputError(
                f"The model reads {name!r}, which holds text, dates or too many categories, and "
                "only numbers and categories can be mapped. Wrap the steps after those that make "
                "numbers of it, and give them those numbers."
            )
        (numeric if is_number else categorical).append(name)

    numbers = X[numeric].to_numpy(float, na_value=np.nan)
    takes_gaps = np.isnan(numbers).any(0) | (answers(**dict.fromkeys(numeric, np.nan)) is not None)
    fills = _fills(numbers)
    unknown = {name: _unknown_in(X[name]) for name in categorical}
    takes_unknown = answers(**unknown) is not None
    takes_empty = (
        answers(**dict.fromkeys(categorical, pd.Series(np.nan, some.index, object))) is not None
    )
    found = [
        _category(X[name], lists, unknown[name] if takes_unknown else None, takes_empty)
        for name in categorical
    ]
    categories, levels, spellings = zip(*found, strict=True) if found else ((), (), ())
    table = OwnTable(
        {name: _dtype_name(dtype) for name, dtype in X.dtypes.items()},
        dict(zip(numeric, np.where(takes_gaps, fills, np.nan).tolist(), strict=True)),
        dict(zip(categorical, categories, strict=True)),
        is_frame,
    )
    columns = Columns(tuple(numeric), tuple(categorical), read_as={"source": {}})
    kind = GapKeepingFeaturizer if takes_gaps.all() else TableFeaturizer
    return kind(columns, levels, fills, fills, None, spellings), table


def codes_among(numbers: Array, lists: list[Array]) -> dict[int, int]:
    """For each column whose values are all in a list of whole numbers, the shortest such."""
    whole = [at for at, e in enumerate(lists) if e.dtype.kind in "iuf" and not np.any(e % 1 > 0)]
    found: dict[int, int] = {}
    for at in sorted(whole, key=lambda at: -len(lists[at])):
        inside = (np.isin(numbers, lists[at]) | np.isnan(numbers)).all(axis=0)
        found |= dict.fromkeys(np.flatnonzero(inside).tolist(), at)
    return found


def _fills(numbers: Array) -> Array:
    """About the means, but values that no cell is likely to have, also in single precision."""
    tame = pd.DataFrame(numbers)
    tame = tame.clip(tame.quantile(0.01), tame.quantile(0.99), axis=1).fillna(tame.mean())
    means, deviations = np.nan_to_num([tame.mean(), tame.std()])
    aside = np.pi / 1e4 * np.where(deviations, deviations, 1) + 1e-6 * np.abs(means)
    return np.asarray((means + aside).astype(np.float32), np.float64)


def _unknown_in(cells: Any) -> Any:
    return _UNKNOWN_WORD if isinstance(next(iter(cells.dropna()), ""), str) else _UNKNOWN_NUMBER


def _category(
    cells: Any, lists: list[Array], unknown: Any, takes_empty: bool
) -> tuple[OwnCategory, tuple[str, ...], dict[int, int]]:
    """With its levels' names, and each spelling's place. No `unknown` means the commonest."""
    counts, gaps = Counter(cells.dropna().tolist()), cells[cells.isna()].tolist()
    own = [at for at, e in enumerate(lists) if 2 * len({*e.tolist()} & {*counts}) > len(counts)]
    declared = cells.cat.categories.tolist() if cells.dtype == "category" else []
    common = [value for value, count in counts.most_common() if is_common(str(value), count)]
    empty = [None if gaps[:1] == [None] else np.nan] if gaps or takes_empty else []
    category = OwnCategory((*dict.fromkeys([*declared, *common]), *empty), tuple(own), unknown)
    if not (values := category.values(lists)):
        raise InputError(f"Every value of {cells.name!r} is rare. Give more rows.")
    if unknown is None:
        category = OwnCategory(category.listed, category.lists, (*common, *values)[0])
    levels = [level_of(str(value)) if is_filled(value) else "" for value in values]
    sizes = [counts[value] if is_filled(value) else len(gaps) - 0.5 for value in values]
    places = {spelling_of(levels[at]): at for at in np.argsort(sizes, stable=True).tolist()}
    names = tuple(
        level if places[spelling_of(level)] == at and is_common(level, int(sizes[at])) else RARE
        for at, level in enumerate(levels)
    )
    return category, names, places


def _dtype_name(dtype: Any) -> str:
    is_plain = isinstance(dtype, np.dtype) or dtype == "category"
    return str(dtype.name if is_plain else "float64")
