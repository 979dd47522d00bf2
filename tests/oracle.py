"""KOT and KWC from the textbook: explicit feature maps, dense covariances and SciPy's roots.

Nothing here comes from the package.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import eigh, sqrtm
from scipy.spatial.distance import cdist

VARIANTS = [("kot", "cee"), ("kot", "mle"), ("kwc", "mle"), ("kwc", "cee")]


def shifted_domains(n_source=90, n_target=70, n_features=5, seed=0):
    """Two domains whose spectra fall steadily, and three classes."""
    random = np.random.default_rng(seed)
    scales = 0.7 ** np.arange(n_features)
    X = random.standard_normal((n_source, n_features)) * scales
    turn = np.eye(n_features) + 0.1 * random.standard_normal((n_features, n_features))
    Xt = (random.standard_normal((n_target, n_features)) * scales) @ turn + 0.3
    return X, np.digitize(X[:, 0], [-0.4, 0.4]), Xt


def quadratic_features(X, gamma=0.5, coef0=1.0):
    """φ with φ(x)·φ(y) = (γ x·y + coef0)²."""
    extended = np.c_[np.sqrt(gamma) * X, np.full(len(X), np.sqrt(coef0))]
    pairs = combinations_with_replacement(range(extended.shape[1]), 2)
    return np.stack(
        [extended[:, i] * extended[:, j] * (1 if i == j else 2**0.5) for i, j in pairs], 1
    )


def rbf(A, B, gamma):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def features_of_kernel(K):
    """Rows whose inner products are K: an explicit feature map for exactly those points."""
    values, vectors = eigh(K)
    return vectors * np.sqrt(values.clip(0))


def _top(covariance, count):
    values, vectors = eigh(covariance)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _power(matrix, exponent):
    values, vectors = eigh(matrix)
    kept = values > 1e-11 * values.max()
    return (vectors[:, kept] * values[kept] ** exponent) @ vectors[:, kept].T


class Oracle:
    """The map between two covariance operators, applied in the feature space itself."""

    def __init__(self, source, target, name, covariance, count, reg=None, rho=None):
        self.means = source.mean(0), target.mean(0)
        S, T = (np.cov(rows, rowvar=False, bias=True) for rows in (source, target))
        self.target_values, U = _top(T, count)
        self.source_values, V = _top(S, count)
        identity = np.eye(len(S))
        if covariance == "cee":
            self.rho = rho or reg * min(self.source_values[-1], self.target_values[-1])
            S = (V * (self.source_values - self.rho)) @ V.T + self.rho * identity
            T = (U * (self.target_values - self.rho)) @ U.T
        else:
            self.rho = rho or reg * self.target_values[-1]
            S, T = S + self.rho * identity, (U * self.target_values) @ U.T
        root = _power(T, 0.5)
        if name == "kot":
            self.map = root @ _power(root @ S @ root, -0.5) @ root
        else:
            self.map = root @ np.linalg.inv(sqrtm(S).real)
        self.directions = U

    def source(self, rows):
        return (rows - self.means[0]) @ self.map.T @ self.directions

    def target(self, rows):
        return (rows - self.means[1]) @ self.directions


def assert_same_features(found, expected, tol):
    """Equal up to the sign of each column, relative to the largest entry."""
    signs = np.sign(np.sum(found * expected, axis=0))
    np.testing.assert_allclose(found * signs, expected, rtol=0, atol=tol * np.abs(expected).max())
