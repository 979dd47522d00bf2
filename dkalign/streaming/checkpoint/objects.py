"""What disks and object stores can both do: read, write, move and delete one whole file."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from dkalign.errors import InputError, reaching
from dkalign.storage.atomic import sync
from dkalign.storage.locations import filesystem, is_url


def read(location: str) -> bytes | None:
    with reaching(location), suppress(FileNotFoundError, NotADirectoryError):
        if not is_url(location):  # fsspec would take several times as long.
            with open(location, "rb") as file:
                return file.read()
        system, path = filesystem(location)
        return bytes(system.cat_file(path))
    return None


def write(location: str, contents: bytes) -> None:
    """Durable on return, and on a disk whole or not at all. A folder has one writer at a time."""
    with reaching(location):
        if is_url(location):
            system, path = filesystem(location)
            system.pipe_file(path, contents)
            return
        if not os.path.isdir(folder := os.path.dirname(location)):
            os.makedirs(folder, exist_ok=True)
        with open(staged := f"{folder}/.writing", "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
    move(staged, location)


def replace(location: str, contents: bytes, staged: str) -> None:
    """Whole or not at all on a store too, where the upload goes to `staged`.

    SeaweedFS stores an upload whose sender was killed as an empty object. A copy has no body.
    """
    if not is_url(location):
        return write(location, contents)
    write(staged, contents)
    with reaching(location):
        system, path = filesystem(location)
        system.cp_file(filesystem(staged)[1], path)
    delete(staged)


def move(source: str, target: str) -> None:
    """Safe to repeat: a source that has gone has been moved."""
    with reaching(target):
        if is_url(target):
            system, path = filesystem(source)
            with suppress(FileNotFoundError):
                system.cp_file(path, filesystem(target)[1])
            delete(source)
        elif os.path.exists(source):
            if not os.path.isdir(folder := os.path.dirname(target)):
                os.makedirs(folder)
                sync(os.path.dirname(folder))
            os.replace(source, target)
            sync(folder)


def delete(location: str) -> None:
    system, path = filesystem(location)
    with reaching(location), suppress(FileNotFoundError):
        system.rm_file(path)


def read_json(location: str) -> dict[str, Any] | None:
    contents = read(location)
    try:
        return None if contents is None else dict(json.loads(contents))
    except (ValueError, TypeError) as error:
        raise damaged(location) from error


def damaged(location: str, how: str = "damaged") -> InputError:
    return InputError(f"{location} is {how}. Restore it, or choose another output folder.")
