"""Fit and score the folds: one to a worker if the rows are few, else each on the whole cluster."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from dkalign.blocks.engine import Graph, active_client, add_task, share, unique_name
from dkalign.blocks.forecast import expecting
from dkalign.blocks.passes import Stage, run_stage
from dkalign.blocks.plan import Plan
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.row_names import paired_rows
from dkalign.diagnostics.baseline import unadapted
from dkalign.errors import InputError, StorageError
from dkalign.formats.column_names import listed
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.jobs.crossval.scores import accuracies, errors
from dkalign.linalg.arrays import Array
from dkalign.warned import collecting_warnings

_UNADAPTED = {"score": "unadapted", "error": "unadapted_error"}
_PASSES_OF_A_FOLD = 14  # Roughly, with its unadapted model. It only serves to tell the time left.
_SERIAL_BYTES = 2**24  # A fit of no more than this gains little from further workers.


@dataclass(frozen=True)
class Fold:
    """The codes of the domains that are `left_out`."""

    title: str
    left_out: Array


@dataclass(frozen=True)
class Outcome:
    """Figures of a fold's domains, in their order, and what its fit warned of."""

    domains: list[dict[str, Any]]
    warnings: list[str]


def dealt(codes: Array, sizes: Array, most: int) -> list[Fold]:
    """At most so many folds of these domains, dealt out by size. No label has a say in it."""
    if len(codes) > most:
        codes = codes[np.argsort(-sizes[codes], kind="stable")]
    groups = [np.sort(codes[at::most]) for at in range(min(most, len(codes)))]
    return [
        Fold(f"starting fold {number} of {len(groups)}", group)
        for number, group in enumerate(groups, 1)
    ]


def outcomes(model: Any, cohort: Cohort, folds: Sequence[Fold]) -> list[Outcome]:
    plan, found = Plan.current(), dict[int, Outcome | None]()
    busy = cohort.size <= _SERIAL_BYTES or plan.threads <= 2 * len(folds)
    if active_client() and not cohort.data.is_lazy and cohort.fits_one_task(plan) and busy:
        found |= enumerate(_one_to_a_worker(model, cohort, folds))
    waiting = [at for at in range(len(folds)) if not found.get(at)]
    for done, at in enumerate(waiting, 1):
        with expecting(*["of a later fold"] * _PASSES_OF_A_FOLD * (len(waiting) - done)):
            found[at] = _outcome(model, cohort, folds[at])
    return [outcome for _, outcome in sorted(found.items()) if outcome]


def about(cohort: Cohort, left_out: Array, message: object) -> str:
    return f"With {listed(str(cohort.names[code]) for code in left_out)} left out: {message}"


def _one_to_a_worker(model: Any, cohort: Cohort, folds: Sequence[Fold]) -> list[Outcome | None]:
    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        shared, name = share(graph, (model, cohort, folds)), unique_name("fold")
        keys = [add_task(graph, (name, at), _attempt, shared, at).key for at in range(len(folds))]
        return graph, keys, keys

    with expecting("fitting the folds"):
        return run_stage(Stage("fitting the folds", len(folds), (), writes=True), build)


def _attempt(shared: tuple[Any, Cohort, Sequence[Fold]], at: int) -> Outcome | None:
    """What is refused here, perhaps for want of this worker's memory, is tried on the cluster."""
    model, cohort, folds = shared
    try:
        return _outcome(model, cohort, folds[at])
    except InputError:
        return None


def _outcome(model: Any, cohort: Cohort, fold: Fold) -> Outcome:
    run_stage(Stage(fold.title, 0, (), writes=True), lambda: ({}, [], []))  # Tells of progress.
    out = np.zeros(len(cohort.names), bool)
    out[fold.left_out] = True
    source = cohort.only(~out, unlabelled=cohort.data.samples is not None)  # Standards need none.
    target = cohort.only(out, unlabelled=True)
    try:
        with collecting_warnings() as warned:
            rows = replace(target.named("target"), labels=None, weights=None)
            fitted = _fitted(model, source, rows)
            predicted = fitted.predict(rows.X, sample_domain=rows.sample_domain)
            figures = _scores(fitted, predicted, target)
            with collecting_warnings():  # It has no target, and would only repeat the others.
                if (plain := _unadapted(fitted, source)) is not None:
                    theirs = _scores(plain, plain.predict(rows.X, adapt=False), target)
                    figures |= {_UNADAPTED[key]: values for key, values in theirs.items()}
    except StorageError:
        raise
    except InputError as error:
        raise InputError(about(cohort, fold.left_out, error)) from error
    verdicts = getattr(fitted, "verdict_", {}).get("domains", {})
    chosen = {str(name): verdict["chosen"] for name, verdict in verdicts.items()}
    domains = [
        {key: float(values[code]) for key, values in figures.items()}
        | {"chosen": chosen.get(str(cohort.names[code]))}
        for code in fold.left_out
    ]
    return Outcome(domains, list(dict.fromkeys(warned)))


def _fitted(model: Any, source: Cohort, target: Dataset) -> Any:
    pairs, rows = None, source.named("source")
    if rows.samples is not None and target.samples is not None:
        pairs = paired_rows([rows.samples, target.samples], ("the source", "the target"), "pairs")
    return Domains(rows, target, source.encoding, pairs).fit(clone(model))


def _unadapted(fitted: Any, source: Cohort) -> Any:
    """The default's learners on all of the pooled source. They cannot take objects."""
    state, is_default = fitted.state_, hasattr(fitted, "verdict_")
    if state.schema.kind == "object":
        return None
    if is_default and state.own_scalers is None and state.alignment.statistics.source.moves is None:
        plain = copy(fitted)  # No source was moved, so the fit has trained just those.
        plain.state_ = unadapted(state)
        return plain
    changes = {"shift": None} if is_default else {"aligner": "auto", "estimator": None}
    if source.data.samples is not None:
        source = source.only(np.ones(len(source.names), bool), unlabelled=False)
    pooled = Domains(replace(source.data, sample_domain=None), None, source.encoding)
    return pooled.fit(clone(fitted).set_params(**changes))


def _scores(model: Any, predicted: Any, target: Cohort) -> dict[str, Array]:
    if is_classifier(model):
        return accuracies(target, predicted, model.classes_)
    return errors(target, predicted)
