"""Operations that treat dense, sparse and object blocks of rows alike."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Block: TypeAlias = Any
"""Rows in memory: an ndarray, a `csr_array`, or a one-dimensional array of objects."""
_SEPARATE_VECTORS = 4
_FILLED = 0.05


def spans(total: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def stack(blocks: Sequence[Block]) -> Block:
    """Join blocks by rows. A single block is returned as it is."""
    if len(blocks) == 1:
        return blocks[0]
    if any(sp.issparse(block) for block in blocks):
        return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def is_filled(block: Block) -> bool:
    """Whether sparse rows have so many entries that wide products are quicker with dense ones."""
    return bool(sp.issparse(block) and block.nnz > _FILLED * block.shape[0] * block.shape[1])


def row_range(block: Block, start: int, stop: int) -> Block:
    """Of a CSR array, whose own slicing tests every entry's column."""
    if stop - start == block.shape[0]:
        return block
    entries, ends = slice(*block.indptr[[start, stop]]), block.indptr[start : stop + 1]
    parts = block.data[entries].copy(), block.indices[entries].copy(), ends - ends[0]
    return sp.csr_array(parts, shape=(stop - start, block.shape[1]))


def n_bytes(block: Block) -> int:
    if sp.issparse(block):
        return int(block.data.nbytes + block.indices.nbytes + block.indptr.nbytes)
    return int(block.nbytes)


def squared_norms(block: Block) -> Array:
    """|row|² for each row, in float64."""
    if sp.issparse(block):
        return row_sums(block, np.square(block.data, dtype=np.float64))
    return np.einsum("ij,ij->i", block, block, dtype=np.float64)


def row_sums(pattern: Block, values: Array) -> Array:
    """Sum `values`, one for each stored entry of the CSR array `pattern`, by row."""
    sums = np.zeros(pattern.shape[0])
    occupied = np.flatnonzero(np.diff(pattern.indptr))
    sums[occupied] = np.add.reduceat(values, pattern.indptr[occupied], dtype=np.float64)
    return sums


def with_values(pattern: Block, values: Array) -> Block:
    """A CSR array with `pattern`'s structure and other values."""
    return sp.csr_array((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def with_width(width: int, block: Block) -> Block:
    """A CSR array with its last columns cut off, or empty ones added."""
    if block.shape[1] >= width:
        return block if block.shape[1] == width else block[:, :width]
    return sp.csr_array((block.data, block.indices, block.indptr), shape=(block.shape[0], width))


def unit_rows(block: Block) -> Block:
    """Scale each row to length one. All-zero rows stay zero."""
    norms = np.sqrt(squared_norms(block))
    factors = (1 / np.where(norms > 0, norms, 1)).astype(block.dtype)
    if sp.issparse(block):
        return with_values(block, block.data * np.repeat(factors, np.diff(block.indptr)))
    return block * factors[:, None]


def occupied_columns(block: Block) -> Array:
    """The columns of a CSR array that have entries, in order."""
    is_used = np.zeros(block.shape[1], bool)
    is_used[block.indices] = True
    return np.flatnonzero(is_used)


def largest(values: Array, count: int) -> Array:
    """The places of at most `count` of the largest values above zero, in order."""
    places = np.flatnonzero(values > 0)
    if len(places) <= count:
        return places
    return np.sort(places[np.argsort(-values[places], kind="stable")[:count]])


def thin_product(matrix: Block, vectors: Array) -> Array:
    """matrix @ vectors. SciPy multiplies by one vector four times as fast as by two."""
    few = 1 < vectors.shape[1] <= _SEPARATE_VECTORS
    if few and sp.issparse(matrix) and matrix.nnz > max(matrix.shape):
        return np.column_stack([matrix @ vector for vector in vectors.T])
    return np.asarray(matrix @ vectors)


class ColumnPicker:
    """Takes fixed, sorted columns out of CSR blocks, at a cost that ignores the full width."""

    def __init__(self, columns: Array, width: int) -> None:
        self.count = len(columns)
        self._position = np.full(width, -1, np.int32)
        self._position[columns] = np.arange(self.count)

    def positions(self, block: Block) -> Array:
        """Each stored entry's place among the columns, or -1."""
        return self._position.take(block.indices)

    def for_products(self, block: Block) -> Block:
        """Quicker than a call: other columns' entries stay, as zeros in the first column."""
        positions = self.positions(block)
        parts = block.data * (positions >= 0), np.maximum(positions, 0, out=positions), block.indptr
        return sp.csr_array(parts, shape=(block.shape[0], self.count))

    def __call__(self, block: Block) -> Block:
        positions = self.positions(block)
        shape = (block.shape[0], self.count)
        if positions.min(initial=0) >= 0:
            return sp.csr_array((block.data, positions, block.indptr), shape=shape)
        kept = np.flatnonzero(positions >= 0)
        indptr = np.searchsorted(kept, block.indptr).astype(np.int32)
        return sp.csr_array((block.data[kept], positions[kept], indptr), shape=shape)
