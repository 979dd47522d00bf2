"""Choose landmarks, and measure how much of a domain their span covers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import take
from dkalign.blocks.plan import Plan
from dkalign.core.geometry.column_maps import is_wide_sparse
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Domain
from dkalign.core.projection import KernelBasis
from dkalign.core.samples import Sample
from dkalign.core.summaries import landmarks_of
from dkalign.core.survey import SAMPLE_ROWS
from dkalign.errors import option
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.linalg.tiles import KernelTiles, gram

_COVERAGE_ROWS = 256
_MIN_COVERAGE_ROWS = 16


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
    """The span of `count` landmarks from the domains, and the positions of the rows behind them."""
    each = 1 if kernel.name == "precomputed" else _members(domains[0].sample)
    counts = shares([-(-len(domain) // each) for domain in domains], count)
    if kernel.name != "precomputed":
        drawn = [d.draw(each * n, seed, "landmarks") for d, n in zip(domains, counts, strict=True)]
        return _span(kernel, drawn, counts, dtype, seed)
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
    each = _members(samples[0])
    counts = shares([-(-len(sample) // each) for sample in samples], count)
    drawn = [s.thinned(each * n, seed, "landmarks") for s, n in zip(samples, counts, strict=True)]
    return _span(kernel, drawn, counts, dtype, seed)


def _members(sample: Sample) -> int:
    """Rows a landmark. Objects have no mean, so they are landmarks themselves."""
    return 1 if sample.rows.dtype == object else FEWEST_MEMBERS


def _span(
    kernel: Kernel, drawn: Sequence[Sample], counts: Sequence[int], dtype: Any, seed: int
) -> tuple[FeatureSpace, list[Array]]:
    def landmarks(pair: tuple[Sample, int]) -> Block:
        sample, count = pair
        if sample.rows.dtype == object:
            return sample.rows
        if is_wide_sparse(sample.rows):  # These are drawn from the rows' topics, in any number.
            count = max(count, min(len(sample), sum(counts) // len(counts)))
        has_classes = sample.labels is not None and sample.labels.ndim == 1
        return landmarks_of(sample.rows, count, seed, sample.labels if has_classes else None)

    anchors = stack(side_by_side(landmarks, [*zip(drawn, counts, strict=True)]))
    return FeatureSpace.spanned_by(kernel, anchors, dtype), [sample.positions for sample in drawn]


def coverage(
    space: FeatureSpace, sample: Sample, landmark_positions: Array, seed: int, first_row: int = 0
) -> float:
    """The share of the variance in the feature space that the span holds, for other rows.

    While nearly every row has gone into a landmark, it is taken on those rows.
    """
    others = np.flatnonzero(~np.isin(sample.positions, landmark_positions))
    if not isinstance(space.basis, KernelBasis):
        return 1.0
    if len(others) < _MIN_COVERAGE_ROWS:
        others = np.arange(len(sample))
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
