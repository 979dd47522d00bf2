"""Bounded, weighted samples of a domain's rows, held in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_weighted, generator, threshold_for
from dkalign.linalg.moments import Moments
from dkalign.records import field_values, record


@record("sample")
class Sample:
    """Rows that stand for a domain: row i counts `weights[i]` times, and was its `positions[i]`th.

    `labels` are class codes, or a column for each output of a regression. `domains` are the rows'
    codes in the model's domain index. Rows that a `Summary` has made up have negative positions.
    Rows with equal `units`, such as one patient's, are not independent, and are held out together.
    """

    rows: Block
    weights: Array
    positions: Array
    labels: Array | None = None
    domains: Array | None = None
    units: Array | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Array | slice) -> Sample:
        if isinstance(chosen, slice) and chosen.indices(len(self)) == (0, len(self), 1):
            return self  # Slicing sparse rows would copy them.
        parts = field_values(self).values()
        return Sample(*(None if part is None else part[chosen] for part in parts))  # type: ignore[arg-type]

    @property
    def y(self) -> Array:
        """The labels of a sample that has them."""
        assert self.labels is not None
        return self.labels

    @property
    def codes(self) -> Array:
        """The domains of a sample that has them."""
        assert self.domains is not None
        return self.domains

    def of_domain(self, code: int) -> Sample:
        chosen = self.codes == code
        return self if chosen.all() else self[np.flatnonzero(chosen)]

    def few_of_each_unit(self, least: int) -> Sample:
        """One row of each unit with the weight of all, or as many more as make `least` in all."""
        if self.units is None:
            return self
        _, unit, sizes = np.unique(self.units, return_inverse=True, return_counts=True)
        places = np.minimum(sizes, -(-least // len(sizes)))
        chosen = first_in_strata(unit, generator(0, "units").random(len(self)), places)
        return replace(self[chosen], weights=self.weights[chosen] * (sizes / places)[unit[chosen]])

    def column_moments(self) -> Moments:
        """Each column's, under the weights."""
        shares, rows = self.weights / self.weights.sum(), self.rows
        if not sp.issparse(rows):
            rows = rows - rows[0]
        mean = shares @ rows
        variance = np.maximum(shares @ (rows * rows) - mean**2, 0)
        return Moments(1.0, shares @ self.rows, variance)

    def mapped(self, function: Callable[[Block], Block]) -> Sample:
        return replace(self, rows=function(self.rows))

    def scaled(self, factor: Array | float) -> Sample:
        # The floor keeps a forgotten row's weight a valid probability.
        return replace(self, weights=np.maximum(self.weights * factor, 1e-100))

    def joined(self, later: Sample) -> Sample:
        return Sample.pooled([self, later])

    @staticmethod
    def pooled(samples: Sequence[Sample]) -> Sample:
        fields = zip(*(field_values(sample).values() for sample in samples), strict=True)
        return Sample(*(None if parts[0] is None else stack(parts) for parts in fields))  # type: ignore[arg-type]

    def thinned(self, count: int, seed: int, purpose: str) -> Sample:
        """At most `count` rows with the same expected weighted sums. Heavy rows always stay."""
        if len(self) <= count:
            return self
        return self._drawn(threshold_for(self.weights, count), count, seed, purpose)

    def evened(self, count: int, seed: int, purpose: str) -> Sample:
        """At most `count` rows of equal weight, for steps that cannot use weights."""
        if len(self) <= count and self.weights.min() == self.weights.max():
            return self
        return self._drawn(
            max(self.weights.max(), self.weights.sum() / count), count, seed, purpose
        )

    def stratified(self, strata: Array, count: int, seed: int) -> Sample:
        """At most `count` rows, in which each stratum keeps its total weight."""
        if len(self) <= count:
            return self
        places = quotas(np.bincount(strata), count)
        chosen = first_in_strata(strata, generator(seed, "strata").random(len(self)), places)
        totals = np.bincount(strata, self.weights)
        kept = np.bincount(strata[chosen], self.weights[chosen], len(totals))
        weights = self.weights[chosen] * totals[strata[chosen]] / kept[strata[chosen]]
        return replace(self[chosen], weights=weights)

    def _drawn(self, threshold: float, count: int, seed: int, purpose: str) -> Sample:
        drawn = self[draw_weighted(self.weights, threshold, seed, purpose)[:count]]
        return replace(drawn, weights=np.maximum(drawn.weights, threshold))


def quotas(counts: Array, capacity: int) -> Array:
    """Places for each stratum: a fifth shared equally, so that rare ones stay; the rest by size."""
    if counts.sum() <= capacity:
        return counts
    present = int(np.count_nonzero(counts))
    floor = np.minimum(counts, max(capacity // (5 * present), int(capacity >= present)))
    shares = np.cumsum(counts - floor) * (capacity - floor.sum()) // (counts - floor).sum()
    return floor + np.diff(shares, prepend=0)


def first_in_strata(strata: Array, keys: Array, places: Array) -> Array:
    """Sorted indices of the `places[s]` smallest keys of each stratum s."""
    order = np.lexsort((keys, strata))
    ordered = strata[order]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.sort(order[rank < places[ordered]])
