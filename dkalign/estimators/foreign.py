"""Train and apply a scikit-learn estimator of the user's on the aligned features."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from dkalign.blocks.passes import collect
from dkalign.blocks.plan import Plan
from dkalign.core.problem import Alignment, Problem
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Task
from dkalign.errors import InputError
from dkalign.estimators.applying import Finish
from dkalign.learners.heads import source_features
from dkalign.learners.own import fit_estimator
from dkalign.linalg.arrays import Array


class ForeignTrainer:
    """Gathers the features in this process, if they fit, and leaves the result in `fitted`."""

    def __init__(self, estimator: Any) -> None:
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")) or isinstance(
            estimator, type
        ):
            raise InputError(
                f"estimator must be a scikit-learn estimator such as SVC(), not {estimator!r}."
            )
        self.fitted = clone(estimator)

    def __call__(self, problem: Problem, alignment: Alignment) -> None:
        count, width = sum(map(len, problem.sources)), alignment.target.width
        Plan.current().require_client(
            2 * count * width * problem.dtype.itemsize,
            f"{type(self.fitted).__name__} takes all {count:,} x {width:,} features at once, which",
            "Use the built-in model (estimator=None), which trains on the workers",
        )
        features = [
            collect("source features", rows) for rows in source_features(problem, alignment)
        ]
        labels = [collect("source labels", d.labels) for d in problem.sources if d.labels]
        weights = [
            np.ones(len(d)) if d.weights is None else collect("source weights", d.weights)
            for d in problem.sources
        ]
        if (extra := problem.target.labelled) is not None:
            features.append(alignment.target(extra.rows).astype(problem.dtype))
            labels.append(extra.y)
            weights.append(np.full(len(extra), np.concatenate(weights).mean()))
        rows, y, weight = map(np.concatenate, (features, labels, weights))
        sample = Sample(rows, weight, np.arange(len(y)), y)
        self.fitted = fit_estimator(self.fitted, problem.task, sample, weight)


def foreign_finish(
    estimator: Any, response: str, width: int, dtype: Any, task: Task | None
) -> Finish:
    example = np.zeros((1, width), dtype)
    respond, seen = getattr(estimator, response), getattr(estimator, "classes_", None)
    if seen is not None and response == "predict":
        dtype = seen.dtype
    elif seen is not None and isinstance(task, Classification) and len(seen) < len(task.classes):
        absent = 0 if response == "predict_proba" else -np.inf
        respond = partial(_for_all_classes, respond, np.isin(task.classes, seen), absent)
    empty = np.empty((0, *respond(example).shape[1:]), dtype)
    return Finish(partial(_respond, respond, empty), empty.shape[1:], dtype)


def _for_all_classes(respond: Any, seen: Array, absent: float, features: Array) -> Array:
    """An estimator that takes no weights is shown no row of a class that weighs 0."""
    found = respond(features)
    scores = np.full((len(found), len(seen)), absent, float)
    scores[:, seen] = np.c_[-found, found] if found.ndim == 1 else found
    return scores


def _respond(respond: Any, empty: Array, features: Array) -> Array:
    return np.asarray(respond(features), empty.dtype) if len(features) else empty
