"""Local paths and fsspec URLs, named so that every process means the same place."""

from __future__ import annotations

import os
from typing import Any

import fsspec
from fsspec.core import split_protocol

from dkalign.errors import InputError
from dkalign.threads import for_each

Location = str | os.PathLike[str]


def is_url(location: Location) -> bool:
    return split_protocol(os.fspath(location))[0] not in (None, "file", "local")


def absolute(location: Location) -> str:
    """A URL, or a plain absolute path: workers do not share our working directory."""
    if is_url(location):
        return os.fspath(location).rstrip("/")
    return os.path.abspath(os.path.expanduser(split_protocol(os.fspath(location))[1]))


def filesystem(location: Location) -> tuple[Any, str]:
    """The fsspec file system of a location, and the location's path in it."""
    try:
        system, path = fsspec.url_to_fs(absolute(location))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}.") from error
    system.invalidate_cache()  # Other processes write to the same store.
    return system, path


def entries(location: Location) -> list[str]:
    """The names in a folder; none if it does not exist."""
    system, path = filesystem(location)
    try:
        found = [entry.rstrip("/") for entry in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in found if entry != path)


def remove(location: Location) -> None:
    """Delete a file or a folder, if it exists."""
    system, path = filesystem(location)
    if is_url(location):
        for_each(system.rm_file, system.find(path))
    elif system.exists(path):
        system.rm(path, recursive=True)
