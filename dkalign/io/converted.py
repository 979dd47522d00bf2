"""The Zarr store that `dkalign convert` writes. docs/files.md describes the format."""

from typing import Any

import zarr

from dkalign.errors import InputError
from dkalign.io.features.extracted import Extracted
from dkalign.io.features.roles import Choices, Columns, as_names
from dkalign.io.formats.column_names import listed, name_key
from dkalign.io.formats.files import File
from dkalign.io.storage.locations import filesystem
from dkalign.io.storage.row_sources import refusing_damage
from dkalign.io.storage.zarr_writing import create_group, write_arrays
from dkalign.records import field_values

FORMAT_VERSION = 1
_KEY = "dkalign_data"
_DESCRIBED = ("kind", "levels", "level_counts", "classes", "unlabelled")


def write_converted(found: Extracted, url: str) -> None:
    description = {"format_version": FORMAT_VERSION, "columns": field_values(found.columns)}
    create_group(url, {_KEY: description | {name: getattr(found, name) for name in _DESCRIBED}})
    members = {"X": found.values, "y": found.labels, "id": found.ids, "weight": found.weights}
    members["totals"] = found.totals if found.kind in ("table", "text") else None
    write_arrays(url, {name: data for name, data in members.items() if data is not None})


def converted_description(file: File, choices: Choices) -> dict[str, Any] | None:
    """The fields of `Extracted` that a converted store keeps; None for other Zarr."""
    with refusing_damage(file.name, "converted data"):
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
        columns = Columns(**{role: _tuples(names) for role, names in stored["columns"].items()})
        _check_roles(file.name, columns, choices)
        totals = group["totals"][...] if stored["kind"] in ("table", "text") else None
        described = {name: _tuples(stored[name]) for name in _DESCRIBED if name in stored}
        return {**described, "columns": columns, "totals": totals}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _check_roles(name: str, columns: Columns, choices: Choices) -> None:
    """Roles were fixed in converting. Repeating them is harmless, but they cannot be changed."""
    for role, column in choices.roles:
        known = columns.features if role == "ignore" else as_names(getattr(columns, role))
        known += {"label": ("y", "label"), "id": ("id",)}.get(role, ())
        if (name_key(column) in map(name_key, known)) == (role == "ignore"):
            raise InputError(
                f"{name} was converted without --{role} {column} (its named features are "
                f"{listed(columns.features)}). Convert it again with that option."
            )
