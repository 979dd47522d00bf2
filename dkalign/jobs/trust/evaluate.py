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

from dkalign.alignment.core.tasks import Classification
from dkalign.alignment.trust.baseline import unadapted
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import as_rows
from dkalign.errors import InputError, warn
from dkalign.io.formats.column_names import listed
from dkalign.io.label_files import read_answers
from dkalign.io.models.saving import load
from dkalign.io.predictions import check_predicts
from dkalign.io.storage.row_sources import RowData
from dkalign.jobs.on_input import OnInput
from dkalign.jobs.trust.scoring.bias import TrainedRows, suggestion_warnings
from dkalign.jobs.trust.scoring.classes import class_scores, class_tables, new_classes
from dkalign.jobs.trust.scoring.intervals import LEVEL, Comparison, Estimate
from dkalign.jobs.trust.scoring.quantities import quantity_scores
from dkalign.jobs.trust.scoring.sums import class_sums, quantity_sums
from dkalign.jobs.trust.scoring.table import scores_text


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(OnInput):
    """The arguments of `dkalign evaluate`. Nothing is written but temporary data."""

    label: str | None = None
    labels: str | None = None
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
        with self._labelled(model) as (rows, labels, marked):
            scores = scores_of(model, rows, labels, marked, self.input)
        for message in scores["warnings"]:
            warn(message)
        return {"scores": scores, "message": scores_text(scores)}

    @contextmanager
    def _labelled(self, model: Any) -> Iterator[tuple[RowData, RowData, bool]]:
        label: Any = True if self.label is None else self.label
        with self._read(model, None if self.labels else label) as batch:
            if not len(batch):
                raise InputError(f"{self.input} has no rows of data.")
            if self.labels:
                with Scratch(self.scratch) as scratch:
                    target = self._to_label(model, batch)
                    answers = read_answers(self.labels, target, scratch, self, self.label)
                yield batch.X, answers.spread(batch.X), answers.suggested
            elif batch.labels is None:
                which = repr(self.label) if self.label else "of labels"
                raise InputError(
                    f"{self.input} has no column {which}. Name the true labels with --label, or "
                    "give a file of them with --labels."
                )
            else:
                yield batch.X, batch.labels, False


def scores_of(
    model: Any, rows: RowData, labels: RowData, marked: bool, name: str
) -> dict[str, Any]:
    """Plain JSON values, which docs/trust.md describes. `marked` labels are of suggested rows."""
    state, baseline = model.state_, copy(model)
    baseline.state_ = unadapted(state)
    task, compared, trained = state.task, baseline.state_ is not None, TrainedRows.of(state)
    classes = task.classes if isinstance(task, Classification) else None
    if np.prod(labels.shape[1:]) != getattr(task, "n_outputs", 1):
        raise InputError(
            f"{name} has labels of shape {labels.shape}, which the model does not give."
        )
    respond = "predict" if classes is None else "predict_proba"
    results = [
        getattr(m, respond)(rows, domain="target") for m in [model, baseline][: 1 + compared]
    ]
    summed = quantity_sums if classes is None else partial(class_sums, classes)
    given, ours, theirs = as_rows(labels), as_rows(results[0]), as_rows(results[-1])
    sums, repeats = run(
        "scoring",
        Reduction(summed, add, ours, theirs, given),
        Reduction(trained.count, add, as_rows(rows), given),
    )
    if not sums.count:
        raise InputError(f"No row of {name} has a label. Fill some in, or pass --labels.")
    notes = trained.warnings(repeats, sums.count)
    if not repeats[0]:
        notes += suggestion_warnings(model, rows, sums.sample["position"], marked)
    sums = replace(sums, at_random=not notes)
    if not compared:
        notes.append("The model keeps no source rows, so there is no unadapted model to compare.")
    if classes is not None and (new := new_classes(sums, classes)):
        notes.append(
            f"The model has no class {listed(map(str, new))}. Such rows count as mistakes."
        )
    found = quantity_scores(sums) if classes is None else class_scores(sums, task)
    scores: dict[str, Any] = {"rows": sums.rows, "labelled_rows": sums.count, "level": LEVEL}
    scores["used_unlabelled"] = sums.pool > sums.count
    scores |= {key: each and _plain(each, compared) for key, each in found.items()}
    scores |= {} if classes is None else class_tables(sums, classes)
    expected = model.summary().get("verdict", {}).get("expected_range")
    return scores | {"has_unadapted": compared, "expected_range": expected, "warnings": notes}


def _plain(comparison: Comparison, compared: bool) -> dict[str, Any]:
    def plain(estimate: Estimate) -> dict[str, Any]:
        value, low, high = map(float, estimate)
        return {"value": value, "interval": None if np.isnan(low) else [low, high]}

    others = {"unadapted": comparison.unadapted, "difference": comparison.difference}
    return plain(comparison.model) | {k: plain(v) if compared else None for k, v in others.items()}
