"""Ridge regression on very many columns, by conjugate gradients over all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from dkalign.alignment.core.projection import InputBasis, Projection
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.learners.lesson import FEWEST_ROWS, WIDE_STEPS, Coding, Learnt, Lesson
from dkalign.alignment.learners.ridge import given_penalty
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.moments import Moments, column_moments

MAX_WEIGHTS = 2**20  # Of one model. Each pass ships them to every worker, and back.


def learn_wide_ridge(lesson: Lesson, steps: int = WIDE_STEPS, tol: float = 0.01) -> Learnt | None:
    """One model of all rows and one without each fold, which share every pass."""
    if len(lesson.sample) < FEWEST_ROWS:
        return None
    coding, folds = lesson.coding, lesson.fold_keys
    moments = reduce(Moments.merge, lesson.summed("columns", _column_moments, Moments.merge))
    count = min(int(np.count_nonzero(moments.scatter)), MAX_WEIGHTS // coding.width)
    columns = np.sort(np.argsort(-moments.scatter, kind="stable")[:count])
    basis = InputBasis(len(moments.mean), columns=columns)
    design = _Design(basis, moments.mean[columns], coding, lesson.keys, folds)
    penalty = given_penalty(coding) or lesson.row_weight
    penalties = np.r_[np.full(count, penalty * moments.covariance[columns].sum()), 0][:, None]
    weight = coding.weights(lesson.sample).sum()
    diagonal = weight * np.r_[moments.covariance[columns], 1][:, None]

    def summed(weights: Array | None) -> Array:
        return reduce(add, lesson.summed("all columns", partial(design.sums, weights), add))

    solution = solve_by_passes(summed, summed(None), penalties, diagonal, steps, tol)
    parts = np.hsplit(solution, 1 + len(folds))
    whole, *twins = (design.model(part, lesson.sample.rows.dtype) for part in parts)
    held_out = np.empty((len(lesson.judged), coding.width))
    for fold, twin in enumerate(twins):
        chosen = np.flatnonzero(lesson.judged_folds == fold)
        held_out[chosen] = twin(lesson.judged.rows[chosen])
    return Learnt(whole, held_out)


def solve_by_passes(
    product: Callable[[Array], Array],
    right: Array,
    penalties: Array,
    diagonal: Array,
    steps: int,
    tol: float = 0.01,
) -> Array:
    """(scatter + penalties)⁻¹ right, given the scatter's `product` and `diagonal`.

    Stopping early only regularises a little more.
    """

    def operator(function: Callable[[Array], Array]) -> LinearOperator:
        shape = right.size, right.size
        return LinearOperator(shape, lambda flat: function(flat.reshape(right.shape)), dtype=float)

    solution, _ = cg(
        operator(lambda weights: product(weights) + penalties * weights),
        right.ravel(),
        rtol=tol,
        maxiter=steps,
        M=operator(lambda residual: residual / (diagonal + penalties)),
    )
    return np.asarray(solution.reshape(right.shape))


def _column_moments(block: Sample) -> Moments:
    return column_moments(block.rows)


@dataclass(frozen=True)
class _Design:
    """The matrix A = [columns - mean, 1], which is never formed."""

    basis: InputBasis
    mean: Array
    coding: Coding
    keys: RowKeys
    folds: Sequence[Array]

    @property
    def outputs(self) -> int:
        """Two classes' scores mirror each other, so only the second's are solved for."""
        return 1 if self.coding.has_classes and self.coding.width == 2 else self.coding.width

    def offset(self, weights: Array) -> Array:
        return weights[-1] - self.mean @ weights[:-1]

    def model(self, weights: Array, dtype: np.dtype) -> Projection:
        model = Projection(self.basis, weights[:-1].astype(dtype), self.offset(weights))
        if self.outputs == self.coding.width:
            return model
        return model.then(np.array([[-1, 1]], dtype), np.array([1, 0]))

    def sums(self, weights: Array | None, block: Sample) -> Array:
        """Aᵀ A weights, or Aᵀ y without them. Each fold's outputs skip its rows."""
        models = 1 + len(self.folds)
        total = np.zeros((len(self.mean) + 1, models * self.outputs))
        for span in spans(len(block), max(MAX_WEIGHTS // total.shape[1], 1)):
            strip = block[span]
            rows, keys = self.basis.selected(strip.rows), self.keys(strip)
            if weights is None:
                scores = np.tile(self.coding(strip.y)[:, -self.outputs :], models)
            else:
                scores = rows @ weights[:-1] + self.offset(weights)
            scores *= self.coding.weights(strip)[:, None]
            for fold, part in zip(self.folds, np.hsplit(scores, models)[1:], strict=True):
                part[np.isin(keys, fold)] = 0
            total[:-1] += rows.T @ scores
            total[-1] += scores.sum(axis=0)
        total[:-1] -= np.outer(self.mean, total[-1])
        return total
