"""Matrices that stay on disk, as sources of blocks which tasks read for themselves."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, stack


@dataclass(frozen=True)
class SparseRows:
    """CSR rows from three flat arrays. They are checked first."""

    data: Any
    indices: Any
    indptr: Any
    width: int
    name: str

    @property
    def chunks(self) -> tuple[int, ...]:
        return getattr(self.indptr, "chunks", (1,))

    def __getitem__(self, rows: slice) -> Block:
        ends = self.indptr[rows.start : rows.stop + 1]
        entries, shape = slice(int(ends[0]), int(ends[-1])), (len(ends) - 1, self.width)
        arrays = self.data[entries], self.indices[entries], ends - ends[0]
        try:
            block = sp.csr_array(arrays, shape=shape)
            block.check_format(full_check=True)  # SciPy's products trust the indices.
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise InputError(
                f"{self.name} is damaged, truncated or is not a CSR matrix ({error}). Copy or "
                "write it again."
            ) from None
        block.sum_duplicates()
        narrow = (block.indices.astype(np.int32), block.indptr.astype(np.int32))
        return sp.csr_array((block.data, *narrow), shape=shape)


def attribute(node: Any, name: str, default: Any = None) -> Any:
    """Of an HDF5 or Zarr node. Text of fixed length, as R and Julia write it, comes as `str`."""
    value = np.asarray(node.attrs.get(name, default))
    return (np.strings.decode(value, "utf-8") if value.dtype.kind == "S" else value).tolist()


def stored_length(table: Any) -> int:
    """The number of rows of `obs` or `var`."""
    index = table[attribute(table, "_index")]
    return int((index if hasattr(index, "shape") else index["values"]).shape[0])


def stored_rows(node: Any, name: str, rows: Array | None, columns: Array | None) -> Block | Rows:
    """An array or a sparse matrix that anndata stored, or the given `rows` and `columns` of it."""
    if hasattr(node, "shape"):
        source, (height, width) = _reopened(node), node.shape
        dtype, row_bytes, sparse = node.dtype, None, False
    else:
        height, width = map(int, node.attrs["shape"])
        data, indices, indptr = (_reopened(node[key]) for key in ("data", "indices", "indptr"))
        dtype, sparse = node["data"].dtype, True
        size = node["data"].shape[0] * (dtype.itemsize + 4)
        if attribute(node, "encoding-type") == "csc_matrix":
            remedy = "Save it as CSR, or read the file with dkalign.read_domains or read_batch"
            Plan.current().require_client(3 * size, f"{name}, stored by columns,", remedy)
            block = sp.csr_array(SparseRows(data, indices, indptr, height, name)[0:width].T)
            block = block if rows is None else block[rows]
            return block if columns is None else block[:, columns]
        source = SparseRows(data, indices, indptr, width, name)
        row_bytes = 4 + size / max(height, 1)
    layout = ((width,), dtype, "sparse" if sparse else "dense", row_bytes)
    whole = Rows.of([source], [height], *layout)  # type: ignore[arg-type]
    if rows is not None:
        size = max(int(np.diff(whole.bounds).max()), 1)
        parts = np.split(rows, range(size, len(rows), size))
        sources = [_Scattered(source, part, size) for part in parts]
        whole = Rows.of(sources, list(map(len, parts)), *layout)  # type: ignore[arg-type]
    return whole if columns is None else whole.map(partial(_columns, columns), tail=(len(columns),))


def _reopened(node: Any) -> Any:
    """A Zarr array can be sent to a worker as it is, but an open HDF5 file cannot."""
    if not hasattr(node, "file"):
        return node
    node.file.flush()
    return _InFile(os.path.abspath(node.file.filename), node.name, node.chunks or (1,))


@dataclass(frozen=True)
class _InFile:
    path: str
    key: str
    chunks: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Array:
        import h5py

        try:  # As a stream, because HDF5 would refuse a file that its owner has open for writing.
            with open(self.path, "rb") as stream, h5py.File(stream) as root:
                return np.asarray(root[self.key][rows])
        except OSError as error:
            raise InputError(
                f"Cannot read {self.path} ({error.strerror or error}). A backed file must be "
                "whole, and at that path on every worker."
            ) from None


@dataclass(frozen=True)
class _Scattered:
    """A source's rows at any `positions`, read in runs of at most `size`."""

    source: Any
    positions: Array
    size: int

    def __getitem__(self, rows: slice) -> Block:
        wanted, order = np.unique(self.positions[rows], return_inverse=True)
        if not len(wanted):
            return self.source[0:0]
        edges = np.flatnonzero(np.diff((wanted - wanted[0]) // self.size, prepend=-1, append=-1))
        runs = (wanted[start:stop] for start, stop in pairwise(edges))
        return stack([self.source[run[0] : run[-1] + 1][run - run[0]] for run in runs])[order]


def _columns(positions: Array, block: Block) -> Block:
    return block[:, positions]
