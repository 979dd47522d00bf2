"""Put rows on the scale that learners see, in a way that no single cell can upset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block, with_values
from dkalign.records import record

CLIPPED_AT = 6.0
"""A table's cells are clipped at this many deviations."""
NARROW_COLUMNS = 256
"""Sparse rows no wider than this are treated as dense ones."""
_TAIL = 0.01
_LEAST_WITHIN = 0.25
_PROFILED_CELLS = 2**20
# Pixels, spectra and embeddings come in more columns than this, and in like units.
_TABLE_COLUMNS = 48
_UNLIKE_UNITS = 10


def is_wide_sparse(rows: Block) -> bool:
    return bool(sp.issparse(rows) and rows.shape[1] > NARROW_COLUMNS)


@record("placement")
class ColumnMap:
    """clip((row - shift) * factor, low, high) @ matrix + offset.

    Without a `shift`, rows are only scaled and clipped at ±`high`, and sparse ones stay sparse.
    """

    shift: Array | None = None
    factor: Array | float = 1.0
    low: Array | float = -np.inf
    high: Array | float = np.inf
    matrix: Array | None = None
    offset: Array | None = None

    @property
    def keeps_sparse(self) -> bool:
        return self.shift is None

    def __call__(self, block: Block) -> Block:
        if self.shift is None:
            return self._clipped(block if self.factor == 1 else block * self.factor)
        if self._only_clips and isinstance(block, np.ndarray):
            return block.clip(self.low, self.high).astype(block.dtype, copy=False)
        placed = (block.toarray() if sp.issparse(block) else block) - self.shift
        placed *= self.factor
        if np.ndim(self.high) or self.high < np.inf:
            placed.clip(self.low, self.high, out=placed)
        if self.matrix is not None:
            placed = placed @ self.matrix + self.offset
        return placed.astype(block.dtype, copy=False)

    @classmethod
    def for_wide(cls, rows: Block) -> ColumnMap:
        """One clipping for all the columns of sparse rows, each of which is too empty to tell."""
        starts = rows.indptr[:-1][np.diff(rows.indptr) > 0]
        if not len(starts):
            return cls()
        peaks = np.maximum.reduceat(np.abs(rows.data), starts)
        reach = CLIPPED_AT * float(np.quantile(peaks, 1 - _TAIL, method="lower")) or np.inf
        return cls(low=-reach, high=reach)

    @cached_property
    def _only_clips(self) -> bool:
        return self.matrix is None and not np.any(self.shift) and bool(np.all(self.factor == 1))

    def _clipped(self, block: Block) -> Block:
        values = block.data if sp.issparse(block) else block
        if self.high == np.inf or max(values.max(initial=0), -values.min(initial=0)) <= self.high:
            return block
        values = values.clip(self.low, self.high)
        return with_values(block, values) if sp.issparse(block) else values

    def unclipped(self) -> ColumnMap:
        return replace(self, low=-np.inf, high=np.inf)

    def inverse(self) -> ColumnMap:
        """Back to the rows' own units, with an ignored column at its mean."""
        if self.shift is None:
            return ColumnMap()
        factor = np.where(self.factor, self.factor, 1)
        return ColumnMap(-self.shift * factor, 1 / factor)

    def clipping(self) -> ColumnMap:
        """What is left to do after `unclipped`."""
        return ColumnMap(None if self.shift is None else 0 * self.shift, 1.0, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Profile:
    """Each column of a domain, with its outer hundredths pulled in to `low` and `high`.

    `step` is how far a cell typically lies from the median when it differs from it at all, which
    gives a scale to columns that are nearly constant. A `flag` has at most two values.
    `within` is the share of the deviation that is left within the classes.
    """

    mean: Array
    deviation: Array
    low: Array
    high: Array
    step: Array
    flag: Array
    rows: int
    within: Array

    @classmethod
    def of(cls, sample: Sample, seed: int) -> Profile | None:
        """None for wide sparse rows."""
        width = sample.rows.shape[1]
        if is_wide_sparse(sample.rows):
            return None
        sample = sample.thinned(max(_PROFILED_CELLS // width, 256), seed, "profile")
        rows = sample.rows.toarray() if sp.issparse(sample.rows) else sample.rows
        ordered = np.sort(rows.T, axis=1).astype(np.float64)
        count = len(sample)
        tail = min(max(int(_TAIL * count), 1), (count - 1) // 4)
        low, median, high = ordered[:, [tail, count // 2, -1 - tail]].T
        pulled = rows.clip(low, high) - median
        mean = np.average(pulled, axis=0, weights=sample.weights)
        variance = np.average((pulled - mean) ** 2, axis=0, weights=sample.weights)
        gaps = np.sort(np.abs(ordered - median[:, None]), axis=1)
        step = gaps[np.arange(width), count - 1 - np.count_nonzero(gaps, axis=1) // 2]
        flag = np.count_nonzero(np.diff(ordered, axis=1), axis=1) < 2
        within = np.ones(width)
        if sample.labels is not None and sample.labels.ndim == 1:
            members = sp.csr_array((sample.weights, (sample.labels, np.arange(count))))
            totals = members.sum(axis=1)
            between = 1 / np.where(totals, totals, 1) @ (members @ (pulled - mean)) ** 2
            left = 1 - between / totals.sum() / np.where(variance, variance, 1)
            within = np.where(flag, 1, np.sqrt(left.clip(_LEAST_WITHIN**2, 1)))
        return cls(median + mean, np.sqrt(variance), low, high, step, flag, count, within)

    @property
    def scale(self) -> Array:
        """Zero for a constant column."""
        return np.maximum(self.deviation, self.step / 2)

    @property
    def is_narrow(self) -> bool:
        return bool(np.sum(~self.flag) <= _TABLE_COLUMNS)

    @property
    def is_table(self) -> bool:
        """Whether each column is a quantity of its own, rather than one of many alike."""
        scales = self.scale[~self.flag]
        if self.is_narrow:
            return len(self.flag) <= NARROW_COLUMNS or len(scales) > 0
        low, median, high, largest = np.quantile(scales, [0.1, 0.5, 0.9, 1])
        return bool(max(high / low, largest / median) > _UNLIKE_UNITS)

    def scaled(self) -> ColumnMap:
        """Each column by its own deviation. One that is constant is ignored."""
        used = self.scale > 0
        # A column that separates the classes is not shrunk for it, which keeps them apart.
        factor, clipping = (
            used / np.where(used, self.scale * self.within, 1),
            CLIPPED_AT / self.within,
        )
        return ColumnMap(self.mean, factor, -clipping, clipping)

    def plain(self) -> ColumnMap:
        """All columns by one factor, with one clipping for wild cells."""
        unit = float(np.sqrt(np.mean(self.scale**2))) or 1.0
        reach = CLIPPED_AT * float(np.max(np.maximum(self.high - self.low, self.step))) / unit
        return ColumnMap(self.mean, 1 / unit, -reach, reach)
