"""Things that give a block for `source[start:stop]`, and data made of them.

Data is a block in memory when the input is small, and `Rows` when it is not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.io.storage.workspace import is_small
from dkalign.linalg.arrays import Array, Block, stack

Data: TypeAlias = Any


def joined(
    sources: Sequence[Any], lengths: Sequence[int], lazy: bool, tail: tuple[int, ...], **layout: Any
) -> Data:
    """Consecutive sources as one. `layout` is `dtype`, and the rest of what `Rows.of` takes."""
    if lazy:
        return Rows.of(sources, lengths, tail, **layout)
    return stack([source[0:length] for source, length in zip(sources, lengths, strict=True)])


def mapped(
    data: Data, function: Callable[[Block], Block], row_bytes: float = 0, **changes: Any
) -> Data:
    """`function` of each block. Give `row_bytes` if it makes the rows much larger."""
    if not isinstance(data, Rows):
        if not is_small(size := data.shape[0] * row_bytes):
            Plan.current().require_client(2 * size, "Encoding the table", "Use fewer categories")
        return function(data)
    return data.map(function, **changes).weighing(row_bytes)


def is_sparse(data: Data) -> bool:
    return data.kind == "sparse" if isinstance(data, Rows) else sp.issparse(data)


@dataclass(frozen=True)
class ZarrArray:
    """A Zarr array that is opened by the task that reads it. `name` is for messages."""

    url: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    @classmethod
    def of(cls, array: Any, url: str, name: str) -> ZarrArray:
        dtype = np.dtype(object) if array.dtype.kind in "TO" else array.dtype
        return cls(url, name, array.shape, dtype, array.chunks)

    def __getitem__(self, rows: slice) -> Array:
        import zarr

        with reading_store(self.name):
            return np.asarray(zarr.open_array(self.url, mode="r")[rows], self.dtype)


@dataclass(frozen=True)
class SparseRows:
    """CSR rows from three flat arrays. Unless `name` is None, they are checked first."""

    data: Any
    indices: Any
    indptr: Any
    width: int
    name: str | None = None

    @property
    def chunks(self) -> tuple[int, ...]:
        return getattr(self.indptr, "chunks", (1,))

    def __getitem__(self, rows: slice) -> Block:
        ends = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(ends[0]), int(ends[-1]))
        data, indices, indptr = self.data[entries], self.indices[entries], ends - ends[0]
        shape = (len(ends) - 1, self.width)
        if self.name is None:
            return sp.csr_array((data, indices, indptr), shape=shape)
        with reading_store(self.name):
            block = sp.csr_array((data, indices, indptr), shape=shape)
            block.check_format(full_check=True)  # SciPy's products trust the indices.
        block.sum_duplicates()
        narrow = (block.indices.astype(np.int32), block.indptr.astype(np.int32))
        return sp.csr_array((block.data, *narrow), shape=shape)


@dataclass(frozen=True)
class Converted:
    """`function` of another source's blocks."""

    source: Any
    function: Callable[[Block], Block]

    @property
    def chunks(self) -> tuple[int, ...]:
        return getattr(self.source, "chunks", (1,))

    def __getitem__(self, rows: slice) -> Block:
        return self.function(self.source[rows])


@contextmanager
def reading_store(name: str) -> Iterator[None]:
    """Report damage as bad input. Each codec and storage backend has errors of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise InputError(
            f"{name} is damaged, truncated or out of reach ({reason}). Copy or write it again."
        ) from None
