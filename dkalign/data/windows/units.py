"""Volts against microvolts. The unit is settled for a whole domain, by its windows' loudness."""

from __future__ import annotations

from functools import partial
from operator import add

import numpy as np

from dkalign.blocks.passes import Reduction, glimpse, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.dataset import Dataset
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, spans
from dkalign.records import record

_PREFIX = 3  # Units differ by powers of a thousand. Less is left to the domain's map.
_REAL, _MARGIN = 2, 0.5  # In powers of ten: from the usual level, and beyond the sources' range.
_LOOKED_AT, _TILE_ROWS = 128, 64


@record("io.window-loudness")
class Loudness:
    """The sources' `usual` level, and the range in which a domain's is taken to be in their unit.

    A level is the decimal logarithm of a window's deviation.
    """

    usual: float
    low: float
    high: float

    @classmethod
    def around(cls, levels: Array) -> Loudness:
        """From the levels of domains that may be in different units."""
        usual = float(np.nanquantile(levels, 0.5, method="lower"))
        return cls(usual, usual - _REAL, usual + _REAL)

    def spanning(self, windows: Array) -> Loudness:
        """A batch of the quietest class is in no other unit."""
        levels = np.r_[_levels(windows), self.usual]
        low, high = np.nanmin(levels) - _MARGIN, np.nanmax(levels) + _MARGIN
        return Loudness(self.usual, min(self.low, float(low)), max(self.high, float(high)))

    def factors(self, levels: Array, name: str) -> Array:
        """What brings domains of these `levels` to the sources' unit."""
        is_other = (levels < self.low) | (levels > self.high)
        powers = np.where(is_other, _PREFIX * np.round((self.usual - levels) / _PREFIX), 0)
        if is_other.any():
            whose = f"The {name} is" if is_other.all() else f"Some domains of the {name} are"
            by = " or ".join(f"{10**power:g}" for power in np.unique(powers[is_other]))
            warn(f"{whose} in another unit than the sources. Multiplied the windows by {by}.")
        return np.asarray(10**powers)


def domain_levels(data: Dataset) -> Array:
    """The mean level of each domain's windows. NaN for one that is flat."""
    if (names := data.domains) is None or len(names.distinct) == 1:
        windows = glimpse("units", data.X, _LOOKED_AT)
        sums = _summed(1, 0, windows, np.zeros(len(windows), int))
    elif isinstance(data.X, Rows):
        step = partial(_summed, len(names.distinct))
        (sums,) = run("units", Reduction(step, add, data.X, as_rows(names.positions)))
    else:
        sums = _summed(len(names.distinct), 0, data.X, names.in_memory)
    return np.asarray(sums[0] / np.where(sums[1], sums[1], np.nan))


def _summed(count: int, _start: int, windows: Array, codes: Array) -> Array:
    known = np.isfinite(levels := _levels(windows))
    return np.array([np.bincount(codes[known], e, count) for e in (levels[known], None)])


def _levels(windows: Array) -> Array:
    deviations = np.empty(len(windows))
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in spans(len(windows), _TILE_ROWS):
            moved = np.subtract(windows[rows], windows[rows, :, :1], dtype=np.float64)
            deviations[rows] = moved.std(axis=2).mean(axis=1)
    return np.log10(np.where((deviations > 0) & np.isfinite(deviations), deviations, np.nan))
