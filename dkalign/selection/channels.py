"""The map of a recording's channels: in each band, a domain's covariance goes onto the sources'.

A window's features hold the logarithms of its covariances. So the mean of those columns, which
merges as any mean does, is the domain's log-Euclidean mean covariance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.domains.maps import Moves
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.tangent import from_tangent, tangent_width, to_tangent
from dkalign.linalg.transport import covariance_map
from dkalign.records import field_values, record

_TILE_ROWS = 256


@record("window-layout")
class WindowLayout:
    """The `widths` of the families of features. Covariances of this `size` come first, if any."""

    widths: tuple[int, ...]
    size: int = 0


@record("viewed-covariances")
class ViewedCovariances:
    """The first columns of rows in the view are (logarithms - `origin`) * `factor`."""

    size: int
    origin: Array
    factor: Array

    @property
    def width(self) -> int:
        return len(self.origin)

    def mixing(self, own: Array, reference: Array) -> Array:
        """For each band, whitening and colouring from one mean row to the other."""
        bands = zip(*self._matrices(np.array([own, reference])), strict=True)
        return np.array([covariance_map(start, end, "whitening") for start, end in bands])

    def mixed(self, block: Array, mixing: Array, strength: Array | float = 1.0) -> Array:
        """The rows that these windows would give if their channels were mixed so."""
        moved = block.copy()
        for rows in spans(len(block), _TILE_ROWS):
            logs = to_tangent(mixing.mT @ self._matrices(block[rows]) @ mixing)
            columns = (logs.reshape(len(logs), -1) - self.origin) * self.factor
            moved[rows, : self.width] += strength * (columns - block[rows, : self.width])
        return moved

    def left_alone(self, shift: Array, factor: Array) -> tuple[Array, Array]:
        """A move of the columns, for the other families only."""
        others = np.arange(shift.shape[-1]) >= self.width
        return np.where(others, shift, 0), np.where(others, factor, 1)

    def _matrices(self, block: Array) -> Array:
        logs = block[:, : self.width] / np.where(self.factor, self.factor, np.inf) + self.origin
        return from_tangent(logs.reshape(len(logs), -1, tangent_width(self.size)), self.size)


@record("channel-map")
class ChannelMap(ColumnMap):
    """A map of columns that are `covariances`. These first go `strength` of the way of `mixing`."""

    covariances: ViewedCovariances = None  # type: ignore[assignment]
    mixing: Array | None = None
    strength: Array | float = 1.0

    @classmethod
    def viewing(cls, view: ColumnMap, layout: WindowLayout) -> ChannelMap:
        assert view.shift is not None
        origin, factor = (np.asarray(e)[: layout.widths[0]] for e in (view.shift, view.factor))
        return cls(**field_values(view), covariances=ViewedCovariances(layout.size, origin, factor))

    def __call__(self, block: Block) -> Block:
        if self.mixing is not None:
            block = self.covariances.mixed(block, self.mixing, self.strength)
        return super().__call__(block)

    def clipping(self) -> ChannelMap:
        return ChannelMap(**field_values(super().clipping()), covariances=self.covariances)

    def in_mean(self, mean: ColumnMap, weight: float) -> ChannelMap:
        """The `mean` of several maps' shifts and factors, in which this map has that `weight`."""
        strength = weight / np.asarray(mean.factor)[: self.covariances.width]
        return replace(self, shift=mean.shift, factor=mean.factor, strength=strength)


@record("channel-moves")
class ChannelMoves(Moves):
    """Moves before which each domain's channels have their own `mixing`."""

    covariances: ViewedCovariances
    mixing: Array

    @classmethod
    def before(
        cls, moves: Moves, covariances: ViewedCovariances, means: Array, reference: Array
    ) -> ChannelMoves:
        """From each domain's mean row onto the `reference`. The other families keep the `moves`."""
        mixing = np.array([covariances.mixing(own, reference) for own in means])
        others = covariances.left_alone(moves.shift, moves.factor)
        return cls(moves.codes, *others, covariances, mixing)

    def __call__(self, block: Block, codes: Array) -> Block:
        mixed, at = np.empty_like(block), np.searchsorted(self.codes, codes)
        for rows in spans(len(block), _TILE_ROWS):
            mixed[rows] = self.covariances.mixed(block[rows], self.mixing[at[rows]])
        return super().__call__(mixed, codes)


def with_mixing(column_map: ColumnMap, moves: Moves | None, code: int) -> ColumnMap:
    """With the domain's mixing of channels, if it has one among the `moves`."""
    if not (isinstance(moves, ChannelMoves) and isinstance(column_map, ChannelMap)):
        return column_map
    at = np.flatnonzero(moves.codes == code)
    return replace(column_map, mixing=moves.mixing[at[0]]) if len(at) else column_map
