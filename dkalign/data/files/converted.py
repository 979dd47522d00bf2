"""The Zarr store that `dkalign convert` writes. docs/files.md describes the format."""

from dataclasses import replace
from typing import Any

import zarr

from dkalign.data.encoders.weights import Pretrained
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.roles import Columns
from dkalign.data.features.row_names import NAMING_ROLES
from dkalign.data.features.unlabelled import as_words
from dkalign.errors import InputError, warn
from dkalign.formats.arrays.hierarchies import require_chunks
from dkalign.formats.arrays.stored import join_files
from dkalign.formats.column_names import listed, name_key
from dkalign.formats.opening import Arrays
from dkalign.formats.options import ColumnOptions, as_names
from dkalign.records import field_values
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.zarr_writing import create_group, write_arrays

FORMAT_VERSION = 3
_KEY = "dkalign_data"
_DESCRIBED = ("kind", "levels", "level_counts", "classes", "unlabelled", "genes")
_SIDES = ("embeddings", "table")


def write_converted(found: Extracted, url: str) -> None:
    table = found if found.table is None else found.table
    columns, encoder = field_values(found.columns), found.columns.encoder
    columns["encoder"] = encoder and field_values(encoder)
    description = {"format_version": FORMAT_VERSION, "columns": columns}
    description |= {name: getattr(found, name) for name in _DESCRIBED}
    description |= {"levels": table.levels, "level_counts": table.level_counts}
    create_group(url, {_KEY: description})
    members = {"X": found.values, "id": found.ids, "weight": found.weights, **found.names}
    members["y"] = None if found.labels is None else as_words(found.labels)
    members["totals"] = found.totals if found.kind in ("table", "text") else None
    members["embeddings"] = found.embeddings
    if found.table is not None:
        members |= {"table": table.values, "table_totals": table.totals}
    write_arrays(url, {name: data for name, data in members.items() if data is not None})


def read_converted(opened: Arrays, wanted: Wanted) -> Extracted | None:
    """None for Zarr that `dkalign convert` did not write."""
    assert opened.listing is not None
    file = opened.listing.files[0]
    with refusing_damage(file.name, "converted data"):
        group: Any = zarr.open(file.url, mode="r")
        if (stored := group.attrs.get(_KEY)) is None:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{file.name} was written by a newer dkalign. Upgrade dkalign.")
        for _, member in group.members(max_depth=None):
            if isinstance(member, zarr.Array):
                require_chunks(member)
        columns = _columns(stored["columns"])
        lacks = _check_roles(file.name, columns, wanted.options)
        described = {name: _tuples(stored[name]) for name in _DESCRIBED if name in stored}
        # Before version 3, no other array had names.
        described.setdefault("genes", stored["kind"] == "array" and bool(columns.numeric))
        totals = group["totals"][...] if stored["kind"] in ("table", "text") else None
        members = {"id": None, "weight": columns.weight and "weight"}
        members |= {role: role for role in NAMING_ROLES if getattr(columns, role)}
        members |= {"y": None} if wanted.labels else {}
        if stored["kind"] == "text":
            needed = (columns.encoder, columns.tabular.features)
            members |= {side: side for side, there in zip(_SIDES, needed, strict=True) if there}
        table_totals = group["table_totals"][...] if "table" in members else None
    data = join_files(opened.name, opened.open(members))
    labels, ids, weights, embeddings = map(data.get, ("y", "id", "weight", "embeddings"))
    found = Extracted(opened.name, values=data["X"], columns=columns, totals=totals, **described)
    if "table" in data:
        table = replace(found, kind="table", values=data["table"], columns=columns.tabular)
        found = replace(found, table=replace(table, totals=table_totals))
    found.require(wanted.encoder)
    layer = wanted.options.layer
    if layer and found.kind == "array" and layer != columns.file_options("source").get("layer"):
        raise InputError(_made_otherwise(file.name, "layer", layer))
    names = {role: data[role] for role in NAMING_ROLES if role in data}
    found = replace(found, names=names, lacks=lacks)
    return replace(found, labels=labels, ids=ids, weights=weights, embeddings=embeddings)


def _columns(stored: dict[str, Any]) -> Columns:
    fields = {role: _tuples(names) for role, names in stored.items()}
    if encoder := stored.get("encoder"):
        fields["encoder"] = Pretrained(**{key: _tuples(value) for key, value in encoder.items()})
    return Columns(**fields)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _check_roles(name: str, columns: Columns, options: ColumnOptions) -> dict[str, str]:
    """Roles were fixed in converting, and can only be repeated. Gives `Extracted.lacks`."""
    lacks, features = {}, set(map(name_key, columns.features))
    for role, column in options.roles:
        known = columns.features if role == "ignore" else as_names(getattr(columns, role))
        known += {"label": ("y", "label"), "id": ("id",)}.get(role, ())
        if (name_key(column) in map(name_key, known)) != (role == "ignore"):
            continue
        message = _made_otherwise(name, role, column)
        if role not in NAMING_ROLES or known or name_key(column) in features:
            raise InputError(f"{message} Its named features are {listed(columns.features)}.")
        if role == "by":
            warn(f"{name} was converted without {column!r}, so its rows are one domain.")
        lacks[role] = message
    return lacks


def _made_otherwise(name: str, flag: str, value: str) -> str:
    return f"{name} was not made by `dkalign convert --{flag} {value}`. Convert it again that way."
