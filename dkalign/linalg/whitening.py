"""Orthonormal coordinates for the span of some landmarks in the feature space."""

from typing import NamedTuple

import numpy as np
import scipy

from dkalign.errors import InputError
from dkalign.linalg.arrays import Array
from dkalign.linalg.roots import eigenpairs

_SMALLEST_PIVOT = 1e-12
_NEGATIVE_ROUND_OFF = 1e-5


class Whitening(NamedTuple):
    """`k(x, landmarks[kept]) @ matrix` are x's coordinates.

    `conditioning` is about the squared length of the shortest direction, as a share of a
    landmark's: errors in kernel values grow by its inverse root.
    """

    kept: Array
    matrix: Array
    conditioning: float


def whiten_definite(gram: Array) -> Whitening:
    """By pivoted Cholesky, which also drops the landmarks that add nothing."""
    scale = gram.diagonal().max()
    if scale <= 0:
        return Whitening(np.arange(1), np.zeros((1, 1)), 1.0)
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, tol=_SMALLEST_PIVOT * scale)
    inverse, _ = scipy.linalg.lapack.dtrtri(factor[:rank, :rank])
    conditioning = float(factor[rank - 1, rank - 1] ** 2 / scale)
    return Whitening(order[:rank] - 1, np.triu(inverse), conditioning)


def whiten_checked(gram: Array) -> Whitening:
    """By eigendecomposition, for kernels that may be noisy or not kernels at all."""
    scale = np.abs(gram).max()
    if np.abs(gram - gram.T).max() > 100 * _NEGATIVE_ROUND_OFF * scale:
        raise InputError(
            "The kernel is not symmetric: k(a, b) differs from k(b, a). A precomputed kernel's "
            "columns must follow the source rows and then the target rows, in order."
        )
    values, vectors = eigenpairs(gram)
    if values[-1] < -_NEGATIVE_ROUND_OFF * max(values[0], 0):
        raise InputError(
            f"The kernel is indefinite: it has an eigenvalue of {values[-1]:.3g} beside a largest "
            f"of {values[0]:.3g}. Use a positive semi-definite kernel (similarities, not "
            "distances)."
        )
    # Negative eigenvalues show how large the noise is.
    kept = values > max(_SMALLEST_PIVOT * scale, -4 * values[-1])
    if not kept.any():
        return Whitening(np.arange(1), np.zeros((1, 1)), 1.0)
    matrix = vectors[:, kept] / np.sqrt(values[kept])
    return Whitening(np.arange(len(gram)), matrix, float(values[kept][-1] / scale))
