"""Ridge regression on very many columns, by conjugate gradients over all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from dkalign.core.projection import InputBasis, Projection
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.ridge import given_penalty, unmasked
from dkalign.learners.training_set import FEWEST_ROWS, WIDE_STEPS, Learnt, TrainingSet
from dkalign.linalg.arrays import Array, largest, spans, thin_product
from dkalign.linalg.moments import Moments, column_moments

MAX_WEIGHTS = 2**20  # Of one model. Each pass ships them to every worker, and back.


def learn_wide_ridge(
    dataset: TrainingSet, steps: int = WIDE_STEPS, tol: float = 0.01
) -> Learnt | None:
    """One model of all rows and one without each fold, which share every pass."""
    if len(dataset.sample) < FEWEST_ROWS:
        return None
    coding, dtype = dataset.coding, dataset.sample.rows.dtype
    survey = partial(_surveyed, dataset.keys, dataset.fold_keys, dataset.columns is None)
    moments, folds = reduce(_merged, dataset.summed_with_repeats("columns", survey, _merged))
    moments = dataset.columns or moments
    count = len(columns := largest(moments.scatter, MAX_WEIGHTS // coding.width))
    basis = InputBasis(len(moments.mean), columns=columns)
    whole = [] if dataset.can_spare_validation else [np.empty(0, np.intp)]
    design = _Design(moments.mean[columns], coding, [*folds, *whole])
    penalty = given_penalty(coding) or dataset.row_weight
    penalties = np.r_[np.full(count, penalty * moments.covariance[columns].sum()), 0][:, None]
    weight = coding.weights(dataset.sample).sum()
    diagonal = weight * np.r_[moments.covariance[columns], 1][:, None]

    def summed(weights: Array | None) -> Array:
        sums = partial(design.sums, None if weights is None else design.scorer(weights, dtype))
        parts = reduce(_added, narrow.summed("all columns", sums, _added))
        return np.r_[parts[0] - np.outer(design.mean, parts[1]), [parts[1]]]

    with dataset.narrowed(basis) as narrow:
        solution = solve_by_passes(summed, summed(None), penalties, diagonal, steps, tol)
    models = [design.model(basis, part, dtype) for part in np.hsplit(solution, len(design.skipped))]
    return unmasked(dataset, models[-1], dataset.held_out(models[: len(folds)]))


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


Surveyed = tuple[Moments, list[Array]]
Parts = tuple[Array, Array]


def _surveyed(keys: RowKeys, folds: Sequence[Array], measure: bool, block: Sample) -> Surveyed:
    """The columns' moments if asked, and each fold's positions, so that no later pass hashes."""
    found = keys.held_together(block)
    moments = column_moments(block.rows if measure else np.empty((0, 0)))
    return moments, [block.positions[np.isin(found, fold)] for fold in folds]


def _merged(first: Surveyed, second: Surveyed) -> Surveyed:
    return first[0].merge(second[0]), [
        np.r_[a, b] for a, b in zip(first[1], second[1], strict=True)
    ]


def _added(first: Parts, second: Parts) -> Parts:
    return first[0] + second[0], first[1] + second[1]


@dataclass(frozen=True)
class _Design:
    """The matrix A = [columns - mean, 1], never formed. Each model has `skipped` some positions."""

    mean: Array
    coding: Coding
    skipped: Sequence[Array]

    def scorer(self, weights: Array, dtype: np.dtype) -> Parts:
        """The slopes, in the rows' precision, and the offsets."""
        return weights[:-1].astype(dtype), weights[-1] - self.mean @ weights[:-1]

    def model(self, basis: InputBasis, weights: Array, dtype: np.dtype) -> Projection:
        model = Projection(basis, *self.scorer(weights, dtype))
        if self.coding.outputs == self.coding.width:
            return model
        return model.then(np.array([[-1, 1]], dtype), np.array([1, 0]))

    def sums(self, scorer: Parts | None, block: Sample) -> Parts:
        """Each column's products with the scores, or else the labels, and their plain sums."""
        strips = spans(max(len(block), 1), MAX_WEIGHTS // self.coding.outputs)
        return reduce(_added, (self._sums(scorer, block[span]) for span in strips))

    def _sums(self, scorer: Parts | None, strip: Sample) -> Parts:
        rows, models = strip.rows, len(self.skipped)
        if scorer is None:
            scores = np.tile(self.coding(strip.y)[:, -self.coding.outputs :], models)
        else:
            scores = thin_product(rows, scorer[0]) + scorer[1]
        scores *= self.coding.weights(strip)[:, None]
        for skipped, part in zip(self.skipped, np.hsplit(scores, models), strict=True):
            part[np.isin(strip.positions, skipped)] = 0
        return thin_product(rows.T, scores.astype(rows.dtype)), scores.sum(axis=0)
