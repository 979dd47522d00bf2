"""Kernel ridge regression on a target's own rows, for many sets of outputs."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from dkalign.core.blends import Composed
from dkalign.core.geometry.bandwidth import rbf_kernel
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.projection import InputBasis, KernelBasis, Projection
from dkalign.core.summaries import landmarks_of
from dkalign.learners.ridge import LinearModel, Smoother
from dkalign.linalg.arrays import Array, Block, occupied_columns
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.kernels import Kernel

_LANDMARKS = 512
_PENALTY = 0.2
_SMALLEST_EIGENVALUE = 1e-5  # As a share of the largest; float32 is noise below it.


class TargetRidge:
    """`rows` are what the `column_map` made of the rows in the view.

    Its landmarks are means of neighbours. Wide sparse rows get a linear model, which is kept as a
    weight for each column.
    """

    def __init__(
        self, rows: Block, column_map: ColumnMap, seed: int, strata: Array | None = None
    ) -> None:
        self._column_map, self._directions = column_map, dict[int, tuple[Array, Array]]()
        if sp.issparse(rows):
            kernel = Kernel("linear", None, {})
            anchors = rows[draw_indices(rows.shape[0], _LANDMARKS, seed, "student")]
        else:
            kernel, anchors = rbf_kernel(rows, seed), landmarks_of(rows, _LANDMARKS, seed, strata)
        self._space = FeatureSpace.spanned_by(kernel, anchors, rows.dtype)
        coordinates = self._space.coordinates(rows)
        self._mean = coordinates.mean(axis=0, dtype=np.float64)
        coordinates -= self._mean.astype(coordinates.dtype)
        centred = coordinates.astype(np.float32, copy=False)
        self._scatter = centred.T @ centred
        self.smoother = Smoother.of(centred, self._scatter, _PENALTY)

    def directions(self, count: int) -> tuple[Array, Array]:
        """The target's leading ones among the coordinates, and its variance along them."""
        if count not in self._directions:
            size = len(self._scatter)
            values, vectors = eigh(self._scatter, subset_by_index=[max(size - count, 0), size - 1])
            kept = np.flatnonzero(values >= _SMALLEST_EIGENVALUE * values[-1])[::-1]
            self._directions[count] = vectors[:, kept], values[kept] / len(self.smoother.rows)
        return self._directions[count]

    def along(self, directions: Array) -> Projection:
        """From other rows in the frame to their scores on those."""
        return self._of_rows(LinearModel(directions, np.zeros(directions.shape[1])))

    def imitating(self, outputs: Array) -> tuple[Composed, Array]:
        """A model of rows in the view that gives nearly these outputs, and what it does give."""
        smoother = self.smoother
        found = smoother.fitted(outputs)
        for _ in range(2):  # Each pass recovers most of what the ridge penalty shrank away.
            found += smoother.fitted(outputs - found(smoother.rows))
        return Composed(self._column_map, self._of_rows(found)), found(smoother.rows)

    def _of_rows(self, model: LinearModel) -> Projection:
        found = model.shifted(-self._mean @ model.weights).on(self._space)
        basis = found.basis
        if not (isinstance(basis, KernelBasis) and sp.issparse(basis.anchors)):
            return found
        columns = InputBasis(basis.anchors.shape[1], columns=occupied_columns(basis.anchors))
        weights = columns.selected(basis.anchors).T @ found.weights
        return Projection(columns, weights.astype(basis.anchors.dtype), found.offset)
