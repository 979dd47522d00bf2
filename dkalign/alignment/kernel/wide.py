"""The linear kernel on many columns: covariance products Xᵀ (X Q), one pass each, at O(nnz)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.kernel.primal import Covariance, primal_alignment
from dkalign.alignment.kernel.settings import Settings
from dkalign.alignment.kernel.space import FeatureSpace
from dkalign.alignment.problem import Alignment, Domain, Problem
from dkalign.alignment.projection import InputBasis
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, Block, spans, unit_rows
from dkalign.linalg.krylov import BASIS_BLOCKS, Eigenpairs, block_width
from dkalign.linalg.moments import Moments, column_moments

_TASK_COPIES = 10  # Of one block of vectors: as shipped, as used, and partial sums in a merge.
_TILE_ROWS = 256
_SAMPLE_TOL = 0.05


def solve_wide(settings: Settings, problem: Problem) -> Alignment:
    unit = settings.kernel.name == "cosine"
    columns = _column_moments(problem, unit)
    kept = _kept_columns(columns, block_width(settings.count), problem.dtype.itemsize)
    means = [each.mean if kept is None else each.mean[kept] for each in columns]
    centre = means[-1] if problem.target.rows.kind == "dense" else None
    basis = InputBasis(len(columns[0].mean), centre, kept, unit)
    passes: dict[str, int] = {}
    scatters = [
        _Scatter(d, basis, mean, passes) for d, mean in zip(problem.domains, means, strict=True)
    ]
    wanted = scatters if settings.needs_source_pairs else scatters[-1:]
    solved = [scatter.eigenpairs(settings, problem.seed) for scatter in wanted]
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
    passes: dict[str, int]

    def covariance(self, tol: float) -> Covariance:
        return self._operator(partial(self._on_rows, self.domain.rows), tol)

    def eigenpairs(self, settings: Settings, seed: int) -> Eigenpairs:
        guess, sample = None, self.domain.sample
        if len(self.domain) > 4 * len(sample):  # A pass then costs more than a whole solve here.
            on_sample = partial(self._on_block, sample.rows)
            guess = self._operator(on_sample, _SAMPLE_TOL).eigenpairs(settings.count, seed).vectors
        return self.covariance(settings.tolerance).eigenpairs(settings.count, seed, guess)

    def _operator(self, product: partial[Array], tol: float) -> Covariance:
        mean = self.mean if self.basis.centre is None else self.mean - self.basis.centre
        return Covariance(mean, product, tol, float(np.finfo(self.domain.rows.dtype).eps))

    def _on_rows(self, rows: Rows, vectors: Array) -> Array:
        self.passes[self.domain.name] = self.passes.get(self.domain.name, 0) + 1
        (total,) = run(f"{self.domain.name} covariance", Reduction(self._task(vectors), add, rows))
        return total.astype(np.float64) / len(rows)

    def _on_block(self, block: Block, vectors: Array) -> Array:
        return self._task(vectors)(0, block).astype(np.float64) / block.shape[0]

    def _task(self, vectors: Array) -> partial[Array]:
        dtype = self.domain.rows.dtype
        basis = InputBasis(self.basis.n_columns, None, self.basis.columns, self.basis.unit)
        return partial(_scatter_product, basis, self.mean.astype(dtype), vectors.astype(dtype, "C"))


def _scatter_product(
    basis: InputBasis, mean: Array, vectors: Array, _start: int, block: Block
) -> Array:
    """(X - mean)ᵀ (X - mean) vectors. Sparse rows are centred implicitly."""
    block = basis.selected(block)
    if sp.issparse(block):
        scores = block @ vectors - mean @ vectors
        total = block.T @ scores
        total -= np.outer(mean, scores.sum(axis=0))
        return total
    total = np.zeros(vectors.shape)
    for rows in spans(len(block), _TILE_ROWS):
        tile = block[rows] - mean
        total += tile.T @ (tile @ vectors)
    return total.astype(vectors.dtype)
