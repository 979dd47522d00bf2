"""Solve with the landmarks' own kernel matrix, of which only half a factor is ever held."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from dkalign.alignment.core.projection import KernelBasis
from dkalign.blocks.engine import side_by_side
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.tiles import KernelTiles

_PANEL = 512
_FEWEST_PANELS = 4
# Without it a narrow kernel's factor fills with subnormal numbers, which are many times slower.
_BACKGROUND = 1e-9


def most_landmarks(n_bytes: float) -> int:
    """For a factor in float32 and one panel beside it."""
    return max(int(math.sqrt(n_bytes / 2)) - 2 * _PANEL, 0)


@dataclass(frozen=True)
class ShiftedFactor:
    """L Lᵀ = K + shift I. Each of `panels` is some columns of L from the diagonal down, with the
    inverse of its diagonal block in that block's place.

    LAPACK would take twice the memory, and hold Python's lock for long enough to lose a worker.
    """

    panels: tuple[Array, ...]
    shift: float

    @classmethod
    def of(cls, basis: KernelBasis, shift: float) -> ShiftedFactor:
        """With a larger `shift` if round-off makes the matrix indefinite."""
        while True:
            try:
                return cls(_panels(basis, shift), shift)
            except np.linalg.LinAlgError:
                if shift > 1:  # The kernel's diagonal: no round-off is that large.
                    raise
                shift *= 4

    def solve(self, right: Array) -> Array:
        """(K + shift I)⁻¹ @ right."""
        solution, views = right.astype(self.panels[0].dtype), []
        for panel in self.panels:
            inverse, below = np.split(panel, [panel.shape[1]])
            own, later = np.split(solution[-len(panel) :], [len(inverse)])
            own[:] = inverse @ own
            later -= below @ own
            views.append((inverse, below, own, later))
        for inverse, below, own, later in reversed(views):
            own[:] = inverse.T @ (own - (later.T @ below).T)
        return solution.astype(np.float64)


def _panels(basis: KernelBasis, shift: float) -> tuple[Array, ...]:
    anchors = basis.anchors
    panels: list[Array] = []
    for columns in spans(len(anchors), min(_PANEL, -(-len(anchors) // _FEWEST_PANELS))):
        tiles = KernelTiles(basis.kernel, anchors[columns], basis.dtype)
        rows, width = anchors[columns.start :], columns.stop - columns.start
        panel = np.empty((len(rows), width), basis.dtype)
        earlier = [each[-len(rows) :] for each in panels]
        side_by_side(partial(_fill, panel, tiles, rows, earlier), list(spans(len(rows), _PANEL)))
        root = np.linalg.cholesky(panel[:width] + shift * np.eye(width))
        panel[:width] = lapack.dtrtri(root.T)[0].T
        panel[width:] = panel[width:] @ panel[:width].T
        panels.append(panel)
    return tuple(panels)


def _fill(panel: Array, tiles: KernelTiles, rows: Array, earlier: list[Array], span: slice) -> None:
    """Some rows of the kernel's columns, less what the `earlier` panels account for."""
    strip = panel[span]
    np.add(tiles.matrix(rows[span]), _BACKGROUND, out=strip)
    update = np.empty_like(strip)
    for each in earlier:
        strip -= np.matmul(each[span], each[: strip.shape[1]].T, out=update)
