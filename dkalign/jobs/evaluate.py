"""Score a saved model against true labels, beside the model of the source alone."""

from __future__ import annotations

from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import as_rows, constant
from dkalign.core.tasks import Classification
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.files.contents import column_of
from dkalign.data.files.datasets import Batch
from dkalign.data.files.inputs import open_like
from dkalign.data.files.label_files import read_answers
from dkalign.data.matrices import checked_rows
from dkalign.data.names import read_names
from dkalign.data.outputs.predictions import check_predicts
from dkalign.diagnostics.baseline import unadapted
from dkalign.diagnostics.scoring.bias import TrainedRows, suggestion_warnings
from dkalign.diagnostics.scoring.classes import class_scores, class_tables, new_classes
from dkalign.diagnostics.scoring.groups import (
    INTERVAL_LEVEL,
    group_scores,
    group_sums,
    interval_scores,
)
from dkalign.diagnostics.scoring.intervals import LEVEL, Comparison, Estimate
from dkalign.diagnostics.scoring.quantities import quantity_scores
from dkalign.diagnostics.scoring.sums import class_sums, quantity_sums
from dkalign.errors import InputError, warn
from dkalign.formats.column_names import listed, name_key
from dkalign.formats.options import InputOptions
from dkalign.jobs.on_input import read_for, read_to_label
from dkalign.pipeline.scales import in_scale
from dkalign.storage.row_sources import RowData, selected
from dkalign.store.saving import load


def evaluate(
    model: str,
    input: str,
    label: str | None = None,
    labels: str | None = None,
    by: str | None = None,
    adapt: bool | None = None,
    **options: Any,
) -> dict[str, Any]:
    reading, fitted, marked = InputOptions(**options), load(model), False
    check_predicts(fitted, False)
    with Scratch(reading.scratch) as scratch, ExitStack() as stack:
        if labels:
            batch, target, gaps = stack.enter_context(read_to_label(fitted, input, reading))
            groups = _groups(fitted, input, reading, batch, by, scratch)
            answers = read_answers(labels, target, scratch, reading, label)
            batch, marked = replace(batch, labels=answers.spread(batch.X)), answers.suggested
            # Answers that were drawn from the unlabelled rows say nothing of the others.
            if gaps is not None and gaps[answers.positions].all():
                are_domains, batch = groups is batch.sample_domain, batch.select(gaps)
                groups = (
                    batch.sample_domain if are_domains or groups is None else selected(groups, gaps)
                )
        else:
            batch = stack.enter_context(
                read_for(fitted, input, reading, True if label is None else label)
            )
            if not len(batch):
                raise InputError(f"{input} has no rows of data.")
            if batch.labels is None:
                raise InputError(
                    f"{input} has no column {repr(label) if label else 'of labels'}. Name the true "
                    "labels with --label, or give a file of them with --labels."
                )
            groups = _groups(fitted, input, reading, batch, by, scratch)
        fitted, batch, _ = fitted._meeting(batch, adapt)
        scores = scores_of(fitted, batch, groups, marked, input)
    if "groups" in scores:
        scores["by"] = by or encoding_of(fitted).columns.by
    for message in scores["warnings"]:
        warn(message)
    return scores


def _groups(
    model: Any, input: str, options: InputOptions, batch: Batch, by: str | None, scratch: Scratch
) -> RowData | None:
    columns, domains = encoding_of(model).columns, batch.sample_domain
    if by is None or (name_key(by) == name_key(columns.by or "") and domains is not None):
        return domains
    layer = options.layer or columns.file_options("target").get("layer")
    return column_of(open_like(input, columns, options, scratch), by, layer)


def scores_of(
    model: Any, batch: Batch, groups: RowData | None, marked: bool, name: str
) -> dict[str, Any]:
    """Plain JSON values, which docs/trust.md describes. `marked` labels are of suggested rows."""
    state, baseline = model.state_, copy(model)
    baseline.state_ = unadapted(state)
    task, compared, trained = state.task, baseline.state_ is not None, TrainedRows.of(state)
    classes = task.classes if isinstance(task, Classification) else None
    given = as_rows(batch.labels)
    if np.prod(given.tail) != getattr(task, "n_outputs", 1):
        raise InputError(
            f"{name} has labels of shape {given.shape}, which the model does not give."
        )
    respond = "predict" if classes is None else "predict_proba"
    ours = theirs = as_rows(getattr(model, respond)(batch))
    if compared:  # It has one map for all rows, whatever their domains.
        theirs = as_rows(getattr(baseline, respond)(batch.X, domain="target"))
    names = None if groups is None else read_names(groups, "by", len(batch))
    beside = [constant(len(batch), 0) if names is None else as_rows(names.positions)]
    if classes is None and state.memory is not None:
        beside.append(as_rows(model.predict_interval(batch, INTERVAL_LEVEL)))
    summed = quantity_sums if classes is None else partial(class_sums, task)
    sums, repeats, by_group = run(
        "scoring",
        Reduction(summed, add, ours, theirs, given),
        Reduction(
            trained.count, add, in_scale(state.schema, checked_rows(batch, state.schema)), given
        ),
        Reduction(partial(group_sums, task), add, ours, theirs, given, *beside),
    )
    if not sums.count:
        raise InputError(f"No row of {name} has a label. Fill some in, or pass --labels.")
    notes = trained.warnings(repeats, sums.count)
    if not repeats[0]:
        notes += suggestion_warnings(model, batch, sums.sample["position"], marked)
    sums = replace(sums, at_random=not notes)
    if not compared:
        notes.append(
            "The model knows too little of its source, so there is no unadapted model to compare."
        )
    if classes is not None and (new := new_classes(sums, classes)):
        notes.append(
            f"The model has no class {listed(map(str, new))}. Such rows count as mistakes."
        )
    found = quantity_scores(sums) if classes is None else class_scores(sums, task)
    scores: dict[str, Any] = {"rows": sums.rows, "labelled_rows": sums.count, "level": LEVEL}
    scores["used_unlabelled"] = sums.pool > sums.count
    scores |= {key: each and _plain(each, compared) for key, each in found.items()}
    scores |= interval_scores(by_group) if classes is None else class_tables(sums, classes)
    verdict = getattr(model, "verdict_", {})
    if names is not None:
        figures = group_scores(by_group, "mae" if classes is None else "accuracy", compared)
        verdicts = verdict.get("domains", {}) if groups is batch.sample_domain else {}
        scores["groups"] = [
            {"name": key, **each, "expected_range": _expected(verdicts.get(key, {}))}
            for key, each in zip(names.distinct, figures, strict=True)
        ]
    scores |= {"has_unadapted": compared, "expected_range": _expected(verdict)}
    return scores | {"warnings": notes}


def _expected(verdict: dict[str, Any]) -> list[float] | None:
    ends = np.array(verdict.get("expected_range", np.nan), float)
    return ends.tolist() if np.isfinite(ends).all() else None


def _plain(comparison: Comparison, compared: bool) -> dict[str, Any]:
    def plain(estimate: Estimate) -> dict[str, Any]:
        value, low, high = map(float, estimate)
        return {"value": value, "interval": None if np.isnan(low) else [low, high]}

    others = {"unadapted": comparison.unadapted, "difference": comparison.difference}
    return plain(comparison.model) | {k: plain(v) if compared else None for k, v in others.items()}
