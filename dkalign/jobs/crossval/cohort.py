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
from dkalign.blocks.passes import Reduction, collect, run
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.domains.index import MAX_DOMAINS, TOO_MANY
from dkalign.data.dataset import Dataset
from dkalign.data.domains import featurizer_of
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer
from dkalign.data.features.subsets import subset
from dkalign.data.labels import encoded, is_missing, regression
from dkalign.data.matrices import checked_rows, common_schema
from dkalign.data.names import read_names
from dkalign.data.selection import zipped
from dkalign.data.windows.checks import require_no_gaps
from dkalign.diagnostics.scoring.tally import Tally
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, n_bytes
from dkalign.storage.row_sources import RowData, mapped

_FIT_BYTES = 200 * 2**20  # Of samples, landmarks and learners, however few the rows.
_COPIES = 4  # The rows as they travel and as they arrive, and a fold's two sides.
_GATHERED_BYTES = 2**28


@dataclass(frozen=True)
class Cohort:
    """The `data` has each row's position in `names` for its domain.

    Once `prepared`, all of its members are in memory or all are lazy.
    """

    data: Dataset
    names: list[Any]
    encoding: Featurizer

    @classmethod
    def of(cls, whole: Extracted) -> Cohort:
        """With one featurizer for all folds, no step of which looks at a label.

        So windows stay as they are, and each fold chooses their features for itself.
        """
        names = read_names(whole.names["by"], "sample_domain", len(whole))
        if len(names.distinct) > MAX_DOMAINS:
            raise InputError(TOO_MANY)
        steps = featurizer_of(whole, None)
        if whole.embeddings is not None and names.distinct[1:]:
            first = names.in_memory == 0  # An embedding's weight depends on what domains share.
            rest, one = (subset(whole, chosen, whole.name) for chosen in (~first, first))
            steps = featurizer_of(replace(rest, table=whole.table), one)
        data = steps.dataset(whole, "source", source=True)
        return cls(replace(data, sample_domain=names.positions), names.distinct, steps)

    @property
    def size(self) -> float:
        """Of the features, in bytes."""
        X = self.data.X
        return len(X) * X.row_bytes if isinstance(X, Rows) else n_bytes(X)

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
            yield replace(
                self, data=self.data.each(kept if self.data.is_lazy and not few else _gathered)
            )

    def check(self, has_classes: bool) -> None:
        """A fold would find the same faults, but later, and would count its own rows only."""
        data = replace(self.data, name="input X")
        with nullcontext() if data.is_lazy else locally():
            if len(data.X.shape) == 3:
                parts = [as_rows(data.X).map_with_start(partial(_without_gaps, data.name))]
            else:
                parts = [checked_rows(data, common_schema([data]))]
            if not has_classes:
                filled = as_rows(data.labels).map(_zero_filled)
                parts.append(encoded(filled, regression(filled, None), "y"))
            run("checking the rows", Reduction(_nothing, add, *parts))

    def counts(self) -> Array:
        """Each domain's rows, above those of them that have labels."""
        return self._reduced("labels", partial(_counts, len(self.names)))

    def named(self, name: str) -> Dataset:
        """As a fit takes it."""
        spelled = np.array(self.names, object).take
        names = mapped(self.data.sample_domain, spelled, dtype=object, kind="object")
        return replace(self.data, sample_domain=names, name=name)

    def only(self, domains: Array, unlabelled: bool) -> Cohort:
        """The rows of the `domains` that are true, with or without the `unlabelled` ones."""
        data = self.data
        codes: Any = data.sample_domain
        if isinstance(data.X, Rows):
            codes = replace(codes, bounds=data.X.bounds)
        mask = zipped(partial(_wanted, domains, unlabelled), [codes, data.labels], dtype=bool)
        return replace(self, data=data.select(mask))

    def tallied(self, tally_of: Callable[..., Tally], predicted: Any) -> Tally:
        """Of the labelled rows, with a group for each domain."""
        return self._reduced("scoring", partial(_tally, tally_of, len(self.names)), predicted)

    def _reduced(self, name: str, step: Callable[..., Any], *more: Any) -> Any:
        parts = (self.data.sample_domain, self.data.labels, *more)
        if not self.data.is_lazy:
            return step(0, *parts)
        return run(name, Reduction(step, add, *map(as_rows, parts)))[0]


def _gathered(rows: RowData) -> Block:
    return collect("rows", rows) if isinstance(rows, Rows) else rows


def _without_gaps(name: str, windows: Array, start: int) -> Array:
    require_no_gaps(name, windows, range(start, start + len(windows)))
    return windows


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


def _tally(
    tally_of: Callable[..., Tally], count: int, _start: int, codes: Array, y: Array, found: Array
) -> Tally:
    known = _has_label(y)
    return tally_of(y[known], found[known], codes[known], count)
