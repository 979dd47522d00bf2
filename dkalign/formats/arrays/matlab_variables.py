"""The variables of a .mat file, read whole: by SciPy, or for version 7.3 by h5py."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from scipy.io import matlab

from dkalign.blocks.plan import Plan
from dkalign.formats.arrays.hdf5 import open_hdf5
from dkalign.formats.arrays.stored import checked
from dkalign.formats.files import File, optional
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import is_small

Variables = dict[str, Any]
"""Numbers, text with one entry for each of its rows, or cells. Anything else is None."""

_READABLE = ("double", "single", "logical", "int", "uint", "char", "cell")
_COPIES = 3


def variables_of(file: File) -> Variables:
    with file.open() as stream, refusing_damage(file.name, "a MATLAB file"):
        _require_room(file.size, file)
        if (version := matlab.matfile_version(stream)[0]) == 2:
            optional("h5py", "matlab", file)
            with open_hdf5(stream) as root:
                return {key: _from_hdf5(root[key], file) for key in root if key[0] != "#"}
        # One by one, because SciPy gives all objects, such as strings, the same name.
        parts = [part for _, part in matlab.varmats_from_mat(stream)] if version else [stream]
        return dict(each for part in parts for each in _from_scipy(part, file))


def _from_scipy(part: IO[bytes], file: File) -> Iterator[tuple[str, Any]]:
    with suppress(TypeError):  # An object has no shape.
        for _, shape, kind in matlab.whosmat(part):
            count = max(shape) if kind in ("sparse", "logical") else math.prod(shape)
            _require_room(8 * count, file)
    for name, value in matlab.loadmat(part, spmatrix=False).items():
        if isinstance(value, matlab.MatlabOpaque):  # Before SciPy 1.18, a field holds its name.
            yield value[0][0].decode() if name == "None" else name, None
        elif not name.startswith("__"):
            yield name, None if value.dtype.names else checked(value)


def _from_hdf5(node: Any, file: File) -> Any:
    """Each matrix is held transposed, a sparse one by columns, and text as 16-bit codes."""
    kind = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
    if kind.rstrip("0123456789") not in _READABLE:
        return None
    if "MATLAB_empty" in node.attrs:
        return np.empty((0, 0))
    if "MATLAB_sparse" in node.attrs:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        _require_room(8 * shape[0] + sum(array.nbytes for array in node.values()), file)
        parts: Any = tuple(node[key][()] if key in node else [] for key in ("data", "ir", "jc"))
        return checked(sp.csc_array(parts, shape))
    _require_room(node.nbytes, file)
    values = node[()].T
    if kind == "char":
        return np.array(
            [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in values]
        )
    if kind == "cell":
        for at, reference in np.ndenumerate(values):
            values[at] = _from_hdf5(node.file[reference], file)
    return values


def _require_room(size: int, file: File) -> None:
    if not is_small(size):
        Plan.current().require_client(_COPIES * size, file.name, "Store the data as .npy or Zarr")
