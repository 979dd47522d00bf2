"""The landmark solver, and the linear kernel on few columns: maps as functions of moments.

Moments merge, so the same code fits at any scale and follows a stream.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.rows import Rows
from dkalign.core.geometry import landmarks
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Alignment, Problem, Update
from dkalign.core.projection import InputBasis, KernelBasis
from dkalign.linalg.arrays import Array
from dkalign.linalg.krylov import Eigenpairs
from dkalign.linalg.moments import Moments
from dkalign.maps.kernel.primal import Covariance, primal_alignment
from dkalign.maps.kernel.settings import DEFAULT_LANDMARKS, Settings
from dkalign.maps.kernel.summaries import domain_moments, full_moments, sample_moments
from dkalign.records import record

# Products with an m x m matrix are cheap, so its eigenpairs are solved far past `tol`.
_TOL = {"float32": 1e-4, "float64": 1e-9}
_STREAM_TOL = 2e-3
_MANY_ROWS, _PROBE_ROWS, _FIRST_LANDMARKS = 20_000, 1024, 128
_HELD_BY_HALF = (
    0.9  # Of the leading directions' variance. Predictions settle long before that does.
)
_NO_POSITIONS = np.empty(0, np.intp)


@record("space-statistics")
class SpaceMoments:
    """Every domain's moments and coverage, the target's last, and the eigenpairs last solved.

    `coverage` is as it was when the landmarks were drawn. `landmark_positions` are the target's.
    """

    space: FeatureSpace
    moments: tuple[Moments, ...]
    coverage: tuple[float, ...]
    landmark_positions: Array
    solved: tuple[Eigenpairs, ...] = ()
    renewals: int = 0


def require_landmark_memory(settings: Settings, rows: Sequence[Rows]) -> None:
    count = min(settings.n_landmarks or DEFAULT_LANDMARKS, sum(map(len, rows)))
    count = count if settings.landmarks is None else settings.landmarks.shape[0]
    row_bytes = 0 if settings.kernel.name == "precomputed" else rows[-1].row_bytes
    landmarks.require_memory(count, row_bytes, len(rows))


def solve_landmarks(settings: Settings, problem: Problem) -> Alignment:
    domains, seed = problem.domains, problem.seed
    require_landmark_memory(settings, [domain.rows for domain in domains])
    if settings.landmarks is None:
        space, positions = _enough_landmarks(settings, problem)
        moments = domain_moments(space, domains, settings.count, seed)
    else:
        anchors = problem.sources[0].scaler(settings.landmarks)
        space = FeatureSpace.spanned_by(settings.kernel, anchors, problem.dtype)
        positions = [_NO_POSITIONS] * len(domains)
        moments = full_moments(space, [domain.rows for domain in domains])
    coverage = [
        landmarks.coverage(space, domain.sample, chosen, seed, domain.first_row)
        for domain, chosen in zip(domains, positions, strict=True)
    ]
    statistics = SpaceMoments(space, tuple(moments), tuple(coverage), positions[-1])
    return _alignment(settings, statistics, _TOL[problem.dtype.name], seed)


def _enough_landmarks(settings: Settings, problem: Problem) -> tuple[FeatureSpace, list[Array]]:
    """Unless the user names a count, they are doubled while the leading directions gain by it."""

    def drawn(count: int) -> tuple[FeatureSpace, list[Array]]:
        kernel, domains = settings.kernel, problem.domains
        return landmarks.drawn_space(kernel, domains, count, problem.dtype, problem.seed)

    is_dense = problem.target.rows.kind == "dense" and settings.kernel.name != "precomputed"
    if settings.n_landmarks or not is_dense or sum(map(len, problem.domains)) < _MANY_ROWS:
        return drawn(settings.n_landmarks or DEFAULT_LANDMARKS)
    probes = [each.sample.evened(_PROBE_ROWS, problem.seed, "probe") for each in problem.domains]
    count, before = max(_FIRST_LANDMARKS, 4 * settings.count), np.zeros(len(probes))
    while count < DEFAULT_LANDMARKS:
        space, positions = drawn(count)
        scatters = (each.scatter for each in sample_moments(space, probes))
        held = np.array([np.linalg.eigvalsh(each)[-settings.count :].sum() for each in scatters])
        if np.all(before >= _HELD_BY_HALF * held):
            return space, positions
        count, before = 2 * count, held
    return drawn(DEFAULT_LANDMARKS)


def solve_narrow(settings: Settings, problem: Problem) -> Alignment:
    unit, columns = settings.kernel.name == "cosine", problem.target.columns
    assert columns is not None
    centre = None if unit or problem.target.rows.kind == "sparse" else columns.mean
    space = FeatureSpace(InputBasis(len(columns.mean), centre, None, unit))
    moments = full_moments(space, [domain.rows for domain in problem.domains])
    statistics = SpaceMoments(space, tuple(moments), (1.0,) * len(moments), _NO_POSITIONS)
    return _alignment(settings, statistics, _TOL["float64"], problem.seed)


def fold_in(settings: Settings, statistics: SpaceMoments | None, update: Update) -> Alignment:
    """The alignment after a batch. Without statistics, they are made from the kept samples."""
    fixed = settings.landmarks is not None
    covered = None if statistics is None else _target_coverage(statistics, update)
    if statistics is None or covered is None:
        statistics = _from_samples(settings, update, 0)
    elif not fixed and landmarks.has_fallen(covered, statistics.coverage[-1]):
        statistics, covered = _from_samples(settings, update, statistics.renewals + 1), None
    else:
        target = _target_moments(statistics, update)
        statistics = replace(statistics, moments=(*statistics.moments[:-1], target))
    tol = _TOL[statistics.space.dtype.name] if fixed else _STREAM_TOL
    if isinstance(statistics.space.basis, InputBasis):
        tol = _TOL["float64"]
    alignment = _alignment(settings, statistics, tol, update.seed, quiet=True)
    if covered is not None and "coverage" in alignment.facts:
        alignment.facts["coverage"]["target"] = covered
    return alignment


def _target_coverage(statistics: SpaceMoments, update: Update) -> float:
    if update.target is None:
        return statistics.coverage[-1]
    space, positions = statistics.space, statistics.landmark_positions
    return landmarks.coverage(space, update.target, positions, update.seed)


def _target_moments(statistics: SpaceMoments, update: Update) -> Moments:
    if update.rescaled and update.target is not None:
        return statistics.space.moments(update.target.rows, update.target.weights)
    (batch,) = full_moments(statistics.space, [update.batch])
    return statistics.moments[-1].scaled(update.kept_share).merge(batch)


def _from_samples(settings: Settings, update: Update, renewals: int) -> SpaceMoments:
    assert update.target is not None
    samples, seed = [*update.sources, update.target], update.seed
    dtype = np.float32 if update.batch.dtype == np.float32 else np.float64
    count = settings.n_landmarks or DEFAULT_LANDMARKS
    space, positions = landmarks.sampled_space(settings.kernel, samples, count, dtype, seed)
    coverage = [
        landmarks.coverage(space, *pair, seed) for pair in zip(samples, positions, strict=True)
    ]
    moments = sample_moments(space, samples)
    return SpaceMoments(space, tuple(moments), tuple(coverage), positions[-1], (), renewals)


def _alignment(
    settings: Settings, statistics: SpaceMoments, tol: float, seed: int, quiet: bool = False
) -> Alignment:
    covariances = [Covariance.of(each, min(tol, settings.tolerance)) for each in statistics.moments]
    if statistics.solved:  # Only the target has changed, and not by much.
        *solved, last = statistics.solved
        solved.append(covariances[-1].eigenpairs(settings.count, seed, last.vectors))
    else:
        wanted = covariances if settings.needs_source_pairs else covariances[-1:]
        solved = side_by_side(lambda each: each.eigenpairs(settings.count, seed), wanted)
    basis = statistics.space.basis
    solver = "landmarks" if isinstance(basis, KernelBasis) else "exact"
    alignment = primal_alignment(settings, solver, statistics.space, covariances, solved, quiet)
    alignment.facts["passes"] = {"moments": 1}
    if isinstance(basis, KernelBasis):
        alignment.facts["n_landmarks"] = basis.anchors.shape[0]
        alignment.facts["landmark_renewals"] = statistics.renewals
        alignment.facts["coverage"] = _by_domain(statistics.coverage)
    return replace(alignment, statistics=replace(statistics, solved=tuple(solved)))


def _by_domain(coverage: Sequence[float]) -> dict[str, float]:
    return {"source": min(coverage[:-1]), "target": coverage[-1]}
