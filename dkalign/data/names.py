"""Read the argument that names each row's domain, and turn the names into a model's codes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.passes import Reduction, collect, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.core.domains.index import (
    MAX_DOMAINS,
    SOURCE,
    TARGET,
    TOO_MANY,
    DomainIndex,
    tidy_name,
)
from dkalign.data.labels import warn_of_twins
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array

ONLY_SOURCE = 1
"""The id of a source that came without a name, as skada numbers it."""
_HELD_ROWS = 2**23  # So many rows' codes are kept, so that no later pass reads their names.


@dataclass(frozen=True)
class Names:
    """The `distinct` names in order, their `counts`, and each row's position among them."""

    distinct: list[Any]
    counts: Array
    positions: Array | Rows

    def spread(self, values: Array) -> Array | Rows:
        """For each row, its name's entry in `values`."""
        if isinstance(self.positions, Rows):
            return self.positions.map(values.take, dtype=values.dtype)
        return values[self.positions]

    @property
    def in_memory(self) -> Array:
        positions = self.positions
        return collect("domains", positions) if isinstance(positions, Rows) else positions

    @property
    def negative(self) -> Array:
        """For each distinct name, whether it is skada's mark of a target."""
        return np.array(list(map(is_negative, self.distinct)), bool)


def one_for_each(value: Any, argument: str, n_rows: int) -> Array | Rows:
    """From a name for each row, or from one for them all."""
    if isinstance(value, str | Integral):
        value = np.full(n_rows, value, object)
    values = as_rows(value) if is_lazy(value) else np.asarray(value, _dtype_for(value))
    if values.shape != (n_rows,):
        raise InputError(
            f"{argument} must hold one name or number for each of the {n_rows:,} rows, but it "
            f"has shape {values.shape}."
        )
    return values


def read_names(value: Any, argument: str, n_rows: int) -> Names:
    values = one_for_each(value, argument, n_rows)
    if isinstance(values, Rows):
        (counts,) = run("domains", Reduction(partial(_counted, argument), _merged, values))
    else:
        counts = _counted(argument, 0, values)
    # Text and numbers that are spelled alike are one name.
    distinct = _in_order(list({str(name): name for name in counts}.values()))
    warn_of_twins(distinct, "domains")
    place = {str(name): at for at, name in enumerate(distinct)}
    totals = np.bincount([place[str(name)] for name in counts], list(counts.values()))
    locate = partial(_positions, place)
    if not isinstance(values, Rows):
        return Names(distinct, totals.astype(np.int64), locate(values))
    positions = values.map(locate, dtype=np.int32, kind="dense")
    held = collect("domains", positions) if n_rows <= _HELD_ROWS else positions
    return Names(distinct, totals.astype(np.int64), held)


def enrolled_targets(domain_index: DomainIndex, names: Names) -> tuple[DomainIndex, Array]:
    """For `adapt`. skada's -1 is the target that was fitted without a name."""
    unnamed = domain_index.names[TARGET] is None and domain_index.find(-1, False) is None
    given = [None if unnamed and name == -1 else name for name in names.distinct]
    return domain_index.enrolled(given, names.counts, source=False)


def code_of(domain_index: DomainIndex, name: Any, side: str | None = None) -> int | None:
    """A name on both sides means the target. None if the model has seen no row of it."""
    for source in (side == "source",) if side else (False, True):
        if (code := domain_index.find(name, source)) is not None:
            return code
    if is_negative(name):
        return TARGET if domain_index.rows[TARGET] and side != "source" else None
    unnamed = domain_index.names[SOURCE] is None and domain_index.rows[SOURCE]
    return SOURCE if unnamed and (side == "source" or (name == ONLY_SOURCE and not side)) else None


def listed(names: list[Any]) -> str:
    return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8:,} more" * (len(names) > 8)


def is_negative(name: Any) -> bool:
    return not isinstance(name, str) and name < 0


def _in_order(names: list[Any]) -> list[Any]:
    """Numbers come in one order, whether a file spelled them or an array held them."""
    if all(isinstance(name, str) and name.removeprefix("-").isdecimal() for name in names):
        return sorted(names, key=lambda name: (float(name), name))
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def _dtype_for(value: Any) -> Any:
    """NumPy would spell a list's numbers, None and NaN out beside its text."""
    return object if isinstance(value, list | tuple) else None


def _factorised(values: Array) -> tuple[Array, list[Any]]:
    import pandas as pd

    codes, found = pd.factorize(values.astype(object) if values.dtype.kind in "UT" else values)
    return codes, list(map(_plain, found.tolist()))


def _plain(name: Any) -> Any:
    name = name.item() if isinstance(name, np.number | np.bool_) else name
    if isinstance(name, float) and name.is_integer():
        return int(name)
    return name if isinstance(name, int | float) else tidy_name(str(name))


def _counted(argument: str, start: int, values: Array) -> Counter[Any]:
    codes, found = _factorised(values)
    blank = [at for at, name in enumerate(found) if name == ""]
    if (empty := np.isin(codes, [-1, *blank])).any():
        raise InputError(
            f"{argument} has no name at row {start + empty.argmax()}, counting from 0. Give every "
            "row its domain's name, or drop those that have none."
        )
    counts: Counter[Any] = Counter()
    for name, count in zip(found, np.bincount(codes).tolist(), strict=True):
        counts[name] += count
    return _merged(counts, Counter())


def _merged(first: Counter[Any], second: Counter[Any]) -> Counter[Any]:
    if len(counts := add(first, second)) > 2 * MAX_DOMAINS:
        raise InputError(TOO_MANY)
    return counts


def _positions(place: dict[str, int], values: Array) -> Array:
    codes, found = _factorised(values)
    return np.array([place[str(name)] for name in found], np.int32)[codes]
