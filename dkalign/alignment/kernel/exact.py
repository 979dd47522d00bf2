"""The exact solver: eigenpairs of centred kernel matrices from blocked products alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dkalign.alignment.kernel import landmarks
from dkalign.alignment.kernel.gram_blocks import anchor_rows
from dkalign.alignment.kernel.primal import Covariance
from dkalign.alignment.kernel.settings import Settings
from dkalign.alignment.kernel.summaries import domain_moments
from dkalign.alignment.problem import Alignment, Domain, Problem
from dkalign.alignment.projection import KernelBasis, Projection, ProjectionSum, RowMap, mapped
from dkalign.blocks.passes import collect
from dkalign.blocks.plan import Plan
from dkalign.blocks.products import KernelMatrix
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.krylov import (
    BASIS_BLOCKS,
    Eigenpairs,
    apply_function,
    block_width,
    top_eigenpairs,
)
from dkalign.linalg.maps import (
    Spectra,
    cee_correction,
    colouring,
    mle_correction,
    orientation,
    transport_matrix,
)

_START_LANDMARKS = 512
_START_TOL = 0.05
# Under this share of k(x, x), an eigenvalue is lost in the round-off of float32 kernel values.
_SINGLE_EIGENVALUE = 1e-4


def solve_exact(settings: Settings, problem: Problem) -> Alignment:
    require_memory(settings, problem)
    target = CentredKernel(settings.kernel, problem.target, problem.dtype)
    sources = [CentredKernel(settings.kernel, domain, problem.dtype) for domain in problem.sources]
    solving = [*sources, target] if settings.needs_source_pairs else [target]
    solved = [each.solve(settings.count, settings.tolerance, problem.seed) for each in solving]
    count = settings.kept_count([pairs for pairs, _ in solved])
    *source_pairs, pairs = kept = [found.top(count) for found, _ in solved]
    rho = settings.resolved_rho(kept)

    directions = target.projection(pairs.vectors / np.sqrt(len(target) * pairs.values))
    scores = [target.scores_of(source.domain, directions) for source in sources]
    signs = orientation(scores[0].mean(axis=0), pairs.values, pairs.vectors)
    directions = directions.then(np.diag(signs))
    aligned = []
    for index, source in enumerate(sources):
        mean = scores[index].mean(axis=0) * signs
        projected = _Projected(
            replace(directions, offset=directions.offset - mean), scores[index] * signs - mean
        )
        own = (source_pairs[index], solved[index][1][:, :count]) if source_pairs else None
        source.dtype = np.result_type(source.dtype, target.dtype)
        aligned.append(_align_source(settings, source, own, projected, pairs.values, rho))

    facts = settings.facts("exact", rho, source_pairs, pairs)
    facts["passes"] = {each.domain.name: each.passes for each in (*sources, target)}
    facts["passes"]["cross"] = len(sources)
    maps, features = zip(*aligned, strict=True)
    return Alignment(maps, directions, facts, fitted_sources=features)


def client_bytes(settings: Settings, problem: Problem) -> float:
    """The model's rows (twice, while they are gathered) and the longest Krylov basis."""
    anchors = problem.domains if settings.map == "kwc" else [problem.target]
    held = 0 if settings.kernel.name == "precomputed" else problem.target.rows.row_bytes
    basis = 24 * (BASIS_BLOCKS + 2) * block_width(settings.count) * max(map(len, problem.domains))
    return 2 * held * sum(map(len, anchors)) + basis


def require_memory(settings: Settings, problem: Problem) -> None:
    needed, remedy = client_bytes(settings, problem), 'Use solver="landmarks"'
    Plan.current().require_client(needed, "The exact solver", remedy)
    for domain in problem.domains:
        matrix = KernelMatrix(settings.kernel, domain.rows, domain.rows, problem.dtype, True)
        matrix.partition(block_width(settings.count))


class CentredKernel:
    """C = H K H / N of one domain, as a product that takes one pass."""

    def __init__(self, kernel: Kernel, domain: Domain, dtype: Any) -> None:
        self.kernel, self.domain, self.dtype = kernel, domain, dtype
        self.passes = 0
        self._row_means: Array | None = None

    def __len__(self) -> int:
        return len(self.domain)

    @cached_property
    def anchors(self) -> Rows:
        return anchor_rows(self.kernel, self.domain.rows, self.domain.first_row)

    def __call__(self, vectors: Array) -> Array:
        self.passes += 1
        weights = vectors - vectors.mean(axis=0)
        if self._row_means is None:  # They centre new rows, and ride along on the first pass.
            weights = np.c_[weights, np.ones(len(self))]
        matrix = KernelMatrix(self.kernel, self.domain.rows, self.anchors, self.dtype, True)
        product = matrix.product(f"{self.domain.name} kernel", weights) / len(self)
        if self._row_means is None:
            product, self._row_means = product[:, :-1], product[:, -1]
        return product - product.mean(axis=0)

    def solve(self, count: int, tol: float, seed: int) -> tuple[Eigenpairs, Array]:
        """The top eigenpairs, started from a landmark estimate, and C times their vectors."""
        width = block_width(count)
        size = min(max(_START_LANDMARKS, 2 * width), len(self))
        space, _ = landmarks.drawn_space(self.kernel, [self.domain], size, self.dtype, seed)
        (moments,) = domain_moments(space, [self.domain], count, seed)
        guess = Covariance.of(moments, _START_TOL).eigenpairs(width - 2, seed)
        scores = mapped(self.domain.rows, space.projection(guess.vectors, moments.mean), np.float64)
        # Random columns find what the landmarks missed.
        random = generator(seed, "start").standard_normal((len(self), width - scores.tail[0]))
        start = np.c_[collect(f"{self.domain.name} start", scores), random - random.mean(axis=0)]
        scale = float(moments.mean @ moments.mean + np.trace(moments.covariance))
        eps = float(np.finfo(self.dtype).eps)
        if len(guess.values) < count or guess.values[count - 1] < _SINGLE_EIGENVALUE * scale:
            self.dtype = np.dtype(np.float64)
            eps = float(np.finfo(self.dtype).eps) if self.kernel.is_definite else eps
        return top_eigenpairs(self, start, count, tol, eps, scale)

    def projection(self, coefficients: Array) -> Projection:
        """The map from a row to its centred kernel row @ coefficients."""
        if self._row_means is None:
            self(coefficients[:, :0])
        weights = coefficients - coefficients.mean(axis=0)
        anchors = collect(f"{self.domain.name} rows", self.anchors)
        basis = KernelBasis(self.kernel, anchors.copy(), np.dtype(self.dtype).name)
        return Projection(basis, weights, -self._row_means @ weights)

    def scores_of(self, other: Domain, projection: Projection) -> Array:
        """`projection` of another domain's rows, without shipping all anchors to each worker."""
        matrix = KernelMatrix(self.kernel, other.rows, self.anchors, self.dtype)
        return matrix.product("cross kernel", projection.weights) + projection.offset


@dataclass(frozen=True)
class _Projected:
    """P: the map from a source row to its centred scores, and those of the fitted rows."""

    row_map: Projection
    scores: Array


def _align_source(
    settings: Settings,
    source: CentredKernel,
    own: tuple[Eigenpairs, Array] | None,
    projected: _Projected,
    target_values: Array,
    rho: float,
) -> tuple[RowMap, Array]:
    """The source's map, and the features of its fitted rows."""
    scores, size = projected.scores, len(source)
    if own is None:
        spectra = Spectra(target_values, scores.T @ scores / size)
    else:
        cosines = scores.T @ own[0].vectors / np.sqrt(size * own[0].values)
        spectra = Spectra(target_values, None, own[0].values, cosines)
    if settings.map == "kot":
        matrix = transport_matrix(spectra, rho)
        return projected.row_map.then(matrix), scores @ matrix
    # Whitened scores are P / √ρ + C G, so a new row needs its centred kernel row times G / Ns.
    if own is None:
        correction, image = _mle_correction(settings, source, scores, rho)
    else:
        pairs, images = own
        inner = (scores.T @ pairs.vectors * cee_correction(pairs.values, rho) / pairs.values).T
        correction, image = pairs.vectors @ inner, images @ inner
    colours = colouring(spectra, rho)
    terms = (
        projected.row_map.then(np.diag(colours / np.sqrt(rho))),
        source.projection(correction * colours / size),
    )
    return ProjectionSum(terms), (scores / np.sqrt(rho) + image) * colours


def _mle_correction(
    settings: Settings, source: CentredKernel, scores: Array, rho: float
) -> tuple[Array, Array]:
    if not settings.kernel.is_definite:  # No eigensolve has checked the source's kernel.
        landmarks.drawn_space(settings.kernel, [source.domain], _START_LANDMARKS, source.dtype, 0)
    applied = apply_function(
        source,
        partial(mle_correction, rho=rho),
        scores,
        settings.tolerance,
        Plan.current().krylov_columns(len(source)),
        lambda _, image: scores / np.sqrt(rho) + image,
    )
    if not applied.converged:
        settings.warn_unconverged("inverse root")
    return applied.result, applied.image
