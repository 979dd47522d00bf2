"""Matrix products in patches, where that is quicker than one large product.

With AVX-512, OpenBLAS multiplies small matrices where they lie, in the first cache, and spares the
copies that it makes of large ones. A stack of them is still one call. Elsewhere it would copy each.
Kernel products take 10 to 14% longer without patches on AVX-512, and 15 to 20% longer with them on
AVX2. Numba does not help: its exponential took 2.3 times as long, and its product 1.4 times.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from dkalign.linalg.arrays import Array

_PATCH = 64
_SMALL_PRODUCT = 10**6  # Multiplications.
_CACHE_LINE = 64
_AVX512_CORES = ("SkylakeX", "Cooperlake", "SapphireRapids")  # As OpenBLAS names them.


@cache
def patches_pay() -> bool:
    """Ask the library, not the processor: it may be another BLAS, or held to older code."""
    return any(pool.get("architecture") in _AVX512_CORES for pool in threadpool_info())


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """Starts on a cache line, as NumPy's own arrays do not, so that a product fills it sooner."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def _suits(length: int, patch: int, inner: int) -> bool:
    return length > 0 and not length % patch and patch * inner <= _SMALL_PRODUCT and patches_pay()


class RightFactor:
    """`anchors.T`, laid out for many products."""

    def __init__(self, anchors: Array) -> None:
        count, width = anchors.shape
        self._whole, self._slabs = anchors.T, None
        if _suits(count, _PATCH, _PATCH * width):
            self._slabs = aligned_empty((count // _PATCH, 1, width, _PATCH), anchors.dtype)
            self._slabs[:, 0] = anchors.reshape(-1, _PATCH, width).swapaxes(1, 2)

    def multiply(self, rows: Array, out: Array) -> None:
        if self._slabs is None or len(rows) % _PATCH:
            np.matmul(rows, self._whole, out=out)
            return
        patches = out.reshape(-1, _PATCH, len(self._slabs), _PATCH).transpose(2, 0, 1, 3)
        np.matmul(rows.reshape(-1, _PATCH, rows.shape[1]), self._slabs, out=patches)


def times(tile: Array, weights: Array) -> Array:
    """tile @ weights."""
    (height, width), patch = tile.shape, _PATCH // 2
    if not _suits(height, patch, weights.size):
        return tile @ weights
    return (tile.reshape(-1, patch, width) @ weights).reshape(height, weights.shape[1])


def add_transposed(total: Array, weights: Array, tile: Array) -> None:
    """total += weights.T @ tile."""
    if not _suits(tile.shape[1], _PATCH, weights.size):
        total += weights.T @ tile
        return
    count = tile.shape[1] // _PATCH
    patches = total.reshape(len(total), count, _PATCH).swapaxes(0, 1)
    patches += weights.T @ tile.reshape(len(tile), count, _PATCH).swapaxes(0, 1)
