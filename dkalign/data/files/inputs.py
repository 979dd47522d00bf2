"""Take features, labels, ids and weights from an opened input of any kind."""

from dataclasses import replace
from functools import partial
from typing import Any

from dkalign.blocks.scratch import Scratch
from dkalign.data.encoders.networks import SUGGESTED
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.extraction import extract_tables
from dkalign.data.features.roles import Columns, choose_columns, find_id, with_date_orders
from dkalign.data.features.row_names import NAMING_ROLES, combined_names, member_names
from dkalign.data.features.unlabelled import blanked
from dkalign.data.features.words import HASHED_COLUMNS
from dkalign.data.matching.columns import Match
from dkalign.data.matching.panel import ColumnNames, Panel
from dkalign.data.opening import open_data
from dkalign.errors import InputError, install_advice, option, warn
from dkalign.formats.arrays import numpy_files
from dkalign.formats.arrays.stored import join_files
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import Header, MissingNameError, find_label
from dkalign.formats.discovery import find_files
from dkalign.formats.opening import Arrays, Input, Tables
from dkalign.formats.options import (
    ColumnOptions,
    FileOptions,
    InputOptions,
    as_names,
    is_label_file,
)
from dkalign.formats.pictures import PATH_COLUMN
from dkalign.linalg.arrays import with_width
from dkalign.storage.row_sources import mapped


class NoEncoderError(InputError):
    """Pictures came without an encoder. A command can add how it should be typed."""


def open_like(
    data: Any, columns: Columns, options: InputOptions, scratch: Scratch, domain: str = "target"
) -> Input:
    """Open a later input of a domain, whose first one had these `columns`."""
    expected = (*columns.features, *filter(None, (options.id, columns.id)))
    usual = columns.file_options(domain)
    reading = Reading.of(options, usual, expected=expected, text=columns.text)
    return open_data(data, "data", reading, scratch)


def check_layer(options: FileOptions, *inputs: Input) -> None:
    if options.layer is not None and all(isinstance(each, Tables) for each in inputs):
        raise InputError(
            f"{inputs[0].name} is a table, which has no layers. Leave out {option('layer')}."
        )


def extract(opened: Input, wanted: Wanted) -> Extracted:
    """The input may lack the columns `by` and `pairs`, and then says so in `lacks`."""
    if isinstance(opened, Tables):
        lacks = lacking_names(opened.header or Header((), opened.name), wanted.options)
        wanted = _without(wanted, *lacks)
        columns = _with_word_choice(_columns(opened, wanted), wanted, opened.name)
        columns = replace(columns, unlabelled=wanted.options.unlabelled)
        if columns.date:
            columns = with_date_orders(columns, opened.sample, opened.name)
        return replace(extract_tables(opened, columns, wanted), lacks=lacks)
    if opened.listing and opened.listing.format == "zarr":
        from dkalign.data.files.converted import read_converted

        title = Columns.domains(wanted.options.by)["by"]  # Which is all that a store keeps.
        titled = replace(wanted, options=replace(wanted.options, by=title))
        if (found := read_converted(opened, titled)) is not None:
            found = blanked(found, wanted.options.unlabelled)
            columns = _with_word_choice(found.columns, wanted, opened.name)
            return found if columns.terms == found.columns.terms else _only_words(found)
    refuse_roles(opened.name, wanted.options, "label", "id", "weight", *NAMING_ROLES)
    return blanked(_from_arrays(opened, wanted), wanted.options.unlabelled)


def lacking_names(header: Header | None, options: ColumnOptions) -> dict[str, str]:
    """Why a table gives no names for "by" or "pairs". To have half of a domain's is an error."""
    lacks = {}
    for role in NAMING_ROLES:
        reasons = [header and header.lacks(name) for name in as_names(getattr(options, role))]
        if reason := next(filter(None, reasons), None):
            if not all(reasons):
                raise InputError(reason)
            lacks[role] = reason
    return lacks


def extract_like(opened: Input, columns: Columns, wanted: Wanted) -> Extracted:
    """Take the features `columns`. If they have no names, a table gives all of its numbers."""
    options = wanted.options
    if columns.features:
        return _as_released(opened, columns, extract(opened, replace(wanted, columns=columns)))
    if (header := opened.header) is not None:
        named = (*columns.by_columns, *as_names(columns.pairs))
        spent = tuple(name for name in named if not header.lacks(name))
        ignore = tuple(
            name for name in spent if name not in (*options.by, options.pairs, options.id)
        )
        label = options.label or find_label(header, None, spent)
        options = replace(options, label=label, ignore=ignore)
    return extract(opened, replace(wanted, options=options))


def _as_released(opened: Input, known: Columns, found: Extracted) -> Extracted:
    """A model that does not know how its files were read is from before these had names."""
    listing = None if isinstance(opened, Tables) else opened.listing
    if known.read_as or listing is None or listing.format not in ("mat", "zarr"):
        return found
    ours, theirs = known.numeric, found.columns.numeric
    if found.kind != "array" or len(ours) != len(theirs) or len(ours) != len(known.features):
        return found
    if not len(Match.between(ours, theirs, exact=False).lacking):
        return found
    warn(f"{found.name} names its columns otherwise than the model, so they go by position.")
    return replace(found, columns=replace(found.columns, numeric=()))


def _without(wanted: Wanted, *roles: str) -> Wanted:
    unset: Any = dict.fromkeys(roles)
    return replace(wanted, options=replace(wanted.options, **unset)) if roles else wanted


def _columns(tables: Tables, wanted: Wanted) -> Columns:
    header, options = tables.header, wanted.options
    if header is None:
        refuse_roles(tables.name, replace(options, encoder=None, single_words=False), "label")
        if options.label and is_label_file(options.label):
            raise InputError(f"{tables.name} holds its own labels. Leave out {options.label}.")
        if wanted.encoder:
            raise InputError(
                f"{tables.name} holds no text or pictures. Leave out {option('encoder')}."
            )
        return Columns(label="label")
    if wanted.columns is None and tables.format == "pictures":
        return _picture_columns(tables.name, wanted)
    if wanted.columns is None:
        if not len(tables.sample.table):
            raise InputError(f"{tables.name} has no rows of data.")
        columns = choose_columns(tables.sample, tables.name, options)
        if wanted.encoder and not columns.text:
            raise InputError(_needs_text("encoder", tables.name))
        return replace(columns, encoder=wanted.encoder)
    if wanted.columns.pictures != (tables.format == "pictures") and tables.format != "frame":
        which = "holds no pictures, but the source does"
        which = which if wanted.columns.pictures else "holds pictures, but the source does not"
        raise InputError(f"{tables.name} {which}. Give data of the same kind.")
    remedy = f"It must have every feature of the source. {tables.layout_advice}"
    known = _as_held(wanted.columns, header, wanted.genes, remedy)
    for name in known.features:
        header.require(name, remedy)
    for name in filter(None, (options.label, options.id)):
        header.require(name)
    known = replace(known, **Columns.domains(options.by or known.by_columns))
    id = options.id or find_id(header, known, tables.first.row_names)
    roles: Any = {"label": options.label, "id": id, "weight": None, "pairs": options.pairs}
    return replace(known, **roles, **Columns.domains(options.by))


def _as_held(known: Columns, header: Header, genes: bool, remedy: str) -> Columns:
    """With the table's own names for the numbers, if its genes or its wavelengths differ."""
    if not genes and (known.text or None not in map(header.find, known.numeric)):
        return known
    match = Match.between(known.numeric, header.names, genes)
    if len(match.lacking) and not (genes or match.grids):
        for at in match.lacking:
            header.require(known.numeric[at], remedy)
        return known
    match = Panel(known.numeric, genes).match(ColumnNames(header.names, header.place))
    return replace(known, numeric=tuple(header.names[at] for at in match.used))


def _with_word_choice(columns: Columns, wanted: Wanted, name: str) -> Columns:
    if not wanted.options.single_words:
        return columns
    if not columns.text:
        raise InputError(_needs_text("single_words", name))
    return replace(columns, terms=False)


def _needs_text(keyword: str, name: str) -> str:
    return f"{option(keyword)} needs text. Name its column in {name} with {option('text')}."


def _only_words(found: Extracted) -> Extracted:
    values = mapped(found.values, partial(with_width, HASHED_COLUMNS), tail=(HASHED_COLUMNS,))
    columns = replace(found.columns, terms=False)
    return replace(found, values=values, totals=found.totals[:HASHED_COLUMNS], columns=columns)


def _picture_columns(name: str, wanted: Wanted) -> Columns:
    if wanted.encoder is None:
        raise NoEncoderError(
            f"{name} holds pictures, which need a pretrained encoder. Pass "
            f"{option('encoder', SUGGESTED['pictures'])}. {install_advice('encoders')}"
        )
    for role, column in wanted.options.roles:
        if role not in ("label", "id") or column != role:
            raise InputError(
                f"{name} holds pictures, whose labels are their sub-folders and whose ids are "
                f"their paths. Leave out {option(role)}."
            )
    return Columns(
        text=(PATH_COLUMN,), label="label", id="id", pictures=True, encoder=wanted.encoder
    )


def _from_arrays(arrays: Arrays, wanted: Wanted) -> Extracted:
    options = wanted.options
    label, id = options.label, options.id
    separate = label if label and is_label_file(label) else None
    # The first column of the domains is the member "by", and any others follow it.
    named = {f"by{at or ''}": name for at, name in enumerate(options.by)}
    named |= {"pairs": options.pairs} if options.pairs else {}
    members = {"id": id, "weight": options.weight, **named}
    members |= {"layer": options.layer} if options.layer else {}
    try:
        files = arrays.open(members | ({"y": label} if wanted.labels and not separate else {}))
    except MissingNameError as error:
        roles = [role for role in NAMING_ROLES if named.get(role) == error.name]
        # As with tables, the first of several files tells whether the input has it.
        if not roles or error.in_later_file:
            raise
        found = _from_arrays(arrays, _without(wanted, *roles))
        return replace(found, lacks=found.lacks | dict.fromkeys(roles, str(error)))
    if separate and files[1:]:
        raise InputError(f"{label} can label one file, but {arrays.name} is several.")
    if separate:
        files[0]["y"] = numpy_files.arrays(find_files(separate).files[0], {})["X"]
    data = join_files(arrays.name, files)
    about, known = files[0]["X"], wanted.columns.numeric if wanted.columns else ()
    columns = Columns(about.names_like(known), id=id or "id" if "id" in data else None)
    lacks = {r: f"{arrays.name} has no array {n!r}." for r, n in named.items() if r not in data}
    parts = {
        role: [
            member_names(data[member], role, name, arrays.name, wanted.unnamed)
            for member, name in named.items()
            if member.startswith(role)
        ]
        for role in NAMING_ROLES
        if role in data
    }
    names = {role: combined_names(each) for role, each in parts.items()}
    columns = replace(
        columns, weight=options.weight, **Columns.domains(options.by * ("by" in data))
    )
    columns = replace(columns, pairs=options.pairs if "pairs" in data else None)
    labels, ids, weights = map(data.get, ("y", "id", "weight"))
    found = Extracted(arrays.name, "array", data["X"], labels, ids, weights, columns)
    return replace(
        found, names=names, lacks=lacks, genes=about.genes, annotations=about.annotations
    )


def refuse_roles(name: str, options: ColumnOptions, *allowed: str) -> None:
    for flag in (flag for flag in ("encoder", "single_words") if getattr(options, flag)):
        raise InputError(f"{name} holds arrays, not text or pictures. Leave out {option(flag)}.")
    for role in (role for role, _ in options.roles if role not in allowed):
        raise InputError(
            f"{name} holds arrays, which have no named columns. Leave out {option(role)}."
        )
