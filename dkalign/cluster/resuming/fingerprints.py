"""Digests of inputs and of a pass's arguments that come out the same in every process."""

from __future__ import annotations

import glob
import hashlib
import pickle
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.errors import reaching
from dkalign.storage.locations import Location, filesystem

_HASHED_BYTES = 2**28
_VERSION_KEYS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "generation")


def digest_of_files(location: Location) -> str:
    """From each file's name, size and time or tag. To hash the contents would cost a pass."""
    digest = hashlib.sha256()
    with reaching(location):
        for name, info in _files(location):
            digest.update(
                ascii([name, *(_in_any_zone(info.get(e)) for e in _VERSION_KEYS)]).encode()
            )
    return digest.hexdigest()


def digest_of_contents(location: Location) -> str:
    """The SHA-256 of its files end to end. Past the first 256 MiB, only their sizes count."""
    system, digest, room = filesystem(location)[0], hashlib.sha256(), _HASHED_BYTES
    with reaching(location):
        for name, info in _files(location):
            if room > 0:
                with system.open(name) as file:
                    while room > 0 and (part := file.read(min(room, 2**22))):
                        digest.update(part)
                        room -= len(part)
            if room <= 0:
                digest.update(str(info["size"]).encode())
    return digest.hexdigest()


def _files(location: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    system, path = filesystem(location)
    is_pattern = glob.has_magic(path) and not system.exists(path)
    for root in sorted(system.glob(path)) if is_pattern else [path]:
        files = system.find(root, detail=True) if system.isdir(root) else {root: None}
        for name, info in sorted(files.items()):
            if not _is_hidden(name.removeprefix(root)):
                # A listing describes a link, and `info` what it points to.
                yield name, system.info(name) if info is None or info.get("islink") else info


def digest_of_value(value: Any) -> str:
    """From the value's contents, leaving out paths: temporary ones differ from run to run."""
    digest = hashlib.sha256()
    pickler = _ByContents(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # No memo, which would tell equal values from identical ones.
    pickler.dump(value)
    return digest.hexdigest()[:32]


def _in_any_zone(value: Any) -> Any:
    """The same moment prints differently by the machine's time zone."""
    return int(value.timestamp()) if isinstance(value, datetime) else value


def _is_hidden(name: str) -> bool:
    """Our own temporary files may lie among the inputs. Zarr 2's metadata starts with `.z`."""
    return any(part.startswith(".") and not part.startswith(".z") for part in name.split("/"))


class _ByContents(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            flat = value.ravel()
            contents = flat.tolist() if flat.dtype.hasobject else zlib.crc32(flat.view("u1").data)
            return (value.dtype.str, value.shape, contents)
        if isinstance(value, sp.csr_array):
            return (value.shape, value.data, value.indices, value.indptr)
        if isinstance(value, FunctionType) and "<" in value.__qualname__:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return (value.__module__, value.__qualname__, value.__defaults__, cells)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, PurePath) or (isinstance(value, str) and "/" in value):
            return 0
        return None
