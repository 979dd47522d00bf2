"""Step 1 of Algorithm 1: the common coordinates in which clusters are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments
from dkalign.linalg.roots import eigenpairs, positive_eigenpairs
from dkalign.maps.euclidean.partition import Partition, Tally

_BREGMAN_FLOOR = 0.1  # A rotation's symmetric part has eigenvalues cos θ, between -1 and 1.


@dataclass(frozen=True)
class Frame:
    """The coordinates `(row - origin) @ matrix`."""

    origin: Array
    matrix: Array

    @classmethod
    def standardising(cls, moments: Moments) -> Frame:
        """Z-scores. A constant column becomes zero."""
        spread = np.sqrt(np.diag(moments.covariance).clip(0))
        scales = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        return cls(moments.mean, np.diag(scales))

    def then(self, matrix: Array) -> Frame:
        return Frame(self.origin, self.matrix @ matrix)

    def __call__(self, rows: Array) -> Array:
        return (rows - self.origin) @ self.matrix

    def moments(self, moments: Moments) -> Moments:
        return Moments(moments.count, moments.mean - self.origin, moments.scatter).mapped(
            self.matrix
        )

    def centres(self, tally: Tally) -> Array:
        """Each cluster's mean. An empty one is put at the origin."""
        return self(np.array([each.mean if each.count else self.origin for each in tally.clusters]))

    def radii(self, tally: Tally) -> Array:
        """Each cluster's root-mean-square distance from its mean."""
        metric = self.matrix @ self.matrix.T
        squares = [np.vdot(metric, each.covariance) if each.count else 0 for each in tally.clusters]
        return np.sqrt(np.maximum(squares, 0))

    def nearest(self, centres: Array, alive: Array, penalties: Array | float = 0.0) -> Partition:
        """Rows to the nearest of the `alive` centres, given in these coordinates."""
        penalties = np.where(alive, penalties, np.inf)
        return Partition.nearest(self.origin, self.matrix, centres, penalties)


def principal_axes(frame: Frame, moments: Moments) -> Array:
    return positive_eigenpairs(frame.moments(moments).covariance)[1]


def rotation_between(source_axes: Array, target_axes: Array) -> Array:
    """Turns each source axis onto the target's of the same rank, by the smaller angle."""
    rank = min(source_axes.shape[1], target_axes.shape[1])
    source_axes, target_axes = source_axes[:, :rank], target_axes[:, :rank]
    signs = np.where(np.sum(source_axes * target_axes, axis=0) < 0, -1, 1)
    return (source_axes * signs) @ target_axes.T


def bregman_root(rotation: Array) -> Array:
    """L such that L Lᵀ is the rotation's symmetric part, made positive definite."""
    values, vectors = eigenpairs(rotation)
    return vectors * np.sqrt(values.clip(_BREGMAN_FLOOR))
