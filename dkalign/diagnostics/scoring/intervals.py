"""One 95% interval for every score, which holds with thirty labels.

To first order a score is a mean over the rows, of how far each pulls it. A small sample often lacks
the rare rows that matter most, such as a good model's mistakes, so a normal or a bootstrap interval
is far too narrow. Each end is therefore Gaffke's bound: the Bayesian bootstrap's, with one row more
at that extreme, here taken from the beta distribution of the same mean and variance. For a share
this is Clopper and Pearson's interval.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from dkalign.diagnostics.scoring.sums import ScoreSums
from dkalign.linalg.arrays import Array

LEVEL = 0.95
_TAIL = (1 - LEVEL) / 2
_FEWEST_POWERED = 10
_STEEPEST = 2.0
_CONTRASTS = np.array([[1.0, 0.0, 1.0], [0.0, 1.0, -1.0]])


class Estimate(NamedTuple):
    """A score of the labelled rows, and bounds for that of all rows like them, or else NaN."""

    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> Estimate:
        """The bounds cut to what is possible, and stretched to the value if they miss it."""
        low, high = np.clip([self.low, self.high], least, most).tolist()
        return Estimate(self.value, min(low, self.value), max(high, self.value))


class Comparison(NamedTuple):
    """One score of the model and of the unadapted one, and the first less the second."""

    model: Estimate
    unadapted: Estimate
    difference: Estimate


def contrasted(values: Array) -> Array:
    """From a last axis for the two models to one for the three parts of a `Comparison`."""
    return values @ _CONTRASTS


def compare(
    sums: ScoreSums,
    scores: Array,
    pulls: Array,
    extremes: Array,
    guesses: Array | None = None,
    limits: tuple[float, float] = (-np.inf, np.inf),
) -> Comparison:
    """Of the two models' `scores`, which lie within `limits`, from the sampled rows' `pulls`.

    `extremes` are the least and the most that a row could pull each of the three parts. `guesses`
    are pulls that need no label, and have a mean of zero over all rows.
    """
    estimates, span = [], limits[1] - limits[0]
    for at, value in enumerate(contrasted(scores).tolist()):
        own = contrasted(pulls)[:, at]
        least, most = min(extremes[0, at], own.min()), max(extremes[1, at], own.max())
        guessed = None if guesses is None else contrasted(guesses)[:, at]
        centre, variance, count = _powered(sums, own, guessed)
        centre = float(np.clip(centre, least, most))
        low = _bound(centre, variance, count, least, most)
        high = -_bound(-centre, variance, count, -most, -least)
        found = Estimate(value, value + low, value + high)
        estimates.append(found.within(*((-span, span) if at == 2 else limits)))
    return Comparison(*estimates)


def of_one_model(scores: dict[str, Comparison | None]) -> dict[str, Comparison | None]:
    """If the two are one model, there is no difference to be unsure of."""
    nothing = Estimate(0, 0, 0)
    return {key: each and each._replace(difference=nothing) for key, each in scores.items()}


def _powered(sums: ScoreSums, pulls: Array, guesses: Array | None) -> tuple[float, float, float]:
    """The mean pull, the variance, and the number of rows that these are worth.

    Prediction-powered inference takes out the sampling error that goes along with the guesses.
    """
    count, variance = sums.count, float(pulls.var())
    suits = _FEWEST_POWERED <= count == len(pulls) < sums.pool
    if guesses is None or not (suits and variance and np.ptp(guesses)):
        return 0.0, variance, count
    slope = np.clip(np.cov(guesses, pulls, bias=True)[0, 1] / guesses.var(), 0, _STEEPEST)
    explained = 1 - np.var(pulls - slope * guesses) / variance
    # The slope was fitted to these same rows, which overstates the gain if they are few.
    credited = (1 - count / sums.pool) * (1 - 3 / np.sqrt(count))
    return -slope * guesses.mean(), variance, count / (1 - credited * explained)


def _bound(mean: float, variance: float, count: float, least: float, most: float) -> float:
    """The lower one, for rows from `least` to `most`. NaN if they cannot differ."""
    if not (span := most - least) > 0:
        return np.nan
    gap, share = (mean - least) / span, count / (count + 1)
    centre, spread = share * gap, share * (variance / span**2 + gap**2 / (count + 1))
    if not centre > 0:
        return least
    size = max(centre * (1 - centre) / spread, 1) * (count + 2) - 1
    return least + span * float(betaincinv(centre * size, (1 - centre) * size, _TAIL))
