"""Sort the arguments of `fit` into sources and a target, in either calling style."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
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
from dkalign.errors import InputError, warn
from dkalign.estimators.annotations import column_or, has_column, without_columns
from dkalign.estimators.inputs import Data, as_pandas, is_frame, offer_of, read_data
from dkalign.estimators.labels import Labels, read_labels, unlabelled_rows
from dkalign.estimators.matching.panel import Panel
from dkalign.estimators.names import Names, read_names
from dkalign.estimators.weights import read_weights
from dkalign.linalg.arrays import Array, Block

SEPARATE_SOURCES = 16
"""KOT, KWC, CORAL and GMCV solve for so many sources one by one. More share one grouped pass."""
_REORDERING = re.compile("shuffle|merge|join|p2p", re.IGNORECASE)


@dataclass(frozen=True)
class Side:
    """The rows of the sources or of the targets, with what the user gave for each row."""

    data: Data
    labels: Labels | None = None
    weights: Labels | None = None
    names: Names | None = None

    def only(self, rows: Array, name: str | None = None) -> Side:
        """The rows at sorted positions."""
        values = _chosen(self.data.values, rows)
        labels, weights = (
            e if e is None else _chosen(e, rows) for e in (self.labels, self.weights)
        )
        data = replace(self.data, name=name or self.data.name, values=values)
        return Side(data, labels, weights, self.names and self.names.only(rows))

    def separated(self) -> list[Side]:
        """Each domain by itself."""
        if self.names is None or len(self.names.distinct) == 1:
            return [self]
        positions = self.names.in_memory
        return [
            self.only(np.flatnonzero(positions == at), f"source {name}")
            for at, name in enumerate(self.names.distinct)
        ]


@dataclass(frozen=True)
class SplitDomains:
    """`target` is None if none was given. `pairs` has the source's and the target's standards."""

    source: Side
    target: Side | None
    pairs: tuple[Side, Side] | None = None
    panel: Panel = field(default_factory=Panel)

    @property
    def data(self) -> list[Data]:
        return [side.data for side in (self.source, self.target) if side is not None]

    def labelled(self) -> SplitDomains:
        """Without the source rows that have no label. Standards need none, and are not counted."""
        if (labels := self.source.labels) is None:
            return self
        gaps, count = unlabelled_rows(labels), len(self.source.data)
        if len(gaps) in (0, count):
            return self
        if len(gaps) > (len(self.pairs[0].data) if self.pairs else 0):
            warn(f"{len(gaps):,} of the source's {count:,} rows have no label, and were left out.")
        return replace(self, source=self.source.only(np.delete(np.arange(count), gaps)))


def split_domains(
    X: Any,
    y: Any,
    Xt: Any,
    yt: Any,
    objects: bool,
    *,
    sample_domain: Any = None,
    target_domain: Any = None,
    sample_weight: Any = None,
    pairs: Any = None,
) -> SplitDomains:
    X, Xt = (as_pandas(each) if is_frame(each) else each for each in (X, Xt))
    if target_domain is None and has_column(X, sample_domain) and has_column(Xt, sample_domain):
        target_domain = sample_domain
    by = tuple(n for rows, n in ((Xt, target_domain), (X, sample_domain)) if has_column(rows, n))
    spent = (y, yt, sample_weight, *by)
    X, y, sample_weight, sample_domain = _with_columns(
        X, "X", spent, y=y, sample_weight=sample_weight, sample_domain=sample_domain
    )
    Xt, yt, target_domain = _with_columns(Xt, "Xt", spent, yt=yt, target_domain=target_domain)
    name = "input X" if Xt is None and sample_domain is not None else "source"
    offer = offer_of(X, name)
    panel = replace(Panel.shared(offer, offer if Xt is None else offer_of(Xt, "target")), by=by)
    data = read_data(X, name, objects, panel)
    source = whole = Side(
        data,
        None if y is None else read_labels(y, "y", len(data), data.name),
        None if sample_weight is None else read_weights(sample_weight, len(data), data.name),
        None if sample_domain is None else read_names(sample_domain, "sample_domain", len(data)),
    )
    target = None
    if whole.names and (negative := whole.names.negative).any():
        if Xt is not None:
            raise InputError("Pass the target either as Xt or by negative ids in X, not both.")
        if negative.all():
            raise InputError("sample_domain marks no source rows. Give those an id of 0 or more.")
        marked = negative[whole.names.in_memory]
        source = whole.only(np.flatnonzero(~marked), "source")
        target = Side(data, names=whole.names).only(np.flatnonzero(marked), "target")
    if Xt is not None:
        target = Side(read_data(Xt, "target", objects, panel))
    given = {"yt": yt, "pairs": pairs, "target_domain": target_domain}
    for name in (name for name, value in given.items() if value is not None):
        if target is None or (name == "target_domain" and Xt is None):
            raise InputError(
                f"{name} is for the target's rows, but no target was given. Pass Xt too."
            )
    if target is None:
        warn(
            "No target was given, so the source stands in for it and nothing is adapted. Pass Xt=, "
            "or sample_domain with negative ids for the target's rows."
        )
        return SplitDomains(source, None, None, panel)
    if target_domain is not None:
        target = replace(target, names=read_names(target_domain, "target_domain", len(target.data)))
    if yt is not None:
        labels = read_labels(_in_order_of(y, yt), "yt", len(target.data), "target")
        target = replace(target, labels=labels)
    standards = None if pairs is None else _standards(pairs, whole, whole if Xt is None else target)
    return SplitDomains(source, target, standards, panel)


def _with_columns(X: Any, place: str, spent: tuple[Any, ...], **given: Any) -> list[Any]:
    """The features without the `spent` columns, then each argument, or the column that it names."""
    values = [column_or(value, X, argument, place) for argument, value in given.items()]
    return computed_once(without_columns(X, spent), *values)


def _standards(pairs: Any, source: Side, target: Side) -> tuple[Side, Side]:
    positions = np.asarray(pairs)
    if positions.dtype.kind not in "iu" or positions.shape[1:] != (2,) or not len(positions):
        raise InputError(
            "pairs must be whole numbers of shape (n, 2): a sample's row in the source, and its "
            f"row in the target. It is {positions.dtype} of shape {positions.shape}."
        )
    found = []
    for side, rows in zip((source, target), positions.T, strict=True):
        if (beyond := (rows < 0) | (rows >= len(side.data))).any():
            raise InputError(
                f"pairs names row {rows[beyond][0]} of the {side.data.name}, which has "
                f"{len(side.data):,} rows, counted from 0."
            )
        distinct, order = np.unique(rows, return_inverse=True)
        side = Side(side.data, names=side.names).only(distinct)
        if isinstance(values := side.data.values, Rows):
            side = replace(side, data=replace(side.data, values=collect("pairs", values)))
        found.append(side.only(order))
    return found[0], found[1]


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
