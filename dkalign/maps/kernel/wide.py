"""The linear kernel on many columns: covariance products Xᵀ (X Q), one pass each, at O(nnz)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.plan import Plan
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Alignment, Domain, Problem
from dkalign.core.projection import InputBasis
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, Block, unit_rows
from dkalign.linalg.krylov import BASIS_BLOCKS, Eigenpairs, block_width, by_diagonal
from dkalign.linalg.moments import Moments, column_moments
from dkalign.maps.kernel.primal import Covariance, primal_alignment
from dkalign.maps.kernel.settings import Settings

_TASK_COPIES = 10  # Of one block of vectors: as shipped, as used, and partial sums in a merge.
_SAMPLE_TOL = 0.1


def solve_wide(settings: Settings, problem: Problem) -> Alignment:
    unit = settings.kernel.name == "cosine"
    columns = _column_moments(problem, unit)
    kept = _kept_columns(columns, block_width(settings.count), problem.dtype.itemsize)
    chosen = slice(None) if kept is None else kept
    centre = columns[-1].mean[chosen] if problem.target.rows.kind == "dense" else None
    basis = InputBasis(len(columns[0].mean), centre, kept, unit)
    passes: dict[str, int] = {}
    scatters = [
        _Scatter(domain, basis, each.mean[chosen], each.covariance[chosen], passes)
        for domain, each in zip(problem.domains, columns, strict=True)
    ]
    wanted = scatters if settings.needs_source_pairs else scatters[-1:]
    count, tol, seed = settings.count, settings.tolerance, problem.seed
    solved = side_by_side(lambda scatter: scatter.on_sample(count, tol, seed), wanted)
    for index, scatter in enumerate(wanted):
        if scatter.is_in_memory:
            passes[scatter.domain.name] = solved[index].passes
        else:
            solved[index] = scatter.covariance(tol).eigenpairs(count, seed, solved[index].vectors)
    covariances = [scatter.covariance(settings.tolerance) for scatter in scatters]
    alignment = primal_alignment(settings, "exact", FeatureSpace(basis), covariances, solved)
    alignment.facts["passes"] = passes
    return alignment


def _column_moments(problem: Problem, unit: bool) -> list[Moments]:
    if not unit:
        return [domain.columns for domain in problem.domains if domain.columns]
    reductions = (Reduction(_unit_moments, Moments.merge, d.rows) for d in problem.domains)
    return run("means", *reductions)


def _unit_moments(_start: int, block: Block) -> Moments:
    return column_moments(unit_rows(block))


def _kept_columns(columns: list[Moments], width: int, itemsize: int) -> Array | None:
    """The columns that vary, or as many of the most varying as the plan allows. None for all."""
    variance = np.sum([each.covariance for each in columns], axis=0)
    plan, occupied = Plan.current(), np.flatnonzero(variance)
    limit = min(
        plan.task_bytes // (_TASK_COPIES * width * itemsize),
        plan.krylov_columns(BASIS_BLOCKS * width),
    )
    if len(occupied) <= limit:
        return None if len(occupied) > 0.9 * len(variance) and len(variance) <= limit else occupied
    kept = np.sort(np.argsort(-variance, kind="stable")[:limit])
    warn(
        f"To fit in memory, the linear kernel uses the {limit:,} most varying of {len(occupied):,} "
        f"occupied columns, which hold {variance[kept].sum() / variance.sum():.1%} of the "
        "variance. Fewer components or more memory would keep more."
    )
    return kept


@dataclass(frozen=True)
class _Scatter:
    """One domain's covariance, which counts its `passes`."""

    domain: Domain
    basis: InputBasis
    mean: Array
    variance: Array
    passes: dict[str, int]

    @property
    def eps(self) -> float:
        return float(np.finfo(self.domain.rows.dtype).eps)

    @property
    def is_in_memory(self) -> bool:
        return len(self.domain.sample) == len(self.domain)

    def covariance(self, tol: float) -> Covariance:
        mean = self.mean if self.basis.centre is None else self.mean - self.basis.centre
        return Covariance(mean, self._product, tol, self.eps, partial(by_diagonal, self.variance))

    def on_sample(self, count: int, tol: float, seed: int) -> Eigenpairs:
        """The sample's eigenpairs, through its Gram matrix: vectors are as long as it is."""
        rows = _CentredColumns.of(self.basis, self.mean, self.domain.sample.rows)
        size = len(self.domain.sample)
        if not self.is_in_memory:  # Only a start, so all of its columns should be good.
            count, tol = block_width(count) - 2, _SAMPLE_TOL

        def product(vectors: Array) -> Array:
            return rows.times(rows.transposed_times(vectors)).astype(np.float64) / size

        pairs = Covariance(np.zeros(size), product, tol, self.eps).eigenpairs(count, seed)
        return replace(
            pairs, vectors=rows.transposed_times(pairs.vectors) / np.sqrt(size * pairs.values)
        )

    def _product(self, vectors: Array) -> Array:
        rows = self.domain.rows
        self.passes[self.domain.name] = self.passes.get(self.domain.name, 0) + 1
        basis = replace(self.basis, centre=None)
        task = partial(
            _scatter_product, basis, self.mean.astype(rows.dtype), vectors.astype(rows.dtype, "C")
        )
        if self.is_in_memory:
            total = task(0, self.domain.sample.rows)
        else:
            (total,) = run(f"{self.domain.name} covariance", Reduction(task, add, rows))
        return total.astype(np.float64) / len(rows)


@dataclass(frozen=True)
class _CentredColumns:
    """rows - mean. Sparse rows are centred in each product instead, so that they stay sparse."""

    rows: Block
    mean: Array | None

    @classmethod
    def of(cls, basis: InputBasis, mean: Array, block: Block) -> _CentredColumns:
        rows, mean = basis.selected(block), mean.astype(block.dtype, copy=False)
        return cls(rows, mean) if sp.issparse(rows) else cls(rows - mean, None)

    def times(self, vectors: Array) -> Array:
        product = self.rows @ vectors
        return product if self.mean is None else product - self.mean @ vectors

    def transposed_times(self, scores: Array) -> Array:
        scores = scores.astype(self.rows.dtype, "C", copy=False)
        product = self.rows.T @ scores
        if self.mean is not None:
            product -= np.dot(self.mean[:, None], scores.sum(axis=0)[None])
        return product


def _scatter_product(
    basis: InputBasis, mean: Array, vectors: Array, _start: int, block: Block
) -> Array:
    rows = _CentredColumns.of(basis, mean, block)
    return rows.transposed_times(rows.times(vectors))
