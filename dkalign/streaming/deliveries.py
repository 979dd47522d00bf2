"""A batch or a file of labels that has arrived, and how to tell whether it has changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dkalign.errors import StorageError, is_full, reaching
from dkalign.storage.locations import absolute, filesystem, is_url
from dkalign.storage.workspace import is_small

Kind = Literal["batch", "labels"]

LONGEST_NAME = 251  # With ".csv", the most that file systems take.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
_READ_BYTES = 2**20
_OF_ONE_FILE = (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError)


class Stamp(NamedTuple):
    size: int
    version: str


class Part(NamedTuple):
    """A file. The rows in its first `taken_bytes` were part of an earlier delivery."""

    size: int
    digest: str | None
    taken_bytes: int = 0


@dataclass(frozen=True, eq=False)
class Delivery:
    """`data` is anything that `read_batch` takes.

    What comes from a watched folder has a stamp, and `parts`: a folder's files by their paths in
    it, or else just "". Earlier deliveries took none of the data if it `is_whole`, and none is left
    for later ones if it `is_last`. One that has a `fault` cannot be taken.
    """

    kind: Kind
    name: str
    data: Any
    stamp: Stamp | None = None
    parts: Mapping[str, Part] = field(default_factory=dict)
    is_whole: bool = True
    is_last: bool = True
    fault: str | None = None

    def is_unchanged(self) -> bool:
        return self.stamp is None or stamp_of(self.data) == self.stamp

    def digest(self) -> str | None:
        """Tells new contents from a copy of the old. None if reading the batch will fail too."""
        if "" in self.parts:
            return self.parts[""].digest
        if not isinstance(self.data, str | os.PathLike):
            return _digest_of_rows(self.data)
        try:
            if is_url(self.data):
                return _digest_of_objects(absolute(self.data), self.stamp)
            return _digest_of_files(Path(absolute(self.data)))
        except OSError:
            return None


def is_outage(error: BaseException | None) -> bool:
    """Whether storage is full or out of reach, which is no fault of a delivery."""
    if error is None:
        return False
    unreachable = isinstance(error, StorageError) and not isinstance(error.__cause__, _OF_ONE_FILE)
    return unreachable or is_full(error) or is_outage(error.__cause__)


def stamp_of(location: str) -> Stamp | None:
    """Changes whenever a file, or anything in a folder, is written. None if it has gone."""
    if is_url(location):
        system, path = filesystem(location)
        with reaching(location):
            try:
                info = system.info(path)
            except FileNotFoundError:
                return None
            is_folder = info["type"] == "directory"
            return stamp_of_objects(
                system.find(path, detail=True).values() if is_folder else [info]
            )
    try:
        stats = [part.stat() for part in files_of(Path(location))] or [os.stat(location)]
    except OSError:
        return None
    modified, changed = max(s.st_mtime_ns for s in stats), max(s.st_ctime_ns for s in stats)
    return Stamp(sum(stat.st_size for stat in stats), f"{len(stats)}-{modified}-{changed}")


def stamp_of_objects(listed: Iterable[dict[str, Any]]) -> Stamp:
    """From what a store's listing says of the objects."""
    size, digest = 0, hashlib.sha256()
    for info in sorted(listed, key=lambda info: info["name"]):
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
        version = version.timestamp() if isinstance(version, datetime) else version
        size += info["size"] or 0
        digest.update(f"{info['size']} {version}\n".replace('"', "").encode())
    return Stamp(size, digest.hexdigest())


def files_of(path: Path) -> list[Path]:
    """The regular files that make up a batch. Opening a named pipe would block for ever."""
    parts = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [part for part in parts if part.is_file()]


def digest_of_start(location: str, size: int) -> str | None:
    """The digest that a file had when it held its first `size` bytes."""
    (system, path), digest = filesystem(location), hashlib.sha256(str(size).encode())
    with reaching(location), suppress(PermissionError, FileNotFoundError):
        with system.open(path) as file:
            while size and (chunk := file.read(min(size, _READ_BYTES))):
                digest.update(chunk)
                size -= len(chunk)
        return digest.hexdigest()
    return None


def _digest_of_files(path: Path) -> str:
    digest = hashlib.sha256()
    for part in files_of(path):
        digest.update(str(part.stat().st_size).encode())
        with part.open("rb") as file:
            while chunk := file.read(_READ_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def _digest_of_objects(url: str, stamp: Stamp | None) -> str | None:
    """A copy may get another tag, but to download a large batch for this would cost more."""
    stamp = stamp or stamp_of(url)
    if stamp is None or not is_small(stamp.size):
        return stamp.version if stamp else None
    (system, path), digest = filesystem(url), hashlib.sha256()
    with reaching(url), suppress(PermissionError, FileNotFoundError):
        for part in [path] if system.isfile(path) else system.find(path):
            contents = system.cat_file(part)
            digest.update(str(len(contents)).encode() + contents)
        return digest.hexdigest()
    return None


def _digest_of_rows(rows: Any) -> str | None:
    if sp.issparse(rows):
        rows = sp.csr_array(rows)
        parts = [rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)]
    elif isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        parts = [rows]
    elif isinstance(rows, list) and len({len(row) for row in rows if isinstance(row, list)}) > 1:
        return None
    elif isinstance(rows, pd.DataFrame | pd.Series | list | dict):
        try:
            parts = [pd.util.hash_pandas_object(pd.DataFrame(rows), index=False).to_numpy()]
        except (TypeError, ValueError):  # Nested cells.
            return None
    else:
        return None
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
