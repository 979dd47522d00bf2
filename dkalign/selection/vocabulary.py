"""Self-training on all columns of wide sparse rows, which learns the target's own words.

A ridge model is added to the scores. A column's penalty grows with what the source has already
shown of it, so that new words are learnt freely and known ones keep their meaning.
"""

from __future__ import annotations

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dkalign.blocks.forecast import expecting
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.core.problem import Domain
from dkalign.core.projection import InputBasis, Projection, RowMap, picked
from dkalign.learners.wide_ridge import MAX_WEIGHTS, solve_by_passes
from dkalign.linalg.arrays import (
    Array,
    Block,
    largest,
    occupied_columns,
    spans,
    thin_product,
    with_values,
)
from dkalign.linalg.scores import probabilities
from dkalign.linalg.tiles import own_products
from dkalign.selection.shift import Shift

_PASSES = 5
_PANEL = 256
_ROUNDS = 6
_PENALTY = 0.5
_MEMORY = 0.3  # How much what the source has shown of a word adds to its penalty.
_SOFTNESS = 0.5
_LABEL_NOISE = 0.2  # Of a given label, where that of the model's own is 1.


class WordRidge(NamedTuple):
    """A target's `rows` in its used columns, each column's `freedom`, and `_inverse_root`."""

    basis: InputBasis
    rows: Block
    freedom: Array
    root: Array

    @classmethod
    def of(cls, shift: Shift) -> WordRidge:
        """The costly part, which needs no scores."""
        columns = occupied_columns(shift.rows)
        basis = InputBasis(shift.rows.shape[1], columns=columns)
        rows, freedom = basis.selected(shift.rows), 1 / _penalties(shift, columns)
        scaled = with_values(rows, rows.data * np.sqrt(freedom, dtype=rows.dtype)[rows.indices])
        noise = np.ones(len(shift))
        if shift.known is not None:
            noise[-len(shift.known) :] = _LABEL_NOISE
        return cls(basis, rows, freedom, _inverse_root(own_products(scaled), noise))


def own_words(
    shift: Shift, ridge: WordRidge, model: RowMap, scores: Array, whole: Domain | None
) -> Projection:
    """What its words add to a target's `model` and `scores`. A fit has the `whole` target."""
    words, held_out = _from_sample(shift, ridge, scores)
    if whole is not None and len(whole) > 2 * len(shift):
        return _from_all_rows(shift, whole, model, words, held_out)
    return words


def _from_sample(shift: Shift, ridge: WordRidge, first: Array) -> tuple[Projection, Array]:
    """What to add to the `first` scores, and each row's sum had the row been left out."""
    unit, (basis, rows, freedom, root) = shift.source.members["linear"].factor, ridge
    scores, diagonal = first, np.einsum("ij,ij->i", root, root)
    for _ in range(_ROUNDS):
        labels = probabilities(scores, _sharpness(scores))
        if shift.known is not None:
            labels[-len(shift.known) :] = shift.known
        misses = labels * unit - first
        misses -= misses.mean(axis=0)
        dual = root @ (misses.T.astype(np.float32) @ root).T
        scores = first + misses - dual / diagonal[:, None]
    weights = (rows.T @ (dual - dual.mean(axis=0)) * freedom[:, None]).astype(rows.dtype)
    return Projection(basis, weights, -(rows @ weights).mean(axis=0, dtype=np.float64)), scores


def _from_all_rows(
    shift: Shift, domain: Domain, plain: RowMap, words: Projection, scores: Array
) -> Projection:
    """One more round over every target row, taught by `plain` plus the sample's `words`."""
    assert domain.columns is not None
    columns = largest(domain.columns.scatter, MAX_WEIGHTS // words.width)
    basis = InputBasis(domain.rows.tail[0], columns=columns)
    mean, dtype = domain.columns.mean[columns], domain.rows.dtype
    unit, sharpness = shift.source.members["linear"].factor, _sharpness(scores)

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
    variances = shift.source.columns.variance
    shown = shift.source.held_out["rows"] * variances.toarray()[0, columns]
    return np.asarray(_PENALTY * (variances.sum() + _MEMORY * shown))


def _sharpness(scores: Array) -> float:
    return 1 / (_SOFTNESS * float(scores.std(axis=0).mean()) or 1.0)


def _inverse_root(gram: Array, noise: Array) -> Array:
    """The R with R Rᵀ = (centred gram + diag(noise))⁻¹, in place.

    By panels and products, for LAPACK's calls would hold the interpreter's lock throughout.
    """
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    gram.flat[:: len(gram) + 1] += noise + 4 * np.finfo(np.float32).eps * np.trace(gram)
    for own in spans(len(gram), _PANEL):
        before = [*spans(own.start, _PANEL)]
        known = np.empty((own.start, own.stop - own.start), gram.dtype)
        for each in before:
            known[each] = gram[: each.stop, each].T @ gram[: each.stop, own]
        corner = lapack.strtri(lapack.spotrf(gram[own, own] - known.T @ known)[0])[0]
        known = known @ -corner
        for each in before:
            gram[each, own] = gram[each, each.start : own.start] @ known[each.start :]
        gram[own, : own.start], gram[own, own] = 0, corner
    return gram
