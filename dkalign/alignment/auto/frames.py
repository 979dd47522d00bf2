"""Moves of a domain's rows onto the source's, from their columns' moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.domains.maps import Moves
from dkalign.alignment.features.placement import Placement
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import column_moments

_TAIL = 0.01
_MOST_LEVELS = 8
_SHRINKAGE = 0.1


@dataclass(frozen=True)
class Columns:
    """Each column's mean and variance: of one domain, or in a row for each of several.

    `levels` are the values of each column that has only a few, such as a flag or a grade.
    """

    mean: Array
    variance: Array
    levels: dict[int, Array] | None = None

    @classmethod
    def of(cls, rows: Block, weights: Array | None = None) -> Columns:
        """With the outer hundredths pulled in, so that no wild cell counts."""
        if sp.issparse(rows):
            found = column_moments(Placement.for_wide(rows)(rows))
            return cls(found.mean, found.covariance)
        ordered, tail = np.sort(rows.T, axis=1), int(_TAIL * len(rows)) + 1
        distinct = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1) + 1
        is_graded = distinct <= np.clip(len(rows) // 4, 2, _MOST_LEVELS)
        if len(rows) > 4 * tail:
            rows = np.where(is_graded, rows, rows.clip(ordered[:, tail], ordered[:, -1 - tail]))
        mean = np.average(rows, axis=0, weights=weights).astype(np.float64)
        variance = np.average(np.square(rows - mean), axis=0, weights=weights)
        return cls(
            mean,
            variance,
            {at: np.unique(ordered[at]) for at in np.flatnonzero(is_graded).tolist()},
        )

    def same_levels(self, other: Columns) -> Array:
        """The columns in which only the shares of a few values differ. No instrument does so."""
        same = np.zeros(self.mean.shape[-1], bool)
        for at, ours in (self.levels or {}).items():
            if other.levels is None:
                same[at] = len(ours) <= 2
            elif (theirs := other.levels.get(at)) is not None:
                same[at] = 2 * len({*ours.tolist()} & {*theirs.tolist()}) > min(
                    len(ours), len(theirs)
                )
        return same


def stretches(source: Columns, own: Columns) -> Array:
    """The factors that give columns the source's deviation, drawn towards the typical factor."""
    varies, prior = source.variance > 0, _SHRINKAGE * source.variance.mean()
    if not varies.any():
        return np.ones_like(own.variance)
    wider = source.variance >= np.median(source.variance[varies])
    typical = np.median(own.variance[..., wider] / source.variance[wider], axis=-1, keepdims=True)
    theirs = own.variance + prior * np.where(typical, typical, 1)
    return np.sqrt((source.variance + prior) / theirs)


def moved(source: Columns, own: Columns, factor: Array | float) -> tuple[Array, Array]:
    """The shift and the factor that bring the mean onto the source's, but for graded columns."""
    flags = source.same_levels(own)
    factor = np.where(flags, 1, factor * np.ones_like(own.mean))
    return np.where(flags, 0, own.mean - source.mean / factor), factor


def centring(source: Columns, own: Columns, fence: Placement) -> Placement:
    return replace(fence, shift=moved(source, own, 1)[0])


def rescaling(source: Columns, own: Columns, fence: Placement) -> Placement:
    """Sparse rows get one factor, and no shift."""
    if fence.shift is None:
        return replace(
            fence, factor=float(np.sqrt(source.variance.sum() / (own.variance.sum() or 1)))
        )
    shift, factor = moved(source, own, stretches(source, own))
    return replace(fence, shift=shift, factor=factor)


def moves_of(codes: Array, source: Columns, own: Columns, centred: float, scaled: float) -> Moves:
    """For many domains at once. The rest of the weight is on leaving them where they are."""
    parts = [moved(source, own, factor) for factor in (1.0, stretches(source, own))]
    parts.append((np.zeros_like(own.mean), np.ones_like(own.mean)))
    return Moves(codes, *_mean_of(parts, [centred, scaled, 1 - centred - scaled]))


def mixed(placements: Sequence[Placement], weights: Array) -> Placement:
    """The weighted mean of the maps. Under a linear learner, that is the mean of their scores."""
    first = placements[0]
    if all(each is first for each in placements):
        return first
    if first.shift is None:
        return replace(
            first, factor=float(weights @ np.array([each.factor for each in placements]))
        )
    shift, factor = _mean_of([(each.shift, each.factor) for each in placements], weights)
    return replace(first, shift=shift, factor=factor)


def _mean_of(moves: Sequence[tuple], weights: Sequence[float] | Array) -> tuple[Array, Array]:
    pairs = [
        (shift, weight * factor) for (shift, factor), weight in zip(moves, weights, strict=True)
    ]
    factor = np.sum([share * np.ones_like(shift) for shift, share in pairs], axis=0)
    return np.sum([shift * share for shift, share in pairs], axis=0) / factor, factor
