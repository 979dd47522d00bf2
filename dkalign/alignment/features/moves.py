"""Ways to move target rows onto the source, column by column or all together."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.bandwidth import pair_distances
from dkalign.alignment.features.placement import FENCE, NARROW_COLUMNS, Placement, Profile
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import moments_of
from dkalign.linalg.roots import transport_map

_SHRINKAGE = 0.1
# Beyond these ratios of squared distances, the source's bandwidth cannot resolve the target.
_COMPARABLE_SPREADS = (1 / 50, 10)
_CHANCE = 1e-3


def stray_columns(source: Profile, target: Profile) -> Array:
    """A table's columns that lie wholly outside the source's, such as a period or a timestamp.

    If half of the columns do, it is the whole target that has moved, and none is singled out.
    """
    apart = (target.low > source.high) | (target.high < source.low)
    apart &= np.abs(target.mean - source.mean) > source.step * source.flag
    orders = (
        gammaln(source.rows + target.rows + 1) - gammaln([source.rows + 1, target.rows + 1]).sum()
    )
    if not source.is_table or orders < np.log(len(apart) / _CHANCE):
        return np.zeros(len(apart), bool)
    measured = ~source.flag
    return (
        apart
        if 2 * np.sum(apart & measured) < measured.sum()
        else apart & ~source.scale.astype(bool)
    )


def corroborated(source: Sample, target: Sample, stray: Array) -> Array:
    """Those `stray` columns that are real quantities, since the others have moved along with them.

    The rows are on one scale. A column that rises or falls with the source's row order is a clock.
    """
    others, own = source.rows[:, ~stray], source.rows[:, stray]
    others, gaps = others - others.mean(axis=0), target.rows.mean(axis=0) - source.rows.mean(axis=0)
    scatter = others.T @ others + len(source) * _SHRINKAGE * np.eye(others.shape[1])
    slopes = np.linalg.solve(scatter, others.T @ own)
    foretold, spread = gaps[~stray] @ slopes, (others @ slopes).std(axis=0)
    chance = 4 * np.sqrt(1 / len(source) + 1 / len(target))
    rising = np.mean(np.diff(own, axis=0) >= 0, axis=0), np.mean(np.diff(own, axis=0) <= 0, axis=0)
    found = stray.copy()
    found[stray] = (
        (foretold * np.sign(gaps[stray]) > chance * spread)
        & (np.abs(gaps[stray]) < (FENCE - 1) * own.std(axis=0))
        & (np.maximum(*rising) < 0.9)
    )
    return found


def unit_ratio(source: Block, target: Block, seed: int) -> float:
    """What brings the target to the source's units, or 1 unless they plainly differ.

    Other units change near and far distances alike; other class shares change only the far.
    """
    theirs, own = (
        np.quantile(pair_distances(rows, seed), [0.02, 0.5]) for rows in (source, target)
    )
    if not (own.all() and theirs.all()):
        return 1.0
    ratios = own / theirs
    plain = ratios.max() <= _COMPARABLE_SPREADS[0] or ratios.min() >= _COMPARABLE_SPREADS[1]
    return float(ratios[-1] ** -0.5) if plain else 1.0


def column_changes(
    source: Profile, target: Profile, shared: Placement, least_shift: float
) -> tuple[float, Array]:
    """The share of the measured columns that have moved, and those too far off to be credible."""
    used = (source.scale * shared.factor > 0) & ~_same_flags(source, target)
    scale = np.where(used, source.scale, 1)
    shift = np.abs(target.mean - source.mean) / scale
    stretch = np.where(target.scale > 0, target.scale / scale, 1)
    moved = (shift > least_shift) | (np.abs(np.log(stretch)) > np.log(1.5))
    return float(np.sum(moved & used) / max(used.sum(), 1)), used & (
        (shift > FENCE) | (stretch > FENCE)
    )


def own_scaling(source: Profile, target: Profile, shared: Placement, columns: Array) -> Placement:
    """As `shared`, after giving the chosen `columns` the source's mean and deviation."""
    assert shared.shift is not None
    theirs, own = source.deviation**2, target.deviation**2
    if not source.is_table:
        theirs, own = (each + _SHRINKAGE * each.mean() for each in (theirs, own))
    columns = columns & ~_same_flags(source, target)
    varies = columns & (theirs > 0) & (own > 0)
    ratio = np.sqrt(np.where(varies, theirs, 1) / np.where(varies, own, 1))
    shift = np.where(columns, target.mean - (source.mean - shared.shift) / ratio, shared.shift)
    return replace(shared, shift=shift, factor=shared.factor * ratio)


def transport(source: Block, target: Block, scaling: Placement) -> Placement | None:
    """`scaling`, then GMCV's map onto the placed `source`. None for wide rows."""
    if source.shape[1] > NARROW_COLUMNS:
        return None
    there, here = (moments_of(rows.astype(np.float64)) for rows in (source, scaling(target)))
    matrix = transport_map(_shrunk(here.covariance), _shrunk(there.covariance))
    return replace(scaling, matrix=matrix, offset=there.mean - here.mean @ matrix)


def _same_flags(source: Profile, target: Profile) -> Array:
    """Columns such as one-hot ones, in which only the share of each value can differ."""
    same = (target.low == source.low) | (target.high == source.high) | (target.step == source.step)
    return source.flag & target.flag & (same | (target.step == 0))


def _shrunk(covariance: Array) -> Array:
    floor = _SHRINKAGE * covariance.diagonal().mean() or 1.0
    return covariance + floor * np.eye(len(covariance))
