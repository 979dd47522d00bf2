"""Passes that hand a learner each block of a source as a `Sample`: all rows, or a draw of them.

A source is the index of its `first` row among all sources, and its `members`: rows, labels, and
perhaps weights and units.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from dkalign.blocks.passes import Reduction
from dkalign.blocks.rows import Rows
from dkalign.core.samples import Sample, quotas
from dkalign.core.tasks import Classification, Task
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import row_uniforms

T = TypeVar("T")


def over_all_rows(
    function: Callable[[Sample], T], merge: Callable[[T, T], T], first: int, members: Sequence[Rows]
) -> Reduction:
    return Reduction(partial(_on_block, function, first), merge, *members)


@dataclass(frozen=True)
class Thinning:
    """Keeps a row by its class's chance, or if its position is among the `certain` ones.

    In all, these `shares` of the classes are kept.
    """

    task: Task
    chances: Array
    shares: Array
    certain: Array
    seed: int
    purpose: str

    @classmethod
    def of(
        cls, task: Task, total: int, count: int, certain: Sample, seed: int, purpose: str
    ) -> Thinning:
        """About `count` rows that stand for the `total`."""
        counts = np.array(task.counts if isinstance(task, Classification) else [total])
        chances = quotas(counts, count) / np.maximum(counts, 1)
        shares = np.bincount(task.strata(certain.y), minlength=len(counts)) / np.maximum(counts, 1)
        return cls(
            task, chances, chances + shares * (1 - chances), certain.positions, seed, purpose
        )

    def reduction(
        self,
        function: Callable[[Sample], T],
        merge: Callable[[T, T], T],
        first: int,
        members: Sequence[Rows],
    ) -> Reduction:
        on_chosen = partial(self._on_chosen, function, first)
        return Reduction(on_chosen, merge, *members, choice=partial(self._chosen, first))

    def _chosen(self, first: int, start: int, labels: Array, *_: Array) -> Array:
        luck = row_uniforms(first + start, len(labels), self.seed, self.purpose)
        is_certain = np.isin(first + start + np.arange(len(labels)), self.certain)
        return np.flatnonzero((luck < self.chances[self.task.strata(labels)]) | is_certain)

    def _on_chosen(
        self, function: Callable[[Sample], T], first: int, positions: Array, *members: Block
    ) -> T:
        drawn = _sample(first + positions, *members)
        return function(
            replace(drawn, weights=drawn.weights / self.shares[self.task.strata(drawn.y)])
        )


def _on_block(function: Callable[[Sample], T], first: int, start: int, *members: Block) -> T:
    return function(_sample(first + start + np.arange(members[0].shape[0]), *members))


def _sample(
    positions: Array,
    rows: Block,
    labels: Array,
    weights: Array | None = None,
    units: Array | None = None,
) -> Sample:
    weights = np.ones(len(labels)) if weights is None else weights
    return Sample(rows, weights, positions, labels, units=units)
