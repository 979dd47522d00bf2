"""MATLAB's .mat: up to version 7 through SciPy, and 7.3 through h5py. A file is read whole."""

import math
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.io.formats.arrays.stored import USUAL_NAMES, Members, Stored, choose_members, in_memory
from dkalign.io.formats.column_names import name_key
from dkalign.io.formats.files import File, optional
from dkalign.io.storage.row_sources import refusing_damage
from dkalign.linalg.arrays import Array, Block


def arrays(file: File, members: Members) -> dict[str, Stored]:
    with file.open() as stream, refusing_damage(file.name, "a MATLAB file"):
        is_hdf5 = scipy.io.matlab.matfile_version(stream)[0] == 2
        variables = _from_hdf5(stream, file) if is_hdf5 else _from_scipy(stream, file)
    matrices = [name for name, value in variables.items() if _is_matrix(value)]
    usual = {name_key(name) for name in USUAL_NAMES["X"]} & set(map(name_key, variables))
    if len(matrices) == 1 and not usual:
        variables["X"] = variables.pop(matrices[0])
    chosen = choose_members(list(variables), file.name, members)
    rows = variables[chosen.pop("X")]
    # Samples are often columns. The vectors beside the matrix tell, by their length alone.
    lengths = {math.prod(value.shape) for value in variables.values() if not _is_matrix(value)}
    rows = rows.T if rows.shape[-1] in lengths and rows.shape[0] not in lengths else rows
    vectors = {role: in_memory(_vector(variables[name])) for role, name in chosen.items()}
    return {"X": in_memory(rows), **vectors}


def _from_scipy(stream: IO[bytes], file: File) -> dict[str, Block]:
    declared = scipy.io.whosmat(stream)
    _check_size(sum(math.prod(shape) for _, shape, kind in declared if kind != "sparse"), file)
    stream.seek(0)
    return {name: value for name, value in scipy.io.loadmat(stream).items() if name[0] != "_"}


def _from_hdf5(stream: IO[bytes], file: File) -> dict[str, Block]:
    """HDF5 holds each matrix transposed, a sparse one by columns, and text as 16-bit codes."""

    def value(node: Any) -> Block:
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            matrix = sp.csc_array(tuple(node[key][()] for key in ("data", "ir", "jc")), shape)
            matrix.check_format(full_check=True)
            return matrix
        if node.attrs.get("MATLAB_class") == b"cell":
            return np.array([np.ravel(value(store[cell]))[0] for cell in node[()].ravel()])
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in node[()].T])
        return node[()].T

    with optional("h5py", "matlab", file).File(stream) as store:
        nodes = {
            k: v for k, v in store.items() if hasattr(v, "shape") or "MATLAB_sparse" in v.attrs
        }
        _check_size(sum(getattr(node, "size", 0) for node in nodes.values()), file)
        return {name: value(node) for name, node in nodes.items()}


def _check_size(entries: int, file: File) -> None:
    Plan.current().require_client(16 * entries, file.name, "Store the data as .npy or Zarr")


def _is_matrix(value: Block) -> bool:
    return value.ndim == 2 and min(value.shape) > 1 and value.dtype.kind in "biuf"


def _vector(value: Block) -> Array:
    """MATLAB has no vectors and stores 1 as 1.0. Its text is padded, or lies in cells."""
    value = value.toarray() if sp.issparse(value) else value
    if value.dtype == object:
        value = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in value.ravel()])
    value = value if _is_matrix(value) else value.ravel()
    if value.dtype.kind == "f" and np.all(value == np.round(value)) and np.all(abs(value) < 2**53):
        return value.astype(np.int64)
    return np.char.strip(value) if value.dtype.kind == "U" else value
