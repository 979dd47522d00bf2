"""The arguments of `fit`, in either calling style, read as the command line reads its files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.base import tokenize

from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import is_lazy
from dkalign.data import sides
from dkalign.data.dask_frames import computed_once, lazy_rows
from dkalign.data.domain_hints import hint_at_domains
from dkalign.data.domains import Domains, featurized
from dkalign.data.features.arranging import shared
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.roles import Columns
from dkalign.data.features.row_names import combined_names, member_names
from dkalign.data.features.subsets import subset
from dkalign.data.features.unlabelled import blanked, gaps_among
from dkalign.data.files.inputs import refuse_roles
from dkalign.data.frames import (
    as_pandas,
    as_rows_or_frame,
    column,
    columns_of,
    is_dask,
    is_frame,
    is_text,
    named_by,
    without_columns,
)
from dkalign.data.labels import read_labels, read_weights
from dkalign.data.matrices import as_matrix, from_anndata, from_plain, is_plain
from dkalign.data.names import one_for_each, read_names
from dkalign.data.opening import open_data
from dkalign.errors import InputError, noting, option, warn_once
from dkalign.formats.arrays.cells import is_anndata
from dkalign.formats.batches import Reading
from dkalign.formats.opening import Input
from dkalign.formats.options import DomainOptions, FileOptions
from dkalign.linalg.arrays import Array

READING = (
    *("id", "text", "numeric", "categorical", "date", "ignore", "unlabelled"),
    *("encoder", "single_words", "decimal", "layer", "scratch"),
)
"""The reading options that `fit` takes. Its own arguments stand for the others."""
_DOMAINS = ("sample_domain", "target_domain")


def read_arguments(
    X: Any,
    Xt: Any,
    given: dict[str, Any],
    options: DomainOptions,
    scratch: Scratch,
    objects: bool,
    preflight: Callable[[Domains], Any],
) -> Domains:
    """`given` are the other arguments of `fit`. `objects` allows rows that are not vectors.

    `preflight` may refuse bare arrays before any pass is spent on them.
    """
    with noting() as notes:
        source, target, pairs, inputs = parse_arguments(X, Xt, given, options, scratch, objects)
        if target is None and "by" in source.names:
            source, target, pairs = _by_sign(source, pairs)
        for name in (name for name in ("yt", "pairs") if given.get(name) is not None):
            if target is None:
                raise _no_target(name)
        if target is not None and target.labels is None and given.get("yt") is not None:
            yt = read_labels(lazy_rows(given["yt"]), "yt", len(target), "target")
            target = replace(target, labels=yt)
        if isinstance(source.values, Rows) and not (source.columns.features or source.has_windows):
            preflight(featurized(source, target, pairs, ()))
        if source.labels is not None and not (gaps := gaps_among(source.labels)).all():
            source, pairs = sides.without_unlabelled(source, gaps, pairs)
        domains = featurized(source, target, pairs, inputs)
        if not isinstance(inputs[0], Extracted) and target is not None:
            hint_at_domains(source, target, domains.encoding, options)
    warn_once([note.replace(option("by")[:-1], option("sample_domain")[:-1]) for note in notes])
    return domains.noted(notes)


def parse_arguments(
    X: Any,
    Xt: Any,
    given: dict[str, Any],
    options: DomainOptions,
    scratch: Scratch,
    objects: bool,
) -> tuple[Extracted, Extracted | None, Array | None, list[Any]]:
    """Both inputs before they are features, the pairs, and the inputs as they were opened."""
    X, Xt = map(as_rows_or_frame if objects else as_pandas, (X, Xt))  # A dict is an object too.
    ours = {name: given.get(name) for name in ("y", "sample_weight", "sample_domain")}
    theirs = {
        "yt": _in_order_of(ours["y"], given.get("yt")),
        "target_domain": given.get("target_domain"),
    }
    if Xt is None and theirs["target_domain"] is not None:
        raise _no_target("target_domain")
    if theirs["target_domain"] is None and named_by(ours["sample_domain"], Xt):
        theirs["target_domain"] = ours["sample_domain"]
    if isinstance(pairs := given.get("pairs"), str):
        ours["pairs"] = theirs["pairs"] = pairs
    by = named_by(theirs["target_domain"], Xt), named_by(ours["sample_domain"], X)
    roles: Any = {"label": _label_column(X, ours["y"]), "weight": _one(ours["sample_weight"], X)}
    ours["y"] = ours["y"] if given.get("uses_y", True) else None  # Its column is still no feature.
    spent = [*roles.values(), _one(theirs["yt"], Xt), _one(pairs, X), *by[0], *by[1]]
    spent = [name for name in spent if name not in (None, options.id)]

    X, ours = taken_apart(X, "X", spent, **ours)
    inputs = [opened := open_argument(X, "source", options, scratch, objects=objects)]
    if not isinstance(opened, Extracted):
        opened = sides.parse_source(opened, Wanted(options, ids=True, encoded=False))
    columns = replace(opened.columns, **roles, **Columns.domains(by[0] or by[1]))
    columns = replace(columns, read_as={"source": {}} | columns.read_as)
    source, target = _with_given(replace(opened, columns=columns), ours, options), None
    if Xt is None:
        source = shared(source, source.offer)
    else:
        Xt, theirs = taken_apart(Xt, "Xt", spent, **theirs)
        known = source.columns, source.width
        inputs.append(open_argument(Xt, "target", options, scratch, *known, objects=objects))
        source, target = sides.parse_target(source, inputs[1], options)
        target = _with_given(target, theirs, options).encoded()
    source = sides.remembering(source.encoded(), target, inputs[-1], options)
    if source.panel and by[0] and by[1] and by[0] != by[1]:
        source = replace(source, panel=replace(source.panel, by=by[1][:1]))
    return source, target, _pairs(pairs, source, target), inputs


def open_argument(
    X: Any,
    name: str,
    options: FileOptions,
    scratch: Scratch,
    known: Columns | None = None,
    width: int = 0,
    *,
    objects: bool = False,
    keep: bool = True,
) -> Input | Extracted:
    """A table that is still to be parsed, or what is numbers already.

    `known` are the columns of an earlier input, which make `width` features.
    """
    own: Any = options if known is None else DomainOptions()
    asks = own.roles or own.encoder or own.single_words
    if is_frame(X) and not asks and is_plain(X, known, width):
        return from_plain(X, name)
    if is_frame(X) or (is_text(X) and not objects):
        reading = Reading.of(options, {}, text=known.text if known else own.text)
        return open_data(X, name, reading, scratch, keep)
    if not is_anndata(X):
        refuse_roles(name, own)
        return Extracted(name, "array", as_matrix(X, name, objects, windows=True))
    refuse_roles(name, own, "id")
    found = from_anndata(X, name, options.layer, known.numeric if known else ())
    id = known.id if known else own.id
    if id is None or (known and id not in columns_of(X)):
        return found
    ids = np.asarray(column(X, id, "id"))
    return replace(found, ids=ids, columns=replace(found.columns, id=id))


def taken_apart(
    X: Any, place: str, spent: Sequence[Any] = (), **given: Any
) -> tuple[Any, dict[str, Any]]:
    """`X` without the `spent` columns, and each argument's values, which may be columns of it.

    An argument that names domains gives a list, for these may be combinations of columns.
    """
    found: list[tuple[str, Any]] = []
    for argument, value in given.items():
        if argument in _DOMAINS:  # Other text is the name of one domain, for all rows.
            parts = [column(X, name) for name in named_by(value, X)] or [value]
        else:
            is_name = isinstance(value, str) and columns_of(X)
            parts = [column(X, value, argument, place) if is_name else value]
        found += [(argument, part) for part in parts if part is not None]
    X, *values = computed_once(without_columns(X, spent), *(part for _, part in found))
    arguments: dict[str, Any] = {}
    for (argument, _), value in zip(found, values, strict=True):
        arguments[argument] = (
            [*arguments.get(argument, ()), value] if argument in _DOMAINS else value
        )
    return X, arguments


def per_row(given: dict[str, Any], count: int, place: str) -> dict[str, Any]:
    """What `taken_apart` gave, checked, by its name in a `Dataset`."""
    members = {}
    for argument, value in given.items():
        if argument in _DOMAINS:
            parts = [one_for_each(lazy_rows(part), argument, count) for part in value]
            if parts[1:]:
                parts = [member_names(part, "by", argument, place) for part in parts]
            members["sample_domain"] = combined_names(parts)
        elif argument == "pairs":
            values = one_for_each(lazy_rows(value), argument, count)
            members["samples"] = member_names(values, "pairs", argument, place)
        elif argument == "sample_weight":
            members["weights"] = read_weights(lazy_rows(value), count, place)
        else:
            members["labels"] = read_labels(lazy_rows(value), argument, count, place)
    return members


def _with_given(found: Extracted, given: dict[str, Any], options: DomainOptions) -> Extracted:
    members = per_row(given, len(found), found.name)
    names = {"by": members.pop("sample_domain", None), "pairs": members.pop("samples", None)}
    names = {role: each for role, each in names.items() if each is not None}
    return blanked(replace(found, names=names, **members), options.unlabelled)


def _by_sign(
    whole: Extracted, pairs: Array | None
) -> tuple[Extracted, Extracted | None, Array | None]:
    """skada's style: negative ids mark the target, whose labels are not read."""
    if (marked := _marked(whole)) is None:
        return whole, None, pairs
    if marked.all():
        raise InputError("sample_domain marks no source rows. Give those an id of 0 or more.")
    if pairs is not None:
        if marked[pairs[:, 0]].any() or not marked[pairs[:, 1]].all():
            raise InputError("Each of pairs must be a row of the source, then one of the target.")
        pairs = np.c_[np.cumsum(~marked)[pairs[:, 0]], np.cumsum(marked)[pairs[:, 1]]] - 1
    target = subset(replace(whole, labels=None, weights=None), marked, "target")
    return subset(whole, ~marked, "source"), target, pairs


def _marked(found: Extracted) -> Array | None:
    names = read_names(found.names["by"], "sample_domain", len(found))
    return names.negative[names.in_memory] if names.negative.any() else None


def _pairs(pairs: Any, source: Extracted, target: Extracted | None) -> Array | None:
    if target is not None and "by" in source.names and _marked(source) is not None:
        raise InputError("Pass the target either as Xt or by negative ids in X, not both.")
    if pairs is None:
        return None
    if isinstance(pairs, str):
        if target is None:
            raise _no_target("pairs")
        return sides.pairs_of(replace(source, columns=replace(source.columns, pairs=pairs)), target)
    positions = np.asarray(pairs)
    if positions.dtype.kind not in "iu" or positions.shape[1:] != (2,) or not len(positions):
        raise InputError(
            "pairs must be whole numbers of shape (n, 2): a sample's row in the source, and its "
            f"row in the target. It is {positions.dtype} of shape {positions.shape}."
        )
    for side, rows in zip((source, source if target is None else target), positions.T, strict=True):
        if (beyond := (rows < 0) | (rows >= len(side))).any():
            raise InputError(
                f"pairs names row {rows[beyond][0]} of the {side.name}, which has {len(side):,} "
                "rows, counted from 0."
            )
    return positions


def _no_target(argument: str) -> InputError:
    return InputError(f"{argument} is for the target's rows, but no target was given. Pass Xt too.")


def _one(value: Any, X: Any) -> str | None:
    return value if isinstance(value, str) and named_by(value, X) else None


def _label_column(X: Any, y: Any) -> str | None:
    """The one that `y` names, or that it is, as in `fit(table, table.label)`."""
    if isinstance(y, str) or not is_frame(X):
        return _one(y, X)
    name = "label" if "label" in X.columns else None
    if not is_plain(X):
        name = _one(getattr(y, "name", None), X) or name
    if name is None or y is None:
        return None if is_plain(X) else name
    if is_dask(X) or is_dask(y) or is_lazy(y):
        return name if tokenize(y) == tokenize(X[name]) else None
    given = np.asarray(X[name].notna())
    ours, theirs = X[name].to_numpy(object), np.asarray(y, object)
    return (
        name if ours.shape == theirs.shape and np.array_equal(ours[given], theirs[given]) else None
    )


def _in_order_of(y: Any, yt: Any) -> Any:
    """Frames of the same outputs are matched by name."""
    if not (is_frame(y) and is_frame(yt)):
        return yt
    y, yt = as_pandas(y), as_pandas(yt)
    same = {*y.columns} == {*yt.columns}
    return yt[list(y.columns)] if same and y.columns.is_unique else yt
