"""Solve with the landmarks' own kernel matrix, of which only half a factor is ever held."""

from __future__ import annotations

import math
import os
import tempfile
import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from scipy.linalg import lapack

from dkalign.blocks.engine import side_by_side
from dkalign.core.projection import KernelBasis
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.tiles import KernelTiles

_PANEL, _STRIP = 512, 1024
_FEWEST_PANELS = 4
_HELD_LANDMARKS = 6000  # A factor of 72 MB.
# Without it a narrow kernel's factor fills with subnormal numbers, which are many times slower.
_BACKGROUND = 1e-9


def most_landmarks(n_bytes: float) -> int:
    """For a factor in float32 and one panel beside it. In a file it is quick only if cached."""
    return max(int(math.sqrt(n_bytes / 2)) - 2 * _PANEL, 0)


class _FiledPanels:
    """A list in a temporary file with no name. A panel takes memory only while it is in use."""

    def __init__(self) -> None:
        folder = dask.config.get("temporary-directory", None)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: list[tuple[np.dtype[Any], int, tuple[int, ...]]] = []
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, at: int) -> Array:
        dtype, offset, shape = self._places[at]
        return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))

    def append(self, panel: Array) -> None:
        self._places.append((panel.dtype, self._file.seek(0, os.SEEK_END), panel.shape))
        self._file.write(panel.data)
        self._file.flush()


@dataclass(frozen=True)
class ShiftedFactor:
    """L Lᵀ = K + shift I. Each of `panels` is some columns of L from the diagonal down, with the
    inverse of its diagonal block in that block's place.

    LAPACK would take twice the memory, and hold Python's lock for long enough to lose a worker.
    """

    panels: list[Array] | _FiledPanels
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
        solution, order = right.astype(self.panels[0].dtype), range(len(self.panels))

        def parts(at: int) -> list[Array]:
            panel = self.panels[at]
            cut = [panel.shape[1]]
            return [*np.split(panel, cut), *np.split(solution[-len(panel) :], cut)]

        for inverse, below, own, later in map(parts, order):
            own[:] = inverse @ own
            later -= below @ own
        for inverse, below, own, later in map(parts, reversed(order)):
            own[:] = inverse.T @ (own - (later.T @ below).T)
        return solution.astype(np.float64)


def _panels(basis: KernelBasis, shift: float) -> list[Array] | _FiledPanels:
    anchors = basis.anchors
    panels: list[Array] | _FiledPanels = [] if len(anchors) <= _HELD_LANDMARKS else _FiledPanels()
    for columns in spans(len(anchors), min(_PANEL, -(-len(anchors) // _FEWEST_PANELS))):
        tiles = KernelTiles(basis.kernel, anchors[columns], basis.dtype)
        rows, width = anchors[columns.start :], columns.stop - columns.start
        panel, strips = np.empty((len(rows), width), basis.dtype), list(spans(len(rows), _STRIP))
        side_by_side(partial(_fill, panel, tiles, rows, panels), strips)
        root = np.linalg.cholesky(panel[:width] + shift * np.eye(width))
        panel[:width] = lapack.dtrtri(root.T)[0].T
        side_by_side(partial(_divide, panel[width:], panel[:width]), strips)
        panels.append(panel)
    return panels


def _fill(
    panel: Array, tiles: KernelTiles, rows: Array, earlier: list[Array] | _FiledPanels, span: slice
) -> None:
    """Some rows of the kernel's columns, less what the `earlier` panels account for."""
    strip = panel[span]
    np.add(tiles.matrix(rows[span]), _BACKGROUND, out=strip)
    update = np.empty_like(strip)
    for at in range(len(earlier)):
        each = earlier[at][-len(rows) :]
        strip -= np.matmul(each[span], each[: strip.shape[1]].T, out=update)


def _divide(below: Array, inverse: Array, span: slice) -> None:
    below[span] = below[span] @ inverse.T
