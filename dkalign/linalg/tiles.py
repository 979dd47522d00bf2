"""Products with a kernel matrix that is only ever held one cache-sized tile at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.kernels import Kernel, bound_kernel

TILE_ROWS = 512
TILE_COLUMNS = 512
STRIP_ROWS = 128


class KernelTiles:
    """K = k(rows, anchors) for any rows. Tiles are in `dtype`, or float64 where that must be."""

    def __init__(self, kernel: Kernel, anchors: Block, dtype: Any) -> None:
        self.width = anchors.shape[0]
        self._panels = list(spans(self.width, TILE_COLUMNS))
        self._kernel = bound_kernel(kernel, anchors, self._panels, dtype)
        self.dtype = self._kernel.dtype

    def tiles(self, block: Block, upper: bool = False) -> Iterator[tuple[slice, slice, Array]]:
        """`(rows, columns, tile)` in one reused buffer; with `upper`, none below the diagonal."""
        count = block.shape[0]
        buffer = np.empty(min(count, TILE_ROWS) * min(self.width, TILE_COLUMNS), self.dtype)
        for rows, prepared in self._prepared(block):
            for panel, columns in enumerate(self._panels):
                if upper and columns.start < rows.start:
                    continue
                height, width = rows.stop - rows.start, columns.stop - columns.start
                tile = buffer[: height * width].reshape(height, width)
                self._kernel.fill(prepared, panel, tile)
                yield rows, columns, tile

    def strips(self, block: Block, height: int = TILE_ROWS) -> Iterator[tuple[slice, Array]]:
        """`(rows, K[rows])` in one reused buffer, for anchors few enough to span."""
        buffer = np.empty((min(block.shape[0], height), self.width), self.dtype)
        for rows, prepared in self._prepared(block, height):
            strip = buffer[: rows.stop - rows.start]
            for panel, columns in enumerate(self._panels):
                self._kernel.fill(prepared, panel, strip[:, columns])
            yield rows, strip

    def matrix(self, block: Block) -> Array:
        """All of K, for few rows."""
        whole = np.empty((block.shape[0], self.width), self.dtype)
        for rows, columns, tile in self.tiles(block):
            whole[rows, columns] = tile
        return whole

    def product(self, block: Block, weights: Array) -> Array:
        """K @ weights, summed in float64."""
        weights = weights.astype(self.dtype, copy=False)
        total = np.zeros((block.shape[0], weights.shape[1]))
        for rows, columns, tile in self.tiles(block):
            total[rows] += tile @ weights[columns]
        return total

    def both_products(
        self, block: Block, anchor_weights: Array, row_weights: Array, symmetric: bool = False
    ) -> tuple[Array, Array]:
        """K @ anchor_weights and Kᵀ @ row_weights, from the same tiles.

        With `symmetric`, the rows are the anchors: only half of the tiles are formed, and the
        two results add up to the one product.
        """
        anchor_weights = anchor_weights.astype(self.dtype, copy=False)
        row_weights = row_weights.astype(self.dtype, copy=False)
        by_row, by_anchor = np.zeros(row_weights.shape), np.zeros(anchor_weights.shape)
        for rows, columns, tile in self.tiles(block, upper=symmetric):
            by_row[rows] += tile @ anchor_weights[columns]
            if not (symmetric and rows == columns):
                by_anchor[columns] += tile.T @ row_weights[rows]
        return by_row, by_anchor

    def normal_product(
        self, block: Block, weights: Array, row_weights: Array, targets: Array | None = None
    ) -> Array:
        """Kᵀ diag(row_weights) (K @ weights - targets), forming each tile once."""
        weights = weights.astype(self.dtype, copy=False)
        total = np.zeros(weights.shape[::-1])
        pulls = np.empty(total.shape, self.dtype)
        buffers = np.empty((len(self._panels), STRIP_ROWS * TILE_COLUMNS), self.dtype)
        for rows, prepared in self._prepared(block, STRIP_ROWS):
            height, strip = rows.stop - rows.start, []
            misses = np.zeros((height, weights.shape[1]), self.dtype)
            for panel, columns in enumerate(self._panels):
                tile = buffers[panel, : height * (columns.stop - columns.start)].reshape(height, -1)
                self._kernel.fill(prepared, panel, tile)
                misses += tile @ weights[columns]
                strip.append((columns, tile))
            if targets is not None:
                misses -= targets[rows]
            misses *= row_weights[rows, None]
            transposed = np.ascontiguousarray(misses.T)
            for columns, tile in reversed(strip):  # The last ones are still in the cache.
                np.matmul(transposed, tile, out=pulls[:, columns])
            total += pulls
        return total.T

    def _prepared(self, block: Block, height: int = TILE_ROWS) -> Iterator[tuple[slice, Any]]:
        count = block.shape[0]
        for rows in spans(count, height):
            yield rows, self._kernel.prepare(block if count <= height else block[rows])


def gram(kernel: Kernel, rows: Block, anchors: Block) -> Array:
    """k(rows, anchors) in float64, for few of each."""
    return KernelTiles(kernel, anchors, np.float64).matrix(rows)
