"""How nearly some rows are a mixture of the source's classes, by their kernel mean embeddings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array

_HEAVY = 30  # Makes the shares add up to one.


class Mixture(NamedTuple):
    """The nearest mixture's `shares`. The squared distance to it is what is `left` of the `gap`
    to the source as it is; both are in units of what chance gives."""

    shares: Array
    gap: float
    left: float

    @property
    def explained(self) -> float:
        """The part of the gap that other class shares account for."""
        return max(self.gap - self.left, 0) / (self.gap + 3)


@dataclass(frozen=True)
class ClassEmbedding:
    """Each class's mean as `weights` of the rows, the means' `products`, and their `noise`."""

    weights: Array
    products: Array
    noise: Array
    deviation: float

    @classmethod
    def of(cls, kernel: Array, members: Array) -> ClassEmbedding:
        """From an RBF kernel's values, and a one-hot row for each of its rows."""
        counts = members.sum(axis=0)
        weights = members / np.maximum(counts, 1)
        products = weights.T @ kernel @ weights
        centred = kernel - kernel.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        np.fill_diagonal(centred, 0)
        noise = (1 - products.diagonal()) / np.maximum(counts - 1, 1)
        return cls(weights, products, noise, float(centred.std()) or 1.0)

    def mixture(self, cross: Array, own: Array, priors: Array) -> Mixture:
        """From other rows' kernel values against the source's, and against each other."""
        from scipy.optimize import nnls

        count, products = len(own), cross.mean(axis=0) @ self.weights
        size = (own.sum(dtype=float) - np.trace(own)) / max(count * (count - 1), 1)
        held = np.flatnonzero(self.weights.any(axis=0))
        root = np.linalg.cholesky(self.products[np.ix_(held, held)] + 1e-5 * np.eye(len(held)))
        system = np.r_[root.T, np.full((1, len(held)), _HEAVY)]
        shares = np.zeros(len(products))
        shares[held] = nnls(system, np.r_[np.linalg.solve(root, products[held]), _HEAVY])[0]
        shares /= shares.sum()
        chance = self.deviation * np.sqrt(2) * (1 / count + 1 / len(self.weights))

        def distance(p: Array) -> float:
            squared = p @ self.products @ p - p**2 @ self.noise - 2 * p @ products + size
            return max(float(squared / chance), 0.0)

        return Mixture(shares, distance(priors), distance(shares))
