"""Tiles of inner products between rows and fixed anchors, dense or sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, ColumnPicker
from dkalign.linalg.patches import RightFactor

# A sparse column fuller than this is cheaper to multiply as a dense one, in single precision.
_DENSE_SHARE = 0.11
_MAX_DENSE_COLUMNS = 4096
_MAX_DENSE_BYTES = 2**26


class InnerProducts:
    """`[rows, extra] @ [anchors, extra].T`, one panel of anchors at a time.

    The extra columns let one GEMM add row and anchor terms as well.
    """

    def __init__(
        self, anchors: Block, panels: list[slice], dtype: Any, extra: Sequence[Array | float]
    ) -> None:
        self._dtype = dtype
        self._split = _ColumnSplit(anchors, dtype) if sp.issparse(anchors) else None
        dense = self.prepare(anchors, extra)[0]
        rare = self._split.rare(anchors) if self._split else None
        self._dense = [RightFactor(dense[panel]) for panel in panels]
        self._rare = [] if rare is None else [rare[panel].T.tocsr() for panel in panels]

    def prepare(self, rows: Block, extra: Sequence[Array | float]) -> tuple[Array, Block]:
        rare = None
        if self._split and rows.shape[0] == 1:
            rows, rare = self._split.one_row(rows)
        elif self._split:
            rows, rare = self._split.common(rows), self._split.rare(rows)
        count, width = rows.shape
        dense = np.empty((count, width + len(extra)), self._dtype)
        dense[:, :width] = rows
        for column, values in enumerate(extra, width):
            dense[:, column] = values
        return dense, rare

    def fill(self, prepared: tuple[Array, Block], panel: int, out: Array) -> None:
        dense, rare = prepared
        self._dense[panel].multiply(dense, out)
        if isinstance(rare, tuple):
            out += _row_product(rare[0], rare[1], self._rare[panel])
        elif rare is not None and rare.nnz:
            # It adds the terms up where they belong, whereas SciPy would first list them.
            from sklearn.utils.extmath import safe_sparse_dot

            out += safe_sparse_dot(rare, self._rare[panel], dense_output=True)


class _ColumnSplit:
    """The columns that sparse anchors occupy: the `common` ones dense, the `rare` ones sparse."""

    def __init__(self, anchors: Block, dtype: Any) -> None:
        (count, width), size = anchors.shape, np.dtype(dtype).itemsize
        columns = np.flatnonzero(frequencies := np.bincount(anchors.indices))
        frequencies = frequencies[columns]
        common = np.flatnonzero(frequencies > _DENSE_SHARE * np.sqrt(size / 4) * count)
        most = min(_MAX_DENSE_COLUMNS, _MAX_DENSE_BYTES // (size * max(count, 1)))
        common = common[np.argsort(-frequencies[common], kind="stable")[:most]]
        self.rare = ColumnPicker(np.delete(columns, common), width)
        self._count = len(common)
        self._position = np.full(width, self._count, np.int16)
        self._position[columns[common]] = np.arange(self._count)

    def common(self, rows: Block) -> Array:
        # All other columns are added up in a last one, which is quicker than leaving them out.
        parts = rows.data, self._position.take(rows.indices), rows.indptr
        return sp.csr_array(parts, shape=(rows.shape[0], self._count + 1)).toarray()[:, :-1]

    def one_row(self, row: Block) -> tuple[Array, tuple[Array, Array]]:
        """The common columns, and the rare ones' places and values, with no sparse matrix built."""
        common = np.bincount(self._position.take(row.indices), row.data, self._count + 1)
        places = self.rare.positions(row)
        return common[None, :-1], (places[places >= 0], row.data[places >= 0])


def _row_product(places: Array, values: Array, right: Block) -> Array:
    starts = right.indptr.take(places)
    lengths = right.indptr.take(places + 1) - starts
    at = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    terms = right.data.take(at) * np.repeat(values, lengths)
    return np.bincount(right.indices.take(at), terms, right.shape[1])
