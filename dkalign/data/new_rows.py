"""The rows that a fitted model's methods are given, as a `Dataset` of its features."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.scratch import Scratch
from dkalign.data.arguments import open_argument, per_row, taken_apart
from dkalign.data.dataset import Dataset
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.featurizers import ArrayFeaturizer, Featurizer
from dkalign.data.features.roles import Columns
from dkalign.data.files.inputs import extract_like
from dkalign.data.frames import (
    as_pandas,
    as_rows_or_frame,
    columns_of,
    is_dask,
    is_frame,
    is_records,
    is_text,
    with_gaps,
    without_columns,
)
from dkalign.data.matrices import as_matrix
from dkalign.data.windows.featurizer import WindowFeaturizer
from dkalign.errors import InputError
from dkalign.formats.arrays.cells import is_anndata
from dkalign.formats.column_names import Header
from dkalign.formats.options import ColumnOptions
from dkalign.linalg.arrays import Array
from dkalign.pipeline.model import Schema


def read_like(
    schema: Schema,
    X: Any,
    name: str,
    owner: str,
    steps: Featurizer | None = None,
    *,
    source: bool | Array = False,
    ids: bool = False,
    **given: Any,
) -> Dataset:
    """Raw rows, or features, for a model of this `schema`. `source` says which are the source's.

    `given` are arguments with an entry for each row, or the names of the columns that hold them.
    """
    steps = steps or ArrayFeaturizer(Columns(schema.names or ()), schema.width or 0)
    spent = [value for value in given.values() if isinstance(value, str)]
    X, given = taken_apart(as_rows_or_frame(X), "X", **given)
    if schema.kind == "object":
        data = Dataset(_objects(X, name, owner), name=name)
    elif isinstance(X, list | tuple) and not X:
        data = Dataset(np.empty((0, schema.width or 0)), name=name)
    elif not ids and (quick := steps.shortcut(X, source)) is not None:
        data = Dataset(quick, name=name)
    elif is_records(X) or is_frame(X) or is_anndata(X) or is_text(X):
        data = _featurized(steps, X, name, schema.width or 0, spent, source, ids)
    else:
        data = Dataset(as_matrix(X, name, windows=True), name=name)
    is_flat = len(data.X.shape) < 3 and not isinstance(steps, WindowFeaturizer)
    if is_flat and schema.width is not None and data.X.shape[1] != schema.width:
        raise InputError(
            f"X has {data.X.shape[1]} features, but {owner} is expecting {schema.width} "
            "features as input. Pass the features that it was fitted on."
        )
    return steps.of_arrays(replace(data, names=schema.names, **per_row(given, len(data), name)))


def domain_columns(steps: Featurizer, X: Any, source: bool) -> list[Any] | None:
    """The columns of `X` by which the model knows each row's domain, if it has them all."""
    if not (choices := steps.domain_columns[:: -1 if source else 1]):
        return None
    names = columns_of(X)
    header = Header(list(map(str, names)), "X")
    for choice in choices:
        if None not in (found := [header.find(name) for name in choice]):
            return [names[at] for at in found if at is not None]
    return None


def _objects(X: Any, name: str, owner: str) -> Any:
    if isinstance(X, list | tuple):
        return np.fromiter(X, object, len(X))
    if (rows := as_matrix(X, name, objects=True)).dtype != object:
        raise InputError(f"{owner} was fitted on a list of objects. Pass the {name} as one too.")
    return rows


def _featurized(
    steps: Featurizer,
    X: Any,
    name: str,
    width: int,
    spent: list[str],
    source: bool | Array,
    ids: bool,
) -> Dataset:
    known = steps.columns.of_domain("source" if np.all(source) else "target")
    if is_records(X):
        X = with_gaps(as_pandas(X), known.features)
    if not known.features:  # Only names would keep these from being features.
        roles = (known.label, known.weight, *(n for each in steps.domain_columns for n in each))
        X = without_columns(X, [*spent, *filter(None, roles)])
    options = ColumnOptions(layer=steps.panel.layer)
    with Scratch() as scratch:
        found = open_argument(X, name, options, scratch, known, width, keep=False)
        if not isinstance(found, Extracted):
            found = extract_like(found, known, Wanted(options, ids=ids, genes=steps.panel.genes))
    data = steps.dataset(found, name, source)
    return replace(data, gathered=not is_dask(X))
