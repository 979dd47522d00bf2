"""From a `Dataset` to the coded tables that a fit or `adapt` takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.domains.index import SOURCE, TARGET, DomainIndex
from dkalign.core.domains.moments import FEWEST_ROWS, mixed_labels
from dkalign.core.problem import DomainWise, Method, Standards
from dkalign.core.samples import Sample
from dkalign.core.survey import Table
from dkalign.core.tasks import Classification, Task
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.labels import checked_weights, encoded, is_missing
from dkalign.data.matrices import BlockCheck, checked_rows
from dkalign.data.names import enrolled_targets
from dkalign.linalg.arrays import Array
from dkalign.maps.euclidean.clustered import ClusterMethod
from dkalign.maps.kernel.method import KernelMethod
from dkalign.maps.kernel.unadapted import Unadapted
from dkalign.pipeline.fitting import Recipe, fit_model
from dkalign.pipeline.model import Model, Schema

_MIXED_ENOUGH = 0.5
_SEPARATE_SOURCES = 16
"""KOT, KWC, CORAL and GMCV solve for so many sources one by one. More share one grouped pass."""


def fitted_model(
    domains: Domains, source: Dataset, schema: Schema, recipe: Recipe, task: Task | None
) -> Model:
    """`source` is that of the `domains`, without any paired rows that have no label."""
    domain_index, codes = _enrolled(DomainIndex.empty(), source, source=True)
    parts = _separated(source) if _solves_separately(recipe.method, source, task) else [source]
    sources = [
        replace(table_of(part, own, schema, task, "y"), units=_units(part))
        for part, own in zip(parts, np.split(codes, len(parts)), strict=True)
    ]
    if domains.target is None:
        target = Table("target", sources[0].rows, np.array([TARGET]))
    else:
        domain_index, codes = _enrolled(domain_index, domains.target, source=False)
        target = table_of(domains.target, codes, schema, task, "yt")
    pairs = None
    if domains.pairs is not None:
        sides = zip(domains.sides, domains.pairs.T, (SOURCE, TARGET), strict=True)
        there, here = (_standards(*each, domain_index, schema) for each in sides)
        pairs = Standards(there, replace(here, units=_scans_of_one(domains.pairs, here.codes)))
    if schema.kind == "sparse" and (table := getattr(domains.encoding, "dense_columns", None)):
        schema = replace(schema, table=(table.start, table.stop))
    return fit_model(recipe, schema, domain_index, sources, target, task, pairs)


def batch_of(model: Model, data: Dataset) -> tuple[DomainIndex, Table]:
    if data.domains is None:
        domain_index, codes = model.domain_index.enrolled(
            [None], np.array([len(data)]), source=False
        )
    else:
        domain_index, codes = enrolled_targets(model.domain_index, data.domains)
    return domain_index, table_of(data, codes, model.schema, model.task, "yt")


def table_of(data: Dataset, codes: Array, schema: Schema, task: Task | None, name: str) -> Table:
    """`codes` are those of the distinct names of its domains."""
    labels = None if data.labels is None or task is None else encoded(data.labels, task, name)
    counts = data.domains.counts if data.domains else np.array([len(data)])
    table = Table(data.name, checked_rows(data, schema), codes, labels, counts=counts)
    if data.domains and len(codes) > 1:
        table = replace(table, codes=as_rows(data.domains.spread(codes)))
    if data.weights is None:
        return table
    weights = as_rows(data.weights).map_with_start(checked_weights, dtype="f8", kind="dense")
    return replace(table, weights=weights)


def _units(source: Dataset) -> Rows | None:
    if (names := source.ids if source.units is None else source.units) is None:
        return None
    return as_rows(names).map(_hashed, dtype=np.uint64, kind="dense")


def _hashed(names: Array) -> Array:
    """A row without an id gets 0."""
    from pandas.util import hash_array

    if names.dtype.kind not in "iu":
        return np.where(
            is_missing(names) | (names == ""), 0, hash_array(names.astype(object), categorize=False)
        )
    return names.astype(np.uint64) + np.uint64(1)


def _scans_of_one(pairs: Array, codes: Array) -> Array:
    """Within a target, pairs that share a row are of one standard."""
    ends = [np.unique(np.c_[each, codes], axis=0, return_inverse=True)[1] for each in pairs.T]
    links = sp.coo_array(
        (np.ones(len(pairs)), (ends[0], ends[1] + len(pairs))), (2 * len(pairs),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1][ends[0]])


def _separated(source: Dataset) -> list[Dataset]:
    if (names := source.domains) is None or len(names.distinct) == 1:
        return [source]
    positions, unnamed = names.in_memory, replace(source, sample_domain=None)
    return [
        replace(unnamed.select(positions == at), name=f"source {name}")
        for at, name in enumerate(names.distinct)
    ]


def _solves_separately(method: Method, source: Dataset, task: Task | None) -> bool:
    """Clusters and a precomputed kernel have no grouped form.

    Tiny sources need the pool's help. So do those of few classes, whose own moments would move
    their classes onto the others.
    """
    if (names := source.domains) is None or isinstance(method, DomainWise | Unadapted):
        return False
    kernel = method.settings.kernel.name if isinstance(method, KernelMethod) else None
    if isinstance(method, ClusterMethod) or kernel == "precomputed":
        return True
    if (count := len(names.distinct)) > _SEPARATE_SOURCES or names.counts.min() < FEWEST_ROWS:
        return False
    if count == 1 or source.labels is None or not isinstance(task, Classification):
        return True
    labels = encoded(source.labels, task, "y")
    return bool(mixed_labels(labels, as_rows(names.positions), task, count).min() >= _MIXED_ENOUGH)


def _enrolled(domain_index: DomainIndex, data: Dataset, source: bool) -> tuple[DomainIndex, Array]:
    if data.domains is None:
        return domain_index.enrolled([None], np.array([len(data)]), source)
    return domain_index.enrolled(data.domains.distinct, data.domains.counts, source)


def _standards(
    data: Dataset, rows: Array, pooled: int, domain_index: DomainIndex, schema: Schema
) -> Sample:
    distinct, order = np.unique(rows, return_inverse=True)
    found = take("pairs", data.X, distinct) if isinstance(data.X, Rows) else data.X[distinct]
    found = BlockCheck(data.name, schema.kind, schema.dtype, data.names)(found[order], 0)
    codes = np.full(len(rows), pooled)
    if names := data.domains:
        known = (domain_index.find(name, pooled == SOURCE) for name in names.distinct)
        codes = np.array([code or pooled for code in known])[names.in_memory[rows]]
    return Sample(found, np.ones(len(rows)), np.arange(len(rows)), None, codes)
