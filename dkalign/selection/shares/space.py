"""A few coordinates in which classes are about Gaussian, with one covariance."""

from __future__ import annotations

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.records import record
from dkalign.selection.shares.classes import SourceClasses

_AXES = 48
_LOGS_GAIN = 0.05  # In log-likelihood a row.


@record("column-logs")
class ColumnLogs:
    """asinh((row - zero) / knee) * factor in some `columns`, where a gain becomes an offset."""

    columns: Array
    zero: Array
    knee: Array
    factor: Array

    @classmethod
    def of(cls, rows: Array, y: Array, source: Array, zero: Array) -> ColumnLogs | None:
        """For columns of one sign whose classes are likelier so, as Gaussians of one variance."""
        signs = np.where(rows.mean(axis=0) < zero, -1, 1)
        sizes, least = (rows - zero) * signs, 1e-5 * (np.abs(zero) + rows.std(axis=0))
        varied = ((sizes > sizes.min(axis=0)) & (sizes < sizes.max(axis=0))).any(axis=0)
        if not len(at := np.flatnonzero((sizes >= -least).all(axis=0) & varied)):
            return None
        sizes, zeros = sizes[:, at], np.sum(sizes <= least, axis=0)[at]
        ranks = np.minimum(zeros + (len(rows) - zeros) // 10, len(rows) - 1)
        knee = np.maximum(np.sort(sizes, axis=0)[ranks, np.arange(len(at))], least[at])
        logs = np.arcsinh(sizes / knee)

        def noise(values: Array) -> Array:
            parts = SourceClasses.of(values, y, source, y.max() + 1)
            return np.tensordot(parts.counts, parts.variances, 2) + 1e-9 * values.var(axis=0)

        gain = (np.log(noise(sizes) / noise(logs)) - np.log(sizes**2 + knee**2).mean(axis=0)) / 2
        factor, used = sizes.std(axis=0) / logs.std(axis=0), gain > _LOGS_GAIN
        found = cls(at[used], zero[at[used]], (knee * signs[at])[used], factor[used])
        return found if used.any() else None

    def suit(self, rows: Array) -> bool:
        """Not if an offset has taken the rows past zero."""
        return bool(np.mean((rows[:, self.columns] - self.zero) / self.knee < -0.1) <= 0.01)

    def __call__(self, rows: Array) -> Array:
        rows = rows.copy()
        logs = np.arcsinh((rows[:, self.columns] - self.zero) / self.knee)
        rows[:, self.columns] = logs * self.factor
        return rows


@record("gaussian-space")
class GaussianSpace:
    """Rows pass through any `logs`, lose the `mean`, and if wide are projected on the `basis`."""

    logs: ColumnLogs | None
    mean: Array
    basis: Array | None

    @classmethod
    def of(cls, rows: Array, logs: ColumnLogs | None) -> GaussianSpace:
        rows = logs(rows) if logs else rows
        mean, basis = rows.mean(axis=0), None
        if rows.shape[1] > _AXES:
            from sklearn.utils.extmath import randomized_svd

            centred = (rows - mean).astype(np.float32)
            basis = randomized_svd(centred, _AXES, n_oversamples=_AXES, n_iter=2, random_state=0)
            basis = np.ascontiguousarray(basis[2].T)
        return cls(logs, mean, basis)

    def __call__(self, rows: Array) -> Array:
        rows = (self.logs(rows) if self.logs else rows) - self.mean
        return rows if self.basis is None else rows @ self.basis
