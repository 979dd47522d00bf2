"""Score a saved model against true labels, beside the model of the source alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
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
from dkalign.diagnostics.scoring.table import scores_text
from dkalign.errors import InputError, warn
from dkalign.formats.column_names import listed, name_key
from dkalign.jobs.on_input import OnInput
from dkalign.pipeline.scales import in_scale
from dkalign.storage.row_sources import RowData, selected
from dkalign.store.saving import load


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(OnInput):
    """The arguments of `dkalign evaluate`. Nothing is written but temporary data."""

    label: str | None = None
    labels: str | None = None
    by: str | None = None
    adapt: bool | None = None
    output: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        # A cluster's temporary data lies beside the output, where every worker can reach it.
        place = f"{self.scratch}/scores" if self.scratch else f"{self.model.rstrip('/')}.scores"
        object.__setattr__(self, "output", place)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model)
        check_predicts(model, False)
        with Scratch(self.scratch) as scratch, self._labelled(model, scratch) as found:
            batch, groups, marked = found
            model, batch, _ = model._meeting(batch, self.adapt)
            scores = scores_of(model, batch, groups, marked, self.input)
        if "groups" in scores:
            scores["by"] = self.by or encoding_of(model).columns.by
        for message in scores["warnings"]:
            warn(message)
        return {"scores": scores, "message": scores_text(scores)}

    @contextmanager
    def _labelled(
        self, model: Any, scratch: Scratch
    ) -> Iterator[tuple[Batch, RowData | None, bool]]:
        """The rows to score, their groups, and whether their labels are marked as suggested."""
        if not self.labels:
            with self._read(model, True if self.label is None else self.label) as batch:
                if not len(batch):
                    raise InputError(f"{self.input} has no rows of data.")
                if batch.labels is None:
                    which = repr(self.label) if self.label else "of labels"
                    raise InputError(
                        f"{self.input} has no column {which}. Name the true labels with --label, "
                        "or give a file of them with --labels."
                    )
                yield batch, self._groups(model, batch, scratch), False
            return
        with self._read_to_label(model) as (batch, gaps):
            target, groups = self._to_label(model, batch), self._groups(model, batch, scratch)
            answers = read_answers(self.labels, target, scratch, self, self.label)
            batch = replace(batch, labels=answers.spread(batch.X))
            # Answers that were drawn from the unlabelled rows say nothing of the others.
            if gaps is not None and gaps[answers.positions].all():
                are_domains, batch = groups is batch.sample_domain, batch.select(gaps)
                groups = (
                    batch.sample_domain if are_domains or groups is None else selected(groups, gaps)
                )
            yield batch, groups, answers.suggested

    def _groups(self, model: Any, batch: Batch, scratch: Scratch) -> RowData | None:
        columns = encoding_of(model).columns
        is_domain = self.by is None or name_key(self.by) == name_key(columns.by or "")
        if self.by is None or (is_domain and batch.sample_domain is not None):
            return batch.sample_domain
        layer = self.layer or columns.file_options("target").get("layer")
        return column_of(open_like(self.input, columns, self, scratch), self.by, layer)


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
    summed = quantity_sums if classes is None else partial(class_sums, classes)
    sums, repeats, by_group = run(
        "scoring",
        Reduction(summed, add, ours, theirs, given),
        Reduction(
            trained.count, add, in_scale(state.schema, checked_rows(batch, state.schema)), given
        ),
        Reduction(partial(group_sums, classes), add, ours, theirs, given, *beside),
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
