"""Sort the arguments of `fit` into sources and a target, in either calling style."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.task_spec import TaskRef
from dask.utils import key_split

from dkalign.blocks.engine import Graph, leave_task_thread, unique_name
from dkalign.blocks.fused import add_block_tasks
from dkalign.blocks.passes import collect, pick
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.errors import InputError, warn
from dkalign.estimators.inputs import Data, as_pandas, is_frame, read_data
from dkalign.estimators.labels import Labels, read_labels
from dkalign.estimators.weights import read_weights
from dkalign.linalg.arrays import Array, Block

ONLY_SOURCE = 1
"""The id of a source that came without `sample_domain`, as skada numbers it."""
_REORDERING = re.compile("shuffle|merge|join|p2p", re.IGNORECASE)


@dataclass(frozen=True)
class SplitDomains:
    """`target` is None if none was given. Labels and weights are as the user gave them."""

    sources: dict[int, Data]
    labels: dict[int, Labels]
    target: Data | None
    target_labels: Labels | None
    weights: dict[int, Labels]


def split_domains(
    X: Any, y: Any, Xt: Any, yt: Any, sample_domain: Any, objects: bool, sample_weight: Any = None
) -> SplitDomains:
    if sample_domain is not None and Xt is not None:
        raise InputError("Pass the target either as Xt or in X with sample_domain, not both.")
    X, y, sample_weight, sample_domain = computed_once(X, y, sample_weight, sample_domain)
    Xt, yt = computed_once(Xt, yt)
    data = read_data(X, "source" if sample_domain is None else "input X", objects)
    labels = None if y is None else read_labels(y, "y", len(data), data.name)
    weights = None if sample_weight is None else read_weights(sample_weight, len(data), data.name)
    if sample_domain is None:
        source_weights = {} if weights is None else {ONLY_SOURCE: weights}
        sources, source_labels = (
            {ONLY_SOURCE: data},
            {} if labels is None else {ONLY_SOURCE: labels},
        )
        target = None if Xt is None else read_data(Xt, "target", objects, data.names)
    else:
        ids = read_ids(sample_domain, len(data))
        rows = {int(id): np.flatnonzero(ids == id) for id in np.unique(ids[ids >= 0])}
        if not rows:
            raise InputError("sample_domain marks no source rows. Give those an id of 0 or more.")
        name = "source {}" if len(rows) > 1 else "source"
        sources = {id: _part(data, name.format(id), chosen) for id, chosen in rows.items()}
        source_labels = {} if labels is None else {id: _chosen(labels, rows[id]) for id in rows}
        source_weights = {} if weights is None else {id: _chosen(weights, rows[id]) for id in rows}
        target = _part(data, "target", np.flatnonzero(ids < 0)) if np.any(ids < 0) else None
    if target is not None:
        yt = _in_order_of(y, yt)
        target_labels = None if yt is None else read_labels(yt, "yt", len(target), "target")
        return SplitDomains(sources, source_labels, target, target_labels, source_weights)
    if yt is not None:
        raise InputError("yt labels the target's rows, but no target was given. Pass Xt too.")
    warn(
        "No target was given, so the source stands in for it and nothing is adapted. Pass Xt=, or "
        "sample_domain with negative ids for the target's rows."
    )
    return SplitDomains(sources, source_labels, None, None, source_weights)


def _in_order_of(y: Any, yt: Any) -> Any:
    """Frames of the same outputs are matched by name."""
    if not (is_frame(y) and is_frame(yt)):
        return yt
    y, yt = as_pandas(y), as_pandas(yt)
    same = {*y.columns} == {*yt.columns}
    return yt[list(y.columns)] if same and y.columns.is_unique else yt


def computed_once(*values: Any) -> list[Any]:
    """Persist Dask frames and series together, if they come from a merge or a shuffle.

    Their rows come in another order each time that they are computed, so rows and labels from two
    computations would be paired wrongly.
    """
    lazy = {at: value for at, value in enumerate(values) if hasattr(value, "to_dask_array")}
    graphs = (value.optimize(fuse=False).__dask_graph__() for value in lazy.values())
    if len(lazy) > 1 and any(_REORDERING.search(key_split(key)) for each in graphs for key in each):
        leave_task_thread()
        lazy = dict(zip(lazy, dask.persist(*lazy.values()), strict=True))
    return [lazy.get(at, value) for at, value in enumerate(values)]


def read_ids(sample_domain: Any, n_rows: int) -> Array:
    lazy = is_lazy(sample_domain)
    ids = collect("domain ids", as_rows(sample_domain)) if lazy else np.asarray(sample_domain)
    whole = ids.dtype.kind in "iu" or (ids.dtype.kind == "f" and np.all(ids == np.round(ids)))
    if ids.shape != (n_rows,) or not whole:
        raise InputError(
            f"sample_domain must hold one integer for each of the {n_rows:,} rows, negative for "
            f"the target, but it is {ids.dtype} of shape {ids.shape}."
        )
    return ids


def _part(data: Data, name: str, chosen: Array) -> Data:
    return replace(data, name=name, values=_chosen(data.values, chosen))


def _chosen(values: Block | Rows, chosen: Array) -> Block | Rows:
    if not isinstance(values, Rows):
        return values[chosen]
    lengths = np.diff(np.searchsorted(chosen, values.bounds)).tolist()
    graph: Graph = {}
    name = unique_name("domain")
    keys = [(name, index) for index in range(len(lengths))]
    add_block_tasks(graph, keys, partial(_picked, chosen), [values])
    layout = (values.tail, values.dtype, values.kind, values.row_bytes)
    return Rows.of([TaskRef(key) for key in keys], lengths, *layout, graph)


def _picked(chosen: Array, start: int, block: Block) -> Block:
    return pick(chosen, start, block)[0]
