"""Writes that appear whole or not at all, on disks and object stores.

Everything is written under a hidden name beside its destination and then moved into place.
"""

from __future__ import annotations

import ctypes
import errno
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from dkalign.blocks.scratch import abandoned, stamp
from dkalign.errors import InputError, is_full, option, printable, reaching
from dkalign.storage.locations import (
    Location,
    absolute,
    entries,
    filesystem,
    is_url,
    remove,
)
from dkalign.threads import for_each

Kind = Literal["file", "store", "model"]

ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")
_UNFINISHED = ".dkalign-unfinished"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_NOUNS = {
    "file": "a file",
    "store": "a Zarr store of data",
    "model": "a model",
    "folder": "a folder with other contents",
    "device": "not a regular file",
}


def check_output(location: Location, kind: Kind, *, overwrite: bool) -> bool:
    """Refuse a destination that may not be written; return whether something would be replaced.

    Only a thing of the same kind is ever replaced. Call this before long work, too.
    """
    with reaching(location):
        found = _kind_at(absolute(location))
        if not is_url(location):
            _check_parent(absolute(location))
    if found is None or (found == "empty" and kind != "file"):
        return False
    name = printable(os.fspath(location))
    if found != kind:
        raise InputError(
            f"{name} is {_NOUNS.get(found, 'a folder')}, which is never replaced by "
            f"{_NOUNS[kind]}. Choose another output path."
        )
    if not overwrite:
        raise InputError(
            f"{name} already exists. Pass {option('overwrite', True)} to replace "
            "it, or choose another output path."
        )
    return True


@contextmanager
def atomic_output(location: Location, kind: Kind, *, overwrite: bool = False) -> Iterator[str]:
    """Yield an absolute path or URL, not yet existing, at which to write a file or Zarr store.

    It is moved to `location` when the block ends, and deleted if the block fails.
    """
    check_output(location, kind, overwrite=overwrite)
    final = absolute(location) if is_url(location) else os.path.realpath(absolute(location))
    with staging(final) as staged:
        yield staged
        check_output(location, kind, overwrite=overwrite)
        with reaching(location):
            if not is_url(final):
                _move_on_disk(staged, final)
            elif kind == "file":
                system, path = filesystem(final)
                system.cp_file(filesystem(staged)[1], path)
            else:
                _copy_objects(staged, final)


def write_file(location: Location, contents: bytes, *, overwrite: bool = False) -> None:
    """Whole or not at all, and durable on return."""
    with atomic_output(location, "file", overwrite=overwrite) as staged, reaching(location):
        system, path = filesystem(staged)
        system.pipe_file(path, contents)


@contextmanager
def staging(location: Location) -> Iterator[str]:
    """Yield an unused hidden path beside `location`, and delete it afterwards.

    What killed writers on this machine left for the same location is deleted first.
    """
    parent, name = os.path.split(absolute(location))
    prefix = f".{name[:50]}."
    staged = f"{parent}/{prefix}{stamp()}.tmp"
    with reaching(location):
        if not is_url(location):
            os.makedirs(parent, exist_ok=True)
        for entry in abandoned(entries(parent), prefix):
            discard(f"{parent}/{entry}")
    try:
        yield staged
    except OSError as error:
        if not is_full(error):
            raise
        with reaching(location):
            raise
    finally:
        discard(staged)


def discard(location: str) -> None:
    """Tidy up, without hiding the outcome of the work itself behind a failure to do so."""
    with suppress(InputError), reaching(location):
        remove(location)


def flush(path: str) -> None:
    """Have a local file or folder reach the disk, so that a power cut cannot empty it later."""
    for folder, _, names in os.walk(path, topdown=False):
        for name in [*names, "."]:
            sync(os.path.join(folder, name))
    sync(path)


def _kind_at(location: str) -> str | None:
    system, path = filesystem(location)
    try:
        kind = system.info(path)["type"]
    except FileNotFoundError:
        return None
    if kind != "directory":
        return "file" if kind == "file" else "device"
    names = entries(location)
    if "zarr.json" in names and _is_model(system.cat_file(f"{path}/zarr.json"), names):
        return "model"
    if set(names) & set(ZARR_METADATA):
        return "store"
    return "empty" if not names or _UNFINISHED in names else "folder"


def _is_model(metadata: bytes, names: list[str]) -> bool:
    try:
        return "dkalign_version" in json.loads(metadata)["attributes"]
    except (ValueError, LookupError, TypeError):  # A damaged model may still be replaced.
        return any(name.startswith("generation-") for name in names)


def _check_parent(path: str) -> None:
    parent = next(filter(os.path.exists, Path(path).parents), Path(path).anchor)
    if not os.path.isdir(parent) or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(printable(f"Cannot write {path}: {parent} is not a writable folder."))


def _move_on_disk(staged: str, final: str) -> None:
    flush(staged)
    if not os.path.isdir(final):
        os.replace(staged, final)
    elif not _exchange(staged, final):
        with staging(final) as earlier:
            os.rename(final, earlier)
            try:
                os.rename(staged, final)
            except BaseException:
                os.rename(earlier, final)
                raise
    sync(os.path.dirname(final))


def _exchange(first: str, second: str) -> bool:
    """Swap two folders in one step, where the system can; Python has no call for it."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    arguments = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0


def sync(path: str) -> None:
    """Have one file, or one folder's list of names, reach the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # Some systems cannot sync folders; a lost write is another matter.
        if is_full(error) or error.errno == errno.EIO:
            raise


def _copy_objects(staged: str, final: str) -> None:
    """Object stores cannot rename. A store opens only once its metadata exists, so that goes
    first when the old store is deleted and last when the new one is copied."""
    (system, target), source = filesystem(final), filesystem(staged)[1]
    marker = f"{target}/{_UNFINISHED}"
    system.pipe_file(marker, b"")
    for names in reversed(_in_copying_order(system.find(target), target)):
        for_each(system.rm_file, {target + name for name in names} - {marker})
    for names in _in_copying_order(system.find(source), source):
        for_each(lambda name: system.cp_file(source + name, target + name), names)
    system.rm_file(marker)


def _in_copying_order(paths: list[str], root: str) -> list[list[str]]:
    """Chunks, then the metadata of the members, then that of the root; relative to `root`."""
    groups: list[list[str]] = [[], [], []]
    for name in (path.removeprefix(root) for path in paths):
        folder, _, file = name.rpartition("/")
        groups[0 if file not in ZARR_METADATA else 1 if folder else 2].append(name)
    return [group for group in groups if group]
