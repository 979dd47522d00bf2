"""Linear models on landmark coordinates, with penalties relative to the coordinates' variance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments
from dkalign.linalg.roots import eigenpairs
from dkalign.records import record

_MARGIN_STEPS = 25


@record("auto-affine")
class Affine:
    """coordinates @ weights + offset."""

    weights: Array
    offset: Array

    def __call__(self, coordinates: Array) -> Array:
        return coordinates @ self.weights.astype(coordinates.dtype) + self.offset

    def __add__(self, other: Affine) -> Affine:
        return Affine(self.weights + other.weights, self.offset + other.offset)

    def __mul__(self, factor: float | Array) -> Affine:
        return Affine(self.weights * factor, self.offset * factor)

    def shifted(self, offset: Array) -> Affine:
        return Affine(self.weights, self.offset + offset)


@dataclass(frozen=True)
class RidgePath:
    """Ridge regression at any penalty, from the `joint` moments of the rows [coordinates, y]."""

    joint: Moments
    values: Array
    vectors: Array

    @classmethod
    def of(cls, joint: Moments, width: int) -> RidgePath:
        values, vectors = eigenpairs(joint.scatter[:width, :width])
        return cls(joint, values.clip(0), np.ascontiguousarray(vectors))

    def model(self, penalty: float) -> Affine:
        width, mean = len(self.values), self.joint.mean
        along = self.vectors.T @ self.joint.scatter[:width, width:]
        weights = self.vectors @ (along * self._gains(penalty)[:, None])
        return Affine(weights, mean[width:] - mean[:width] @ weights)

    def best_held_out(
        self,
        coordinates: Array,
        y: Array,
        weights: Array,
        counts: Array,
        penalties: Sequence[float],
    ) -> tuple[float, Array]:
        """The penalty with the least leave-one-out error on some of the rows, and its scores.

        A row weighs `weights` in the error, and counted `counts` times in the moments.
        """
        dtype = coordinates.dtype
        centred = coordinates - self.joint.mean[: len(self.values)].astype(dtype)
        squares = np.square(centred @ self.vectors.astype(dtype))
        held_out = []
        for penalty in penalties:
            leverage = counts * (
                squares @ self._gains(penalty).astype(dtype) + 1 / self.joint.count
            )
            residual = y - self.model(penalty)(coordinates)
            least = penalty / (penalty + len(y))  # Round-off can put a leverage above 1.
            held_out.append(y - residual / np.maximum(1 - leverage, least)[:, None])
        best = int(np.argmin([weights @ np.square(y - each).sum(axis=1) for each in held_out]))
        return penalties[best], held_out[best]

    def _gains(self, penalty: float) -> Array:
        return 1 / (self.values + penalty * (self.values.sum() / self.joint.count or 1.0))


def inverse_root(scatter: Array, ridge: float) -> Array:
    """An upper triangular R with R Rᵀ = (scatter + ridge I)⁻¹, in the scatter's precision."""
    floor = 4 * np.finfo(scatter.dtype).eps * np.trace(scatter)
    shifted = scatter.copy()
    shifted.flat[:: len(scatter) + 1] += max(ridge, floor) or 1.0
    factor = cholesky(shifted.T, overwrite_a=True, check_finite=False)
    (invert,) = lapack.get_lapack_funcs(("trtri",), (factor,))
    return np.asarray(invert(factor, overwrite_c=True)[0])


def widest_margin(coordinates: Array, y: Array, weights: Array, penalty: float) -> Affine:
    """A squared-hinge SVM on one-hot `y`: least squares that forgives scores beyond 0 and 1.

    L-BFGS starts from the ridge solution, in coordinates where ridge would take one step.
    """
    if y.shape[1] == 2:  # The two classes' scores mirror each other.
        second = widest_margin(coordinates, y[:, 1:], weights, penalty)
        return (second * np.array([-1, 1])).shifted(np.array([1, 0]))
    total = weights.sum()
    mean, shares = weights.astype(coordinates.dtype) @ coordinates / total, weights @ y / total
    roots = np.sqrt(weights / total).astype(np.float32)[:, None]
    rows = np.subtract(coordinates, mean, dtype=np.float32)
    rows *= roots
    scatter = rows.T @ rows
    ridge = penalty * float(np.trace(scatter)) / total
    root, wanted = inverse_root(scatter, ridge), (y - shares).astype(np.float32) * roots

    def objective(flat: Array) -> tuple[float, Array]:
        point = flat.reshape(-1, y.shape[1]).astype(np.float32)
        slopes = root @ point[:-1]
        misses = rows @ slopes + roots * point[-1] - wanted
        misses[(misses > 0) == (y > 0)] = 0
        gradient = np.r_[root.T @ (rows.T @ misses + ridge * slopes), roots.T @ misses]
        loss = np.sum(misses**2, dtype=np.float64) + ridge * np.sum(slopes**2, dtype=np.float64)
        return loss / 2, gradient.astype(np.float64).ravel()

    start = np.r_[root.T @ (rows.T @ wanted), np.zeros((1, y.shape[1]))]
    options = {"maxiter": _MARGIN_STEPS, "ftol": 0, "gtol": 0}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    point = found.x.reshape(start.shape)
    slopes = root @ point[:-1]
    return Affine(slopes, shares + point[-1] - mean @ slopes)
