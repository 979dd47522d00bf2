"""The source and the target of a fit, from two inputs or from one, before they become features."""

from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.scratch import Scratch
from dkalign.data.domain_hints import hint_at_domains
from dkalign.data.domains import Domains, featurized
from dkalign.data.encoders.weights import identify
from dkalign.data.features import unlabelled
from dkalign.data.features.arranging import shared
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.labels import spelled_as, warn_of_gap_classes
from dkalign.data.features.roles import Columns
from dkalign.data.features.row_names import paired_rows
from dkalign.data.features.subsets import subset
from dkalign.data.files.inputs import check_layer, extract, extract_like, lacking_names
from dkalign.data.files.label_files import Labelled, classes_in, read_answers
from dkalign.data.labels import LISTS
from dkalign.data.matching.panel import ColumnNames
from dkalign.data.opening import open_data
from dkalign.data.selection import selection
from dkalign.errors import InputError, noting, option, warn
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import NO_HEADER, Header, find_label, listed, name_key, numbered
from dkalign.formats.numbers import has_marked_number
from dkalign.formats.opening import Input, Tables
from dkalign.formats.options import (
    ColumnOptions,
    DomainOptions,
    FileOptions,
    as_names,
    is_label_file,
)
from dkalign.formats.spelling import MANY
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData


def read_alone(data: Any, options: ColumnOptions, scratch: Scratch) -> Extracted:
    """Read one input with its labels, if it has any, and its ids."""
    options = ColumnOptions(**options.given(ColumnOptions))
    opened = open_data(data, "data", reading := _first_reading(options), scratch)
    check_layer(options, opened)
    if options.label is None and opened.header:
        options = replace(options, label=find_label(opened.header, None, reading.expected))
    _require_names(options, opened)
    found = parse_source(opened, Wanted(options, labels=True, ids=True))
    _require_names(options, found)
    return found


def read_sides(source: Any, target: Any, options: DomainOptions, scratch: Scratch) -> Domains:
    """Without a `target`, that is the source's rows which have no label, if there are any."""
    with noting() as notes:
        inputs = [first := _opened(source, "source", reading := _first_reading(options), scratch)]
        if target is not None:
            names = (*(first.header.names if first.header else ()), *as_names(options.target_label))
            inputs.append(open_data(target, "target", replace(reading, expected=names), scratch))
        elif options.target_label:
            raise InputError(
                f"With one input, the target is the rows that have no label. Leave out "
                f"{option('target_label')}, or give the target as an input of its own."
            )
        found, gaps = _read_labelled(inputs, options)
        if target is None:
            found, other, pairs = _from_one(found, gaps, options, scratch)
        else:
            found, other, pairs = _from_two(found, gaps, inputs[1], options, scratch)
        domains = featurized(remembering(found, other, inputs[-1], options), other, pairs, inputs)
        hint_at_domains(found, found if other is None else other, domains.encoding, options)
    return domains.noted(notes)


def read_undivided(data: Any, options: DomainOptions, scratch: Scratch) -> Extracted:
    """One labelled input of several domains, with no target. A row without a label stays."""
    opened = _opened(data, "input", _first_reading(options), scratch)
    whole, gaps = _read_labelled([opened], options)
    _require_names(options, whole)
    if whole.labels is None:
        raise InputError(f"{whole.name} has no labels. Name them with {option('label')}.")
    if "by" not in whole.names:
        raise InputError(
            f"Which column of {whole.name} names each row's person, batch or instrument? Name it "
            f"with {option('by')}."
        )
    whole = whole.encoded()
    return whole if options.regression else unlabelled.retyped(whole, bool(gaps.any()))


def parse_source(opened: Input, wanted: Wanted) -> Extracted:
    """The input that settles each column's role."""
    options = wanted.options
    if options.encoder is not None:
        wanted = replace(wanted, encoder=identify(options.encoder))
    if not len(found := extract(opened, wanted)):
        raise InputError(f"{found.name} has no rows of data.")
    columns = replace(found.columns, read_as={"source": _as_read(opened, found, options)})
    if options.label and not columns.label and not is_label_file(options.label):
        columns = replace(columns, label=options.label)  # By which later arrays are searched.
    return replace(found, columns=columns)


def parse_target(
    source: Extracted, opened: Input | Extracted, options: DomainOptions
) -> tuple[Extracted, Extracted]:
    """The source with only the features that both have, and the target. Neither is encoded yet."""
    if isinstance(opened, Extracted):
        return shared(source, opened.offer), opened
    label, known = options.target_label or None, source.columns
    theirs = ColumnOptions(
        label=label,
        regression=options.regression,
        layer=options.layer,
        unlabelled=known.unlabelled,
        by=options.by or known.by_columns,
        pairs=options.pairs or known.pairs,
    )
    wanted = Wanted(theirs, labels=bool(label), ids=True, encoded=False)
    if isinstance(opened, Tables) and (header := opened.header):
        source = _shared_with_table(source, header, opened.layout_advice, options)
        wanted = replace(wanted, genes=bool(source.panel and source.panel.genes))
    if not len(other := extract_like(opened, source.columns, wanted)):
        raise InputError(f"{other.name} has no rows of data.")
    if opened.header is None:
        source = shared(source, other.offer._replace(names=(*other.offer.names, *known.text)))
    if label and other.labels is None:
        raise InputError(f"{other.name} holds no labels. Leave out {option('target_label')}.")
    other.require(known.encoder if other.kind == source.kind else None)
    return source, other


def remembering(
    source: Extracted, target: Extracted | None, opened: Input | Extracted, options: FileOptions
) -> Extracted:
    """The source's `columns` get what a later input of the target is read by."""
    known, last = source.columns, source if target is None else target
    read_as = known.read_as | {"target": _as_read(opened, last, options)}
    by = Columns.domains(known.by_columns or last.columns.by_columns)
    return replace(source, columns=replace(known, read_as=read_as, **by))


def without_unlabelled(
    found: Extracted, gaps: Array, pairs: Array | None
) -> tuple[Extracted, Array | None]:
    """A row that is paired stays, with no label."""
    if not gaps.any():
        return found, pairs
    kept = ~gaps
    if pairs is not None:
        kept[pairs[:, 0]] = True
    if count := len(kept) - np.count_nonzero(kept):
        warn(
            f"{found.name}: left out {count:,} of {len(kept):,} rows, which have no label. The "
            f"first is row {np.argmin(kept) + 1:,} of the data."
        )
        found = subset(found, kept, found.name)
        if pairs is not None:
            pairs = np.c_[np.searchsorted(np.flatnonzero(kept), pairs[:, 0]), pairs[:, 1]]
    return found, pairs


def pairs_of(source: Extracted, target: Extracted) -> Array | None:
    if "pairs" not in source.names or "pairs" not in target.names:
        return None
    names = [side.names["pairs"] for side in (source, target)]
    return paired_rows(names, (source.name, target.name), str(source.columns.pairs))


def _opened(data: Any, name: str, reading: Reading, scratch: Scratch) -> Input:
    opened = open_data(data, name, reading, scratch)
    if isinstance(opened, Tables) and opened.layout_advice:
        raise InputError(f"{opened.name} has too few rows. {opened.layout_advice}")
    return opened


def _read_labelled(inputs: list[Input], options: DomainOptions) -> tuple[Extracted, Array]:
    """The first of the inputs, not yet encoded, and which of its rows have no label."""
    own = ColumnOptions(**options.given(ColumnOptions))
    check_layer(options, *inputs)
    _require_names(own, *inputs)
    own = _with_label(own, inputs[0], inputs[-1], options.target_label)
    wanted = Wanted(own, labels=True, ids=True, encoded=False, useful_terms=True)
    found = parse_source(inputs[0], wanted)
    warn_of_gap_classes(found.classes or (), found.name)
    gaps = unlabelled.gaps_in(found)
    if gaps.all():
        folders = "Put every source picture in a sub-folder that is named after its class"
        remedy = folders if found.kind == "pictures" else f"Check {option('label')}"
        raise InputError(f"No row of {found.name} has a label. {remedy}.")
    return found, gaps


def _from_two(
    found: Extracted, gaps: Array, second: Input, options: DomainOptions, scratch: Scratch
) -> tuple[Extracted, Extracted | None, Array | None]:
    # Both inputs are parsed before either is encoded, so that a fault shows at once.
    found, other = parse_target(found, second, options)
    _require_names(options, found, other)
    pairs = pairs_of(found, other)
    found, other = found.encoded(), other.encoded()
    found, kept = without_unlabelled(found, gaps, pairs)
    is_untyped = found.labels is not None and (gaps.any() or found.columns.unlabelled)
    if is_untyped and not options.regression:
        found = unlabelled.retyped(found, pairs is not None and bool(gaps[pairs[:, 0]].any()))
    labels = other.labels
    if labels is not None and other.classes is not None:
        labels = spelled_as(found.classes or (), labels)
    elif labels is not None and labels.dtype.kind in "UO":
        labels = unlabelled.with_none(labels)
    labels = _with_answers(found, other, labels, options, scratch)
    return found, replace(other, labels=labels), kept


def _shared_with_table(
    found: Extracted, header: Header, advice: str, options: DomainOptions
) -> Extracted:
    """Before the table is read. A column that the user named as a feature must be in it."""
    for name in (*options.numeric, *options.categorical, *options.text):
        header.require(name, "It must have every feature that was named.")
    if "column 1" in found.columns.features and header.find("column 1") is None:
        advice = NO_HEADER
    ours = {*map(name_key, found.columns.features)}
    roles = (options.target_label, options.pairs, found.columns.label, found.columns.id)
    spent = {*map(name_key, filter(None, (*roles, *options.by)))} - ours
    names = [name for name in header.names if name_key(name) not in spent]
    return shared(found, ColumnNames(names or header.names, header.place), advice)


def _from_one(
    whole: Extracted, gaps: Array, options: DomainOptions, scratch: Scratch
) -> tuple[Extracted, Extracted | None, Array | None]:
    _require_names(options, whole)
    if whole.labels is None:
        known = f" Its obs has {listed(whole.annotations, MANY)}." * bool(whole.annotations)
        raise InputError(f"{whole.name} has no labels. Name them with {option('label')}.{known}")
    has_target = bool(gaps.any())
    for name in (name for name in ("labels", "pairs") if getattr(options, name) is not None):
        if not has_target:
            raise InputError(
                f"Every row of {whole.name} has a label, so there is no target for "
                f"{option(name)}. Give the target as a second input, or name the word for no "
                f"label with {option('unlabelled')}."
            )
    whole = shared(whole, whole.offer).encoded()
    found = subset(whole, ~gaps, whole.name) if has_target else whole
    found = found if options.regression else unlabelled.retyped(found, has_gaps=False)
    if not has_target:
        return found, None, None
    unnamed = replace(whole, labels=None, weights=None)
    other = subset(unnamed, gaps, f"{whole.name} (rows without a label)")
    if (answers := _with_answers(found, whole, None, options, scratch)) is not None:
        given = ~unlabelled.gaps_among(answers)
        if count := np.count_nonzero(given & ~gaps):
            warn(f"Left out {count:,} given label(s) whose rows have one in {whole.name}.")
        other = replace(other, labels=selection(gaps)(answers))
    return found, other, pairs_of(found, other)


def _with_answers(
    source: Extracted, rows: Extracted, own: RowData | None, options: DomainOptions, space: Scratch
) -> RowData | None:
    """The labels of `rows`, where those of a file of labels replace their `own`."""
    if options.labels is None or source.labels is None:
        return own
    classes = None if options.regression else source.classes or classes_in(source.labels)
    target = Labelled(rows.name, rows.values, rows.ids, rows.id_name, source.columns, classes)
    return read_answers(options.labels, target, space, options).spread(rows.values, own)


def _require_names(options: ColumnOptions, *sides: Input | Extracted) -> None:
    """`by` may be on one side only. A header tells at once, and arrays when they have been read."""
    lacks = [
        side.lacks if isinstance(side, Extracted) else lacking_names(side.header, options)
        for side in sides
    ]
    for role, enough in (("by", any), ("pairs", all)):
        if getattr(options, role) and not enough(role not in each for each in lacks):
            raise InputError(" ".join(dict.fromkeys(each[role] for each in lacks if role in each)))


def _first_reading(options: ColumnOptions) -> Reading:
    own = ColumnOptions(**options.given(ColumnOptions))
    return Reading.of(own, {}, expected=tuple(name for _, name in own.roles), text=own.text)


def _as_read(opened: Input | Extracted, found: Extracted, options: FileOptions) -> dict[str, Any]:
    """The options that were given, and what the file showed for itself. A guess is not kept."""
    columns, known = found.columns, options.given(FileOptions)
    known = {name: value for name, value in known.items() if value is not True}
    if not isinstance(opened, Tables):
        known = columns.file_options("source") | known  # Converted data has its own file's.
    elif opened.format in ("delimited", "spreadsheet"):
        cells = opened.first
        if tuple(cells.table.column_names) == numbered(cells.table.num_columns):
            known["header"] = False
        if cells.sheet and options.sheet:
            known["sheet"] = cells.sheet
        if not cells.sheet and cells.decimal and has_marked_number(cells.table):
            known["decimal"] = cells.decimal
    orders = zip(map(name_key, columns.date), columns.day_first, strict=True)
    return known | {"day_first": {name: order for name, order in orders if order is not None}}


def _with_label(
    options: ColumnOptions, source: Input, target: Input, theirs: str | None
) -> ColumnOptions:
    if not isinstance(source, Tables) or (header := source.header) is None:
        return options
    other = None if target is source else target.header
    taken = (*(name for _, name in options.roles), *source.first.row_names)
    label = options.label or find_label(header, other, taken)
    if header.find(name := label or "label") is None and header.find(f"{name}[0]") is not None:
        raise InputError(f"{source.name}: {name!r} {LISTS}.")
    if label is None and len(header.names) > max(len(options.text), 1):
        hint = f" {NO_HEADER}" * ("column 1" in header.names)
        swapped = other and find_label(other, header)
        if swapped and header.find(swapped) is None:
            hint = f" Only {target.name} has {swapped!r}; the labelled input comes first."
        raise InputError(
            f"Which column of {source.name} holds the labels? Name it with {option('label')}. "
            f"It has {listed(header.names)}.{hint}"
        )
    position = header.find(theirs) if theirs else None
    if position is not None and position != (label and header.find(label)):
        options = replace(options, ignore=(*options.ignore, header.names[position]))
    return replace(options, label=label)
