"""From the user's rows, labels and names to the coded tables that a fit or `adapt` takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dkalign.alignment.core.fitting import Recipe, fit_model
from dkalign.alignment.core.model import Model, Schema
from dkalign.alignment.core.problem import DomainWise, Method, Standards
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import Table
from dkalign.alignment.core.tasks import Classification, Task
from dkalign.alignment.domains.moments import FEWEST_ROWS, mixed_labels
from dkalign.alignment.domains.roster import SOURCE, TARGET, Roster
from dkalign.alignment.euclidean.clustered import ClusterMethod
from dkalign.alignment.kernel.method import KernelMethod
from dkalign.alignment.kernel.unadapted import Unadapted
from dkalign.blocks.sources import as_rows
from dkalign.estimators.domains import SEPARATE_SOURCES, Side, SplitDomains
from dkalign.estimators.inputs import BlockCheck, checked_rows
from dkalign.estimators.labels import encoded
from dkalign.estimators.names import enrolled_targets
from dkalign.estimators.weights import weighted
from dkalign.linalg.arrays import Array

_MIXED_ENOUGH = 0.5


def fitted_model(domains: SplitDomains, schema: Schema, recipe: Recipe, task: Task | None) -> Model:
    separate = _solves_separately(recipe.method, domains.source, task)
    roster, codes = _enrolled(Roster.empty(), domains.source, source=True)
    parts = domains.source.separated() if separate else [domains.source]
    sources = [
        table_of(part, own, schema, task, "y")
        for part, own in zip(parts, np.split(codes, len(parts)), strict=True)
    ]
    if domains.target is None:
        roster, codes = roster.enrolled([None], np.array([len(sources[0].rows)]), source=False)
        target = Table("target", sources[0].rows, codes)
    else:
        roster, codes = _enrolled(roster, domains.target, source=False)
        target = table_of(domains.target, codes, schema, task, "yt")
    pairs = domains.pairs and _standards(domains.pairs, roster, schema)
    return fit_model(recipe, schema, roster, sources, target, task, pairs)


def batch_of(model: Model, side: Side) -> tuple[Roster, Table]:
    if side.names is None:
        roster, codes = model.roster.enrolled([None], np.array([len(side.data)]), source=False)
    else:
        roster, codes = enrolled_targets(model.roster, side.names)
    return roster, table_of(side, codes, model.schema, model.task, "yt")


def table_of(side: Side, codes: Array, schema: Schema, task: Task | None, name: str) -> Table:
    """`codes` are those of the side's distinct names."""
    labels = None if side.labels is None or task is None else encoded(side.labels, task, name)
    counts = side.names.counts if side.names else np.array([len(side.data)])
    table = Table(side.data.name, checked_rows(side.data, schema), codes, labels, counts=counts)
    if side.names and len(codes) > 1:
        table = replace(table, codes=as_rows(side.names.spread(codes)))
    return weighted(table, side.weights)


def _solves_separately(method: Method, source: Side, task: Task | None) -> bool:
    """Clusters and a precomputed kernel have no grouped form.

    Tiny sources need the pool's help. So do those of few classes, whose own moments would move
    their classes onto the others.
    """
    if (names := source.names) is None or isinstance(method, DomainWise | Unadapted):
        return False
    kernel = method.settings.kernel.name if isinstance(method, KernelMethod) else None
    if isinstance(method, ClusterMethod) or kernel == "precomputed":
        return True
    if (count := len(names.distinct)) > SEPARATE_SOURCES or names.counts.min() < FEWEST_ROWS:
        return False
    if count == 1 or source.labels is None or not isinstance(task, Classification):
        return True
    labels = encoded(source.labels, task, "y")
    return bool(mixed_labels(labels, as_rows(names.positions), task, count).min() >= _MIXED_ENOUGH)


def _enrolled(roster: Roster, side: Side, source: bool) -> tuple[Roster, Array]:
    if side.names is None:
        return roster.enrolled([None], np.array([len(side.data)]), source)
    return roster.enrolled(side.names.distinct, side.names.counts, source)


def _standards(sides: Sequence[Side], roster: Roster, schema: Schema) -> Standards:
    def sample(side: Side, pooled: int) -> Sample:
        data, codes = side.data, np.full(len(side.data), pooled)
        if side.names:
            found = (roster.find(name, pooled == SOURCE) for name in side.names.distinct)
            codes = np.array([code or pooled for code in found])[side.names.in_memory]
        rows = BlockCheck(data.name, schema.kind, schema.dtype, data.names)(data.values, 0)
        return Sample(rows, np.ones(len(data)), np.arange(len(data)), None, codes)

    return Standards(sample(sides[0], SOURCE), sample(sides[1], TARGET))
