"""Arrays in the groups of an HDF5 file or a Zarr store, which tasks open for themselves.

anndata's own lazy matrices hold an open file, and some of its releases cannot slice them beside a
newer SciPy. So matrices are read by the layout that it specifies.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.formats.arrays.backed import SparseRows, attribute
from dkalign.formats.arrays.hdf5 import open_hdf5
from dkalign.formats.arrays.stored import Stored
from dkalign.formats.files import File, optional
from dkalign.linalg.arrays import Array, spans
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import is_small

_CHECKED_AT_ONCE = 2**20
_TEXT_BYTES = 64


@dataclass(frozen=True)
class Hierarchy:
    """`kind` is what messages call the format."""

    file: File
    kind: str
    is_zarr: bool = False

    @contextmanager
    def open(self, key: str = "") -> Iterator[Any]:
        """The root, or the array at `key`. Whatever goes wrong meanwhile is reported as damage."""
        if self.is_zarr:
            with refusing_damage(self.file.name, self.kind):
                if key:
                    yield zarr.open_array(self.file.url, path=key, mode="r")
                else:  # Consolidated metadata would hide that a member has been lost.
                    yield zarr.open(self.file.url, mode="r", use_consolidated=False)
            return
        optional("h5py", "anndata", self.file)
        if self.file.compression and not is_small(self.file.size):  # Each block would unpack it.
            raise InputError(f"{self.file.name} is too large to be read packed. Unpack it first.")
        with (
            self.file.open() as stream,
            refusing_damage(self.file.name, self.kind),
            open_hdf5(stream) as root,
        ):
            yield root[key or "/"]

    def array(self, node: Any) -> Stored:
        """Text becomes objects."""
        dtype = np.dtype(object) if node.dtype.kind in "TO" else node.dtype
        item_bytes = _TEXT_BYTES if dtype.hasobject else dtype.itemsize
        chunks = node.chunks or (1,)
        if not is_small(size := 2 * math.prod(chunks) * dtype.itemsize):
            what = f"One chunk of {node.name} in {self.file.name}"
            Plan.current().require_task(size, what, "Store it in smaller chunks")
        source = _Slices(self, node.name.strip("/"), dtype, chunks)
        return Stored(source, node.shape, dtype, math.prod(node.shape) * item_bytes)

    def matrix(self, node: Any) -> Stored:
        """An array, or a sparse matrix in anndata's layout."""
        if hasattr(node, "shape"):
            return self.array(node)
        if (layout := attribute(node, "encoding-type")) not in ("csr_matrix", "csc_matrix"):
            raise InputError(
                f"{node.name} in {self.file.name} is neither an array nor a sparse matrix in "
                "anndata's layout (a group of data, indices and indptr, with the attributes shape "
                "and encoding-type: csr_matrix)."
            )
        height, width = map(int, node.attrs["shape"])
        if layout == "csr_matrix":
            return self.sparse_rows(node, height, width)
        return self.sparse_rows(node, width, height)._replace(shape=(height, width), turned=True)

    def sparse_rows(self, group: Any, height: int, width: int) -> Stored:
        data, indices, indptr = (group[key] for key in ("data", "indices", "indptr"))
        if indptr.shape != (height + 1,) or not data.shape == indices.shape == (indptr[height],):
            raise ValueError(f"the arrays of {group.name} do not agree with its shape")
        for part in spans(height, _CHECKED_AT_ONCE):  # Or one block might ask for every entry.
            ends = indptr[part.start : part.stop + 1]
            if np.any(ends[1:] < ends[:-1]) or (ends[0] and not part.start):
                raise ValueError(f"{indptr.name} is out of order")
        for node in (data, indices) if width > 1 else (data,):
            require_chunks(node)
        values, columns, starts = map(self.array, (data, indices, indptr))
        rows = SparseRows(values.source, columns.source, starts.source, width, self.file.name)
        size = values.size + 4 * (data.shape[0] + height)
        return Stored(rows, (height, width), values.dtype, size, sparse=True)


def require_chunks(node: Any) -> None:
    """For an array that has no long run of zeros, which Zarr reads in place of a lost chunk."""
    if isinstance(node, zarr.Array) and node.size and node.nchunks_initialized < node.nchunks:
        raise ValueError(f"{node.name} lacks a chunk")


@dataclass(frozen=True)
class _Slices:
    hierarchy: Hierarchy
    key: str
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Array:
        with self.hierarchy.open(self.key) as node:
            as_text = self.dtype.hasobject and not self.hierarchy.is_zarr
            return np.asarray((node.asstr() if as_text else node)[rows], self.dtype)
