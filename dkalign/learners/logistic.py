"""Multinomial logistic regression, on rows in memory."""

from __future__ import annotations

from functools import partial

import numpy as np

from dkalign.core.projection import InputBasis, Projection
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.training_set import FEWEST_ROWS, Learnt, TrainingSet
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import log_loss, probabilities

_PENALTIES = (30.0, 3.0, 0.3)
_MAX_STEPS = 60
_MAX_COEFFICIENTS = 2**13


def fit_logistic(
    features: Array,
    y: Array,
    weights: Array,
    penalties: Array | float,
    base: Array | float = 0.0,
    start: Array | None = None,
) -> Array:
    """The W that minimises Σ weight · loss(y, softmax(base + features W)) + ½ Σ penalty · W²."""
    from scipy.optimize import minimize

    penalties = np.broadcast_to(penalties, features.shape[1])[:, None]
    # In these coordinates the curvature is about one wherever the classes are in doubt.
    rooted = features * np.sqrt(weights / (2 * y.shape[1]))[:, None]
    values, vectors = np.linalg.eigh(rooted.T @ rooted + np.diagflat(penalties))
    root = vectors / np.sqrt(values.clip(values[-1] * np.finfo(np.float32).eps))

    def objective(flat: Array) -> tuple[float, Array]:
        coefficients = root @ flat.reshape(len(root), -1)
        chances = probabilities(base + features @ coefficients)
        gradient = features.T @ ((chances - y) * weights[:, None]) + penalties * coefficients
        loss = weights @ log_loss(chances, y) + np.sum(penalties * coefficients**2) / 2
        return loss, (root.T @ gradient).ravel()

    first = np.zeros((len(root), y.shape[1])) if start is None else np.linalg.solve(root, start)
    options = {"maxiter": _MAX_STEPS, "gtol": 1e-3}
    found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=options)
    return root @ found.x.reshape(first.shape)


def logistic(dataset: TrainingSet) -> Learnt | None:
    """For a table's classes, from the sample. Unlike least squares, it lets no class be masked."""
    coding, validation, size = dataset.coding, dataset.validation, dataset.sample.rows.shape[1]
    if not (dataset.is_table and coding.has_classes) or len(dataset.sample) < FEWEST_ROWS:
        return None
    if size * coding.width > _MAX_COEFFICIENTS:
        return None
    best: tuple[float, float, Array] | None = None
    for penalty in _PENALTIES:
        scores = dataset.cross_fitted(partial(_fitted, coding, penalty))
        loss = float(
            coding.weights(validation) @ log_loss(probabilities(scores), coding(validation.y))
        )
        if best is not None and loss > best[0] * 0.995:
            break
        best = loss, penalty, scores
    assert best is not None
    return Learnt(_fitted(coding, best[1], dataset.sample), best[2])


def _fitted(coding: Coding, penalty: float, sample: Sample) -> Projection:
    size, weights = sample.rows.shape[1], coding.weights(sample)
    features, penalties = np.c_[sample.rows, np.ones(len(sample))], np.r_[[penalty] * size, 0.01]
    found = fit_logistic(features, coding(sample.y), weights / (weights.mean() or 1), penalties)
    return Projection(InputBasis(size), found[:-1], found[-1])
