"""Where the features that are wanted lie among the columns that an input holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dkalign.data.matching.grids import Grid, grids_of, interpolation
from dkalign.formats.spelling import positions_of
from dkalign.linalg.arrays import Array, Block


@dataclass(frozen=True)
class Match:
    """Each wanted feature is its row of `weights` times the held columns. A lacking one's is empty.

    `grids` are the wanted and the held side's, if names alone did not find every feature.
    """

    weights: sp.csr_array
    grids: tuple[Grid, Grid] | None = None

    @classmethod
    def between(
        cls, wanted: Sequence[str], held: Sequence[str], exact: bool, reach: bool = False
    ) -> Match:
        """`reach` is that of `interpolation`."""
        same = tuple(wanted) == tuple(held)
        positions = np.arange(len(held)) if same else positions_of(wanted, held, exact)
        rows = np.flatnonzero(positions >= 0)
        values, columns = np.ones(len(rows)), positions[rows]
        if grids := grids_of(wanted, held) if len(rows) < len(wanted) else None:
            ours, theirs = grids
            left = positions[ours.columns] < 0
            found = interpolation(theirs.points, ours.points[left], reach).tocoo()
            rows = np.r_[rows, ours.columns[left][found.row]]
            values, columns = np.r_[values, found.data], np.r_[columns, theirs.columns[found.col]]
        return cls(sp.csr_array((values, (rows, columns)), (len(wanted), len(held))), grids)

    @cached_property
    def present(self) -> Array:
        return np.flatnonzero(np.diff(self.weights.indptr))

    @property
    def lacking(self) -> Array:
        return np.flatnonzero(np.diff(self.weights.indptr) == 0)

    @property
    def n_interpolated(self) -> int:
        return int(np.count_nonzero(np.diff(self.weights.indptr) > 1))

    @property
    def positions(self) -> Array:
        """For each present feature, a held column that it comes from."""
        return self.weights.indices[self.weights.indptr[self.present]]

    @cached_property
    def used(self) -> Array:
        """The held columns that matter, in their order: all of a grid, so that it stays one."""
        grid = self.grids[1].columns if self.grids else self.positions
        return np.union1d(self.weights.indices, grid)

    @property
    def is_identity(self) -> bool:
        width, count = self.weights.shape[1], self.weights.nnz
        return count == width == len(self.present) and bool(np.all(np.diff(self.positions) > 0))

    def among_used(self) -> Match:
        """For an input from which the other columns have been dropped."""
        return replace(self, weights=self.weights[:, self.used])

    def __call__(self, block: Block) -> Block:
        """The present features."""
        if self.n_interpolated:
            weights = self.weights[self.present].astype(np.result_type(block.dtype, np.float32))
            return block @ weights.T
        if sp.issparse(block):
            return sp.csr_array(block)[:, self.positions]
        return block.take(self.positions, axis=1)
