"""The user's own scikit-learn estimator, as one more learner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.errors import InputError
from dkalign.learners.training_set import Coding, Learnt, TrainingSet
from dkalign.linalg.arrays import Array, Block

_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class OwnModel:
    """Not a record: a foreign estimator cannot be stored without pickle."""

    estimator: Any
    coding: Coding
    units: ColumnMap | None = None

    @property
    def width(self) -> int:
        return self.coding.width

    def __call__(self, block: Block) -> Array:
        estimator, task = self.estimator, self.coding.task
        block = block if self.units is None else self.units(block)
        if not isinstance(task, Classification):
            return self.coding(np.reshape(estimator.predict(block), (-1, self.width)))
        seen = getattr(estimator, "classes_", task.classes)
        if hasattr(estimator, "predict_proba"):
            found = np.log(estimator.predict_proba(block) + _LEAST_PROBABILITY)
        elif hasattr(estimator, "decision_function"):
            found = estimator.decision_function(block)
            found = np.c_[-found, found] if found.ndim == 1 else found
        else:
            found = 1.0 * (estimator.predict(block)[:, None] == seen)
        scores = np.repeat(found.min(axis=1, keepdims=True), self.width, axis=1)
        scores[:, np.searchsorted(task.classes, seen)] = found
        return scores - scores.mean(axis=1, keepdims=True)


def is_trained(estimator: Any) -> bool:
    from sklearn.frozen import FrozenEstimator

    return isinstance(estimator, FrozenEstimator)


def own(estimator: Any, units: ColumnMap | None, dataset: TrainingSet) -> Learnt:
    """Trained here, on the sample. One that is trained already gets rows in the user's `units`."""
    if is_trained(estimator):
        model = OwnModel(estimator, dataset.coding, units)
        return Learnt(model, model(dataset.validation.rows))
    fit = partial(_fitted, estimator, dataset.coding)
    model = fit(dataset.sample)
    try:
        return Learnt(model, dataset.cross_fitted(fit))
    except ValueError as error:
        raise InputError(
            f"{type(estimator).__name__} cannot be fitted on three quarters of the source, which "
            f"its held-out score needs: {error} Pass more rows, or name an aligner such as KOT()."
        ) from error


def _fitted(estimator: Any, coding: Coding, sample: Sample) -> OwnModel:
    weights = coding.weights(sample)
    return OwnModel(fit_estimator(estimator, coding.task, sample, weights / weights.mean()), coding)


def fit_estimator(estimator: Any, task: Any, sample: Sample, weights: Array) -> Any:
    """A fitted copy. One that takes no weights is shown rows drawn in proportion to them."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    extra, chosen = {}, np.arange(len(sample))
    if not np.allclose(weights, weights[0], rtol=0.01, atol=0):
        if has_fit_parameter(estimator, "sample_weight"):
            extra["sample_weight"] = weights
        else:
            chosen = np.searchsorted(np.cumsum(weights / weights.mean()), chosen + 0.5)
    sample = sample[chosen]
    y = task.classes[sample.y] if isinstance(task, Classification) else task.predictions(sample.y)
    fitted = clone(estimator)
    fitted.fit(sample.rows, y, **extra)
    return fitted
