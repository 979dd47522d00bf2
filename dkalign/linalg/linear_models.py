"""Linear models from sums that add up over blocks. Coefficients end in a row of intercepts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.moments import Moments
from dkalign.records import record

_TILE_ROWS = 4096
_MAX_NEWTON_STEPS = 100


def ridge(joint: Moments, n_features: int, penalty: float) -> Array:
    """Minimise Σ|y - z W - b|² + penalty |W|², given the moments of the rows [z, y]."""
    scatter = joint.scatter[:n_features, :n_features]
    floor = np.finfo(np.float64).eps * n_features * np.trace(scatter) + np.finfo(np.float64).tiny
    weights = np.linalg.solve(
        scatter + max(penalty, floor) * np.eye(n_features), joint.scatter[:n_features, n_features:]
    )
    return np.vstack([weights, joint.mean[n_features:] - joint.mean[:n_features] @ weights])


def signs_of(codes: Array, n_classes: int) -> Array:
    """One-against-rest targets of ±1; two classes need a single column."""
    columns = np.arange(n_classes) if n_classes > 2 else np.array([1])
    return np.where(codes[:, None] == columns, np.int8(1), np.int8(-1))


@record("hinge-sums")
class HingeSums:
    """Half of Σ weight · max(0, 1 - y f)² for each class, with its gradient and Hessian."""

    loss: Array
    gradient: Array
    hessian: Array

    def __add__(self, other: HingeSums) -> HingeSums:
        return HingeSums(
            self.loss + other.loss, self.gradient + other.gradient, self.hessian + other.hessian
        )


def hinge_sums(features: Array, signs: Array, weights: Array, coefficients: Array) -> HingeSums:
    size, n_columns = coefficients.shape
    loss, gradient = np.zeros(n_columns), np.zeros((n_columns, size))
    hessian = np.zeros((n_columns, size, size))
    for rows in spans(len(features), _TILE_ROWS):
        roots = np.sqrt(weights[rows])
        tile = np.empty((len(roots), size))
        np.multiply(features[rows], roots[:, None], out=tile[:, :-1])
        tile[:, -1] = roots
        targets = signs[rows].T
        slack = np.maximum(roots - targets * (coefficients.T @ tile.T), 0)
        loss += np.einsum("ij,ij->i", slack, slack) / 2
        gradient -= (slack * targets) @ tile
        # The Hessian only steers, so single precision does not limit the answer.
        tile = tile.astype(np.float32)
        for column in range(n_columns):
            active = tile.take(np.flatnonzero(slack[column]), axis=0)
            hessian[column] += active.T @ active
    return HingeSums(loss, gradient, hessian)


@dataclass
class _Point:
    """Coefficients by class, with the objective and Newton's step there."""

    coefficients: Array
    objective: Array
    step: Array
    gain: Array


def minimise_hinge(
    sums_at: Callable[[Array], HingeSums], start: Array, penalty: float, tol: float
) -> Array:
    """The squared-hinge SVM with `penalty` = 1 / 2C, by Newton's method with step halving.

    All classes share each call of `sums_at`. Stops when a step promises less than `tol` of the
    objective.
    """
    diagonal = np.r_[np.full(len(start) - 1, penalty), 0]

    def visit(coefficients: Array) -> _Point:
        sums = sums_at(coefficients.T)
        gradient = sums.gradient + diagonal * coefficients
        damping = 1e-7 * np.einsum("kii->ki", sums.hessian) + np.r_[diagonal[:-1], 1e-6]
        curvature = sums.hessian + damping[:, :, None] * np.eye(len(diagonal))
        step = -np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        objective = sums.loss + coefficients**2 @ diagonal / 2
        return _Point(coefficients, objective, step, -np.einsum("ki,ki->k", gradient, step) / 2)

    best, length = visit(start.T.copy()), np.ones(start.shape[1])
    for _ in range(_MAX_NEWTON_STEPS):
        if np.all(best.gain * length <= tol * best.objective):
            break
        trial = visit(best.coefficients + length[:, None] * best.step)
        better = trial.objective <= best.objective
        for name, values in vars(trial).items():
            getattr(best, name)[better] = values[better]
        length = np.where(better, np.minimum(4 * length, 1), length / 4)
    return (best.coefficients + length[:, None] * best.step).T


def probabilities(scores: Array, sharpness: float) -> Array:
    """Softmax over classes. A single column of scores is the second class against the first."""
    logits = sharpness * _by_class(scores)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_sharpness(scores: Array, codes: Array, weights: Array) -> float:
    """The factor on the scores whose softmax best fits the labels.

    One factor for all classes keeps the most probable class the predicted one. The labels are
    smoothed as in Platt scaling, so that separable data does not give certainty.
    """
    logits = _by_class(scores).astype(np.float64)
    weights = weights / weights.sum()
    doubt = logits.shape[1] / (len(codes) + logits.shape[1])
    wanted = weights @ ((1 - doubt) * logits[np.arange(len(codes)), codes] + doubt * logits.mean(1))
    sharpness = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = probabilities(logits, sharpness) * logits
        means = weighted.sum(axis=1)
        curvature = weights @ (np.einsum("ij,ij->i", weighted, logits) - means**2)
        if curvature <= 0:
            break
        step = np.clip((wanted - weights @ means) / curvature, -sharpness / 2, 4 * sharpness)
        sharpness += float(step)
        if abs(step) < 1e-4 * sharpness or not 1e-3 < sharpness < 1e3:
            break
    return sharpness


def _by_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
