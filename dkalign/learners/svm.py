"""A squared-hinge SVM from sums that add up over blocks. Coefficients end in the intercepts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dkalign.linalg.arrays import Array, spans
from dkalign.records import record

_TILE_ROWS = 4096
_MAX_NEWTON_STEPS = 100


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
