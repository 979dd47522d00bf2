"""How unlike every source class a row is.

A row of a known class is about as far from the nearest source rows as those are from each other,
and as it is from its own domain's. One of a new class is close only to its own domain's.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from dkalign.alignment.features.neighbours import DistancesTo, smallest
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.draws import draw_indices

REFERENCE_ROWS, DOMAIN_ROWS = 1536, 768
RARE = 0.95
"""About one in forty of the source's own rows has a higher novelty."""
_NEIGHBOURS = 10
_STRIP_ROWS = 512
_TYPICAL = 0.25  # So much of a target, at least, is taken to be of known classes.
_LEAST_GAP, _LEAST_SHARE = 0.5, 0.05
_CLEAN_SPLIT = 0.76  # Of the variance. Halves of a Gaussian explain 0.64, and of a uniform 0.75.
_MOST_SHIFT = 0.8  # Beyond it, known classes differ among themselves as much as a new one would.


class _Nearest:
    """Among these rows, but for a row's own copies."""

    def __init__(self, rows: Block) -> None:
        self._measure = DistancesTo(rows)
        self._unit = float(self._measure(rows[:: rows.shape[0] // 64 + 1]).mean()) or 1.0
        self._count = int(np.clip(rows.shape[0] // 8, 1, _NEIGHBOURS))

    def __call__(self, rows: Block) -> tuple[Array, Array]:
        """The logarithm of the mean squared distance to the nearest, and which they are."""
        found = [self._of(rows[span]) for span in spans(rows.shape[0], _STRIP_ROWS)]
        nearest, which = map(np.concatenate, zip(*found, strict=True))
        return np.log(nearest.mean(axis=1, dtype=float) + 1e-3 * self._unit), which

    def _of(self, rows: Block) -> tuple[Array, Array]:
        nearest, which = smallest(self._measure(rows), self._count + 1)
        is_copy = nearest[:, :1] < 1e-5 * self._unit
        if nearest.shape[1] == 1:
            return nearest, which
        return (
            np.where(is_copy, nearest[:, 1:], nearest[:, :-1]),
            np.where(is_copy, which[:, 1:], which[:, :-1]),
        )


class Novelty:
    """From `rows` of the source, in the frame."""

    def __init__(self, rows: Block) -> None:
        self._rows, self._nearest = rows, _Nearest(rows)
        self._reach = self._nearest(rows)[0]

    def distances(self, rows: Block) -> Array:
        """Each row's log distance to the source, less half of the source's own around there."""
        distances, which = self._nearest(rows)
        return distances - self._reach[which].mean(axis=1) / 2

    def scores(self, excess: Array) -> Array:
        """From 0 to 1."""
        typical, median, rare = self._on_source
        return expit(logit(RARE) * (excess + typical - median) / max(rare - median, 0.05))

    def part(self, *framings: Block) -> Array:
        """Which of a domain's rows are like no class. None are, unless a notable share is.

        A new class pulls a move by moments astray, so it may stand out in only one framing.
        """
        among = [Among(self, rows) for rows in framings]
        gaps, cuts = np.transpose([each.split() for each in among])
        if gaps[best := int(gaps.argmax())] < _LEAST_GAP:
            return np.zeros(framings[0].shape[0], bool)
        return np.asarray(among[best].excess(framings[best]) > cuts[best])

    @cached_property
    def _on_source(self) -> Array:
        """Quantiles for one half of the source, against the other."""
        if self._rows.shape[0] < 4:
            return np.array([0.0, 0.0, 1.0])
        halves = Among(Novelty(self._rows[::2]), self._rows[1::2])
        return np.quantile(halves.kept_excess + halves.typical, [_TYPICAL, 0.5, 0.975])


class Among:
    """Novelty within one domain, of which these are some `rows`.

    Its `typical` row lies farther out by shift, and a row's excess is what it has beyond that.
    """

    def __init__(self, source: Novelty, rows: Block) -> None:
        rows = rows[draw_indices(rows.shape[0], DOMAIN_ROWS, 0, "novelty")]
        self._source, self._nearest = source, _Nearest(rows)
        self._kept, which = self._alone(rows)
        shared = self._shared(self._kept, which)
        self.typical = float(np.quantile(shared, _TYPICAL))
        self.kept_excess = shared - self.typical

    def excess(self, rows: Block) -> Array:
        return self._shared(*self._alone(rows)) - self.typical

    def split(self) -> tuple[float, float]:
        """The gap between the near rows and the far ones, and its middle, by Otsu's method.

        The gap is 0 unless there clearly are two such parts.
        """
        ordered, count = np.sort(self.kept_excess), len(self.kept_excess)
        near = np.arange(max(int(_TYPICAL * count), 1), count)
        if not len(near) or self.typical > _MOST_SHIFT:
            return 0.0, 0.0
        between = np.cumsum(ordered - ordered.mean())[near - 1] ** 2 / (near * (count - near))
        low, high = np.split(ordered, [near[between.argmax()]])
        is_notable = len(high) >= max(_LEAST_SHARE * count, _NEIGHBOURS)
        if not is_notable or between.max() <= _CLEAN_SPLIT * ordered.var():
            return 0.0, 0.0
        return float(np.median(high) - np.median(low)), float(low[-1] + high[0]) / 2

    def _alone(self, rows: Block) -> tuple[Array, Array]:
        own, which = self._nearest(rows)
        return self._source.distances(rows) - own / 2, which

    def _shared(self, alone: Array, which: Array) -> Array:
        """A row shares in its neighbours' figure, which evens out the noise of one distance."""
        return np.asarray(alone + self._kept[which].mean(axis=1)) / 2
