"""Self-training on all columns of wide sparse rows, which learns the target's own words.

A ridge model is added to the scores. A column's penalty grows with what the source has already
shown of it, so that new words are learnt freely and known ones keep their meaning.
"""

from __future__ import annotations

from functools import partial
from operator import add

import numpy as np
from scipy.linalg import lapack

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.core.blends import Blend, blend
from dkalign.alignment.core.projection import InputBasis, Projection, RowMap, picked
from dkalign.alignment.learners.wide_ridge import MAX_WEIGHTS, solve_by_passes
from dkalign.blocks.forecast import expecting
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array, Block, occupied_columns, thin_product, with_values
from dkalign.linalg.scores import probabilities
from dkalign.linalg.tiles import own_products

_PASSES = 5


def with_own_words(shift: Shift, model: Blend, scores: Array) -> tuple[Blend, Array]:
    """The model with the target's words added, and its scores for the sample."""
    words, held_out = _from_sample(shift, scores)
    if shift.whole_target and len(shift.whole_target) > 2 * shift.tuning.fit_rows:
        words = _from_all_rows(shift, model, words, held_out)
    return blend([(model, 1.0), (words, 1.0)]), scores + words(shift.target.rows)


def _from_sample(shift: Shift, first: Array) -> tuple[Projection, Array]:
    """What to add to the `first` scores, and each row's sum had the row been left out."""
    target, unit = shift.target, shift.teacher.members["linear"].factor
    columns = occupied_columns(target.rows)
    basis = InputBasis(target.rows.shape[1], columns=columns)
    rows, freedom = basis.selected(target.rows), 1 / _penalties(shift, columns)
    scaled = with_values(rows, rows.data * np.sqrt(freedom, dtype=rows.dtype)[rows.indices])
    noise = np.ones(len(first))
    if target.known is not None:
        noise[-len(target.known) :] = shift.tuning.label_noise
    inverse = _inverse(own_products(scaled), noise)
    scores = first
    for _ in range(shift.tuning.word_rounds):
        labels = probabilities(scores, _sharpness(shift, scores))
        if target.known is not None:
            labels[-len(target.known) :] = target.known
        misses = labels * unit - first
        misses -= misses.mean(axis=0)
        dual = inverse @ misses.astype(np.float32)
        scores = first + misses - dual / inverse.diagonal()[:, None]
    weights = (rows.T @ (dual - dual.mean(axis=0)) * freedom[:, None]).astype(rows.dtype)
    return Projection(basis, weights, -(rows @ weights).mean(axis=0, dtype=np.float64)), scores


def _from_all_rows(shift: Shift, plain: RowMap, words: Projection, scores: Array) -> Projection:
    """One more round over every target row, taught by `plain` plus the sample's `words`."""
    domain = shift.whole_target
    assert domain is not None and domain.columns is not None
    count = min(int(np.count_nonzero(domain.columns.scatter)), MAX_WEIGHTS // words.width)
    columns = np.sort(np.argsort(-domain.columns.scatter, kind="stable")[:count])
    basis = InputBasis(domain.rows.tail[0], columns=columns)
    mean, dtype = domain.columns.mean[columns], domain.rows.dtype
    unit, sharpness = shift.teacher.members["linear"].factor, _sharpness(shift, scores)

    def summed(function: partial[Array], rows: Rows) -> Array:
        return np.asarray(run("all columns", Reduction(function, add, rows))[0])

    with expecting("all columns", "picking columns", *["all columns"] * _PASSES):
        right = summed(partial(_misses, basis, plain, words, sharpness, unit), domain.rows)
        with picked(domain.rows, basis) as narrow:
            weights = solve_by_passes(
                lambda w: summed(partial(_scatter_times, w.astype(dtype), -mean @ w), narrow),
                right[:-1] - np.outer(mean, right[-1]),
                _penalties(shift, columns)[:, None],
                domain.columns.scatter[columns][:, None],
                _PASSES,
            )
    return Projection(basis, weights.astype(dtype), -mean @ weights)


def _misses(
    basis: InputBasis,
    plain: RowMap,
    words: RowMap,
    sharpness: float,
    unit: float,
    _: int,
    block: Block,
) -> Array:
    """Each column's product with what the scores lack of their labels, then the plain sum."""
    scores = plain(block)
    misses = probabilities(scores + words(block), sharpness) * unit - scores
    products = thin_product(basis.for_products(block).T, misses.astype(block.dtype))
    return np.vstack([products, misses.sum(axis=0)], dtype=block.dtype)


def _scatter_times(weights: Array, offset: Array, _: int, rows: Block) -> Array:
    """The scores of all rows add up to zero, so the columns need no centring."""
    scores = thin_product(rows, weights) + offset
    return thin_product(rows.T, scores.astype(rows.dtype))


def _penalties(shift: Shift, columns: Array) -> Array:
    tuning, variances = shift.tuning, shift.source.column_moments().covariance
    shown = shift.teacher.rows * variances[columns]
    return np.asarray(tuning.word_penalty * (variances.sum() + tuning.word_memory * shown))


def _sharpness(shift: Shift, scores: Array) -> float:
    return 1 / (shift.tuning.word_softness * float(scores.std(axis=0).mean()) or 1.0)


def _inverse(gram: Array, noise: Array | float = 1.0) -> Array:
    """(centred gram + diag(noise))⁻¹, in place."""
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    gram.flat[:: len(gram) + 1] += noise + 4 * np.finfo(np.float32).eps * np.trace(gram)
    inverse = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    inverse += np.triu(inverse, 1).T
    return np.asarray(inverse)
