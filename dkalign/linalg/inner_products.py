"""Tiles of inner products between rows and fixed anchors, dense or sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, ColumnPicker

# A sparse column fuller than this is cheaper to multiply as a dense one.
_DENSE_SHARE = 0.07
_MAX_DENSE_COLUMNS = 512


class InnerProducts:
    """`[rows, extra] @ [anchors, extra].T`, one panel of anchors at a time.

    The extra columns let one GEMM add row and anchor terms as well.
    """

    def __init__(
        self, anchors: Block, panels: list[slice], dtype: Any, extra: Sequence[Array | float]
    ) -> None:
        self._dtype = dtype
        self._pickers = _common_and_rare(anchors) if sp.issparse(anchors) else None
        dense, rare = self.prepare(anchors, extra)
        self._dense = [np.ascontiguousarray(dense[panel].T) for panel in panels]
        self._rare = [] if rare is None else [rare[panel].T.tocsr() for panel in panels]

    def prepare(self, rows: Block, extra: Sequence[Array | float]) -> tuple[Array, Block]:
        rare = None
        if self._pickers:
            rows, rare = self._pickers[0](rows).toarray(), self._pickers[1](rows)
        count, width = rows.shape
        dense = np.empty((count, width + len(extra)), self._dtype)
        dense[:, :width] = rows
        for column, values in enumerate(extra, width):
            dense[:, column] = values
        return dense, rare

    def fill(self, prepared: tuple[Array, Block], panel: int, out: Array) -> None:
        dense, rare = prepared
        np.matmul(dense, self._dense[panel], out=out)
        if rare is not None and rare.nnz:
            out += (rare @ self._rare[panel]).toarray()


def _common_and_rare(anchors: Block) -> tuple[ColumnPicker, ColumnPicker]:
    count, width = anchors.shape
    columns, frequencies = np.unique(anchors.indices, return_counts=True)
    common = frequencies > _DENSE_SHARE * count
    common[np.argsort(-frequencies, kind="stable")[_MAX_DENSE_COLUMNS:]] = False
    return ColumnPicker(columns[common], width), ColumnPicker(columns[~common], width)
