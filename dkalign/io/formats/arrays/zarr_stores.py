"""Arrays in Zarr, dense or as CSR in anndata's layout. Tasks read them in place."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.io.formats.arrays.stored import Members, Stored, choose_members
from dkalign.io.formats.files import File
from dkalign.io.storage.row_sources import SparseRows, refusing_damage
from dkalign.io.storage.workspace import is_small
from dkalign.linalg.arrays import Array


def arrays(file: File, members: Members) -> dict[str, Stored]:
    with refusing_damage(file.name, "Zarr"):
        node: Any = zarr.open(file.url, mode="r")
        if "dkalign_version" in node.attrs:
            raise InputError(f"{file.name} is a model, not data. Check the order of the arguments.")
        if isinstance(node, zarr.Array) or "indptr" in node:
            choose_members(["X"], file.name, members)
            return {"X": _member(node, file.url, file.name)}
        return {
            role: _member(node[name], f"{file.url}/{name}", f"{name!r} in {file.name}")
            for role, name in choose_members(sorted(node.keys()), file.name, members).items()
        }


@dataclass(frozen=True)
class _ZarrRows:
    url: str
    name: str
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Array:
        with refusing_damage(self.name, "Zarr"):
            return np.asarray(zarr.open_array(self.url, mode="r")[rows], self.dtype)


def _member(node: Any, url: str, name: str) -> Stored:
    if isinstance(node, zarr.Array):
        dtype = np.dtype(object) if node.dtype.kind in "TO" else node.dtype
        if not is_small(size := 2 * math.prod(node.chunks) * dtype.itemsize):
            Plan.current().require_task(size, f"One chunk of {name}", "Store it in smaller chunks")
        source = _ZarrRows(url, name, dtype, node.chunks)
        return Stored(source, node.shape, dtype, math.prod(node.shape) * dtype.itemsize)
    if node.attrs.get("encoding-type") != "csr_matrix":
        raise InputError(
            f"{name} is neither an array nor a CSR matrix in anndata's layout (a group of data, "
            "indices and indptr, with the attributes shape and encoding-type: csr_matrix)."
        )
    parts = (_member(node[key], f"{url}/{key}", name) for key in ("data", "indices", "indptr"))
    (data, indices, indptr), (n_rows, width) = parts, map(int, node.attrs["shape"])
    end = int(indptr.source[n_rows : n_rows + 1].sum())
    if indptr.shape != (n_rows + 1,) or not data.shape == indices.shape == (end,):
        raise ValueError("its arrays do not agree with its shape")
    rows = SparseRows(data.source, indices.source, indptr.source, width, name)
    return Stored(rows, (n_rows, width), data.dtype, data.size + 4 * (end + n_rows), sparse=True)
