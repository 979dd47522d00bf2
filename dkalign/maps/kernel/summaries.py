"""Sum a domain up by the count, mean and scatter of its coordinates in a feature space.

The full scatter costs m² a row for m landmarks, far more than the kernel values do. So for a large
domain a pilot sample finds the r leading directions; every row then adds to the scatter's r rows
and columns along them, at 4 m r a row; and the pilot supplies the small remainder.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Domain
from dkalign.core.projection import KernelBasis
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import generator
from dkalign.linalg.krylov import block_width, top_eigenpairs
from dkalign.linalg.moments import Moments
from dkalign.linalg.roots import positive_eigenpairs

PILOT_ROWS_PER_LANDMARK = 4
_MIN_PILOT_ROWS = 4096
_PILOT_TOL = 0.05


def full_moments(space: FeatureSpace, rows: Sequence[Rows]) -> list[Moments]:
    """Exact moments of each set of rows, in one pass."""
    size = 0 if space.whitening is None else len(space.whitening)
    late = bool(size) and space.scatters_first and sum(map(len, rows)) > 2 * len(rows) * size
    summed = partial(_block_moments, space, not late)
    moments = run("moments", *(Reduction(summed, Moments.merge, each) for each in rows))
    return side_by_side(space.whitened, moments) if late else moments


def domain_moments(
    space: FeatureSpace, domains: Sequence[Domain], count: int, seed: int
) -> list[Moments]:
    """Moments of each domain in one pass: exact for small ones, else along `count` directions."""
    if space.whitening is None or not isinstance(space.basis, KernelBasis):
        return full_moments(space, [domain.rows for domain in domains])
    size, width = len(space.whitening), block_width(count)
    pilot_rows = max(PILOT_ROWS_PER_LANDMARK * size, _MIN_PILOT_ROWS)
    worthwhile = max(map(len, domains)) > 3 * pilot_rows and size > 6 * width
    if not worthwhile or space.basis.kernel.name == "precomputed":
        return full_moments(space, [domain.rows for domain in domains])
    samples = [domain.draw(pilot_rows, seed, "pilot") for domain in domains]
    pilots = side_by_side(partial(_Pilot.of, space, width, seed), samples)
    large = [i for i, domain in enumerate(domains) if len(domain) > len(samples[i])]
    sums = run("moments", *(pilots[i].reduction(domains[i].rows) for i in large))
    moments = [pilot.moments for pilot in pilots]
    completed = side_by_side(
        lambda pair: pilots[pair[0]].completed(pair[1]), [*zip(large, sums, strict=True)]
    )
    for index, found in zip(large, completed, strict=True):
        moments[index] = found
    return moments


def sample_moments(space: FeatureSpace, samples: Sequence[Sample]) -> list[Moments]:
    return side_by_side(lambda sample: space.moments(sample.rows, sample.weights), samples)


def _block_moments(space: FeatureSpace, whiten: bool, _start: int, block: Block) -> Moments:
    return space.partial_moments(block, None, whiten)


@dataclass(frozen=True)
class _Pilot:
    """A sample's moments, scaled to the domain's size, and its leading `directions`."""

    space: FeatureSpace
    moments: Moments
    directions: Array

    @classmethod
    def of(cls, space: FeatureSpace, width: int, seed: int, sample: Sample) -> _Pilot:
        moments = space.moments(sample.rows, sample.weights)
        start = generator(seed, "pilot").standard_normal((len(moments.mean), block_width(width)))
        pairs, _ = top_eigenpairs(moments.scatter.__matmul__, start, width, _PILOT_TOL)
        return cls(space, moments, pairs.vectors)

    def reduction(self, rows: Rows) -> Reduction:
        assert isinstance(self.space.basis, KernelBasis)
        scores = self.space.projection(self.directions, self.moments.mean)
        # A last score of 1 sums the kernel values themselves.
        weights = np.c_[scores.weights, np.zeros(len(scores.weights))]
        summed = partial(_weighted_sums, self.space.basis, weights, np.r_[scores.offset, 1])
        return Reduction(summed, add, rows)

    def completed(self, sums: Array) -> Moments:
        """The pilot's moments, corrected to agree with all of the rows along its directions."""
        count, scatter = self.moments.count, self.moments.scatter
        assert self.space.whitening is not None
        sums = self.space.whitening.T @ sums
        mean = sums[:, -1] / count
        images = sums[:, :-1] - count * np.outer(mean, (mean - self.moments.mean) @ self.directions)
        # Swap the Nyström parts. The pilot's Schur complement stays, so the sum is semi-definite.
        exact, guessed = map(self._nystrom_root, (images, scatter @ self.directions))
        return Moments(count, mean, scatter + np.c_[exact, -guessed] @ np.c_[exact, guessed].T)

    def _nystrom_root(self, images: Array) -> Array:
        values, vectors = positive_eigenpairs(self.directions.T @ images)
        return images @ (vectors / np.sqrt(values))


def _weighted_sums(
    basis: KernelBasis, weights: Array, offset: Array, _start: int, block: Block
) -> Array:
    """Kᵀ (K weights + offset)."""
    count = block.shape[0]
    targets = np.broadcast_to(-offset, (count, len(offset)))
    return basis.tiles.normal_product(block, weights, np.ones(count), targets)
