"""The moments that the sources would have at any class shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array
from dkalign.records import record

_FLOOR = 0.02  # Of the columns' mean variance.
_ROUNDS = 8


@record("class-moments")
class ClassMoments:
    """Each class's column `means` and `variances`, and its share of the sources."""

    means: Array
    variances: Array
    shares: Array

    def at(self, shares: Array) -> tuple[Array, Array]:
        """The columns' mean and variance at these shares, or at each row of them."""
        mean = shares @ self.means
        return mean, np.maximum(shares @ (self.variances + self.means**2) - mean**2, 0)

    @property
    def floor(self) -> float:
        return _FLOOR * float(self.at(self.shares)[1].mean()) or 1.0

    def gains(self, variance: Array, shares: Array) -> Array:
        """Of a domain with this variance. Quiet columns are drawn towards the typical gain."""
        usual, floor = self.at(shares)[1], self.floor
        typical = variance.sum(axis=-1, keepdims=True) / (usual.sum(axis=-1, keepdims=True) + floor)
        return np.sqrt((variance + floor * np.where(typical, typical, 1)) / (usual + floor))


@dataclass(frozen=True)
class SourceClasses:
    """The `counts`, column `means` and `variances` of each source's rows of each class."""

    counts: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, rows: Array, y: Array, source: Array, classes: int) -> SourceClasses:
        """Sources are numbered from zero, with none missing."""
        shape, cell = (source.max() + 1, classes), source * classes + y
        members = sp.csr_array(
            (np.ones(len(y)), (cell, np.arange(len(y)))), (shape[0] * classes, len(y))
        )
        counts = members.sum(axis=1)
        means = members @ rows / np.maximum(counts, 1)[:, None]
        variances = members @ (rows - means[cell]) ** 2 / np.maximum(counts, 1)[:, None]
        return cls(counts.reshape(shape), means.reshape(*shape, -1), variances.reshape(*shape, -1))

    def aligned(self) -> tuple[ClassMoments, Array, Array]:
        """The classes in a common frame, and each source's offset and gain out of it.

        A source is matched to the frame at its own shares, so lacking a class does not move it.
        """
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        mean = np.einsum("sc,scj->sj", shares, self.means)
        spread = self.variances + (self.means - mean[:, None]) ** 2
        variance = np.einsum("sc,scj->sj", shares, spread)
        offset, gain = np.zeros_like(mean), np.ones_like(mean)
        for _ in range(_ROUNDS * (len(mean) > 1)):
            classes = self._pooled(offset, gain)
            gain = classes.gains(variance, shares)
            gain /= np.exp(np.log(gain).mean(axis=0))
            offset = mean - gain * classes.at(shares)[0]
            offset -= offset.mean(axis=0)
        return self._pooled(offset, gain), offset, gain

    def _pooled(self, offset: Array, gain: Array) -> ClassMoments:
        totals = self.counts.sum(axis=0)
        parts = self.counts / np.maximum(totals, 1)
        moved = (self.means - offset[:, None]) / gain[:, None]
        means = np.einsum("sc,scj->cj", parts, moved)
        spread = self.variances / gain[:, None] ** 2 + (moved - means) ** 2
        return ClassMoments(means, np.einsum("sc,scj->cj", parts, spread), totals / totals.sum())


def tamed(rows: Array, tail: float) -> Array:
    """With each column's outermost cells pulled in."""
    ordered, at = np.sort(rows, axis=0), int(tail * len(rows)) + 1
    return rows.clip(ordered[at], ordered[-1 - at]) if len(rows) > 4 * at else rows
