"""Score the predictions for left-out domains, each domain by itself."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dkalign.errors import warn
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.linalg.arrays import Array

_ROUND_OFF = 1e-12  # Of the labels' size. With less spread than that, they are all the same.


def accuracies(target: Cohort, predicted: Any, classes: Array) -> dict[str, Array]:
    """By domain; NaN for one that has no labelled rows in the `target`."""
    rows, right, unseen = target.summed("scoring", partial(_class_terms, classes), predicted).T
    if unseen.any():
        warn(f"{unseen.sum():,.0f} rows are of a class that the source lacks, and count as wrong.")
    return {"score": _ratio(right, rows)}


def errors(target: Cohort, predicted: Any) -> dict[str, Array]:
    """R² and the mean absolute error, averaged over the outputs. Equal labels have no R²."""
    rows, sums, squared, absolute = target.summed("scoring", _error_terms, predicted).swapaxes(0, 1)
    means = _ratio(sums, rows)
    scatter = target.summed("labels", partial(_deviations, means), target.data.sample_domain)
    scatter[~(scatter > rows * (_ROUND_OFF * means) ** 2)] = 0
    explained = 1 - _ratio(squared, scatter)
    return {
        "score": _ratio(np.nansum(explained, axis=1), np.count_nonzero(scatter, axis=1)),
        "error": _ratio(absolute, rows).mean(axis=1),
    }


def _class_terms(classes: Array, y: Array, predicted: Array) -> Array:
    y, known = y.reshape(len(y)).astype(object), set(classes.tolist())
    return np.c_[np.ones(len(y)), y == predicted.astype(object), [each not in known for each in y]]


def _error_terms(y: Array, predicted: Array) -> Array:
    y = _outputs(y)
    misses = _outputs(predicted) - y
    return np.stack([np.ones_like(y), y, misses**2, np.abs(misses)], axis=1)


def _deviations(means: Array, y: Array, codes: Array) -> Array:
    return (_outputs(y) - means[codes]) ** 2


def _outputs(values: Array) -> Array:
    return (values if values.ndim == 2 else values[:, None]).astype(np.float64)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)
