"""How unlike every source class a row is.

A row of a known class is about as far from the nearest of the source's means as the source's own
rows are there, or else it is far from its own domain's too. One of a new class is close only to its
own domain's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from dkalign.core.geometry.neighbours import DistancesTo, smallest
from dkalign.core.summaries import distinct_groups
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.draws import draw_indices, generator
from dkalign.linalg.neighbourhoods import group_means
from dkalign.records import record

RARE = 0.95
"""About one in forty of the source's own rows has a higher novelty."""

_NEAREST = 2
_BOTH, _NEXT = np.array([0.75, 0.25]), np.array([0.0, 1.0])  # Weights on the two nearest means.
_SOURCE_MEANS, _DOMAIN_MEANS, _DOMAIN_ROWS = 640, 64, 768
_STRIP_ROWS = 512
_FOLDS, _HELD_OUT_ROWS = 4, 768
_ALONE = 0.7  # A row's own figure is so much noisier than one that it shares.
_TYPICAL = 0.25  # So much of a target, at least, is taken to be of known classes.
_LEAST_GAP, _LEAST_SHARE, _LEAST_ROWS = 0.5, 0.05, 10
_CLEAN_SPLIT = 0.76  # Of the variance. Halves of a Gaussian explain 0.64, and of a uniform 0.75.
_MOST_SHIFT = 0.8  # Beyond it, known classes differ among themselves as much as a new one would.


@record("means")
class Means:
    """Of neighbouring rows, which lie at a mean squared distance of `spread` from theirs."""

    rows: Array
    spread: float

    @classmethod
    def of(cls, rows: Array, most: int, strata: Array | None = None) -> tuple[Means, Array]:
        """Also each row's group, or -1."""
        groups = distinct_groups(rows, most, 0, strata)
        groups = groups if groups.max() >= 0 else 0 * groups
        means, at = group_means(rows, groups), np.flatnonzero(groups >= 0)[: _DOMAIN_ROWS * 4]
        spread = np.square(rows[at] - means[groups[at]]).sum(axis=1, dtype=float).mean()
        least = 1e-3 * rows[at].var(axis=0, dtype=float).sum()
        return cls(means, float(spread + least) or 1.0), groups

    @cached_property
    def measure(self) -> DistancesTo:
        return DistancesTo(self.rows)

    def nearest(self, rows: Array, weights: Array = _BOTH) -> tuple[Array, Array]:
        """The squared distance to the members of the nearest few, and which those are."""
        strips = (rows[span] for span in spans(len(rows), _STRIP_ROWS))
        return self.among(*map(self.measure, strips), weights=weights)

    def among(self, *distances: Array, weights: Array = _BOTH) -> tuple[Array, Array]:
        nearest, which = map(
            np.concatenate, zip(*(smallest(e, _NEAREST) for e in distances), strict=True)
        )
        # The second counts only as far as it is near: a small class has a single mean.
        nearest = np.minimum(nearest + self.spread, 2 * (nearest[:, :1] + self.spread))
        return nearest[:, [0, -1]] @ weights, which


@record("novelty")
class Novelty:
    """The source's `means`, and the log distance at which its rows lie around each: its `reach`.

    Rows that made no mean have these `usual` distances, a median and one that few exceed, and
    these `levels` of excess: the typical, the median and a rare one.
    """

    means: Means
    reach: Array
    usual: tuple[float, float] = (1.0, 1.0)
    levels: tuple[float, float, float] = (0.0, 0.0, 1.0)

    @classmethod
    def of(cls, rows: Array, strata: Array) -> tuple[Novelty, Array]:
        """Also each row's group, or -1."""
        whole, groups = cls._uncalibrated(rows, strata)
        folds = generator(0, "novelty").permutation(len(rows)) % _FOLDS
        distances, excess = list[Array](), list[Array]()
        for fold in range(min(_FOLDS, len(rows))):
            if sum(map(len, distances)) < _HELD_OUT_ROWS:
                kept = (folds != fold) | (len(rows) == 1)
                rest, held = cls._uncalibrated(rows[kept], strata[kept])[0], rows[folds == fold]
                distances.append(rest.means.nearest(held[:_HELD_OUT_ROWS])[0])
                among, own = Among.of(rest, held)
                excess.append(own + among.typical)
        usual = np.quantile(np.concatenate(distances), [0.5, 0.95]).tolist()
        levels = np.quantile(np.concatenate(excess), [_TYPICAL, 0.5, 0.975]).tolist()
        return replace(whole, usual=tuple(usual), levels=tuple(levels)), groups

    @classmethod
    def _uncalibrated(cls, rows: Array, strata: Array) -> tuple[Novelty, Array]:
        most = max(_SOURCE_MEANS, len(np.unique(strata)) + 1)
        means, groups = Means.of(rows, most, strata)
        # A row is nearer to the mean that it is part of than a later row will be, so take the next.
        logs = np.log(means.nearest(rows, _NEXT)[0])
        # Half a group's own figure, and half its class's, as five rows say little.
        by_class = (np.bincount(strata, logs) / np.maximum(np.bincount(strata), 1))[strata]
        return cls(means, group_means((logs + by_class) / 2, groups)), groups

    def excess(self, rows: Array) -> Array:
        """Of rows whose domain is the source, or is not known."""
        distances, which = self.means.nearest(rows)
        return np.asarray(np.log(distances) - self.reach[which[:, 0]]) * _ALONE - self.levels[0]

    def scores(self, excess: Array) -> Array:
        """From 0 to 1."""
        typical, median, rare = self.levels
        return scipy.special.expit(
            scipy.special.logit(RARE) * (excess + typical - median) / max(rare - median, 0.05)
        )


@record("novelty-within")
class Among:
    """Novelty within one domain, which has these `means`, with their members' mean `figures`.

    Its rows lie at a `usual` log distance from them. Its `typical` row lies farther from the
    source by shift, and a row's excess is what it has beyond that.
    """

    means: Means
    usual: float
    figures: Array
    typical: float = 0.0

    @classmethod
    def of(cls, source: Novelty, rows: Array) -> tuple[Among, Array]:
        """Also the excess of some of the rows."""
        rows = rows[draw_indices(len(rows), _DOMAIN_ROWS, 0, "novelty")]
        means, groups = Means.of(rows, min(_DOMAIN_MEANS, max(len(rows) // 8, 1)))
        own, which = means.nearest(rows)
        among = cls(means, float(np.median(np.log(own))), np.empty(0))
        alone = among._alone(source, rows, own)
        figures = group_means(alone, groups)
        shared = (alone + figures[which[:, 0]]) / 2
        typical = float(np.quantile(shared, _TYPICAL))
        return replace(among, figures=figures, typical=typical), shared - typical

    def excess(self, source: Novelty, rows: Array) -> Array:
        """A row shares in its neighbours' figure, which evens out the noise of one distance."""
        own, which = self.means.nearest(rows)
        return (self._alone(source, rows, own) + self.figures[which[:, 0]]) / 2 - self.typical

    def _alone(self, source: Novelty, rows: Array, own: Array) -> Array:
        distances, which = source.means.nearest(rows)
        reach = source.reach[which[:, 0]]
        looser = np.log(own) - self.usual - (reach - np.median(source.reach))
        return np.asarray(np.log(distances) - reach - np.maximum(looser, 0) / 2)


def novel_part(source: Novelty, framings: Sequence[tuple[Array, Among, Array]]) -> Array:
    """Which of a domain's rows are like no class. None are, unless a notable share is.

    Each framing has the rows, and what `Among.of` gave for them.
    """
    splits = [_split(excess, among.typical - source.levels[0]) for _, among, excess in framings]
    (gap, cut), (rows, among, _) = max(zip(splits, framings, strict=True), key=lambda e: e[0])
    return among.excess(source, rows) > cut if gap >= _LEAST_GAP else np.zeros(len(rows), bool)


def _split(excess: Array, shift: float) -> tuple[float, float]:
    """The gap between the near rows and the far ones, and its middle, by Otsu's method.

    The gap is 0 unless there clearly are two such parts.
    """
    ordered, count = np.sort(excess), len(excess)
    near = np.arange(max(int(_TYPICAL * count), 1), count)
    if not len(near) or shift > _MOST_SHIFT:
        return 0.0, 0.0
    between = np.cumsum(ordered - ordered.mean())[near - 1] ** 2 / (near * (count - near))
    low, high = np.split(ordered, [near[between.argmax()]])
    is_notable = len(high) >= max(_LEAST_SHARE * count, _LEAST_ROWS)
    if not is_notable or between.max() <= _CLEAN_SPLIT * ordered.var():
        return 0.0, 0.0
    return float(np.median(high) - np.median(low)), float(low[-1] + high[0]) / 2
