"""How nearly some rows are a mixture of the source's classes, by their kernel mean embeddings."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.linalg.roots import positive_eigenpairs
from dkalign.records import record

_HEAVY = 30  # Makes the shares add up to one.
_RIDGE = 1e-3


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


@record("class-embedding")
class ClassEmbedding:
    """A row's features are its kernel values against some landmarks, times the `whitening`.

    Each class has its mean of them, from so many rows, and that mean's `noise`.
    """

    whitening: Array
    means: Array
    counts: Array
    noise: Array
    deviation: float

    @classmethod
    def of(cls, own: Array, values: Array, members: Array) -> ClassEmbedding:
        """From the landmarks' `own` kernel values, some rows' against them, and one-hot rows."""
        sizes, vectors = positive_eigenpairs(own.astype(np.float64))
        whitening = (vectors / np.sqrt(sizes + _RIDGE)).astype(np.float32)
        features, counts = (values @ whitening).astype(np.float64), members.sum(axis=0)
        means = members.T @ features / np.maximum(counts, 1)[:, None]
        means[counts < FEWEST_MEMBERS] = features.mean(axis=0)  # Or they would give a row away.
        squares = np.square(features - members @ means).sum(axis=1)
        noise = members.T @ squares / np.maximum(counts * (counts - 1), 1)
        features -= features.mean(axis=0)
        deviation = float(np.linalg.norm(features.T @ features)) / len(features)
        return cls(whitening, means, counts, noise, deviation or 1.0)

    def mixture(self, values: Array, priors: Array) -> Mixture:
        """From other rows' kernel values against the landmarks."""
        from scipy.optimize import nnls

        features, held = values @ self.whitening, self.counts > 0
        count, mean = len(features), features.mean(axis=0, dtype=np.float64)
        noise = float(features.var(axis=0).sum()) / max(count - 1, 1)
        shares = np.zeros(len(held))
        shares[held] = nnls(self._system, np.r_[mean, _HEAVY], maxiter=30 * len(held))[0]
        shares /= shares.sum()
        chance = self.deviation * np.sqrt(2) * (1 / count + 1 / min(self.counts.sum(), 768))

        def distance(p: Array) -> float:
            squared = np.sum(np.square(p @ self.means - mean)) - p**2 @ self.noise - noise
            return max(float(squared / chance), 0.0)

        return Mixture(shares, distance(priors), distance(shares))

    @cached_property
    def _system(self) -> Array:
        means = self.means[self.counts > 0]
        return np.r_[means.T, np.full((1, len(means)), _HEAVY)]
