"""The columns of a batch that no change of population explains, beside a domain's known rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import bdtrc

from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.diagnostics.known import known_rows
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.quantiles import matched
from dkalign.pipeline.model import Model

_STUCK, _CHANCE = 0.8, 1e-3
_OTHER_UNITS = 1.75  # Takes in Fahrenheit, pounds and inches.
_ERRORS = 4
_FEWEST_CELLS = 5
_COMMON = 0.05
_TABLE_COLUMNS = 64


def mended(model: Model, rows: Block, code: int) -> Array | None:
    """With the known rows' distribution in the broken columns. None unless a few are."""
    known = known_rows(model, code)
    if known is None or sp.issparse(rows) or min(len(known), len(rows)) < FEWEST_ROWS:
        return None
    sound, stuck = np.array(rows), went_constant(known.rows, rows)
    for at, old, new in in_other_units(known.rows, rows):
        sound[new, at] = matched(rows[new, at, None], known.rows[old, at, None])[:, 0]
    if stuck.any():
        sound[:, stuck] = matched(rows[:, stuck], known.rows[:, stuck])
    return sound if 0 < 2 * np.any(sound != rows, axis=0).sum() <= rows.shape[1] else None


def went_constant(old: Array, new: Array) -> Array:
    """For each column, whether nearly all rows have one value now, and far fewer did before."""
    middle = np.partition(new, len(new) // 2, axis=0)[len(new) // 2]
    same = np.count_nonzero(new == middle, axis=0)
    if not (stuck := same >= _STUCK * len(new)).any():
        return np.asarray(stuck)
    usual = np.mean(np.abs(old - middle) <= old.std(axis=0) / 2, axis=0)  # They may be made up.
    is_rare = bdtrc(same - 1, len(new), usual) < _CHANCE
    return np.asarray(stuck & is_rare & (1 - same / len(new) < (1 - usual) / 4))


def in_other_units(old: Array, new: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each of a table's columns whose cells have grown or shrunk by a large factor.

    With it come the old and the new rows that show it. Zeros do not, and nor do values that both
    sides abound in: those are gaps, or grades that are only shared out otherwise.
    """
    numbers = np.flatnonzero(np.any((new != 0) & (new != 1), axis=0))
    if not 0 < len(numbers) <= _TABLE_COLUMNS:
        return
    sides = old.T[numbers], new.T[numbers]
    chosen = [each != 0 for each in sides]
    for at, value in _common(sides[1]):
        if np.mean(sides[0][at] == value) > _COMMON:
            for own, each in zip(chosen, sides, strict=True):
                own[at] &= each[at] != value
    counts, means, errors = np.stack([*map(_log_moments, sides, chosen)], axis=1)
    least = np.maximum(np.log(_OTHER_UNITS), _ERRORS * np.sqrt(errors.sum(axis=0)))
    found = (np.abs(means[1] - means[0]) > least) & (counts.min(axis=0) >= _FEWEST_CELLS)
    for at in np.flatnonzero(found).tolist():
        yield int(numbers[at]), chosen[0][at], chosen[1][at]


def _common(columns: Array) -> set[tuple[int, float]]:
    ordered, run = np.sort(columns), max(int(_COMMON * columns.shape[1]), 1)
    at, places = np.nonzero(ordered[:, run:] == ordered[:, :-run])
    return {*zip(at.tolist(), ordered[at, places].tolist(), strict=True)}


def _log_moments(columns: Array, chosen: Array) -> Array:
    """Of the chosen cells' logarithms: their number, their mean, and its squared error."""
    logs, counts = np.log(np.abs(np.where(chosen, columns, 1))), chosen.sum(axis=1).clip(2)
    means = logs.sum(axis=1, dtype=np.float64) / counts
    variances = np.square(logs).sum(axis=1, dtype=np.float64) / counts - means**2
    return np.array([counts, means, variances.clip(0) / (counts - 1)])
