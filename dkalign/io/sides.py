"""The source and the target of a fit, from two inputs or from one, before they become features."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dkalign.blocks.scratch import Scratch
from dkalign.errors import InputError, option, warn
from dkalign.estimators.matching.panel import Offer
from dkalign.estimators.matching.spelling import MANY
from dkalign.io.encoders.weights import identify
from dkalign.io.features import unlabelled
from dkalign.io.features.arranging import shared
from dkalign.io.features.extracted import Extracted, Wanted
from dkalign.io.features.labels import flag_key, spelled_as, warn_of_gap_classes
from dkalign.io.features.roles import find_label
from dkalign.io.features.row_names import paired_rows
from dkalign.io.features.subsets import subset
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import NO_HEADER, Header, listed, name_key, numbered
from dkalign.io.formats.numbers import has_marked_number
from dkalign.io.formats.opening import Input, Tables, open_input
from dkalign.io.inputs import check_layer, extract, extract_like
from dkalign.io.label_files import Labelled, classes_in, read_answers
from dkalign.io.options import ColumnOptions, DomainOptions, FileOptions, as_names
from dkalign.io.storage.row_sources import RowData, mapped, selected
from dkalign.linalg.arrays import Array

_DOMAIN_NAME = re.compile(
    "(subject|subj|person|patient|participant|user|batch|site|instrument|device|session|donor"
    "|speaker|scanner|spectrometer|hospital)(id|no|nr|num|number|name|code)?"
)


class Sides(NamedTuple):
    """The source's `columns` hold what the model is to remember. `pairs` are as in `Domains`."""

    source: Extracted
    target: Extracted
    pairs: Array | None
    inputs: tuple[Input, ...]


def read_alone(data: Any, options: ColumnOptions, scratch: Scratch) -> Extracted:
    """Read one input with its labels, if it has any, and its ids."""
    options = ColumnOptions(**options.given(ColumnOptions))
    opened = open_input(data, "data", reading := _first_reading(options), scratch)
    check_layer(options, opened)
    if options.label is None and opened.header:
        options = replace(options, label=find_label(opened.header, None, reading.expected))
    _require_names(options, opened)
    found = _read_whole(opened, Wanted(options, labels=True, ids=True))
    _require_names(options, found)
    return found


def read_sides(source: Any, target: Any, options: DomainOptions, scratch: Scratch) -> Sides:
    """Without a `target`, that is the source's rows which have no label."""
    own = ColumnOptions(**options.given(ColumnOptions))
    inputs = [first := _opened(source, "source", reading := _first_reading(own), scratch)]
    if target is not None:
        names = (*(first.header.names if first.header else ()), *as_names(options.target_label))
        inputs.append(open_input(target, "target", replace(reading, expected=names), scratch))
    elif options.target_label:
        raise InputError(
            f"With one input, the target is the rows that have no label. Leave out "
            f"{option('target_label')}, or give the target as an input of its own."
        )
    found, gaps = _read_labelled(inputs, options, target is None and options.labels is not None)
    if target is None:
        found, other, pairs = _from_one(found, gaps, options, scratch)
    else:
        found, other, pairs = _from_two(found, gaps, inputs[1], options, scratch)
    read_as = found.columns.read_as | {"target": _as_read(inputs[-1], other, options)}
    by = found.columns.by or other.columns.by
    columns = replace(found.columns, read_as=read_as, by=by)
    if not by and found.kind == "table":
        _hint_at_domains(found, other, own)
    elif not by:
        _hint_at_batches(found, other, own)
    return Sides(replace(found, columns=columns), other, pairs, tuple(inputs))


def read_undivided(data: Any, options: DomainOptions, scratch: Scratch) -> Extracted:
    """One labelled input of several domains, with no target. A row without a label stays."""
    reading = _first_reading(ColumnOptions(**options.given(ColumnOptions)))
    whole, gaps = _read_labelled([_opened(data, "input", reading, scratch)], options, ids=False)
    _require_names(options, whole)
    if whole.labels is None:
        raise InputError(f"{whole.name} has no labels. Name them with {option('label')}.")
    if "by" not in whole.names:
        raise InputError(
            f"Which column of {whole.name} names each row's person, batch or instrument? Name it "
            f"with {option('by')}."
        )
    whole = whole.encoded()
    if gaps.any() and whole.weights is not None:
        whole = replace(whole, weights=mapped(whole.weights, np.nan_to_num))
    return whole if options.regression else unlabelled.retyped(whole, bool(gaps.any()))


def _opened(data: Any, name: str, reading: Reading, scratch: Scratch) -> Input:
    opened = open_input(data, name, reading, scratch)
    if isinstance(opened, Tables) and opened.layout_advice:
        raise InputError(f"{opened.name} has too few rows. {opened.layout_advice}")
    return opened


def _read_labelled(
    inputs: list[Input], options: DomainOptions, ids: bool
) -> tuple[Extracted, Array]:
    """The first of the inputs, not yet encoded, and which of its rows have no label."""
    own = ColumnOptions(**options.given(ColumnOptions))
    check_layer(options, *inputs)
    _require_names(own, *inputs)
    own = _with_label(own, inputs[0], inputs[-1], options.target_label)
    found = _read_whole(
        inputs[0], Wanted(own, labels=True, ids=ids, encoded=False, useful_terms=True)
    )
    warn_of_gap_classes(found.classes or (), found.name)
    gaps = unlabelled.gaps_in(found)
    if gaps.all():
        folders = "Put every source picture in a sub-folder that is named after its class"
        remedy = folders if found.kind == "pictures" else f"Check {option('label')}"
        raise InputError(f"No row of {found.name} has a label. {remedy}.")
    return found, gaps


def _from_two(
    found: Extracted, gaps: Array, second: Input, options: DomainOptions, scratch: Scratch
) -> tuple[Extracted, Extracted, Array | None]:
    label, known = options.target_label or None, found.columns
    theirs = ColumnOptions(
        label=label,
        regression=options.regression,
        layer=options.layer,
        unlabelled=known.unlabelled,
        by=options.by or known.by,
        pairs=options.pairs or known.pairs,
    )
    # Both inputs are parsed before either is encoded, so that a fault shows at once.
    wanted = Wanted(theirs, labels=bool(label), ids=options.labels is not None, encoded=False)
    if isinstance(second, Tables) and (header := second.header):
        found = _shared_with_table(found, header, second.layout_advice, options)
        wanted = replace(wanted, genes=bool(found.panel and found.panel.genes))
    if not len(other := extract_like(second, found.columns, wanted)):
        raise InputError(f"{other.name} has no rows of data.")
    if second.header is None and other.kind != "text":
        found = shared(found, other.offer)
    if label and other.labels is None:
        raise InputError(f"{other.name} holds no labels. Leave out {option('target_label')}.")
    other.require(known.encoder if other.kind == found.kind else None)
    _require_names(options, found, other)
    pairs = _pairs(found, other)
    found, other = found.encoded(), other.encoded()
    if found.labels is not None and (gaps.any() or known.unlabelled):
        found, pairs = _without_unlabelled(found, gaps, pairs, options.regression)
    labels = other.labels
    if labels is not None and other.classes is not None:
        labels = spelled_as(found.classes or (), labels)
    elif labels is not None and labels.dtype.kind in "UO":
        labels = unlabelled.with_none(labels)
    labels = _with_answers(found, other, labels, options, scratch)
    return found, replace(other, labels=labels), pairs


def _shared_with_table(
    found: Extracted, header: Header, advice: str, options: DomainOptions
) -> Extracted:
    """Before the table is read. A column that the user named as a feature must be in it."""
    for name in (*options.numeric, *options.categorical):
        header.require(name, "It must have every feature that was named.")
    if "column 1" in found.columns.features and header.find("column 1") is None:
        advice = NO_HEADER
    ours = {*map(name_key, found.columns.features)}
    roles = (options.target_label, options.by, options.pairs, found.columns.label, found.columns.id)
    spent = {*map(name_key, filter(None, roles))} - ours
    names = [name for name in header.names if name_key(name) not in spent]
    return shared(found, Offer(names or header.names, header.place), advice)


def _from_one(
    whole: Extracted, gaps: Array, options: DomainOptions, scratch: Scratch
) -> tuple[Extracted, Extracted, Array | None]:
    _require_names(options, whole)
    if whole.labels is None:
        raise InputError(f"{whole.name} has no labels. {_naming_labels(whole)}")
    if not gaps.any():
        raise InputError(
            f"Every row of {whole.name} has a label, so none is left to be the target. Give the "
            f"target as a second input, or name the word for no label with {option('unlabelled')}."
        )
    whole = shared(whole, whole.offer).encoded()
    found = subset(whole, ~gaps, whole.name)
    found = found if options.regression else unlabelled.retyped(found, has_gaps=False)
    other = subset(replace(whole, labels=None), gaps, f"{whole.name} (rows without a label)")
    if (answers := _with_answers(found, whole, None, options, scratch)) is not None:
        given = ~unlabelled.gaps_among(answers)
        if count := np.count_nonzero(given & ~gaps):
            warn(f"Left out {count:,} given label(s) whose rows have one in {whole.name}.")
        other = replace(other, labels=selected(answers, gaps))
    return found, other, _pairs(found, other)


def _naming_labels(found: Extracted) -> str:
    known = f" Its obs has {listed(found.annotations, MANY)}." * bool(found.annotations)
    return f"Name them with {option('label')}.{known}"


def _without_unlabelled(
    found: Extracted, gaps: Array, pairs: Array | None, regression: bool
) -> tuple[Extracted, Array | None]:
    """A row that is paired stays, with no label."""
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
    has_gaps = bool(np.any(gaps & kept))
    if has_gaps and found.weights is not None:
        found = replace(found, weights=mapped(found.weights, np.nan_to_num))
    return found if regression else unlabelled.retyped(found, has_gaps), pairs


def _pairs(source: Extracted, target: Extracted) -> Array | None:
    if "pairs" not in source.names or "pairs" not in target.names:
        return None
    names = [side.names["pairs"] for side in (source, target)]
    return paired_rows(names, (source.name, target.name), str(source.columns.pairs))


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
    for role, enough in (("by", any), ("pairs", all)):
        if name := getattr(options, role):
            lacks = [
                side.lacks.get(role) if isinstance(side, Extracted) else _lacks(side, name)
                for side in sides
            ]
            if not enough(reason is None for reason in lacks):
                raise InputError(" ".join(dict.fromkeys(filter(None, lacks))))


def _lacks(opened: Input, name: str) -> str | None:
    return opened.header.lacks(name) if opened.header else None


def _hint_at_domains(source: Extracted, target: Extracted, options: ColumnOptions) -> None:
    """A column that the user has given a role is meant as a feature."""
    columns, meant = source.columns, {name_key(name) for _, name in options.roles}
    theirs = dict(zip(map(name_key, target.columns.categorical), target.levels, strict=False))
    ours = dict(zip(map(name_key, columns.categorical), source.levels, strict=True))
    for name in (*columns.categorical, *columns.numeric):
        values = {*map(flag_key, theirs.get(key := name_key(name), ()))} - {""}
        unseen = values and values.isdisjoint(map(flag_key, ours.get(key, ())))
        if key not in meant and (unseen or _DOMAIN_NAME.fullmatch(key)):
            role = option("categorical" if key in ours else "numeric")
            why = " (the target has none of its values)" if unseen else ""
            warn(
                f"{source.name}: {name!r} seems to name each row's person, batch or instrument"
                f"{why}. If so, pass {option('by', name)}; if it is a feature, pass it to {role}."
            )
            return


def _hint_at_batches(source: Extracted, target: Extracted, options: ColumnOptions) -> None:
    """AnnData's obs holds no features, so only a column's name can tell."""
    meant = {name_key(name) for _, name in options.roles}
    for name in source.annotations:
        key = name_key(name)
        if name in target.annotations and key not in meant and _DOMAIN_NAME.fullmatch(key):
            warn(
                f"{source.name}: {name!r} seems to name each cell's donor or batch. To give each "
                f"its own map, pass {option('by', name)}."
            )
            return


def _first_reading(options: ColumnOptions) -> Reading:
    expected = tuple(name for _, name in options.roles)
    return Reading.of(options, {}, expected=expected, text=options.text)


def _read_whole(opened: Input, wanted: Wanted) -> Extracted:
    if (encoder := wanted.options.encoder) is not None:
        wanted = replace(wanted, encoder=identify(encoder))
    if not len(found := extract(opened, wanted)):
        raise InputError(f"{found.name} has no rows of data.")
    read_as = {"source": _as_read(opened, found, wanted.options)}
    return replace(found, columns=replace(found.columns, read_as=read_as))


def _as_read(opened: Input, found: Extracted, options: FileOptions) -> dict[str, Any]:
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
