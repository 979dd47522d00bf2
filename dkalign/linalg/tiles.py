"""Products with a kernel matrix that is only ever held one cache-sized tile at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from dkalign.linalg.arrays import Array, Block, is_filled, spans
from dkalign.linalg.kernels import Kernel, bound_kernel
from dkalign.linalg.patches import add_transposed, aligned_empty, patches_pay, times

TILE_SIDE = 512  # Whole tiles are equally quick from 256 up.
_PATCHED_SIDE = 320
STRIP_ROWS = 256
_SUMMED_ROWS = 4 * STRIP_ROWS  # In the tiles' precision, before float64 takes over.

Tile: TypeAlias = tuple[slice, slice, Array]
"""Some rows, some columns, and the kernel values there."""


class KernelTiles:
    """K = k(rows, anchors) for any rows. Tiles are in `dtype`, or float64 where that must be."""

    def __init__(self, kernel: Kernel, anchors: Block, dtype: Any, side: int = TILE_SIDE) -> None:
        self.width, self._side = anchors.shape[0], side
        self._panels = list(spans(self.width, side))
        self._kernel = bound_kernel(kernel, anchors, self._panels, dtype)
        self.dtype = self._kernel.dtype

    def tiles(self, block: Block, upper: bool = False, lasting: bool = False) -> Iterator[Tile]:
        """In one reused buffer unless `lasting`; with `upper`, none below the diagonal."""
        count, side, used = block.shape[0], self._side, 0
        size = count * self.width if lasting else min(count, side) * min(self.width, side)
        buffer = aligned_empty((size,), self.dtype)
        for rows, prepared in self._prepared(block, side):
            for panel, columns in enumerate(self._panels):
                if upper and columns.start < rows.start:
                    continue
                height, width = rows.stop - rows.start, columns.stop - columns.start
                tile = buffer[used : used + height * width].reshape(height, width)
                used += tile.size * lasting
                self._kernel.fill(prepared, panel, tile)
                yield rows, columns, tile

    def strips(self, block: Block, height: int = TILE_SIDE) -> Iterator[tuple[slice, Array]]:
        """`(rows, K[rows])` in one reused buffer, for anchors few enough to span."""
        buffer = aligned_empty((min(block.shape[0], height), self.width), self.dtype)
        for rows, prepared in self._prepared(block, height):
            strip = buffer[: rows.stop - rows.start]
            for panel, columns in enumerate(self._panels):
                self._kernel.fill(prepared, panel, strip[:, columns])
            yield rows, strip

    def matrix(self, block: Block, symmetric: bool = False) -> Array:
        """All of K, for few rows. If they are the anchors, half of it is `symmetric`."""
        whole = np.empty((block.shape[0], self.width), self.dtype)
        for rows, columns, tile in self.tiles(block, upper=symmetric):
            if symmetric:
                whole[columns, rows] = tile.T
            whole[rows, columns] = tile
        return whole

    def product(self, block: Block, weights: Array) -> Array:
        """K @ weights, summed in float64."""
        weights = weights.astype(self.dtype, copy=False)
        total = np.zeros((block.shape[0], weights.shape[1]))
        for rows, columns, tile in self.tiles(block):
            total[rows] += times(tile, weights[columns])
        return total

    def normal_product(
        self, block: Block, weights: Array, row_weights: Array, targets: Array | None = None
    ) -> Array:
        """Kᵀ diag(row_weights) (K @ weights - targets), forming each tile once."""
        weights = weights.astype(self.dtype, copy=False)
        total, pulls = np.zeros(weights.shape[::-1]), np.zeros(weights.shape[::-1], self.dtype)
        buffers = aligned_empty((len(self._panels), STRIP_ROWS * self._side), self.dtype)
        for rows, prepared in self._prepared(block, STRIP_ROWS):
            height, strip = rows.stop - rows.start, []
            misses = np.zeros((height, weights.shape[1]), self.dtype)
            for panel, columns in enumerate(self._panels):
                tile = buffers[panel, : height * (columns.stop - columns.start)].reshape(height, -1)
                self._kernel.fill(prepared, panel, tile)
                misses += times(tile, weights[columns])
                strip.append((columns, tile))
            if targets is not None:
                misses -= targets[rows].astype(self.dtype)
            misses *= row_weights[rows, None].astype(self.dtype)
            for columns, tile in reversed(strip):  # The last ones are still in the cache.
                add_transposed(pulls[:, columns], misses, tile)
            if rows.stop % _SUMMED_ROWS == 0:
                total += pulls
                pulls[:] = 0
        return (total + pulls).T

    def _prepared(self, block: Block, height: int) -> Iterator[tuple[slice, Any]]:
        count = block.shape[0]
        for rows in spans(count, height):
            yield rows, self._kernel.prepare(block if count <= height else block[rows])


def both_products(
    tiles: Iterable[Tile], anchor_weights: Array, row_weights: Array, symmetric: bool
) -> tuple[Array, Array]:
    """K @ anchor_weights and Kᵀ @ row_weights, from the same tiles, in float64.

    With `symmetric`, the rows are the anchors and the tiles are the upper half: the two results
    then add up to the one product.
    """
    # A task's few tiles add no more round-off than each has already.
    by_row = np.zeros(row_weights.shape, row_weights.dtype)
    by_anchor = np.zeros(anchor_weights.shape[::-1], anchor_weights.dtype)
    for rows, columns, tile in tiles:
        by_row[rows] += times(tile, anchor_weights[columns])
        if not (symmetric and rows == columns):
            add_transposed(by_anchor[:, columns], row_weights[rows], tile)
    return by_row.astype(np.float64), by_anchor.T.astype(np.float64, order="C")


def side_for_products() -> int:
    """Of tiles that are cheap to form: small enough for their products to go in patches too."""
    return _PATCHED_SIDE if patches_pay() else TILE_SIDE


def gram(kernel: Kernel, rows: Block, anchors: Block) -> Array:
    """k(rows, anchors) in float64, for few of each."""
    return KernelTiles(kernel, anchors, np.float64).matrix(rows)


def own_products(rows: Block) -> Array:
    """rows @ rows.T in float32, for few rows."""
    if is_filled(rows):
        rows = rows.toarray()
    if isinstance(rows, np.ndarray) and len(rows) <= 2 * max(rows.shape[1], STRIP_ROWS):
        rows = rows.astype(np.float32, copy=False)
        return np.asarray(rows @ rows.T)
    return KernelTiles(Kernel("linear", None, {}), rows, np.float32).matrix(rows, symmetric=True)
