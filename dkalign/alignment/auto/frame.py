"""The feature space that both domains share, and the way from target rows into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from dkalign.alignment.auto.linear import Affine
from dkalign.alignment.core.problem import Problem
from dkalign.alignment.core.projection import KernelBasis, Projection
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features import landmarks
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.linalg.arrays import Array, squared_norms
from dkalign.linalg.draws import generator
from dkalign.linalg.kernels import Kernel
from dkalign.records import record

# Beyond these ratios of squared distances, the source's bandwidth cannot resolve the target.
_COMPARABLE_SPREADS = (1 / 50, 10)
_SPREAD_ROWS = 512
_OUTLYING_MEAN = 100


@record("auto-frame")
class Frame:
    """Target rows are multiplied by `scale`, which is 1 unless their units are plainly different.

    `coverage` is each domain's when the landmarks were drawn, the target's last.
    `landmark_positions` are the target's.
    """

    space: FeatureSpace
    scale: float
    coverage: tuple[float, ...]
    landmark_positions: Array

    @classmethod
    def drawn(
        cls, kernel: Kernel, sources: Sequence[Sample], target: Sample, dtype: Any, seed: int
    ) -> Frame:
        scale = _scale_between(sources, target, seed)
        samples = [*sources, _times(target, scale)]
        space, positions = landmarks.sampled_space(kernel, samples, DEFAULT_LANDMARKS, dtype, seed)
        coverage = (
            landmarks.coverage(space, *p, seed) for p in zip(samples, positions, strict=True)
        )
        return cls(space, scale, tuple(coverage), positions[-1])

    @property
    def basis(self) -> KernelBasis:
        assert isinstance(self.space.basis, KernelBasis)
        return self.space.basis

    def scaled(self, target: Sample) -> Sample:
        return _times(target, self.scale)

    def target_coverage(self, target: Sample, seed: int) -> float:
        return landmarks.coverage(self.space, self.scaled(target), self.landmark_positions, seed)

    def on_source(self, model: Affine) -> Projection:
        projection = self.space.projection(model.weights, np.zeros(len(model.weights)))
        return replace(projection, offset=model.offset)

    def on_target(self, model: Affine) -> Projection:
        """The scale is folded into the kernel: k(s x, a) = exp(-γ s² |x - a / s|²)."""
        projection, basis = self.on_source(model), self.basis
        if self.scale == 1:
            return projection
        kernel = replace(basis.kernel, gamma=(basis.kernel.gamma or 0) * self.scale**2)
        return replace(
            projection, basis=KernelBasis(kernel, basis.anchors / self.scale, basis.dtype)
        )


def source_kernel(problem: Problem) -> Kernel:
    """RBF, with gamma = 1 / the mean squared distance, or the median if outliers make the mean."""
    mean = 2 * float(problem.source_columns.covariance.sum())
    sample = reduce(Sample.joined, [domain.sample for domain in problem.sources])
    median = float(_spreads(sample, problem.seed)[-1])
    return Kernel("rbf", 1 / (median if 0 < _OUTLYING_MEAN * median < mean else mean), {})


def _times(sample: Sample, scale: float) -> Sample:
    return sample if scale == 1 else replace(sample, rows=sample.rows * scale)


def _scale_between(sources: Sequence[Sample], target: Sample, seed: int) -> float:
    """Other units change near and far distances alike; other class shares change only the far."""
    *theirs, own = (_spreads(sample, seed) for sample in (*sources, target))
    if not (own.all() and np.all(theirs)):
        return 1.0
    ratios = own / np.mean(theirs, axis=0)
    plain = ratios.max() <= _COMPARABLE_SPREADS[0] or ratios.min() >= _COMPARABLE_SPREADS[1]
    return float(ratios[-1] ** -0.5) if plain else 1.0


def _spreads(sample: Sample, seed: int) -> Array:
    """A small and the median squared distance between distinct rows. Outliers move neither."""
    pairs = generator(seed, "spread").choice(
        len(sample), (2, _SPREAD_ROWS), p=sample.weights / sample.weights.sum()
    )
    distances = squared_norms(sample.rows[pairs[0]] - sample.rows[pairs[1]])
    return np.quantile(distances[distances > 0] if distances.any() else distances, [0.02, 0.5])
