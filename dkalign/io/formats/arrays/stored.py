"""Arrays in .npy, .npz and Zarr. Nothing is unpickled, and declared sizes are checked first."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.io.features.extracted import Parsed
from dkalign.io.formats.column_names import Header, listed
from dkalign.io.formats.discovery import File
from dkalign.io.formats.limits import MAX_SPARSE_COLUMNS
from dkalign.io.formats.text.lines import opened
from dkalign.io.storage.row_sources import (
    Converted,
    Data,
    SparseRows,
    ZarrArray,
    joined,
    reading_store,
)
from dkalign.io.storage.workspace import is_small
from dkalign.linalg.arrays import Array, Block, n_bytes

_USUAL_NAMES = {
    "X": ("X", "arr_0", "features", "data"),
    "y": ("y", "labels", "label", "arr_1"),
    "id": ("id", "ids"),
}
_CSR_MEMBERS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Stored:
    """A source of blocks, with what is known of it before any is read."""

    source: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int
    sparse: bool = False


def read_arrays(name: str, stores: Sequence[Mapping[str, Stored]]) -> Parsed:
    """Join files that each hold "X" and perhaps "y" and "id"."""
    for store in stores:
        _check_store(name, store, stores[0])
    loaded = any(hasattr(store["X"].source, "astype") for store in stores)
    lazy = not loaded and not is_small(sum(store["X"].size for store in stores))
    keys = [key for key in ("X", "y", "id") if all(key in store for store in stores)]
    data = {key: _joined([store[key] for store in stores], lazy) for key in keys}
    return Parsed(name, "array", data["X"], data.get("y"), data.get("id"))


def open_npy(file: File) -> Stored:
    with opened(file) as stream, reading_store(file.name):
        shape, fortran, dtype = _npy_header(stream, file.name)
        offset, size = stream.tell(), math.prod(shape) * dtype.itemsize
    if not file.compression and offset + size > file.size:
        raise InputError(
            f"{file.name} is truncated: it declares {size:,} bytes of data and holds "
            f"{file.size - offset:,}. Copy or write it again."
        )
    if shape and not fortran and not file.compression:
        return Stored(_NpyRows(file, offset, shape[1:], dtype), shape, dtype, size)
    Plan.current().require_client(2 * size, file.name, "Save it uncompressed, in C order")
    with opened(file) as stream, reading_store(file.name):
        return in_memory(npy.read_array(stream))


def open_npz(file: File, label: str | None, id: str | None, labelled: bool) -> dict[str, Stored]:
    with opened(file) as stream, reading_store(file.name), zipfile.ZipFile(stream) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

        def member(name: str) -> Array:
            with archive.open(f"{name}.npy") as entry:
                shape, _, dtype = _npy_header(entry, f"{name!r} in {file.name}")
                size = 2 * math.prod(shape) * dtype.itemsize
                if not is_small(size):
                    remedy = "Check the file, or store the data as .npy or Zarr"
                    Plan.current().require_client(size, f"{name!r} in {file.name}", remedy)
                entry.seek(0)
                return npy.read_array(entry)

        is_sparse = {"data", "shape"} <= set(names) and ("indptr" in names or "format" in names)
        chosen = _members([*names, "X"] if is_sparse else names, file.name, label, id, labelled)
        return {
            key: in_memory(_scipy_rows(member, names) if is_sparse and key == "X" else member(name))
            for key, name in chosen.items()
        }


def open_zarr(file: File, label: str | None, id: str | None, labelled: bool) -> dict[str, Stored]:
    import zarr

    with reading_store(file.name):
        node = zarr.open(file.url, mode="r")
        if "dkalign_version" in node.attrs:
            raise InputError(f"{file.name} is a model, not data. Check the order of the arguments.")
        if isinstance(node, zarr.Array) or "indptr" in node:
            _members(["X"], file.name, label, id, labelled)
            return {"X": _zarr_member(node, file.url, file.name)}
        chosen = _members(sorted(node.keys()), file.name, label, id, labelled)
        return {
            key: _zarr_member(node[name], f"{file.url}/{name}", f"{name!r} in {file.name}")
            for key, name in chosen.items()
        }


def in_memory(block: Block) -> Stored:
    return Stored(block, block.shape, block.dtype, n_bytes(block), sp.issparse(block))


@dataclass(frozen=True)
class _NpyRows:
    file: File
    offset: int
    tail: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        row_bytes, count = math.prod(self.tail) * self.dtype.itemsize, rows.stop - rows.start
        with opened(self.file) as stream, reading_store(self.file.name):
            stream.seek(self.offset + rows.start * row_bytes)
            return np.frombuffer(stream.read(count * row_bytes), self.dtype).reshape(
                count, *self.tail
            )


def _npy_header(stream: IO[bytes], place: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    header = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    if header[2].hasobject:
        raise InputError(
            f"{place} holds pickled objects, which are never loaded. Save numbers as numbers, "
            "strings with .astype(str), and sparse rows with scipy.sparse.save_npz."
        )
    return header


def _members(
    names: list[str], place: str, label: str | None, id: str | None, labelled: bool
) -> dict[str, str]:
    """Which stored array plays each role."""
    header = Header(names, place, noun="array")
    chosen = {"X": names[0]} if len(names) == 1 else {}
    for key, given in {"X": None, "y": label, "id": id}.items():
        found = [header.require(given)] if given else map(header.find, _USUAL_NAMES[key])
        position = next((at for at in found if at is not None), None)
        if position is not None and (labelled or key != "y"):
            chosen[key] = names[position]
    if "X" not in chosen:
        raise InputError(
            f"{place} must hold its rows under the name 'X'. It holds: {listed(names)}."
        )
    return chosen


def _scipy_rows(member: Any, names: list[str]) -> Block:
    """The layout of `scipy.sparse.save_npz`."""
    layout = member("format").astype(str).item() if "format" in names else "csr"
    shape = tuple(map(int, member("shape")))
    if max(shape) > MAX_SPARSE_COLUMNS:
        Plan.current().require_client(16 * max(shape), f"A sparse {shape} array", "Check the file")
    if layout == "coo":
        places = tuple(member("coords")) if "coords" in names else (member("row"), member("col"))
        return sp.coo_array((member("data"), places), shape=shape).tocsr()
    if layout not in ("csr", "csc"):
        raise ValueError(f"its layout is {layout}, not CSR, CSC or COO")
    rows = getattr(sp, f"{layout}_array")(tuple(map(member, _CSR_MEMBERS)), shape=shape)
    rows.check_format(full_check=True)
    return rows.tocsr()


def _zarr_member(node: Any, url: str, name: str) -> Stored:
    if hasattr(node, "chunks"):
        array = ZarrArray.of(node, url, name)
        if not is_small(size := 2 * math.prod(array.chunks) * array.dtype.itemsize):
            Plan.current().require_task(size, f"One chunk of {name}", "Store it in smaller chunks")
        return Stored(
            array, array.shape, array.dtype, math.prod(array.shape) * array.dtype.itemsize
        )
    if node.attrs.get("encoding-type") != "csr_matrix":
        raise InputError(
            f"{name} is neither an array nor a CSR matrix in anndata's layout (a group of data, "
            "indices and indptr, with the attributes shape and encoding-type: csr_matrix)."
        )
    data, indices, indptr = (_zarr_member(node[key], f"{url}/{key}", name) for key in _CSR_MEMBERS)
    n_rows, width = map(int, node.attrs["shape"])
    end = int(indptr.source[n_rows : n_rows + 1].sum())
    if indptr.shape != (n_rows + 1,) or not data.shape == indices.shape == (end,):
        raise ValueError("its arrays do not agree with its shape")
    source = SparseRows(data.source, indices.source, indptr.source, width, name)
    return Stored(source, (n_rows, width), data.dtype, data.size + 4 * (end + n_rows), sparse=True)


def _check_store(name: str, store: Mapping[str, Stored], first: Mapping[str, Stored]) -> None:
    rows = store["X"]
    if len(rows.shape) != 2 or rows.dtype.kind not in "biuf" or not rows.shape[1]:
        raise InputError(
            f"{name} must hold a two-dimensional array of numbers, one row a sample, but holds "
            f"shape {rows.shape} of {rows.dtype}. Reshape or convert it."
        )
    if rows.shape[1] > MAX_SPARSE_COLUMNS:
        raise InputError(
            f"{name} has {rows.shape[1]:,} columns; the limit is {MAX_SPARSE_COLUMNS:,}."
        )
    if rows.shape[1] != first["X"].shape[1] or rows.sparse != first["X"].sparse:
        raise InputError(f"The files of {name} differ in their columns. Select those that agree.")
    for key, other in store.items():
        if other.shape[:1] != rows.shape[:1] or (key == "id" and len(other.shape) > 1):
            raise InputError(
                f"{name} has {rows.shape[0]:,} rows, but its {key!r} has shape {other.shape}. "
                "Give one for each row."
            )


def _joined(stores: list[Stored], lazy: bool) -> Data:
    lengths, dtype = (
        [store.shape[0] for store in stores],
        np.result_type(*(s.dtype for s in stores)),
    )
    dtype = np.dtype(f"U{dtype.itemsize}") if dtype.kind == "S" else dtype
    sources = [
        store.source
        if store.dtype == dtype
        else Converted(store.source, methodcaller("astype", dtype))
        for store in stores
    ]
    kind = "sparse" if stores[0].sparse else "object" if dtype.kind == "O" else "dense"
    row_bytes = sum(store.size for store in stores) / max(sum(lengths), 1)
    tail = stores[0].shape[1:]
    return joined(sources, lengths, lazy, tail, dtype=dtype, kind=kind, row_bytes=row_bytes)
