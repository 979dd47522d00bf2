"""The Zarr store that `dkalign convert` writes. docs/files.md describes the format."""

from __future__ import annotations

from typing import Any

import zarr

from dkalign.errors import InputError
from dkalign.io.features.extracted import Parsed
from dkalign.io.features.roles import Columns
from dkalign.io.formats.discovery import File
from dkalign.io.storage.locations import filesystem
from dkalign.io.storage.row_sources import reading_store
from dkalign.io.storage.zarr_writing import create_group, write_arrays
from dkalign.records import field_values

FORMAT_VERSION = 1
_KEY = "dkalign_data"


def write_converted(parsed: Parsed, url: str) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "kind": parsed.kind,
        "columns": field_values(parsed.columns),
        "levels": parsed.levels,
        "classes": parsed.classes,
        "unlabelled": parsed.unlabelled,
    }
    members = {"X": parsed.values, "y": parsed.labels, "id": parsed.ids, "totals": parsed.totals}
    create_group(url, {_KEY: description})
    write_arrays(url, {name: data for name, data in members.items() if data is not None})


def converted_description(file: File) -> dict[str, Any] | None:
    """The fields of `Parsed` that a converted store keeps beside its rows; None for other Zarr."""
    with reading_store(file.name):
        group: Any = zarr.open(file.url, mode="r")
        if (stored := group.attrs.get(_KEY)) is None:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{file.name} was written by a newer dkalign. Upgrade dkalign.")
        for name, member in group.members(max_depth=None):
            if isinstance(member, zarr.Array) and member.size:
                system, path = filesystem(f"{file.url}/{name}/c")
                if len(system.find(path)) < member.nchunks:  # Zarr would read zeros in its place.
                    raise ValueError(f"{name!r} lacks a chunk")
        roles: dict[str, Any] = {
            role: tuple(names) if isinstance(names, list) else names
            for role, names in stored["columns"].items()
        }
        return {
            "kind": stored["kind"],
            "columns": Columns(**roles),
            "levels": tuple(map(tuple, stored["levels"])),
            "classes": stored["classes"] and tuple(stored["classes"]),
            "unlabelled": stored["unlabelled"],
            "totals": group["totals"][...] if stored["kind"] in ("table", "text") else None,
        }
