"""The exact solver: eigenpairs of centred kernel matrices from blocked products alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect
from dkalign.blocks.plan import Plan
from dkalign.blocks.products import KernelMatrix
from dkalign.blocks.rows import Rows
from dkalign.core.geometry import landmarks
from dkalign.core.problem import Alignment, Domain, Problem
from dkalign.core.projection import KernelBasis, Projection, ProjectionSum, RowMap
from dkalign.errors import option
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.krylov import (
    BASIS_BLOCKS,
    Eigenpairs,
    apply_function,
    block_width,
    by_next_pairs,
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
from dkalign.linalg.roots import EPS
from dkalign.maps.kernel.gram_blocks import anchor_rows
from dkalign.maps.kernel.settings import Settings
from dkalign.maps.kernel.starting import FOLLOWING, Rough, rough_eigenpairs

_CHECKED_ROWS = 512
# Under this share of k(x, x), an eigenvalue is lost in the round-off of float32 kernel values.
_SINGLE_EIGENVALUE = 1e-4
# From this tolerance up, float32 passes are as good for float64 rows, and twice as quick.
_SINGLE_TOLERANCE = 1e-3
_SINGLE_ROWS = 2048  # Passes over fewer take no time worth saving.


def solve_exact(settings: Settings, problem: Problem) -> Alignment:
    is_coarse = settings.kernel.name == "rbf" and settings.tolerance >= _SINGLE_TOLERANCE
    is_large = max(map(len, problem.domains)) >= _SINGLE_ROWS
    dtype = np.dtype(np.float32) if is_coarse and is_large else problem.dtype
    *sources, target = (
        CentredKernel(settings.kernel, each, dtype, problem.dtype) for each in problem.domains
    )
    solving = [*sources, target] if settings.needs_source_pairs else [target]
    wanted = [(each.domain, each.has_cheap_passes) for each in solving]
    starts = rough_eigenpairs(settings, wanted, dtype, problem.seed)
    solved = [
        each.solve(start, settings.count, settings.tolerance, problem.seed)
        for each, start in zip(solving, starts, strict=True)
    ]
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


def client_bytes(settings: Settings, rows: Sequence[Rows]) -> float:
    """The model's rows (twice, while they are gathered) and the longest Krylov basis."""
    anchors = rows if settings.map == "kwc" else rows[-1:]
    held = 0 if settings.kernel.name == "precomputed" else rows[-1].row_bytes
    columns = 3 * (BASIS_BLOCKS + 2) * block_width(settings.count) + FOLLOWING
    longest = max(map(len, rows))
    return 2 * held * sum(map(len, anchors)) + 8 * min(columns, 3 * longest) * longest


def require_memory(settings: Settings, rows: Sequence[Rows]) -> None:
    needed, remedy = client_bytes(settings, rows), f"Use {option('solver', 'landmarks')}"
    Plan.current().require_client(needed, "The exact solver", remedy)
    for each in rows:
        matrix = KernelMatrix(settings.kernel, each, each, each.dtype, symmetric=True)
        matrix.partition(min(block_width(settings.count), len(each)))


class CentredKernel:
    """C = H K H / N of one domain, as a product that takes one pass in `dtype`.

    Its projections are at least as precise as `result`.
    """

    def __init__(self, kernel: Kernel, domain: Domain, dtype: Any, result: Any) -> None:
        self.kernel, self.domain, self.dtype, self._result = kernel, domain, dtype, result
        self.passes = 0
        self._row_means: Array | None = None
        self._kept: KernelMatrix | None = None

    def __len__(self) -> int:
        return len(self.domain)

    @cached_property
    def anchors(self) -> Rows:
        return anchor_rows(self.kernel, self.domain.rows, self.domain.first_row)

    @property
    def _matrix(self) -> KernelMatrix:
        rows = self.domain.rows
        return self._kept or KernelMatrix(self.kernel, rows, self.anchors, self.dtype, True)

    @contextmanager
    def iterating(self, n_columns: int) -> Iterator[None]:
        """For several passes, which share their kernel values if there is room to keep them."""
        if self._matrix.can_be_kept:
            self._kept = self._matrix.kept(f"{self.domain.name} kernel values", n_columns)
        try:
            yield
        finally:
            self._kept = None

    def __call__(self, vectors: Array) -> Array:
        self.passes += 1
        weights = vectors - vectors.mean(axis=0)
        if self._row_means is None:  # They centre new rows, and ride along on the first pass.
            weights = np.c_[weights, np.ones(len(self))]
        product = self._matrix.product(f"{self.domain.name} kernel", weights) / len(self)
        if self._row_means is None:
            product, self._row_means = product[:, :-1], product[:, -1]
        return product - product.mean(axis=0)

    def solve(self, rough: Rough, count: int, tol: float, seed: int) -> tuple[Eigenpairs, Array]:
        """The top eigenpairs, started from `rough` ones, and C times their vectors."""
        values, vectors, scale = rough
        width = min(block_width(count), len(self) + 3)
        # Two random columns find what the landmarks missed, and one is left for the row means.
        known = min(width - 3, len(values))
        random = generator(seed, "start").standard_normal((len(self), width - 1 - known))
        start = np.c_[vectors[:, :known], random - random.mean(axis=0)]
        eps = float(np.finfo(self.dtype).eps)
        if len(values) < count or values[count - 1] < _SINGLE_EIGENVALUE * scale:
            self.dtype = np.dtype(np.float64)
            eps = EPS if self.kernel.is_definite else eps
        following = partial(by_next_pairs, values[known:], vectors[:, known:])
        with self.iterating(width):
            return top_eigenpairs(self, start, count, tol, eps, scale, following)

    @property
    def has_cheap_passes(self) -> bool:
        """Over kept values, where they cost less than a better start would."""
        return self.domain.rows.kind != "dense" and self._matrix.can_be_kept

    def projection(self, coefficients: Array) -> Projection:
        """The map from a row to its centred kernel row @ coefficients."""
        if self._row_means is None:
            self(coefficients[:, :0])
        assert self._row_means is not None
        weights = coefficients - coefficients.mean(axis=0)
        anchors = collect(f"{self.domain.name} rows", self.anchors)
        if len(self.anchors.blocks) == 1:  # It may be the caller's own array.
            anchors = anchors.copy()
        basis = KernelBasis(self.kernel, anchors, np.result_type(self.dtype, self._result).name)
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
        landmarks.drawn_space(settings.kernel, [source.domain], _CHECKED_ROWS, source.dtype, 0)
    with source.iterating(scores.shape[1]):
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
