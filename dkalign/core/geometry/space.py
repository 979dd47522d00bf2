"""A finite feature space with orthonormal coordinates: the span of landmarks, or the input's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.core.projection import InputBasis, KernelBasis, Projection
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.moments import Moments, ScatterSum
from dkalign.linalg.tiles import gram
from dkalign.linalg.whitening import whiten_checked, whiten_definite
from dkalign.records import record

_STRIP_ROWS = 1024
_PANEL_COLUMNS = 256
# float32 kernel values are too coarse for landmarks that are closer to dependent than this.
_SINGLE_CONDITIONING = 1e-5
# A scatter formed before whitening has its round-off divided by the conditioning.
_SCATTER_FIRST_CONDITIONING = {"float32": 1e-2, "float64": 1e-5}


@record("feature-space")
class FeatureSpace:
    """A row's coordinates are its features on `basis` times `whitening` (None: as they are)."""

    basis: KernelBasis | InputBasis
    whitening: Array | None = None
    conditioning: float = 1.0

    @classmethod
    def spanned_by(
        cls, kernel: Kernel, anchors: Block, dtype: Any, values: Array | None = None
    ) -> FeatureSpace:
        """The span of `anchors`, whose kernel `values` among themselves may be given."""
        values = gram(kernel, anchors, anchors) if values is None else values
        kept, matrix, conditioning = (whiten_definite if kernel.is_definite else whiten_checked)(
            values
        )
        dtype = dtype if conditioning >= _SINGLE_CONDITIONING else np.float64
        return cls(KernelBasis(kernel, anchors[kept], np.dtype(dtype).name), matrix, conditioning)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of features."""
        return (
            self.basis.tiles.dtype if isinstance(self.basis, KernelBasis) else np.dtype(np.float64)
        )

    @property
    def kernel(self) -> Kernel:
        assert isinstance(self.basis, KernelBasis)
        return self.basis.kernel

    @property
    def basis_width(self) -> int:
        basis = self.basis
        return int(basis.anchors.shape[0]) if isinstance(basis, KernelBasis) else basis.width

    @property
    def width(self) -> int:
        """Coordinates a row."""
        return self.basis_width if self.whitening is None else self.whitening.shape[1]

    def projection(self, weights: Array, mean: Array) -> Projection:
        """The map from a row to (its coordinates - mean) @ weights."""
        on_basis = weights if self.whitening is None else self.whitening @ weights
        return Projection(self.basis, np.ascontiguousarray(on_basis), -mean @ weights)

    def coordinates(self, block: Block) -> Array:
        """Coordinates of a few rows."""
        return np.concatenate([self._whitened(strip).copy() for _, strip in self._strips(block)])

    def moments(self, block: Block, weights: Array | None = None) -> Moments:
        """Moments of the coordinates."""
        early = block.shape[0] < 2 * len(self._panels) * _PANEL_COLUMNS or not self.scatters_first
        moments = self.partial_moments(block, weights, early)
        return moments if early else self.whitened(moments)

    @property
    def scatters_first(self) -> bool:
        """Whether a sum over many rows may be whitened once, at the end, rather than row by row."""
        return self.conditioning >= _SCATTER_FIRST_CONDITIONING[self.dtype.name]

    def partial_moments(self, block: Block, weights: Array | None, whiten: bool) -> Moments:
        total = None
        for rows, tile in self.strips(block, whiten):
            total = total or ScatterSum(tile.shape[1])
            total.add(tile, None if weights is None else weights[rows])
        assert total is not None
        return total.result()

    def whitened(self, moments: Moments) -> Moments:
        return moments if self.whitening is None else moments.mapped(self.whitening)

    def strips(self, block: Block, whiten: bool) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time: their coordinates, or their features on the basis."""
        for rows, strip in self._strips(block):
            yield rows, self._whitened(strip) if whiten else strip

    def _strips(self, block: Block) -> Iterator[tuple[slice, Array]]:
        if isinstance(self.basis, KernelBasis):
            yield from self.basis.tiles.strips(block, _STRIP_ROWS)
            return
        for rows in spans(block.shape[0], _STRIP_ROWS):
            strip = self.basis.selected(block[rows])
            strip = (strip.toarray() if sp.issparse(strip) else strip).astype(np.float64)
            yield rows, strip if self.basis.centre is None else strip - self.basis.centre

    def _whitened(self, strip: Array) -> Array:
        if self.whitening is None:
            return strip
        whitened = np.empty((len(strip), self.whitening.shape[1]), strip.dtype)
        for columns, panel in self._panels:
            np.matmul(strip[:, : len(panel)], panel, out=whitened[:, columns])
        return whitened

    @cached_property
    def _panels(self) -> list[tuple[slice, Array]]:
        """The whitening by columns, less the zeros under a triangular one: a third of the work."""
        if self.whitening is None:
            return []
        panels = []
        for columns in spans(self.whitening.shape[1], _PANEL_COLUMNS):
            panel = self.whitening[:, columns]
            height = len(panel) if panel[columns.stop :].any() else columns.stop
            panels.append((columns, panel[:height].astype(self.dtype)))
        return panels
