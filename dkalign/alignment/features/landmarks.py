"""Choose landmarks, and measure how much of a domain their span covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkalign.alignment.core.problem import Domain
from dkalign.alignment.core.projection import KernelBasis
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import SAMPLE_ROWS
from dkalign.alignment.features.bandwidth import default_kernel
from dkalign.alignment.features.space import FeatureSpace
from dkalign.blocks.passes import take
from dkalign.blocks.plan import Plan
from dkalign.errors import option
from dkalign.linalg.arrays import Array, stack
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import KernelTiles, gram

_COVERAGE_ROWS = 256
_MIN_COVERAGE_ROWS = 16


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Their span, its `coverage` of the source and the target, and the target's `positions`."""

    space: FeatureSpace
    coverage: tuple[float, float]
    positions: Array

    @classmethod
    def drawn(cls, source: Sample, target: Sample, count: int, seed: int) -> Landmarks:
        """Half from each, under the kernel that suits the source."""
        kernel = default_kernel(source.rows, seed, source.column_moments())
        space, (theirs, own) = sampled_space(
            kernel, [source, target], count, source.rows.dtype, seed
        )
        covered = coverage(space, source, theirs, seed), coverage(space, target, own, seed)
        return cls(space, covered, own)

    def target_coverage(self, target: Sample, seed: int) -> float:
        return coverage(self.space, target, self.positions, seed)


def shares(sizes: Sequence[int], total: int) -> list[int]:
    """Landmarks for each domain: half for the last, the target; none more than it has rows."""
    pulls = np.r_[np.ones(len(sizes) - 1), max(len(sizes) - 1, 1)]
    counts = [0] * len(sizes)
    for index in np.argsort(np.array(sizes) / pulls, kind="stable"):
        counts[index] = min(sizes[index], max(round(total * pulls[index] / pulls.sum()), 1))
        total, pulls[index] = total - counts[index], 0
    return counts


def task_bytes(n_landmarks: int, row_bytes: float) -> int:
    """What a task needs beside its block: scatters, the whitening, landmarks and strips."""
    return int(n_landmarks * (56 * n_landmarks + 4 * row_bytes + 24 * 1024))


def require_memory(n_landmarks: int, row_bytes: float, n_domains: int) -> None:
    plan, what = Plan.current(), f"Summing over {n_landmarks:,} landmarks"
    remedy = f"Lower {option('n_landmarks')}"
    plan.require_task(task_bytes(n_landmarks, row_bytes), what, remedy)
    plan.require_client(n_domains * task_bytes(n_landmarks, row_bytes), what, remedy)


def drawn_space(
    kernel: Kernel, domains: Sequence[Domain], count: int, dtype: Any, seed: int
) -> tuple[FeatureSpace, list[Array]]:
    """The span of `count` rows drawn from the domains, and each domain's positions among them."""
    counts = shares([len(domain) for domain in domains], count)
    if kernel.name != "precomputed":
        drawn = [d.draw(n, seed, "landmarks") for d, n in zip(domains, counts, strict=True)]
        return _span(kernel, drawn, dtype)
    positions = [_positions(d, n, seed) for d, n in zip(domains, counts, strict=True)]
    anchors = np.concatenate([d.first_row + p for d, p in zip(domains, positions, strict=True)])
    against_anchors = KernelTiles(kernel, anchors, np.float64).matrix
    values = [
        take("landmarks", domain.rows.map(against_anchors, tail=anchors.shape), chosen)
        for domain, chosen in zip(domains, positions, strict=True)
    ]
    return FeatureSpace.spanned_by(kernel, anchors, dtype, np.vstack(values)), positions


def _positions(domain: Domain, count: int, seed: int) -> Array:
    """The landmarks that `Domain.draw` would give if the rows were short, without the rows."""
    sampled = draw_indices(len(domain), max(SAMPLE_ROWS, count), seed, domain.name)
    weights = np.full(len(sampled), len(domain) / len(sampled))
    return Sample(sampled, weights, sampled).evened(count, seed, "landmarks").positions


def sampled_space(
    kernel: Kernel, samples: Sequence[Sample], count: int, dtype: Any, seed: int
) -> tuple[FeatureSpace, list[Array]]:
    """As `drawn_space`, from weighted samples."""
    counts = shares([len(sample) for sample in samples], count)
    drawn = [s.thinned(n, seed, "landmarks") for s, n in zip(samples, counts, strict=True)]
    return _span(kernel, drawn, dtype)


def _span(kernel: Kernel, drawn: Sequence[Sample], dtype: Any) -> tuple[FeatureSpace, list[Array]]:
    space = FeatureSpace.spanned_by(kernel, stack([sample.rows for sample in drawn]), dtype)
    return space, [sample.positions for sample in drawn]


def coverage(
    space: FeatureSpace, sample: Sample, landmark_positions: Array, seed: int, first_row: int = 0
) -> float:
    """The share of the variance in the feature space that the span holds, for other rows.

    It is 1 while nearly every row is a landmark.
    """
    others = np.flatnonzero(~np.isin(sample.positions, landmark_positions))
    if len(others) < _MIN_COVERAGE_ROWS or not isinstance(space.basis, KernelBasis):
        return 1.0
    chosen = Sample(others, sample.weights[others], others).thinned(
        _COVERAGE_ROWS, seed, "coverage"
    )
    rows, shares = sample.rows[chosen.positions], chosen.weights / chosen.weights.sum()
    kernel = space.basis.kernel
    anchors = (
        first_row + sample.positions[chosen.positions] if kernel.name == "precomputed" else rows
    )
    values = gram(kernel, rows, anchors)
    variance = shares @ values.diagonal() - shares @ values @ shares
    coordinates = space.coordinates(rows).astype(np.float64)
    covered = shares @ np.square(coordinates - shares @ coordinates).sum(axis=1)
    return float(min(covered / variance, 1)) if variance > 0 else 1.0


def has_fallen(covered: float, fitted: float) -> bool:
    """Whether a fifth of the coverage is gone, or what it misses has more than doubled."""
    return covered < fitted - min(0.2 * fitted, 1 - fitted + 0.02)
