"""Labelled rows of several domains, checked once, from which each fold takes its two sides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.keeping import stored_if_room
from dkalign.blocks.passes import Reduction, blockwise, collect, run
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.estimators.inputs import Data, checked_rows, common_schema
from dkalign.estimators.labels import encoded, is_missing, regression
from dkalign.io.storage.row_sources import RowData, mapped
from dkalign.linalg.arrays import Array, Block, n_bytes

_PER_ROW = ("X", "y", "codes", "weights", "samples")
_FIT_BYTES = 200 * 2**20  # Of samples, landmarks and learners, however few the rows.
_COPIES = 4  # The rows as they travel and as they arrive, and a fold's two sides.
_GATHERED_BYTES = 2**28


@dataclass(frozen=True)
class Cohort:
    """`codes` are the rows' positions in `names`. Equal `samples` were measured more than once.

    Once `prepared`, all of these are in memory or all are lazy. `columns` name the features.
    """

    X: RowData
    y: RowData
    codes: RowData
    names: list[Any]
    weights: RowData | None = None
    samples: RowData | None = None
    columns: tuple[str, ...] | None = None

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.X, Rows)

    @property
    def size(self) -> float:
        """Of the features, in bytes."""
        return len(self.X) * self.X.row_bytes if isinstance(self.X, Rows) else n_bytes(self.X)

    def fits_one_task(self, plan: Plan) -> bool:
        return _FIT_BYTES + _COPIES * self.size <= min(plan.task_bytes, plan.client_bytes)

    @contextmanager
    def prepared(self) -> Iterator[Cohort]:
        """In memory if the rows are few. Else a Dask graph is run once, and not in every pass."""
        with ExitStack() as stack:

            def kept(rows: RowData) -> Rows:
                rows = as_rows(rows)
                once = rows.is_computed and rows.kind != "object"
                return stack.enter_context(stored_if_room("rows", rows)) if once else rows

            few = self.size <= _GATHERED_BYTES and self.fits_one_task(Plan.current())
            yield self._each(kept if self.is_lazy and not few else _gathered)

    def check(self, has_classes: bool) -> None:
        """A fold would find the same faults, but later, and would count its own rows only."""
        data = Data("input X", self.X, self.columns)
        with nullcontext() if self.is_lazy else locally():
            parts = [checked_rows(data, common_schema([data]))]
            if not has_classes:
                filled = as_rows(self.y).map(_zero_filled)
                parts.append(encoded(filled, regression(self.y, None), "y"))
            run("checking the rows", Reduction(_nothing, add, *parts))

    def counts(self) -> Array:
        """Each domain's rows, above those of them that have labels."""
        return self._reduced("labels", partial(_counts, len(self.names)))

    def row_names(self) -> RowData:
        """As `fit` is to get them: a negative number would mark a target."""
        names = [name if isinstance(name, str) or name >= 0 else str(name) for name in self.names]
        return mapped(self.codes, np.array(names, object).take, dtype=object, kind="object")

    def only(self, domains: Array, unlabelled: bool) -> Cohort:
        """The rows of the `domains` that are true, with or without the `unlabelled` ones."""
        wanted: Callable[..., Array] = partial(_wanted, domains, unlabelled)
        if not isinstance(self.X, Rows):
            chosen = np.flatnonzero(wanted(self.codes, self.y))
            return self._each(lambda rows: rows[chosen])
        keys = [replace(as_rows(self.codes), bounds=self.X.bounds), as_rows(self.y)]
        (lengths,) = run("choosing rows", Reduction(partial(_counted, wanted), add, *keys))

        def picked(rows: Rows) -> Rows:
            layout = (rows.tail, rows.dtype, lengths, rows.kind == "sparse")
            return as_rows(blockwise(partial(_picked, wanted), [*keys, rows], *layout))

        return self._each(picked)

    def summed(self, name: str, function: Callable[..., Array], *more: Any) -> Array:
        """A row for each domain: the sums of `function(y, *more)` over its labelled rows."""
        return self._reduced(name, partial(_sums, function, len(self.names)), *more)

    def _reduced(self, name: str, step: Callable[..., Array], *more: Any) -> Array:
        parts = (self.codes, self.y, *more)
        if not self.is_lazy:
            return step(0, *parts)
        return run(name, Reduction(step, add, *map(as_rows, parts)))[0]

    def _each(self, function: Callable[[Any], Any]) -> Cohort:
        parts = {name: rows for name in _PER_ROW if (rows := getattr(self, name)) is not None}
        return replace(self, **{name: function(rows) for name, rows in parts.items()})


def _gathered(rows: RowData) -> Block:
    return collect("rows", rows) if isinstance(rows, Rows) else rows


def _nothing(_start: int, *_blocks: Block) -> int:
    return 0


def _zero_filled(y: Array) -> Array:
    y = y.copy()
    y[~_has_label(y)] = 0
    return y


def _counts(count: int, _start: int, codes: Array, y: Array) -> Array:
    return np.array([np.bincount(each, minlength=count) for each in (codes, codes[_has_label(y)])])


def _has_label(y: Array) -> Array:
    return np.asarray(~is_missing(y).all(axis=tuple(range(1, y.ndim))))


def _wanted(domains: Array, unlabelled: bool, codes: Array, y: Array) -> Array:
    return domains[codes] & (unlabelled | _has_label(y))


def _counted(wanted: Callable[..., Array], _start: int, codes: Array, y: Array) -> list[int]:
    return [int(np.count_nonzero(wanted(codes, y)))]


def _picked(wanted: Callable[..., Array], _start: int, codes: Array, y: Array, rows: Any) -> Block:
    return rows[np.flatnonzero(wanted(codes, y))]


def _sums(
    function: Callable[..., Array], count: int, _start: int, codes: Array, y: Array, *more: Array
) -> Array:
    known = _has_label(y)
    values = function(y[known], *(each[known] for each in more))
    sums = np.zeros((count, *values.shape[1:]))
    np.add.at(sums, codes[known], values)
    return sums
