"""Arrays in .npy and .npz. Nothing is unpickled, and declared sizes are checked first."""

import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.formats.arrays.stored import Members, Stored, checked, choose_members, in_memory
from dkalign.formats.files import File
from dkalign.formats.limits import MAX_SPARSE_COLUMNS
from dkalign.linalg.arrays import Array, Block
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import is_small


def arrays(file: File, members: Members) -> dict[str, Stored]:
    with file.open() as stream, refusing_damage(file.name, "a NumPy file"):
        if file.suffix == ".npy":
            choose_members(["X"], file.name, members)
            return {"X": _npy(file, stream)}
        return {role: in_memory(each) for role, each in _npz(file, stream, members).items()}


def _npy(file: File, stream: IO[bytes]) -> Stored:
    shape, fortran, dtype = _header(stream, file.name)
    offset, size = stream.tell(), math.prod(shape) * dtype.itemsize
    if not file.compression and offset + size > file.size:
        raise ValueError(f"it declares {size:,} bytes of data and holds {file.size - offset:,}")
    if shape and not fortran and not file.compression:
        return Stored(_NpyRows(file, offset, shape[1:], dtype), shape, dtype, size)
    return in_memory(_whole(stream, file.name))


@dataclass(frozen=True)
class _NpyRows:
    file: File
    offset: int
    tail: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        size, count = math.prod(self.tail) * self.dtype.itemsize, rows.stop - rows.start
        with self.file.open() as stream, refusing_damage(self.file.name, "a NumPy file"):
            stream.seek(self.offset + rows.start * size)
            return np.frombuffer(stream.read(count * size), self.dtype).reshape(count, *self.tail)


def _header(stream: IO[bytes], place: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    stream.seek(0)
    first_version = npy.read_magic(stream) == (1, 0)
    header = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    if header[2].hasobject:
        raise InputError(
            f"{place} holds pickled objects, which are never loaded. Save numbers as numbers, "
            "strings with .astype(str), and sparse rows with scipy.sparse.save_npz."
        )
    return header


def _require_room(stream: IO[bytes], place: str) -> None:
    shape, _, dtype = _header(stream, place)
    if not is_small(size := 2 * math.prod(shape) * dtype.itemsize):
        Plan.current().require_client(size, place, "Store it as Zarr, or a plain .npy in C order")


def _whole(stream: IO[bytes], place: str) -> Array:
    _require_room(stream, place)
    stream.seek(0)
    return npy.read_array(stream)


def _npz(file: File, stream: IO[bytes], members: Members) -> dict[str, Block]:
    archive = zipfile.ZipFile(stream)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def member(name: str, read: Callable[[IO[bytes], str], Any] = _whole) -> Any:
        with archive.open(f"{name}.npy") as entry:
            return read(entry, f"{name!r} in {file.name}")

    sparse = {"data", "shape"} <= set(names) and ("indptr" in names or "format" in names)
    chosen = choose_members([*names, "X"] if sparse else names, file.name, members)
    found = {role: member(name) for role, name in chosen.items() if not sparse or role != "X"}
    if not sparse:
        return found
    shape = tuple(member("shape").tolist())
    member("data", _require_room)
    if max(shape) > MAX_SPARSE_COLUMNS:
        Plan.current().require_client(16 * max(shape), f"A sparse {shape} array", "Check the file")
    stream.seek(0)
    if "format" in names:
        rows = sp.load_npz(stream)
    else:  # As np.savez of a CSR matrix's parts gives.
        rows = sp.csr_array(tuple(map(member, ("data", "indices", "indptr"))), shape)
    return {"X": checked(rows), **found}
