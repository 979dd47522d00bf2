"""Fit a model: survey and normalise the domains, align them, train the head."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from dkalign.alignment.core.model import Memory, Model, Schema
from dkalign.alignment.core.problem import Alignment, Domain, Head, Method, Planned, Problem
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import Survey, Table, survey
from dkalign.alignment.core.tasks import Classification, Task
from dkalign.alignment.features.scaling import Scaler
from dkalign.blocks.engine import single_threaded_blas
from dkalign.blocks.forecast import expecting
from dkalign.errors import InputError
from dkalign.linalg.moments import Moments

Trainer = Callable[[Problem, Alignment], Head | None]
_KEPT_ROWS = 5000
_OVERFLOW_MARGIN = 1e4


@dataclass(frozen=True)
class Recipe:
    """How to fit. `train` is None for an aligner alone; `keep_rows` is None for the default."""

    method: Method
    train: Trainer | None
    normalize: str | None
    keep_rows: int | None
    seed: int


def fit_model(
    recipe: Recipe, schema: Schema, sources: dict[int, Table], target: Table, task: Task | None
) -> Model:
    tables = [*sources.values(), target]
    if isinstance(recipe.method, Planned):
        recipe.method.require_memory([table.rows for table in tables])
    labels = [f"{table.name} labels" for table in tables if table.labels is not None]
    with expecting(*labels, "survey", "moments", or_more=True):
        surveys = survey(tables, task, recipe.normalize == "l2", recipe.keep_rows or 0, recipe.seed)
    first_rows = accumulate((len(table.rows) for table in sources.values()), initial=0)
    *source_domains, target_domain = (
        _domain(table, found, recipe.normalize, first_row)
        for table, found, first_row in zip(tables, surveys, first_rows, strict=True)
    )
    if target.rows is tables[0].rows:  # The source stands in for a missing target.
        target_domain = replace(target_domain, first_row=0)
    if task is not None:
        _require_two_classes(task, source_domains)
    problem = Problem(tuple(source_domains), target_domain, task, recipe.seed)
    # Between passes the work is small matrices, which BLAS threads slow down.
    with single_threaded_blas():
        alignment = recipe.method.align(problem)
    head = alignment.head or (recipe.train(problem, alignment) if recipe.train else None)
    capacity = min(_KEPT_ROWS, target.capacity) if recipe.keep_rows is None else recipe.keep_rows
    return Model(
        schema,
        tuple(sources),
        tuple(domain.scaler for domain in source_domains),
        target_domain.scaler,
        recipe.method,
        replace(alignment, head=None, fitted_sources=None),
        task,
        head,
        _memory(surveys, task, capacity, recipe) if capacity and task else None,
        recipe.seed,
        tuple(map(len, source_domains)),
        len(target_domain),
    )


def _domain(table: Table, found: Survey, normalize: str | None, first_row: int) -> Domain:
    scaler, columns = Scaler(unit=normalize == "l2"), found.columns
    if columns is not None:
        _refuse_overflow(table, columns, np.float64 if normalize else table.rows.dtype)
        round_off = np.finfo(np.float64).eps * 64 * np.abs(columns.mean)
        if np.all(np.sqrt(columns.covariance) <= round_off):
            raise InputError(
                f"Every row of the {table.name} is the same, so it has no covariance to align. "
                "Check that the features were loaded."
            )
        if normalize == "zscore":
            scaler = Scaler.zscore(columns, table.rows.dtype, table.rows.kind == "sparse")
            columns = scaler.scaled_columns(columns)
    return Domain(
        table.name,
        table.rows.map(scaler) if normalize else table.rows,
        table.labels,
        columns,
        found.sample.mapped(scaler),
        found.labelled and found.labelled.mapped(scaler),
        scaler,
        first_row,
        table.weights,
    )


def _require_two_classes(task: Task, sources: Sequence[Domain]) -> None:
    labels = [d.labelled.labels for d in sources if d.labelled and d.labelled.labels is not None]
    if isinstance(task, Classification) and len(np.unique(np.concatenate(labels))) < 2:
        raise InputError("The weights leave 1 class only. A classifier needs at least 2.")


def _refuse_overflow(table: Table, columns: Moments, dtype: Any) -> None:
    too_large = ~(columns.scatter < np.finfo(dtype).max / _OVERFLOW_MARGIN)
    if too_large.any():
        raise InputError(
            f"Column {too_large.argmax()} of the {table.name} holds values so large that their "
            "squares overflow. Remove any that stand for missing data, or rescale the column."
        )


def _memory(surveys: Sequence[Survey], task: Task, capacity: int, recipe: Recipe) -> Memory:
    *sources, target = surveys
    share = max(capacity // len(sources), 1)
    return Memory(
        tuple(kept_labelled(s.labelled, task, share, recipe.seed) for s in sources if s.labelled),
        target.sample.thinned(capacity, recipe.seed, "reservoir"),
        target.labelled and kept_labelled(target.labelled, task, capacity, recipe.seed),
        target.columns if recipe.normalize == "zscore" else None,
        capacity,
    )


def kept_labelled(sample: Sample, task: Task, capacity: int, seed: int) -> Sample:
    assert sample.labels is not None
    return sample.stratified(task.strata(sample.labels), capacity, seed)
