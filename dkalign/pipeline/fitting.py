"""Fit a model: survey and normalise the domains, align them, train the head."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from dkalign.blocks.engine import meanwhile, single_threaded_blas
from dkalign.blocks.forecast import expecting
from dkalign.core.domains.index import DomainIndex
from dkalign.core.domains.maps import OwnMaps, Router
from dkalign.core.domains.moments import column_sums, zscores
from dkalign.core.geometry.scaling import Scaler
from dkalign.core.metrics import tuned
from dkalign.core.naming import column_name
from dkalign.core.problem import (
    Alignment,
    Domain,
    DomainWise,
    Head,
    Method,
    Planned,
    Problem,
    Standards,
)
from dkalign.core.samples import Sample
from dkalign.core.survey import Survey, Table, survey
from dkalign.core.tasks import Classification, Task
from dkalign.errors import InputError
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.linalg.scores import probabilities
from dkalign.maps.domains import after_maps, as_they_are, with_own_maps
from dkalign.pipeline.adapting import followed, with_states
from dkalign.pipeline.identity import id_of
from dkalign.pipeline.memory import Memory
from dkalign.pipeline.misses import with_misses
from dkalign.pipeline.model import Model, Schema, sides_of
from dkalign.pipeline.provenance import provenance_of
from dkalign.pipeline.recognition import with_footprints, with_sketch
from dkalign.pipeline.scales import in_scale
from dkalign.pipeline.seen import Seen

Trainer = Callable[[Problem, Alignment], Head | None]
_KEPT_ROWS = 5000
_OVERFLOW_MARGIN = 1e4


@dataclass(frozen=True)
class Recipe:
    """How to fit. `train` is None for an aligner alone; `keep_rows` is the user's consent to
    rows in a saved model, and may say how many.
    """

    method: Method
    train: Trainer | None
    normalize: str | None
    keep_rows: bool | int
    seed: int


def fit_model(
    recipe: Recipe,
    schema: Schema,
    domain_index: DomainIndex,
    sources: Sequence[Table],
    target: Table,
    task: Task | None,
    pairs: Standards | None = None,
) -> Model:
    tables, method = [*sources, target], recipe.method
    if isinstance(method, Planned):
        method.require_memory([table.rows for table in tables])
    labels = [f"{table.name} labels" for table in tables if table.labels is not None]
    with expecting(*labels, "survey", "moments", or_more=True):
        surveys = survey(tables, task, recipe.normalize == "l2", recipe.keep_rows or 0, recipe.seed)
    has_target = target.rows is not tables[0].rows
    if isinstance(method, DomainWise) and task is not None and not recipe.normalize:
        assert surveys[0].labelled is not None
        if method.takes_logs(task, surveys[0].labelled, surveys[-1].sample, recipe.seed):
            schema = replace(schema, counts=True)
            tables = [replace(e, rows=in_scale(schema, e.rows, e.codes)) for e in tables]
            surveys = [_in_scale(schema, each) for each in surveys]
            *sources, target = tables
            pairs = pairs and Standards(*(_sample_in_scale(schema, each) for each in pairs))
    scalers = [_scaler(*each, recipe.normalize) for each in zip(tables, surveys, strict=True)]
    if recipe.normalize == "source":  # Every domain takes the pooled source's z-scores.
        scalers = scalers[:1] * len(scalers)
    own_scalers, columns = None, None
    for table, found in zip(tables, surveys, strict=True):
        if table.codes is not None and recipe.normalize == "zscore" and found.columns is not None:
            sums = column_sums(table, found.columns.mean)
            own_scalers = zscores(sums, found.columns, table.rows).over(own_scalers)
            columns = sums if table is target else None
    normalise = Router(scalers, sides_of(domain_index, len(sources)), OwnMaps({}, own_scalers))
    first_rows = accumulate((len(table.rows) for table in sources), initial=0)
    *source_domains, target_domain = (
        _domain(table, found, scaler, normalise, first_row)
        for table, found, scaler, first_row in zip(
            tables, surveys, scalers, first_rows, strict=True
        )
    )
    if not has_target:  # The source stands in for a missing target.
        target_domain = replace(target_domain, first_row=0)
    if task is not None:
        _require_two_classes(task, source_domains)
    pairs = pairs and Standards(*map(normalise.sample, pairs))
    problem = Problem(
        tuple(source_domains),
        target_domain,
        task,
        recipe.seed,
        domain_index,
        pairs,
        schema.counts,
        schema.table,
    )

    # Between passes the work is small matrices, which BLAS threads slow down.
    with single_threaded_blas():
        alignment = method.align(problem)
        alignment = with_own_maps(alignment, problem, getattr(method, "reg", None))
        head = alignment.head or (recipe.train and _head(recipe.train, problem, alignment))
        capacity = min(_KEPT_ROWS, target.capacity)
        capacity = capacity if isinstance(recipe.keep_rows, bool) else recipe.keep_rows or capacity
        can_adapt = task is not None and alignment.facts.get("kernel") != "precomputed"
        model = Model(
            schema,
            domain_index,
            tuple(scalers[:-1]),
            scalers[-1],
            own_scalers,
            method,
            replace(alignment, head=None, fitted_sources=None),
            task,
            head,
            _memory(surveys, task, capacity, recipe, columns) if can_adapt and task else None,
            recipe.seed,
            has_target=has_target,
            provenance=provenance_of(tables if has_target else sources, surveys),
            id=id_of(
                method,
                recipe.normalize,
                task,
                domain_index,
                [(e.sample, e.labelled) for e in surveys],
            ),
        )
        uniform = Sample.pooled([each.sample for each in surveys[:-1]])
        labelled = Sample.pooled([each.labelled or each.sample for each in surveys[:-1]])
        model = with_sketch(replace(model, task=_tuned(model, labelled)), uniform)
        with meanwhile(
            partial(with_footprints, model, uniform, labelled, surveys[-1].sample)
        ) as traced:
            met = _with_targets(model, problem, target, surveys[-1]) if has_target else model
            footprints, correlations = traced().footprints | met.footprints, traced().correlations
        return with_misses(replace(met, footprints=footprints, correlations=correlations))


def _tuned(model: Model, labelled: Sample) -> Task | None:
    """The default has held-out scores to tune on. A linear model's own are nearly as honest."""
    task, head = model.task, model.head
    if isinstance(model.method, DomainWise):
        return model.method.task_of(model.alignment)
    if head is None or not isinstance(task, Classification) or task.metric == "accuracy":
        return task
    scores = model.scores.sample(model.normalise.sample(labelled)).rows
    return tuned(task, probabilities(scores, head.sharpness), labelled.y, labelled.weights)


def _with_targets(model: Model, problem: Problem, table: Table, found: Survey) -> Model:
    """Each gets a footprint, and from the default its decision."""
    method, hints = model.method, {}
    if isinstance(method, DomainWise):
        hints = dict(method.hints(model.alignment, problem))
    shares = np.ones(len(model.domain_index))
    states = followed(model, table, shares, 0, hints, found if table.codes is None else None)
    model = with_states(model, states)
    if not isinstance(method, DomainWise):
        return model
    target, fits = problem.target, {code: each.fit for code, each in states.items()}
    pooled = None if target.codes is None else target.sample
    alignment = method.joined(
        model.alignment, fits, target.rows, target.row_codes, shares, model.domain_index, pooled
    )
    return replace(model, alignment=replace(alignment, head=None))


def _in_scale(schema: Schema, found: Survey) -> Survey:
    sample = _sample_in_scale(schema, found.sample)
    labelled = found.labelled and _sample_in_scale(schema, found.labelled)
    return Survey(sample.column_moments().scaled(sample.weights.sum()), sample, labelled)


def _sample_in_scale(schema: Schema, sample: Sample) -> Sample:
    return replace(sample, rows=in_scale(schema, sample.rows, sample.codes))


def _scaler(table: Table, found: Survey, normalize: str | None) -> Scaler:
    if (columns := found.columns) is not None:
        _refuse_overflow(table, columns, np.float64 if normalize else table.rows.dtype)
        round_off = np.finfo(np.float64).eps * 64 * np.abs(columns.mean)
        if np.all(np.sqrt(columns.covariance) <= round_off):
            raise InputError(
                f"Every row of the {table.name} is the same, so it has no covariance to align. "
                "Check that the features were loaded."
            )
        if normalize in ("zscore", "source"):
            return Scaler.zscore(columns, table.rows.dtype, table.rows.kind == "sparse")
    return Scaler(unit=normalize == "l2")


def _domain(
    table: Table, found: Survey, scaler: Scaler, normalise: Router, first_row: int
) -> Domain:
    rows = table.rows
    if scaler.factor is not None and table.codes is not None:
        rows = rows.map_paired(normalise, table.codes)
    elif scaler.unit or scaler.factor is not None:
        rows = rows.map(scaler)
    return Domain(
        table.name,
        rows,
        table.labels,
        found.columns and scaler.scaled_columns(found.columns),
        normalise.sample(found.sample),
        found.labelled and normalise.sample(found.labelled),
        scaler,
        first_row,
        table.weights,
        table.codes,
        table.units,
    )


def _head(train: Trainer, problem: Problem, alignment: Alignment) -> Head | None:
    if alignment.own is None:
        return train(problem, alignment)
    sides = sides_of(problem.domain_index, len(problem.sources))
    features = Router([*alignment.sources, alignment.target], sides, alignment.own)

    def in_frame(domain: Domain) -> Domain:
        layout = {"tail": (alignment.target.width,), "kind": "dense", "dtype": problem.dtype}
        rows = domain.rows.map_paired(features, domain.row_codes, **layout)
        labelled = domain.labelled and features.sample(domain.labelled)
        return replace(domain, rows=rows.weighing(8 * alignment.target.width), labelled=labelled)

    *sources, target = map(in_frame, problem.domains)
    moved = replace(problem, sources=tuple(sources), target=target)
    return after_maps(alignment, train(moved, as_they_are(alignment)))


def _require_two_classes(task: Task, sources: Sequence[Domain]) -> None:
    labels = [d.labelled.labels for d in sources if d.labelled and d.labelled.labels is not None]
    if isinstance(task, Classification) and len(np.unique(np.concatenate(labels))) < 2:
        raise InputError("The weights leave 1 class only. A classifier needs at least 2.")


def _refuse_overflow(table: Table, columns: Moments, dtype: Any) -> None:
    too_large = ~(columns.scatter < np.finfo(dtype).max / _OVERFLOW_MARGIN)
    if too_large.any():
        raise InputError(
            f"In the {table.name}, {column_name(int(too_large.argmax()))} holds values so large "
            "that their squares overflow. Remove any that stand for missing data, or rescale the "
            "column."
        )


def _memory(
    surveys: Sequence[Survey], task: Task, capacity: int, recipe: Recipe, columns: GroupSums | None
) -> Memory:
    *sources, target = surveys
    share = max(capacity // len(sources), 1)
    kept = tuple(kept_labelled(s.labelled, task, share, recipe.seed) for s in sources if s.labelled)
    seen = Seen.of(Sample.pooled(kept).rows, target.sample.rows)
    pool = target.columns if recipe.normalize == "zscore" else None
    return Memory(kept, {}, {}, {}, capacity, bool(recipe.keep_rows), pool, columns, seen)


def kept_labelled(sample: Sample, task: Task, capacity: int, seed: int) -> Sample:
    assert sample.labels is not None
    return sample.stratified(task.strata(sample.labels), capacity, seed)
