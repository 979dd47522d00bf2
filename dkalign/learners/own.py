"""The user's own scikit-learn estimator, as one more learner."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.errors import InputError
from dkalign.learners.coding import Coding
from dkalign.learners.trained import Trained
from dkalign.learners.training_set import Learnt, TrainingSet
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

_LEAST_PROBABILITY = 1e-4
_LEAD = 1e-4  # Probabilities in single precision still show it.


@record("own-learner")
class OwnModel:
    """Only one whose `estimator` is `Trained` can be saved: any other would need pickle."""

    estimator: Any
    coding: Coding
    units: ColumnMap | None = None

    @property
    def width(self) -> int:
        return self.coding.width

    def __call__(self, block: Block) -> Array:
        found = self.answers(block if self.units is None else self.units(block), _LEAST_PROBABILITY)
        return found if self.coding.has_classes else self.coding(found)

    def answers(self, block: Block, least: float = 1e-300) -> Array:
        """Outputs or class scores, for rows in the estimator's own units."""
        estimator, task = self.estimator, self.coding.task
        if is_wrapped := isinstance(estimator, Trained):
            estimator, block = estimator.wrapped, estimator.own_input(block)
        if not isinstance(task, Classification):
            return np.reshape(estimator.predict(block), (-1, self.width))
        seen = np.asarray(getattr(estimator, "classes_", task.classes))
        found = np.zeros((block.shape[0], len(seen)))
        if hasattr(estimator, "predict_proba"):
            found = np.log(np.asarray(estimator.predict_proba(block), float) + least)
        elif hasattr(estimator, "decision_function"):
            values = np.asarray(estimator.decision_function(block), float)
            values = np.c_[-values, values] if values.ndim == 1 else values
            found = values if values.shape == found.shape else found  # Not one for each pair.
        if is_wrapped or not found.any():  # It may have a threshold of its own, or only answers.
            chosen = np.asarray(estimator.predict(block))[:, None] == seen
            rivals = np.where(chosen, -np.inf, found).max(axis=1, keepdims=True)
            found = np.maximum(
                found, np.where(chosen, rivals + (_LEAD if found.any() else 1), -np.inf)
            )
        known = np.isin(seen, task.classes)
        scores = np.repeat(found.min(axis=1, keepdims=True), self.width, axis=1)
        scores[:, np.searchsorted(task.classes, seen[known])] = found[:, known]
        return scores - scores.mean(axis=1, keepdims=True)


def is_trained(estimator: Any) -> bool:
    from sklearn.frozen import FrozenEstimator

    return isinstance(estimator, FrozenEstimator | Trained)


def own(estimator: Any, units: ColumnMap | None, dataset: TrainingSet) -> Learnt:
    """Trained here, on the sample. One that is trained already gets rows in the user's `units`."""
    if is_trained(estimator):
        task, seen = dataset.coding.task, getattr(estimator, "classes_", None)
        if isinstance(task, Classification) and seen is not None and not {*seen} & {*task.classes}:
            raise InputError(
                f"The estimator knows the classes {np.asarray(seen).tolist()[:10]}, but the source "
                f"has {task.classes.tolist()[:10]}. Spell them alike."
            )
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
