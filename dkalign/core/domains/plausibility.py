"""Whether rows can be the source's measurement at all.

A map gives each column an offset and a gain. None brings a dead column to life, or changes which
columns rise and fall together.
"""

from __future__ import annotations

import numpy as np

from dkalign.core.repeats import row_hashes
from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import group_means
from dkalign.records import record

_FEWEST_ROWS, _FEWEST_COLUMNS = 50, 8
_MOSTLY_DEAD = 0.75
_STRONG = 0.15  # The root mean square of the correlations between columns.
_VANISHED = 0.25  # Of the source's.
_UNRELATED = 0.1  # The correlation between two sets of correlations.
_TIGHTER = 8
_MEASURED = 0.9  # The share of a column's values that are not its commonest.
_WILD = 3


@record("column-correlations")
class Correlations:
    """Between the source's columns that `vary`: over all its rows, and `within` its classes.

    Rows whose variance is within `class_spreads` may be of one class, which has its own ways.
    """

    vary: Array
    overall: Array
    within: Array
    class_spreads: tuple[float, float]

    @classmethod
    def of(cls, rows: Array, classes: Array) -> Correlations | None:
        """None for too few rows to tell, which they would also give away."""
        if len(rows) < _FEWEST_ROWS:
            return None
        vary, groups = (
            np.mean(rows != np.median(rows, 0), 0) > _MEASURED,
            np.unique(classes, False, True)[1],
        )
        rows = rows[:, vary].astype(np.float64)
        gaps = rows - group_means(rows, groups)[groups]
        overall, within = (_debiased(_between_columns(e), len(rows)) for e in (rows, gaps))
        tightest, total = (float(each.var(axis=0).sum()) for each in (gaps, rows))
        spreads = tightest / _TIGHTER, min(tightest * _TIGHTER, total / 2)
        return cls(vary, overall.astype(np.float32), within.astype(np.float32), spreads)

    def contradiction(self, rows: Array) -> str | None:
        """What no map explains of these sketched rows, if anything."""
        rows = rows[np.unique(row_hashes(rows), return_index=True)[1]][:, self.vary]
        if len(rows) < _FEWEST_ROWS or rows.shape[1] < max(_FEWEST_COLUMNS, len(self.vary) / 2):
            return None
        if (dead := np.ptp(rows, axis=0) == 0).mean() > _MOSTLY_DEAD:
            return f"{dead.mean():.0%} of the columns that vary in the source are constant here"
        if self.class_spreads[0] < rows.var(axis=0).sum() < self.class_spreads[1]:
            return None
        own = _between_columns(rows.astype(np.float64))
        strength, overall, within = map(
            _size, (_debiased(own, len(rows)), self.overall, self.within)
        )
        if min(overall, within) < _STRONG or dead.mean() > 1 - _MOSTLY_DEAD:
            return None
        if strength < _VANISHED * min(overall, within):
            return (
                f"the source's columns are correlated, typically by {overall:.2f}, but these vary "
                "independently, as noise does"
            )
        alike = max(_likeness(own, each) for each in (self.overall, self.within))
        if alike < _UNRELATED and len(own) * _UNRELATED**2 > 1:
            return (
                "other columns are correlated here than in the source, as if they were in another "
                "order or of other quantities"
            )
        return None


def _between_columns(rows: Array) -> Array:
    """Each pair's correlation, in which no wild cell counts."""
    scores = _standardised(_standardised(rows).clip(-_WILD, _WILD))
    return np.asarray((scores.T @ scores / len(rows))[np.triu_indices(rows.shape[1], 1)])


def _standardised(rows: Array) -> Array:
    deviations = rows.std(axis=0)
    return np.asarray((rows - rows.mean(axis=0)) / np.where(deviations, deviations, 1))


def _debiased(correlations: Array, count: int) -> Array:
    """Shrunk by as much as chance adds to their size."""
    size = _size(correlations) ** 2
    return correlations * np.sqrt(max(1 - 1 / (count * size), 0)) if size else correlations


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0


def _likeness(first: Array, second: Array) -> float:
    if len(first) < 2:
        return 0.0
    return float(np.mean(_standardised(first) * _standardised(second)))
