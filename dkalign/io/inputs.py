"""Take features, labels, ids and weights from an opened input of any kind."""

from dataclasses import replace

from dkalign.errors import InputError
from dkalign.io.features.extracted import Extracted, Wanted
from dkalign.io.features.extraction import extract_tables
from dkalign.io.features.roles import Choices, Columns, choose_columns, find_id, find_label
from dkalign.io.formats.arrays import numpy_files
from dkalign.io.formats.arrays.stored import join_files
from dkalign.io.formats.discovery import find_files
from dkalign.io.formats.opening import Arrays, Input, Tables


def extract(opened: Input, wanted: Wanted) -> Extracted:
    if isinstance(opened, Tables):
        return extract_tables(opened, _columns(opened, wanted), wanted)
    if opened.listing and opened.listing.format == "zarr":
        from dkalign.io.converted import converted_description

        if description := converted_description(opened.listing.files[0], wanted.choices):
            choices = Choices(weight=description["columns"].weight and "weight")
            return replace(_from_arrays(opened, replace(wanted, choices=choices)), **description)
    _refuse_roles(opened.name, wanted.choices, "label", "id", "weight")
    return _from_arrays(opened, wanted)


def extract_like(opened: Input, columns: Columns, wanted: Wanted) -> Extracted:
    """Take the features `columns`. If they have no names, a table gives all of its numbers."""
    choices = wanted.choices
    if columns.features:
        return extract(opened, replace(wanted, columns=columns))
    if opened.header is not None and choices.label is None:
        choices = replace(choices, label=find_label(opened.header, None))
    return extract(opened, replace(wanted, choices=choices))


def _columns(tables: Tables, wanted: Wanted) -> Columns:
    header, choices = tables.header, wanted.choices
    if header is None:
        _refuse_roles(tables.name, choices, "label")
        return Columns(label="label")
    if wanted.columns is None:
        if not len(tables.sample.table):
            raise InputError(f"{tables.name} has no rows of data.")
        return choose_columns(tables.sample, tables.name, choices)
    for name in wanted.columns.features:
        header.require(name, f"It must have every feature of the source. {tables.layout_advice}")
    for name in filter(None, (choices.label, choices.id)):
        header.require(name)
    id = choices.id or find_id(header, wanted.columns, tables.first.row_names)
    return replace(wanted.columns, label=choices.label, id=id, weight=None)


def _from_arrays(arrays: Arrays, wanted: Wanted) -> Extracted:
    label, id = wanted.choices.label, wanted.choices.id
    separate = label if label and label.lower().endswith(".npy") else None
    members = {"id": id, "weight": wanted.choices.weight}
    files = arrays.open(members | ({"y": label} if wanted.labels and not separate else {}))
    if separate and files[1:]:
        raise InputError(f"{label} can label one file, but {arrays.name} is several.")
    if separate:
        files[0]["y"] = numpy_files.arrays(find_files(separate).files[0], {})["X"]
    data = join_files(arrays.name, files)
    columns = Columns(files[0]["X"].names, id=id or "id" if "id" in data else None)
    columns = replace(columns, weight=wanted.choices.weight)
    labels, ids, weights = map(data.get, ("y", "id", "weight"))
    return Extracted(arrays.name, "array", data["X"], labels, ids, weights, columns)


def _refuse_roles(name: str, choices: Choices, *allowed: str) -> None:
    for role in (role for role, _ in choices.roles if role not in allowed):
        raise InputError(f"{name} holds arrays, which have no named columns. Leave out --{role}.")
