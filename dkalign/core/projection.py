"""Fitted maps from rows to a few numbers a row. A row's result never depends on its block."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.keeping import stored_if_room
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import (
    Array,
    Block,
    ColumnPicker,
    n_bytes,
    occupied_columns,
    spans,
    thin_product,
    unit_rows,
)
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import KernelTiles
from dkalign.records import record

_PREPARED_BYTES = 2**25
_TILE_BYTES = 2**21
_FOLDED_WEIGHTS = 2**23


class RowMap(Protocol):
    @property
    def width(self) -> int:
        """Numbers a row."""

    def __call__(self, block: Block) -> Array: ...


@record("kernel-basis")
class KernelBasis:
    """A row's features are its kernel values against `anchors`, computed in `dtype`."""

    kernel: Kernel
    anchors: Block
    dtype: str

    @cached_property
    def tiles(self) -> KernelTiles:
        return KernelTiles(self.kernel, self.anchors, self.dtype)

    @cached_property
    def _occupied(self) -> InputBasis:
        return InputBasis(self.anchors.shape[1], columns=occupied_columns(self.anchors))

    def folded(self, weights: Array) -> tuple[KernelBasis | InputBasis, Array]:
        """The same product. Under the linear kernel, sparse anchors add up to a weight a column."""
        if self.kernel.name != "linear" or not sp.issparse(self.anchors) or not self.anchors.nnz:
            return self, weights
        if self._occupied.width * weights.shape[1] > _FOLDED_WEIGHTS:
            return self, weights
        by_column = self._occupied.selected(self.anchors).T @ weights
        return self._occupied, by_column.astype(self.dtype)

    def product(self, block: Block, weights: Array) -> Array:
        groups = -(-n_bytes(self.anchors) // _PREPARED_BYTES)
        if groups <= 1:
            return self.tiles.product(block, weights)
        # Prepared anchors are as large again, so many anchors are prepared a group at a time.
        total = np.zeros((block.shape[0], weights.shape[1]))
        for part in spans(len(weights), -(-len(weights) // (2 * groups))):
            tiles = KernelTiles(self.kernel, self.anchors[part], self.dtype)
            total += tiles.product(block, weights[part])
        return total


@record("input-basis")
class InputBasis:
    """A row's features are its `columns` (or all), after scaling to `unit` length, less `centre`.

    Subtracting a centre first keeps float32 accurate far from the origin.
    """

    n_columns: int
    centre: Array | None = None
    columns: Array | None = None
    unit: bool = False

    @cached_property
    def _picker(self) -> ColumnPicker:
        assert self.columns is not None
        return ColumnPicker(self.columns, self.n_columns)

    @property
    def width(self) -> int:
        return self.n_columns if self.columns is None else len(self.columns)

    def for_products(self, block: Block) -> Block:
        """`selected`, for rows that will only be multiplied."""
        if self.columns is None or not sp.issparse(block):
            return self.selected(block)
        return self._picker.for_products(unit_rows(block) if self.unit else block)

    def selected(self, block: Block) -> Block:
        """The features before the centre is subtracted. Sparse rows stay sparse."""
        block = unit_rows(block) if self.unit else block
        if self.columns is None:
            return block
        return self._picker(block) if sp.issparse(block) else block[:, self.columns]

    def product(self, block: Block, weights: Array) -> Array:
        if (
            self.columns is not None
            and self.centre is None
            and not self.unit
            and _is_one_sparse_row(block)
        ):
            at = self._picker.positions(block)  # Building a sparse matrix would take longer.
            return np.asarray((block.data * (at >= 0))[None] @ weights[at], block.dtype)
        block = self.for_products(block)
        cast = weights.astype(block.dtype, copy=False)
        if self.centre is None:
            return thin_product(block, cast)
        if sp.issparse(block):
            return block @ weights - self.centre @ weights
        centre = self.centre.astype(block.dtype)
        result = np.empty((len(block), weights.shape[1]), block.dtype)
        for rows in spans(len(block), max(_TILE_BYTES // centre.nbytes, 256)):
            np.matmul(block[rows] - centre, cast, out=result[rows])
        result += ((centre - self.centre) @ weights).astype(block.dtype)
        return result


@record("picked-columns")
class Picked:
    """Some columns of sparse rows, as dense ones."""

    basis: InputBasis

    def __call__(self, block: Block) -> Array:
        return np.asarray(self.basis.selected(block).toarray())


@record("projection")
class Projection:
    """features(row) @ weights + offset."""

    basis: KernelBasis | InputBasis
    weights: Array
    offset: Array

    @property
    def width(self) -> int:
        return len(self.offset)

    @cached_property
    def _factors(self) -> tuple[KernelBasis | InputBasis, Array]:
        basis = self.basis
        return (
            basis.folded(self.weights) if isinstance(basis, KernelBasis) else (basis, self.weights)
        )

    def __call__(self, block: Block) -> Array:
        basis, weights = self._factors
        result = basis.product(block, weights)
        result += self.offset.astype(result.dtype, copy=False)
        return result

    def then(self, weights: Array, offset: Array | float = 0.0) -> Projection:
        """This projection's result @ weights + offset."""
        return Projection(self.basis, self.weights @ weights, self.offset @ weights + offset)


@record("projection-sum")
class ProjectionSum:
    """The sum of projections on different bases."""

    terms: tuple[Projection, ...]

    @property
    def width(self) -> int:
        return self.terms[0].width

    def __call__(self, block: Block) -> Array:
        return np.sum([term(block) for term in self.terms], axis=0)

    def then(self, weights: Array, offset: Array | float = 0.0) -> ProjectionSum:
        share = offset / len(self.terms)
        return ProjectionSum(tuple(term.then(weights, share) for term in self.terms))


def _is_one_sparse_row(block: Block) -> bool:
    return bool(block.shape[0] == 1 and sp.issparse(block))


def followed_by(row_map: RowMap, weights: Array, offset: Array) -> RowMap:
    """row_map(row) @ weights + offset, folded into one product."""
    return row_map.then(weights, offset)  # type: ignore[attr-defined, no-any-return]


def mapped(rows: Rows, row_map: RowMap, dtype: Any = None) -> Rows:
    """`row_map` of every row, lazily, in blocks small enough for input and output together."""
    dtype = np.dtype(dtype or (rows.dtype if rows.dtype.kind == "f" else np.float64))
    result = rows.map(
        partial(_cast, row_map, dtype), tail=(row_map.width,), dtype=dtype, kind="dense"
    )
    return result.weighing(max(rows.row_bytes, 4 * row_map.width))


def picked(rows: Rows, basis: InputBasis) -> AbstractContextManager[Rows]:
    """The rows' columns in `basis`, for many passes. Sparse ones cost more to pick than to use."""
    narrow = rows.map(basis.selected, tail=(basis.width,))
    if rows.kind != "sparse":
        return nullcontext(narrow)
    return stored_if_room("picking columns", narrow)


def _cast(row_map: RowMap, dtype: Any, block: Block) -> Array:
    return row_map(block).astype(dtype, copy=False)
