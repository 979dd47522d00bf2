"""Symmetric eigendecompositions, matrix roots and the two maps built from them."""

import numpy as np

from dkalign.linalg.arrays import Array

EPS = float(np.finfo(np.float64).eps)


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """All eigenpairs of a symmetric matrix, largest first."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return values[::-1], vectors[:, ::-1]


def positive_eigenpairs(matrix: Array, eps: float = EPS) -> tuple[Array, Array]:
    """The eigenpairs that stand above the round-off of a matrix formed at precision `eps`."""
    values, vectors = eigenpairs(matrix)
    kept = values > values.max(initial=0) * max(len(values) * EPS, 8 * eps)
    return values[kept], vectors[:, kept]


def psd_power(matrix: Array, exponent: float, eps: float = EPS) -> Array:
    """A power of a positive semi-definite matrix on its range; negative ones pseudo-invert."""
    values, vectors = positive_eigenpairs(matrix, eps)
    return (vectors * values**exponent) @ vectors.T


def transport_map(source: Array, target: Array, eps: float = EPS) -> Array:
    """The optimal transport map between covariances S and T: T^½ (T^½ S T^½)^-½ T^½."""
    source_values, source_vectors = positive_eigenpairs(source, eps)
    target_values, target_vectors = positive_eigenpairs(target, eps)
    source_root = source_vectors * np.sqrt(source_values)
    target_root = target_vectors * np.sqrt(target_values)
    # The middle factor from singular values: forming it would square the condition number.
    left, singular, _ = np.linalg.svd(target_root.T @ source_root, full_matrices=False)
    scale = np.sqrt(source_values.max(initial=0) * target_values.max(initial=0))
    kept = singular > scale * max(len(source) * EPS, 8 * eps)
    half = target_root @ (left[:, kept] / np.sqrt(singular[kept]))
    return half @ half.T
