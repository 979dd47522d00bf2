"""Tune a classifier's decisions for a metric, and leave its probabilities as they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.tasks import Classification, Task
from dkalign.linalg.arrays import Array

METRICS = ("accuracy", "balanced_accuracy", "f1")
_STEPS = 80


def tuned(task: Task, chances: Array, y: Array, weights: Array) -> Task:
    """From some rows' calibrated `chances`, their classes and their weights in the source."""
    if not isinstance(task, Classification) or task.metric == "accuracy":
        return task
    learnt = np.bincount(y, weights * task.row_weights(y), task.n_strata)
    rarity = -np.log(np.where(learnt, learnt, learnt.max()) / learnt.max())
    if task.metric == "balanced_accuracy":
        return replace(task, favour=rarity)
    # The chances stand in for the labels, whose few rare ones would make the best step a lucky one.
    unweighted = chances / np.where(task.class_weights, task.class_weights, 1)
    truth = unweighted / unweighted.sum(axis=1, keepdims=True) * weights[:, None]
    scored, direction = learnt > 0, rarity / (rarity.max() or 1)
    if task.n_strata == 2:
        shares = np.bincount(y, weights, 2)
        direction = 1.0 * (scored := np.arange(2) == (shares[1] <= shares[0]))
    reach, log_odds = rarity.max() + 3, np.log(chances + 1e-300)

    def f1(step: float) -> float:
        chosen = np.argmax(log_odds + step * direction, axis=1)
        recall, precision = recall_and_precision(truth, chosen)
        return float(np.mean((2 * recall * precision / (recall + precision + 1e-12))[scored]))

    steps = sorted(np.linspace(-reach, reach, 2 * _STEPS + 1).tolist(), key=abs)
    return replace(task, favour=max(steps, key=f1) * direction)


def recall_and_precision(truth: Array, chosen: Array) -> tuple[Array, Array]:
    """Of each class, if a row is of it with these weighted chances. Zero where it is undefined."""
    classes = truth.shape[1]
    right = np.bincount(chosen, truth[np.arange(len(chosen)), chosen], classes)
    totals = truth.sum(axis=0), np.bincount(chosen, truth.sum(axis=1), classes)
    recall, precision = (right / np.where(each, each, 1) for each in totals)
    return recall, precision
