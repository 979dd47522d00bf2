"""Stacks of covariance matrices as rows of numbers, in the tangent space at the identity."""

from collections.abc import Callable

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.roots import EPS


def to_tangent(covariances: Array) -> Array:
    """The upper triangle of each logarithm, weighted so that its length is the matrix's."""
    rows, columns, weights = _triangle(covariances.shape[-1])
    return _of_eigenvalues(_logarithm, covariances)[..., rows, columns] * weights


def from_tangent(vectors: Array, size: int) -> Array:
    rows, columns, weights = _triangle(size)
    logs = np.empty((*vectors.shape[:-1], size, size))
    logs[..., rows, columns] = logs[..., columns, rows] = vectors / weights
    return _of_eigenvalues(np.exp, logs)


def tangent_width(size: int) -> int:
    return size * (size + 1) // 2


def _triangle(size: int) -> tuple[Array, Array, Array]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2))


def _logarithm(values: Array) -> Array:
    return np.log(np.maximum(values, EPS * values[..., -1:]))


def _of_eigenvalues(function: Callable[[Array], Array], matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * function(values)[..., None, :]) @ vectors.mT)
