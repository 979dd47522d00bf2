"""Kernel ridge regression on a target's own rows, for many sets of outputs."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from dkalign.alignment.core.blends import Composed
from dkalign.alignment.features.bandwidth import default_kernel
from dkalign.alignment.features.placement import Placement
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.learners.ridge import Smoother
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.moments import column_moments

_LANDMARKS = 512
_PENALTY = 0.2
_SMALLEST_EIGENVALUE = 1e-5  # As a share of the largest; float32 is noise below it.


class Student:
    """`rows` are what the `placement` made of the rows in the view."""

    def __init__(self, rows: Block, placement: Placement, seed: int) -> None:
        self._placement = placement
        anchors = rows[draw_indices(rows.shape[0], _LANDMARKS, seed, "student")]
        kernel = default_kernel(anchors, seed, column_moments(anchors))
        self._space = FeatureSpace.spanned_by(kernel, anchors, rows.dtype)
        coordinates = self._space.coordinates(rows)
        self._mean = coordinates.mean(axis=0, dtype=np.float64)
        centred = (coordinates - self._mean.astype(coordinates.dtype)).astype(
            np.float32, copy=False
        )
        self._scatter = centred.T @ centred
        self.smoother = Smoother.of(centred, self._scatter, _PENALTY)

    def coordinates(self, rows: Block) -> Array:
        """Of other rows in the frame."""
        return self._space.coordinates(rows)

    def directions(self, count: int) -> Array:
        """The target's leading ones among those coordinates."""
        size = len(self._scatter)
        values, vectors = eigh(self._scatter, subset_by_index=[max(size - count, 0), size - 1])
        return vectors[:, np.flatnonzero(values >= _SMALLEST_EIGENVALUE * values[-1])[::-1]]

    def imitating(self, outputs: Array) -> tuple[Composed, Array]:
        """A model of rows in the view that gives nearly these outputs, and what it does give."""
        smoother = self.smoother
        found = smoother.fitted(outputs)
        for _ in range(2):  # Each pass recovers most of what the ridge penalty shrank away.
            found += smoother.fitted(outputs - found(smoother.rows))
        model = found.shifted(-self._mean @ found.weights).on(self._space)
        return Composed(self._placement, model), found(smoother.rows)
