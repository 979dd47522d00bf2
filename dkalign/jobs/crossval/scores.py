"""Score the predictions for left-out domains, each domain by itself."""

from __future__ import annotations

from typing import Any

from dkalign.diagnostics.scoring.tally import Tally, columns
from dkalign.errors import warn
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.linalg.arrays import Array


def accuracies(target: Cohort, predicted: Any, classes: Array) -> dict[str, Array]:
    """By domain; NaN for one that has no labelled rows in the `target`."""
    tally, known = target.tallied(_of_classes, predicted), set(classes.tolist())
    if unseen := sum(n for (_, label, _), n in tally.confusion.items() if label not in known):
        warn(f"{unseen:,} rows are of a class that the source lacks, and count as wrong.")
    return {"score": tally.score[:, 0]}


def errors(target: Cohort, predicted: Any) -> dict[str, Array]:
    """R² and the mean absolute error, averaged over the outputs. Equal labels have no R²."""
    tally = target.tallied(_of_quantities, predicted)
    return {"score": tally.score[:, 0], "error": tally.average("absolute error")[:, 0]}


def _of_classes(y: Array, predicted: Array, *groups: Any) -> Tally:
    return Tally.of_classes(y.reshape(len(y)), predicted[:, None], *groups)


def _of_quantities(y: Array, predicted: Array, *groups: Any) -> Tally:
    return Tally.of_quantities(columns(y), columns(predicted)[..., None], *groups)
