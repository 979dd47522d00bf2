"""The variables of a .mat file, each read only on demand: by SciPy, or for version 7.3 by h5py."""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.io import matlab

from dkalign.blocks.plan import Plan
from dkalign.io.formats.files import File, optional
from dkalign.io.storage.row_sources import refusing_damage
from dkalign.io.storage.workspace import is_small
from dkalign.linalg.arrays import Block

_NUMERIC = ("double", "single", "logical", "sparse", "int", "uint")
_HEADER_BYTES, _COMPRESSED = 128, 15
_COPIES = 3


class Variable(NamedTuple):
    """`kind` is MATLAB's class. Text has one entry for each of its rows."""

    shape: tuple[int, ...]
    kind: str
    load: Callable[[], Block]

    @property
    def is_numeric(self) -> bool:
        return self.kind.rstrip("0123456789") in _NUMERIC

    @property
    def is_readable(self) -> bool:
        return self.is_numeric or self.kind in ("char", "cell")

    @property
    def is_vector(self) -> bool:
        return self.is_readable and self.size == max(self.shape, default=0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@contextmanager
def variables_of(file: File) -> Iterator[dict[str, Variable]]:
    with file.open() as stream, refusing_damage(file.name, "a MATLAB file"):
        version = matlab.matfile_version(stream)[0]
        if version == 2:
            with optional("h5py", "matlab", file).File(stream) as store:
                yield {k: _hdf5_variable(v, file) for k, v in store.items() if k[0] != "#"}
            return
        _check_size(file.size, file)
        # Taken apart, because SciPy cannot list a file that holds an object, such as a string.
        parts = [part for _, part in matlab.varmats_from_mat(stream)] if version else [stream]
        found = (each for part in parts for each in _scipy_variables(part, file))
        yield {name: variable for name, variable in found if not name.startswith("__")}


def _scipy_variables(part: IO[bytes], file: File) -> Iterator[tuple[str, Variable]]:
    def load(name: str, shape: tuple[int, ...]) -> Block:
        size = _unpacked_size(part) if isinstance(part, BytesIO) else file.size
        _check_size(size + 8 * max(shape), file)
        return _checked(matlab.loadmat(part, variable_names=[name], spmatrix=False)[name])

    try:
        declared = matlab.whosmat(part)
    except TypeError:  # An object has no shape. Before SciPy 1.18, its first field is its name.
        ((key, opaque),) = (item for item in matlab.loadmat(part).items() if item[0][:2] != "__")
        declared = [(opaque[0][0].decode() if key == "None" else key, (1, 1), "object")]
    for name, shape, kind in declared:
        yield name, Variable(shape, kind, partial(load, name, shape))


def _unpacked_size(part: BytesIO) -> int:
    """From the variable's tag. SciPy lists a sparse logical matrix just as it does a full one."""
    data = part.getbuffer()[_HEADER_BYTES - 2 :]
    tag = struct.Struct("<II" if data[:2] == b"IM" else ">II")
    kind, size = tag.unpack(data[2:10])
    if kind == _COMPRESSED:
        _, size = tag.unpack(zlib.decompressobj().decompress(data[10:4096], tag.size))
    return int(size)


def _hdf5_variable(node: Any, file: File) -> Variable:
    kind = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
    if "MATLAB_sparse" in node.attrs:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        size = 8 * shape[0] + sum(array.nbytes for array in node.values())
    elif not hasattr(node, "shape") or "MATLAB_empty" in node.attrs:
        shape, size = (0, 0), 0
    else:
        shape, size = node.shape[::-1][: 1 if kind == "char" else None], node.nbytes

    def load() -> Block:
        _check_size(size, file)
        return _hdf5_value(node, kind, shape)

    return Variable(shape, kind, load)


def _hdf5_value(node: Any, kind: str, shape: tuple[int, ...]) -> Block:
    """HDF5 holds each matrix transposed, a sparse one by columns, and text as 16-bit codes."""
    if 0 in shape:
        return np.empty(shape)
    if "MATLAB_sparse" in node.attrs:
        data, rows = (node[key][()] if key in node else np.empty(0) for key in ("data", "ir"))
        return _checked(sp.csc_array((data, rows, node["jc"][()]), shape))
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in node[()].T])
    if kind != "cell":
        return node[()].T
    cells = np.empty(node.size, object)
    for at, reference in enumerate(node[()].ravel()):
        cell = node.file[reference]
        inner = np.bytes_(cell.attrs.get("MATLAB_class", "double")).decode()
        cells[at] = _hdf5_value(cell, inner, (0,) if "MATLAB_empty" in cell.attrs else cell.shape)
    return cells


def _checked(value: Block) -> Block:
    if sp.issparse(value) and value.format == "csc":
        value.check_format(full_check=True)  # SciPy trusts the indices.
    return value


def _check_size(size: int, file: File) -> None:
    if not is_small(size):
        Plan.current().require_client(_COPIES * size, file.name, "Store the data as .npy or Zarr")
