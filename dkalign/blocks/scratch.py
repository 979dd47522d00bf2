"""Temporary folders that every worker can reach, and the rows that are kept in them."""

from __future__ import annotations

import json
import math
import os
import re
import secrets
import socket
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dask
import numpy as np
import psutil
import scipy.sparse as sp
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from dkalign.blocks.engine import active_client
from dkalign.errors import InputError, as_known, option, reaching
from dkalign.linalg.arrays import Array, Block
from dkalign.threads import for_each

_PREFIX = ".dkalign-scratch."
_location: ContextVar[str | None] = ContextVar("scratch_folder", default=None)


def _process_table() -> str:
    """Names the set of processes that this one can see. Containers often share a host name."""
    names = [socket.gethostname()]
    with suppress(OSError):
        names += [Path("/proc/sys/kernel/random/boot_id").read_text()]
        names += [os.readlink("/proc/self/ns/pid")]
    return f"{zlib.crc32(' '.join(names).encode()):08x}"


_TABLE = _process_table()


def stamp() -> str:
    """A unique name that tells which process made it."""
    return f"{_TABLE}-{os.getpid()}-{secrets.token_hex(4)}"


def abandoned(names: Iterable[str], prefix: str) -> list[str]:
    """The `names` that are `prefix` and the stamp of a process that is known to have ended."""
    pattern = re.compile(rf"{re.escape(prefix)}{_TABLE}-(\d+)-[0-9a-f]{{8}}")
    return [name for name in names if (found := pattern.match(name)) and _has_ended(int(found[1]))]


def _has_ended(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@contextmanager
def scratch_folder(path: Any) -> Iterator[None]:
    """Put temporary data under `path`, a folder or URL that every worker can reach."""
    token = _location.set(None if path is None else str(path))
    try:
        yield
    finally:
        _location.reset(token)


def scratch_root() -> str:
    """The folder in force: `scratch_folder`'s, Dask's `temporary-directory`, or the system's."""
    return _location.get() or dask.config.get("temporary-directory", None) or tempfile.gettempdir()


@dataclass(frozen=True)
class KeptArray:
    """An array in a temporary file: its bytes, or JSON for strings. Slicing reads rows."""

    url: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        size, shape = self.dtype.itemsize * math.prod(self.shape[1:]), self.shape[1:]
        if rows.start == rows.stop or not size:
            return np.empty((rows.stop - rows.start, *shape), self.dtype)
        with reaching(self.url):
            system, path = url_to_fs(self.url)
            if self.dtype.hasobject:
                return np.array(json.loads(system.cat_file(path))[rows], object)
            data = system.cat_file(path, start=rows.start * size, end=rows.stop * size)
        return np.frombuffer(data, self.dtype).reshape(rows.stop - rows.start, *shape)


@dataclass(frozen=True)
class KeptSparse:
    """A CSR array in three temporary files. Slicing reads rows."""

    data: KeptArray
    indices: KeptArray
    indptr: KeptArray
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> Block:
        ends = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(ends[0]), int(ends[-1]))
        arrays = self.data[entries], self.indices[entries], ends - ends[0]
        return sp.csr_array(arrays, shape=(len(ends) - 1, self.shape[1]))


@dataclass(frozen=True)
class TemporaryFolder:
    url: str

    def new_file(self) -> str:
        """An unused name, so that a task which runs twice does not meet its own half-made file."""
        return f"{self.url}/{secrets.token_hex(8)}"

    def write(self, data: bytes) -> str:
        url = self.new_file()
        with reaching(url):
            system, path = url_to_fs(url)
            system.pipe_file(path, data)
        return url

    def keep(self, block: Block) -> KeptArray | KeptSparse:
        if not sp.issparse(block):
            return self._keep_array(block)
        data, indices, indptr = map(self._keep_array, (block.data, block.indices, block.indptr))
        return KeptSparse(data, indices, indptr, block.shape)

    def _keep_array(self, array: Array) -> KeptArray:
        data = json.dumps(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        return KeptArray(self.write(data), array.shape, array.dtype)


class Scratch(ExitStack):
    """A temporary folder, made when first needed and deleted on leaving the `with` block.

    It lies in `location`; else in `scratch_root()`; else, if workers lack that, beside `beside`.
    """

    def __init__(self, location: Any = None, beside: Any = None) -> None:
        super().__init__()
        self._parents = [os.fspath(location or scratch_root())]
        if beside and not location:
            self._parents.append(os.path.dirname(os.fspath(beside).rstrip("/")) or ".")

    @cached_property
    def folder(self) -> TemporaryFolder | None:
        """None if some worker cannot write to it."""
        client = active_client()
        for parent in self._parents:
            folder = self._new_folder(parent)
            probe = folder.write(b"")
            if client is None or all(client.run(_can_write, probe, on_error="ignore").values()):
                return folder
        return None

    @property
    def shared(self) -> TemporaryFolder:
        if self.folder is None:
            raise InputError(
                f"A worker cannot write to {as_known(self._parents[-1])}, where temporary data is "
                f"kept. Name a folder or URL that all machines share with {option('scratch')}."
            )
        return self.folder

    def _new_folder(self, parent: str) -> TemporaryFolder:
        with reaching(parent):
            system, root = url_to_fs(parent)
            name = f"{_PREFIX}{stamp()}.tmp"
            url, path = f"{parent.rstrip('/')}/{name}", f"{root.rstrip('/')}/{name}"
            self.callback(_delete, system, path)
            # An object store has no folders: asked for one, it tries to create the bucket.
            if isinstance(system, LocalFileSystem):
                os.makedirs(url := path, 0o700 if parent == tempfile.gettempdir() else 0o777)
            with suppress(OSError):
                found = system.ls(root, detail=False)
                for left in abandoned([each.rpartition("/")[2] for each in found], _PREFIX):
                    _delete(system, f"{root}/{left}")
        return TemporaryFolder(url)


def _delete(system: Any, path: str) -> None:
    with suppress(InputError), reaching(system.unstrip_protocol(path)):
        system.invalidate_cache()  # The workers have added files.
        if isinstance(system, LocalFileSystem):
            system.rm(path, recursive=True)
        else:
            for_each(system.rm_file, system.find(path))


def _can_write(probe: str) -> bool:
    with suppress(InputError), reaching(probe):
        system, path = url_to_fs(probe)
        system.cat_file(path)
        return bool(TemporaryFolder(probe.rpartition("/")[0]).write(b""))
    return False
