"""The normalisation of one domain's rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, unit_rows, with_values
from dkalign.linalg.moments import Moments
from dkalign.records import record

# The target is z-scored afresh once its columns have moved this many deviations, on average.
_STALE_DEVIATIONS = 0.05


@record("scaler")
class Scaler:
    """Rows of `unit` length, or (row - shift) * factor. Sparse rows have no shift."""

    unit: bool = False
    shift: Array | None = None
    factor: Array | None = None

    @classmethod
    def zscore(cls, columns: Moments, dtype: Any, sparse: bool) -> Scaler:
        deviation = np.sqrt(columns.covariance)
        varies = deviation > np.finfo(dtype).eps * np.abs(columns.mean)
        factor = (1 / np.where(varies, deviation, 1)).astype(dtype)
        return cls(False, None if sparse else columns.mean.astype(dtype), factor)

    def __call__(self, block: Block) -> Block:
        if self.unit:
            return unit_rows(block)
        if self.factor is None:
            return block
        if sp.issparse(block):
            return with_values(block, block.data * self.factor[block.indices])
        scaled = block - self.shift
        scaled *= self.factor
        return scaled

    def scaled_columns(self, columns: Moments) -> Moments:
        """Column moments after z-scoring, from those before."""
        if self.factor is None:
            return columns
        factor = self.factor.astype(np.float64)
        mean = columns.mean if self.shift is None else columns.mean - self.shift
        return Moments(columns.count, mean * factor, columns.scatter * factor**2)

    def is_stale(self, fresh: Scaler) -> bool:
        """Whether two z-scorings differ enough to matter."""
        assert self.factor is not None and fresh.factor is not None
        change = np.log(fresh.factor / self.factor) ** 2
        if self.shift is not None:
            change += ((fresh.shift - self.shift) * fresh.factor) ** 2
        return bool(np.sqrt(change.mean()) > _STALE_DEVIATIONS)
