"""What a broken column costs: one that went constant or empty, or is in other units.

The learners are as sure of such rows as of any, and often surer. So the column is given the
source's distribution again, and the answers are scored against those for the mended rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import bdtrc

from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array
from dkalign.linalg.quantiles import matched
from dkalign.linalg.scores import probabilities
from dkalign.selection.estimate import Signs, expectation, signs_of, sureness
from dkalign.selection.shift import MappedRows, Shift

_STUCK, _CHANCE = 0.8, 1e-3
_OTHER_UNITS = 3  # A factor on the deviation, and a distance in deviations.


def sound_expectation(
    signs: Signs, framed: MappedRows, scores: Array, sharpness: float
) -> dict[str, Any]:
    """`expectation(signs)` for these `scores`, and less if some of the rows' columns are broken."""
    found, shift = expectation(signs), framed.shift
    if shift.is_sparse or len(shift) < FEWEST_ROWS:
        return found
    if not (broken := _stuck(shift) | _in_other_units(framed)).any():
        return found
    source, rows = shift.source, framed.rows.copy()
    rows[:, broken] = matched(shift.rows[:, broken], _usual(shift, broken))
    mended = Shift(source, rows).unmoved
    better = scores + mended.scores - framed.scores
    best = expectation(signs | signs_of(mended, better))
    return lowered(found, best, scores, better, source.coding, sharpness)


def lowered(
    found: dict[str, Any],
    best: dict[str, Any],
    scores: Array,
    better: Array,
    coding: Coding,
    sharpness: float,
) -> dict[str, Any]:
    """What was `found` of some `scores`, given the `best` that their mended rows' `better` earn."""
    low, high = found["expected_range"]
    if coding.has_classes:
        key, chances = "expected_accuracy", probabilities(better, sharpness)
        lost = chances.max(axis=1) - chances[np.arange(len(scores)), scores.argmax(axis=1)]
        # The mended cells are one draw of many, so `best` is taken a standard error lower.
        error = np.std(chances - probabilities(scores, sharpness)) / np.sqrt(len(scores))
        value = max(min(found[key], best[key] - float(lost.mean() + error)), 0.0)
        high = max(min(high, best["expected_range"][1]), value)
        ends = [max(low + value - found[key], 0.0), high]
    else:
        key, added = "expected_error", float(np.mean(np.abs(better - scores) * coding.unit))
        value = max(found[key], float(np.hypot(best[key], added)))
        ends = [low, high + value - found[key]]
    found = found | {key: value, "expected_range": ends}
    return found | {"sureness": sureness(found)}


def _stuck(shift: Shift) -> Array:
    """Nearly all rows have one value, and far fewer of the source's did. No map changes that."""
    source, count = shift.source, len(shift)
    middle = np.partition(shift.rows, count // 2, axis=0)[count // 2]
    same = np.count_nonzero(shift.rows == middle, axis=0)
    if not (stuck := (same >= _STUCK * count) & (source.columns.variance > 0)).any():
        return np.asarray(stuck)
    near = np.abs(source.reference.means.rows - middle) <= np.sqrt(source.columns.variance) / 2
    usual = np.average(near, axis=0, weights=source.reference.weights).clip(0, 1)
    is_rare = bdtrc(same - 1, count, usual) < _CHANCE
    return np.asarray(stuck & is_rare & (1 - same / count < (1 - usual) / 4))


def _in_other_units(framed: MappedRows) -> Array:
    """A table's few columns that are far from the source's in level or in spread, under the map."""
    shift, column_map = framed.shift, framed.column_map
    ours, own = shift.source.columns, shift.columns
    measured = (ours.variance > 0) & ~ours.same_levels(own)
    if not shift.source.is_table:
        return np.zeros_like(measured)
    deviation = np.sqrt(np.where(measured, ours.variance, 1))
    gap = np.abs(column_map.unclipped()(own.mean[None])[0] - ours.mean) / deviation
    ratio = np.sqrt(own.variance) * column_map.factor / deviation
    is_far = measured & ((np.maximum(gap, ratio) > _OTHER_UNITS) | (ratio < 1 / _OTHER_UNITS))
    return np.asarray(is_far & (2 * is_far.sum() < measured.sum()))


def _usual(shift: Shift, columns: Array) -> Array:
    """Values like the source's: its means of neighbours, spread as widely as its rows."""
    reference, ours = shift.source.reference, shift.source.columns
    shares = np.cumsum(reference.weights) / reference.weights.sum()
    means = reference.means.rows[np.searchsorted(shares, (np.arange(1024) + 0.5) / 1024)][
        :, columns
    ]
    deviations, middle = means.std(axis=0), np.median(means, axis=0)
    widening = np.sqrt(ours.variance[columns]) / np.where(deviations, deviations, 1)
    return np.asarray(middle + (means - middle) * widening)
