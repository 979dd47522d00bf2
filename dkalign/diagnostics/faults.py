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
    numbers = np.flatnonzero(np.any((new != 0) & (new != 1), axis=0)).tolist()
    for at in numbers if len(numbers) <= _TABLE_COLUMNS else ():
        sides = old[:, at], new[:, at]
        same = np.array([0, *(_common(sides[0]) & _common(sides[1]))])[:, None]
        chosen = [np.all(each != same, axis=0) for each in sides]
        logs = [np.log(np.abs(each[own])) for each, own in zip(sides, chosen, strict=True)]
        if min(map(len, logs)) < _FEWEST_CELLS:
            continue
        if (move := abs(logs[1].mean() - logs[0].mean())) < np.log(_OTHER_UNITS):
            continue
        if move > _ERRORS * np.sqrt(sum(each.var(ddof=1) / len(each) for each in logs)):
            yield at, chosen[0], chosen[1]


def _common(cells: Array) -> set[float]:
    ordered, run = np.sort(cells), max(int(_COMMON * len(cells)), 1)
    return set(ordered[run:][ordered[run:] == ordered[:-run]].tolist())
