"""Moves of a domain's rows onto the source's, from their columns' moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dkalign.core.domains.maps import Moves
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import column_moments
from dkalign.linalg.transport import Gaussian, Structure, transport
from dkalign.records import record
from dkalign.selection.channels import ChannelMap

_TAIL = 0.01
_MOST_LEVELS = 8
_SHRINKAGE = 0.1


@record("column-moments")
class ColumnMoments:
    """Each column's mean and variance: of one domain, or in a row for each of several.

    `levels` are the values of each column that has only a few, such as a flag or a grade.
    """

    mean: Array
    variance: Block
    levels: dict[int, Array] | None = None

    @classmethod
    def of(cls, rows: Block, weights: Array | None = None) -> ColumnMoments:
        """With the outer hundredths pulled in, so that no wild cell counts."""
        if sp.issparse(rows):
            found = column_moments(ColumnMap.for_wide(rows)(rows))
            # Of a million columns few are used, and their means are not needed.
            return cls(np.zeros(0), sp.csr_array(found.covariance[None], dtype=np.float32))
        ordered, tail = np.sort(rows.T, axis=1), int(_TAIL * len(rows)) + 1
        distinct = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1) + 1
        is_graded = distinct <= np.clip(len(rows) // 4, 2, _MOST_LEVELS)
        if len(rows) > 4 * tail:
            rows = np.where(is_graded, rows, rows.clip(ordered[:, tail], ordered[:, -1 - tail]))
        mean = np.average(rows, axis=0, weights=weights).astype(np.float64)
        variance = np.average(np.square(rows - mean), axis=0, weights=weights)
        levels = {at: np.unique(ordered[at]) for at in np.flatnonzero(is_graded).tolist()}
        return cls(mean, variance, levels)

    def same_levels(self, other: ColumnMoments) -> Array:
        """The columns in which only the shares of a few values differ. No instrument does so."""
        same = np.zeros(self.mean.shape[-1], bool)
        for at, ours in (self.levels or {}).items():
            if other.levels is None:
                same[at] = len(ours) <= 2
            elif (theirs := other.levels.get(at)) is not None:
                shared = len({*ours.tolist()} & {*theirs.tolist()})
                same[at] = 2 * shared > min(len(ours), len(theirs))
        return same


def moved(
    source: ColumnMoments, own: ColumnMoments, structure: Structure, strength: float = 1.0
) -> tuple[Array, Array]:
    """The transport onto the source, as (row - shift) * factor. Graded columns stay as they are."""
    ours, theirs = _steadied(source.variance, own.variance)
    strengths = strength * ~source.same_levels(own)
    origin, factor, destination = transport(
        Gaussian(own.mean, theirs), Gaussian(source.mean, ours), structure, strengths
    )
    return origin - destination / factor, factor


def placed(
    source: ColumnMoments, own: ColumnMoments, clipping: ColumnMap, structure: Structure
) -> ColumnMap:
    """Sparse rows get one factor, and no shift."""
    if clipping.keeps_sparse:
        ratio = source.variance.sum() / (own.variance.sum() or 1)
        return replace(clipping, factor=float(np.sqrt(ratio)))
    shift, factor = moved(source, own, structure)
    return replace(clipping, shift=shift, factor=factor)


def moves_of(
    codes: Array,
    source: ColumnMoments,
    own: ColumnMoments,
    structure: Structure,
    strength: float = 1.0,
) -> Moves:
    """For many domains at once."""
    return Moves(codes, *moved(source, own, structure, strength))


def mixed(column_maps: Sequence[ColumnMap], weights: Array) -> ColumnMap:
    """The weighted mean of the maps. Under a linear learner, that is the mean of their scores."""
    first = column_maps[0]
    if all(each is first for each in column_maps):
        return first
    if first.shift is None:
        return replace(first, factor=float(weights @ [each.factor for each in column_maps]))
    ones = np.ones_like(first.shift)
    shares = weights[:, None] * np.array([each.factor * ones for each in column_maps])
    shifts, factor = np.array([each.shift for each in column_maps]), shares.sum(axis=0)
    mean = replace(first, shift=(shifts * shares).sum(axis=0) / factor, factor=factor)
    for each, weight in zip(column_maps, weights, strict=True):
        if isinstance(each, ChannelMap) and each.mixing is not None:  # One candidate's at most.
            return each.in_mean(mean, weight)
    return mean


def _steadied(source: Array, own: Array) -> tuple[Array, Array]:
    """Both sides' variances with a ridge, which draws each column's factor to the typical one."""
    varies, ridge = source > 0, _SHRINKAGE * source.mean()
    if not varies.any():
        return np.ones_like(source), np.ones_like(own)
    wider = source >= np.median(source[varies])
    typical = np.median(own[..., wider] / source[wider], axis=-1, keepdims=True)
    return source + ridge, own + ridge * np.where(typical, typical, 1)
