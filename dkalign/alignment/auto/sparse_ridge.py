"""Ridge regression on the columns of all sparse source rows, by conjugate gradients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from dkalign.alignment.auto.sums import Coding
from dkalign.alignment.core.problem import Problem
from dkalign.alignment.core.projection import InputBasis, Projection
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.blocks.passes import Reduction, run
from dkalign.linalg.arrays import Array, Block, row_sums, spans

_MAX_WEIGHTS = 2**20  # Of one model. Each pass ships twice as many to every worker, and back.
_MAX_PASSES = 12
_TOL = 0.01
_FOLDS = 5


@dataclass(frozen=True)
class SparseRidge:
    """The model of the `whole` source, and its `twin`, which saw no row that `is_held_out`."""

    whole: Projection
    twin: Projection


def is_held_out(rows: Block) -> Array:
    """A fifth of the rows, by which columns they fill, so that duplicates fall on one side."""
    hashes = rows.indices.astype(np.int64) * 2654435761 % 2**20 * (rows.data != 0)
    return row_sums(rows, hashes) % _FOLDS == 0


def fit_sparse_ridge(problem: Problem, coding: Coding) -> SparseRidge | None:
    """None unless the rows are sparse, with more rows and columns than landmarks can span."""
    sources = problem.sources
    if sources[0].rows.kind != "sparse":
        return None
    moments, width = problem.source_columns, len(coding.unit)
    count = min(int(np.count_nonzero(moments.scatter)), _MAX_WEIGHTS // width)
    if min(count, moments.count) <= DEFAULT_LANDMARKS:
        return None
    columns = np.sort(np.argsort(-moments.scatter, kind="stable")[:count])
    basis = InputBasis(len(moments.mean), columns=columns)
    design = _Design(basis, moments.mean[columns], coding)
    penalties = np.r_[np.full(count, moments.covariance[columns].sum()), 0][:, None]
    diagonal = np.r_[moments.scatter[columns], moments.count][:, None] + penalties
    shape = count + 1, 2 * width

    def summed(weights: Array | None) -> Array:
        each = partial(design.sums, weights)
        reductions = (Reduction(each, add, d.rows, d.labels) for d in sources if d.labels)
        return reduce(add, run("all columns", *reductions))

    def operator(function: Any) -> LinearOperator:
        size = shape[0] * shape[1]
        return LinearOperator((size, size), lambda flat: function(flat.reshape(shape)), dtype=float)

    solution, _ = cg(  # Stopping early only regularises a little more.
        operator(lambda weights: summed(weights) + penalties * weights),
        summed(None).ravel(),
        rtol=_TOL,
        maxiter=_MAX_PASSES,
        M=operator(lambda residual: residual / diagonal),
    )
    whole, twin = (
        Projection(basis, part[:-1].astype(sources[0].rows.dtype), design.offset(part))
        for part in np.hsplit(solution.reshape(shape), 2)
    )
    return SparseRidge(whole, twin)


@dataclass(frozen=True)
class _Design:
    """The matrix A = [columns - mean, 1], which is never formed."""

    basis: InputBasis
    mean: Array
    coding: Coding

    def offset(self, weights: Array) -> Array:
        return weights[-1] - self.mean @ weights[:-1]

    def sums(self, weights: Array | None, _start: int, block: Block, labels: Array) -> Array:
        """Aᵀ A weights, or Aᵀ y without them. The twin's half of the columns skips its rows."""
        width = len(self.coding.unit)
        total = np.zeros((len(self.mean) + 1, 2 * width))
        for span in spans(len(labels), _MAX_WEIGHTS // width):
            strip = block[span]
            rows = self.basis.selected(strip)
            if weights is None:
                scores = np.tile(self.coding(labels[span]), 2)
            else:
                scores = rows @ weights[:-1] + self.offset(weights)
            scores *= self.coding.task.row_weights(labels[span])[:, None]
            scores[is_held_out(strip), width:] = 0
            total[:-1] += rows.T @ scores
            total[-1] += scores.sum(axis=0)
        total[:-1] -= np.outer(self.mean, total[-1])
        return total
