"""What a learner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import accumulate
from operator import add
from typing import Any, Protocol, TypeVar

import numpy as np

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.projection import InputBasis, RowMap, picked
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.sweeps import Thinning, over_all_rows
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import generator
from dkalign.linalg.moments import Moments

T = TypeVar("T")
VALIDATION_ROWS = 2048
FEWEST_ROWS = 30
"""With fewer distinct rows, folds say nothing."""
_FOLDS = 4
MOMENT_COLUMNS = 1024
"""Above this, the columns' scatter costs more than conjugate gradients do."""
WIDE_STEPS = 12
_SPARED, _SPARED_OF_A_CLASS = 0.05, 0.1  # Shares of the weight.


@dataclass(frozen=True)
class Learnt:
    """A model of the coded labels, and its scores for the validation rows had it not seen them.

    Class scores may be on any scale, but have the same sum in every row.
    """

    model: RowMap
    held_out: Array
    penalty: Array | None = None


class Learner(Protocol):
    """Fits weighted rows and scores rows. Gives None for a dataset that does not suit it."""

    def __call__(self, dataset: TrainingSet) -> Learnt | None: ...


@dataclass(frozen=True)
class TrainingSet:
    """The sources: all rows lazily, and a bounded `sample` in which repeats are merged.

    Each of `sources` is the index of its first row among them all, then its rows, its labels and
    perhaps its weights and units. Rows with the same `keys` are held out together. `budget` is the
    most landmarks that the user allows, and `learnt` gathers what the learners have found so far.
    `columns` are their moments, if an earlier pass gave them. A pass sees only what `draw` keeps.
    """

    coding: Coding
    sources: tuple[tuple[int, Sequence[Rows]], ...]
    sample: Sample
    keys: RowKeys
    is_table: bool
    seed: int
    budget: int | None = None
    learnt: dict[str, Learnt] = field(default_factory=dict)
    columns: Moments | None = None
    draw: Thinning | None = None

    @classmethod
    def of_samples(
        cls,
        coding: Coding,
        samples: Sequence[Sample],
        is_table: bool,
        seed: int,
        keys: RowKeys | None = None,
    ) -> TrainingSet:
        firsts = accumulate(map(len, samples), initial=0)
        sources = tuple(
            (first, [as_rows(p) for p in (e.rows, e.y, e.weights, e.units) if p is not None])
            for first, e in zip(firsts, samples, strict=False)
        )
        pooled = Sample.pooled(samples)
        pooled = replace(pooled, positions=np.arange(len(pooled)))
        keys = keys or RowKeys.between(pooled.rows, pooled.rows)
        return cls(coding, sources, keys.merged(pooled), keys, is_table, seed)

    def learn(self, learners: Mapping[str, Learner]) -> None:
        for name, learner in learners.items():
            if found := learner(self):
                self.learnt[name] = found

    def sampled(self) -> TrainingSet:
        """With the same validation rows, and the sample standing for all rows."""
        owners = np.searchsorted(
            [first for first, _ in self.sources], self.sample.positions, "right"
        )
        parts = [self.sample[np.flatnonzero(owners == owner)] for owner in np.unique(owners)]
        return TrainingSet.of_samples(self.coding, parts, self.is_table, self.seed, self.keys)

    def thinned(self, count: int, purpose: str, validation: bool = False) -> TrainingSet:
        """Its passes see about `count` rows, which stand for all, and if asked the `validation`
        too.
        """
        if len(self) <= count:
            return self
        certain = self.validation[: None if validation else 0]
        draw = Thinning.of(self.coding.task, len(self), count, certain, self.seed, purpose)
        return replace(self, draw=draw)

    @property
    def is_large(self) -> bool:
        """Whether a trial on the sample, with one fold, costs little beside a fit to all rows."""
        return len(self) > 3 * len(self.sample) and not self.folds.max()

    @property
    def can_spare_validation(self) -> bool:
        """Whether a model without those rows and their copies is as good as one of all rows."""
        validation, task = self.validation, self.coding.task
        if (
            len(self) <= len(validation) / _SPARED
            or self.folds.max()
            or validation.units is not None
        ):
            return False
        whole = np.bincount(task.strata(self.sample.y), self.coding.weights(self.sample))
        held = np.bincount(task.strata(validation.y), self.repeats[0], len(whole))
        return bool(
            held.sum() < _SPARED * whole.sum() and np.all(held <= _SPARED_OF_A_CLASS * whole)
        )

    @contextmanager
    def narrowed(self, basis: InputBasis) -> Iterator[TrainingSet]:
        """For many passes over some of the columns. The sample keeps them all."""
        with ExitStack() as stack:
            sources = tuple(
                (first, [stack.enter_context(picked(rows, basis)), *others])
                for first, (rows, *others) in self.sources
            )
            yield replace(self, sources=sources)

    def through(self, step: Callable[[Block], Array], is_table: bool) -> TrainingSet:
        """The same rows and folds, of which learners see only the columns that `step` takes out."""
        width = step(self.sample.rows[:1]).shape[1]
        sources = tuple(
            (first, [rows.map(step, tail=(width,), kind="dense"), *others])
            for first, (rows, *others) in self.sources
        )
        table = replace(self, sources=sources, sample=self.sample.mapped(step), is_table=is_table)
        table = replace(table, keys=RowKeys(copies=False), columns=None, learnt={})
        vars(table)["folds"] = self.folds
        return table

    def __len__(self) -> int:
        return sum(len(rows[0]) for _, rows in self.sources)

    @property
    def can_judge(self) -> bool:
        """With a row or two a class, a held-out row is always taken for another class."""
        return not self.coding.has_classes or len(self.sample) >= 4 * len(set(self.sample.y))

    @property
    def likely_passes(self) -> list[str]:
        """Those that the learners will probably make, for showing progress."""
        if self.sample.rows.shape[1] > MOMENT_COLUMNS:
            return ["columns", "picking columns", *["all columns"] * (WIDE_STEPS + 1), "moments"]
        return ["linear model", "moments", *["trees"] * self.is_table]

    @cached_property
    def folds(self) -> Array:
        """The fold that holds each row of the sample out, or -1 for none."""
        keys = self.keys.held_together(self.sample)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        # By order of appearance, which unlike the keys does not depend on the rows' units.
        ranks = generator(self.seed, "folds").permutation(len(first))[first.argsort().argsort()]
        size = 1 if self.sample.units is None else len(keys) / len(first)
        validation = min(len(first), int(np.ceil(VALIDATION_ROWS / size)))
        count = max(round(_FOLDS * validation / len(first)), 1)
        return np.where(ranks < validation, ranks % count, -1)[group]

    @cached_property
    def validation(self) -> Sample:
        return self.sample[np.flatnonzero(self.folds >= 0)]

    @property
    def validation_folds(self) -> Array:
        return self.folds[self.folds >= 0]

    @property
    def fold_keys(self) -> list[Array]:
        keys = self.keys.held_together(self.validation)
        return [keys[self.validation_folds == fold] for fold in range(self.folds.max() + 1)]

    @cached_property
    def repeats(self) -> tuple[Array, Array]:
        """The total weight and mean coded label of each validation row and its copies."""
        return self._repeats(self.summed("repeated rows", self._tally, add))

    @property
    def _tally(self) -> Callable[[Sample], Array]:
        return partial(_tally, self.coding, self.keys, np.unique(self.keys(self.validation)))

    def _repeats(self, tallies: Sequence[Array]) -> tuple[Array, Array]:
        totals = reduce(add, tallies)[np.unique(self.keys(self.validation), return_inverse=True)[1]]
        return totals[:, 0], totals[:, 1:] / np.where(totals[:, :1], totals[:, :1], 1)

    @cached_property
    def row_weight(self) -> float:
        """What a distinct row weighs. Penalties in this unit ignore the weights' scale."""
        weights = self.coding.weights(self.validation)
        return float(np.mean(self.repeats[0][weights > 0])) or 1.0

    def reductions(
        self, function: Callable[[Sample], T], merge: Callable[[T, T], T]
    ) -> list[Reduction]:
        reduction = self.draw.reduction if self.draw else over_all_rows
        return [reduction(function, merge, first, rows) for first, rows in self.sources]

    def summed(
        self, name: str, function: Callable[[Sample], T], merge: Callable[[T, T], T]
    ) -> list[T]:
        """One pass: `function` of each block, merged for each source."""
        return run(name, *self.reductions(function, merge))

    def summed_with_repeats(
        self, name: str, function: Callable[[Sample], T], merge: Callable[[T, T], T]
    ) -> list[T]:
        """As `summed`. The `repeats` then need no pass of their own."""
        if "repeats" in vars(self):
            return self.summed(name, function, merge)
        pairs = self.summed(
            name, partial(_both, function, self._tally), partial(_merge_both, merge)
        )
        vars(self)["repeats"] = self._repeats([tally for _, tally in pairs])
        return [found for found, _ in pairs]

    def cross_fitted(self, fit: Callable[[Sample], Any]) -> Array:
        """Held-out scores from `fit`, which takes part of the sample and gives a row map."""
        parts = (np.flatnonzero(self.folds != fold) for fold in range(self.folds.max() + 1))
        return self.held_out(fit(self.sample[part]) for part in parts)

    def held_out(self, models: Iterable[RowMap]) -> Array:
        """Each validation row's scores by its fold's model, which did not see it."""
        scores = np.empty((len(self.validation), self.coding.width))
        for fold, model in enumerate(models):
            chosen = np.flatnonzero(self.validation_folds == fold)
            scores[chosen] = model(self.validation.rows[chosen])
        return scores


def _both(
    function: Callable[[Sample], T], tally: Callable[[Sample], Array], block: Sample
) -> tuple[T, Array]:
    return function(block), tally(block)


def _merge_both(
    merge: Callable[[T, T], T], first: tuple[T, Array], second: tuple[T, Array]
) -> tuple[T, Array]:
    return merge(first[0], second[0]), first[1] + second[1]


def _tally(coding: Coding, keys: RowKeys, wanted: Array, block: Sample) -> Array:
    found = keys(block)
    hits = np.flatnonzero(np.isin(found, wanted))
    totals, block = np.zeros((len(wanted), 1 + coding.width)), block[hits]
    values = np.c_[np.ones(len(hits)), coding(block.y)] * coding.weights(block)[:, None]
    np.add.at(totals, np.searchsorted(wanted, found[hits]), values)
    return totals
