"""Centred moments that merge across blocks and across time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, ColumnPicker, occupied_columns, spans, with_values
from dkalign.records import record

_TILE_BYTES = 2**22
_MIN_TILE_ROWS = 64
_CANCELLING = 1e-3
_MOSTLY_EMPTY_WIDTH = 2**18


@record("moments")
class Moments:
    """Total weight, mean and centred scatter of some rows, in float64.

    `scatter` is a matrix, or only its diagonal for moments taken by column.
    """

    count: float
    mean: Array
    scatter: Array

    @property
    def covariance(self) -> Array:
        return self.scatter / self.count

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        shift = other.mean - self.mean
        pull = shift * (self.count * other.count / count)
        scatter = np.outer(pull, shift) if self.scatter.ndim == 2 else pull * shift
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.mean + shift * (other.count / count), scatter)

    def scaled(self, factor: float) -> Moments:
        """The same rows with every weight multiplied by `factor`."""
        if factor == 1:
            return self
        return replace(self, count=self.count * factor, scatter=self.scatter * factor)

    def mapped(self, matrix: Array) -> Moments:
        """The moments of `rows @ matrix`."""
        return Moments(self.count, self.mean @ matrix, matrix.T @ self.scatter @ matrix)


class ScatterSum:
    """Accumulates `Moments` over tiles: products in the tiles' precision, sums in float64."""

    def __init__(self, width: int) -> None:
        self._count = 0.0
        self._origin: Array | None = None
        self._sum = np.zeros(width)
        self._scatter = np.zeros((width, width))

    def add(self, tile: Array, weights: Array | None = None) -> None:
        """Add rows, which are overwritten."""
        if self._origin is None:
            # Products about a point near the mean do not cancel.
            self._origin = tile.mean(axis=0, dtype=np.float64).astype(tile.dtype)
        tile -= self._origin
        roots = np.ones(len(tile), tile.dtype)
        if weights is not None:
            roots[:] = np.sqrt(weights)
            tile *= roots[:, None]
        self._count += len(tile) if weights is None else float(weights.sum())
        self._sum += roots @ tile
        self._scatter += tile.T @ tile

    def result(self) -> Moments:
        if self._origin is None or not self._count:
            return Moments(0.0, self._sum, self._scatter)
        shift = self._sum / self._count
        return Moments(
            self._count, self._origin + shift, self._scatter - np.outer(self._sum, shift)
        )


def moments_of(block: Block, weights: Array | None = None) -> Moments:
    """Mean and scatter matrix of dense or sparse rows."""
    width = block.shape[1]
    total = ScatterSum(width)
    for rows in spans(block.shape[0], max(_TILE_BYTES // (8 * width), 1024)):
        tile = block[rows].toarray() if sp.issparse(block) else block[rows].copy()
        total.add(tile, None if weights is None else weights[rows])
    return total.result()


def column_moments(block: Block) -> Moments:
    """Mean and scatter of each column by itself."""
    count, width = block.shape
    if not count:
        return Moments(0.0, np.zeros(width), np.zeros(width))
    if sp.issparse(block):
        return _sparse_column_moments(block)
    # About the first row, so that a constant column has exactly no scatter.
    origin = block[0].astype(np.float64)
    total, squares = np.zeros(width), np.zeros(width)
    for rows in spans(count, max(_TILE_BYTES // (64 * width), _MIN_TILE_ROWS)):
        tile = block[rows] - origin
        total += np.ones(len(tile)) @ tile
        squares += np.einsum("ij,ij->j", tile, tile)
    return Moments(float(count), origin + total / count, np.maximum(squares - total**2 / count, 0))


@record("used-moments")
class UsedMoments:
    """`column_moments` of only some `columns`, if sparse rows leave most of the `width` empty."""

    width: int
    columns: Array | None
    moments: Moments

    @classmethod
    def of(cls, block: Block) -> UsedMoments:
        width = block.shape[1]
        if not sp.issparse(block) or width < _MOSTLY_EMPTY_WIDTH:
            return cls(width, None, column_moments(block))
        columns = occupied_columns(block)
        return cls(width, columns, column_moments(ColumnPicker(columns, width)(block)))

    @property
    def whole(self) -> Moments:
        return self.moments if self.columns is None else self._spread(self.columns, self.width)

    def merge(self, other: UsedMoments) -> UsedMoments:
        if self.columns is None or other.columns is None:
            return UsedMoments(self.width, None, self.whole.merge(other.whole))
        is_in = np.zeros((2, self.width), bool)
        is_in[0][self.columns] = is_in[1][other.columns] = True
        columns = np.flatnonzero(is_in[0] | is_in[1])
        ours, theirs = (np.flatnonzero(each[columns]) for each in is_in)
        merged = self._spread(ours, len(columns)).merge(other._spread(theirs, len(columns)))
        return UsedMoments(self.width, columns, merged)

    def _spread(self, places: Array, width: int) -> Moments:
        mean, scatter = np.zeros(width), np.zeros(width)
        mean[places], scatter[places] = self.moments.mean, self.moments.scatter
        return Moments(self.moments.count, mean, scatter)


def _sparse_column_moments(block: Block) -> Moments:
    count, values = block.shape[0], block.data.astype(np.float64)
    ones = np.ones(count)
    mean = ones @ with_values(block, values)
    mean /= count
    scatter = ones @ with_values(block, np.square(values, out=values))
    offsets = np.square(mean)
    scatter -= np.multiply(offsets, count, out=offsets)
    # That difference cancels only in a column that is nearly full, and far from zero.
    full = np.flatnonzero(~(scatter >= np.multiply(offsets, _CANCELLING, out=offsets)))
    for part in spans(len(full), max(_TILE_BYTES // (8 * count), _MIN_TILE_ROWS)):
        careful = column_moments(block[:, full[part]].toarray())
        mean[full[part]], scatter[full[part]] = careful.mean, careful.scatter
    return Moments(float(count), mean, scatter)
