"""95% intervals that hold with thirty labels, where a normal interval is far too narrow.

A small sample often lacks the rare rows that matter most: the mistakes of a good model, or its
worst losses. So each bound is a normal one after a few such rows have been imagined, as in Agresti
and Coull's interval for a share. Their effect fades as the sample grows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from dkalign.linalg.arrays import Array

LEVEL = 0.95
_TAIL = (1 + LEVEL) / 2
_Z = float(ndtri(_TAIL))
_FEWEST_POWERED = 10
_STEEPEST = 2.0


class Estimate(NamedTuple):
    """A score of the labelled rows, and bounds for that of all rows like them, or else NaN."""

    value: float
    low: float
    high: float

    def within(self, least: float = -np.inf, most: float = np.inf) -> Estimate:
        """The bounds cut to what is possible, and stretched to the value if they miss it."""
        low, high = np.clip([self.low, self.high], least, most)
        return Estimate(self.value, min(float(low), self.value), max(float(high), self.value))


class Proxy(NamedTuple):
    """A guess at each labelled row's value that needs no label, and its `mean` over all `rows`."""

    values: Array
    mean: float
    rows: int


@dataclass(frozen=True)
class Average:
    """The mean `value` of `count` rows. `centre` and `variance` are what a proxy leaves of them."""

    value: float
    count: int
    centre: float
    variance: float

    @classmethod
    def of(cls, value: float, count: int, values: Array, proxy: Proxy | None = None) -> Average:
        """`values` are the rows', or a sample of them.

        Prediction-powered inference: the proxy's mean is known for all rows, so the part of the
        sampling error that goes along with it can be taken out.
        """
        variance = float(values.var())
        powered = proxy and _FEWEST_POWERED <= count == len(values) < proxy.rows
        if not (proxy and powered and (spread := proxy.values.var())):
            return cls(value, count, value, variance)
        covariance = np.mean((values - values.mean()) * (proxy.values - proxy.values.mean()))
        slope = float(np.clip(covariance / spread, 0, _STEEPEST))
        left = float(np.var(values - slope * proxy.values))
        centre = value - slope * float(proxy.values.mean() - proxy.mean)
        # The slope was fitted to these same rows, which overstates the gain if they are few.
        credited = (1 - count / proxy.rows) * (1 - 3 / np.sqrt(count))
        return cls(value, count, centre, variance - credited * (variance - left))

    def with_rows(self, imagined: Sequence[float]) -> tuple[float, float]:
        """The mean and its standard error, had there been these rows too."""
        total = self.count + len(imagined)
        mean = (self.count * self.centre + sum(imagined)) / total
        scatter = self.count * (self.variance + (self.centre - mean) ** 2)
        return mean, float(np.sqrt(scatter + sum((row - mean) ** 2 for row in imagined))) / total


def bounded_interval(average: Average, imagined: Sequence[float]) -> Estimate:
    """For rows that take a few values: 0 and 1, or the -1, 0 and 1 of a difference."""
    mean, error = average.with_rows(imagined)
    return Estimate(average.value, mean - _Z * error, mean + _Z * error)


def open_interval(average: Average, least: float, most: float, positive: bool = False) -> Estimate:
    """For losses. Each bound imagines one row more at its end, as Gaffke's bound does.

    A `positive` mean is skewed, so it is bounded on the scale of its logarithm.
    """
    reach, bounds = float(stdtrit(max(average.count - 1, 1), _TAIL)), []
    for sign, row in ((-1, least), (1, most)):
        mean, error = average.with_rows([row])
        step = sign * reach * error
        skewed = positive and mean > 0
        bounds.append(mean * float(np.exp(min(step / mean, 20))) if skewed else mean + step)
    return Estimate(average.value, *bounds)


def balanced_interval(counts: Array, values: Array, imagined: float) -> Estimate:
    """For the mean over classes of a mean of `values`, which `counts` tallies for each class.

    The `imagined` rows at each end are shared among the classes, as Price and Bonett do. A class of
    a few rows shows too little spread, so for that it also gets one row like all the others.
    """
    sizes, padded = counts.sum(axis=1), counts.astype(float)
    padded[:, [0, -1]] += imagined / len(counts)
    centre = np.mean(padded @ values / padded.sum(axis=1))
    typical = padded + np.mean(padded / padded.sum(axis=1, keepdims=True), axis=0)
    typical /= typical.sum(axis=1, keepdims=True)
    variances = typical @ values**2 - (typical @ values) ** 2
    error = np.sqrt(np.sum(variances / sizes)) / len(counts)
    value = float(np.mean(counts @ values / sizes))
    return Estimate(value, float(centre - _Z * error), float(centre + _Z * error))


def area_interval(area: float, variance: float, positives: Array, count: int) -> Estimate:
    """For a mean of areas under ROC curves, with so many `positives` each among `count` rows.

    The areas that lie within reach under Hanley and McNeil's variance, as Newcombe has it, which
    does not vanish for a perfect sample. It is raised to the measured `variance` if that is more.
    """
    pairs = np.mean(1 / (positives * (count - positives))) / len(positives)

    def expected(a: float) -> float:
        return float(
            a * (1 - a) * (1 + (count / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))) * pairs
        )

    inner = float(np.clip(area, 1e-9, 1 - 1e-9))
    scale = max(variance / expected(inner), 1)

    def beyond(a: float) -> float:
        return (a - inner) ** 2 - _Z**2 * scale * expected(a)

    return Estimate(area, brentq(beyond, 0, inner), brentq(beyond, inner, 1))


def difference_interval(first: Estimate, second: Estimate, correlation: float) -> Estimate:
    """Zou and Donner's interval from those of two correlated estimates."""

    def reach(one: float, other: float) -> float:
        return float(np.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0)))

    value = first.value - second.value
    down = reach(first.value - first.low, second.high - second.value)
    up = reach(first.high - first.value, second.value - second.low)
    return Estimate(value, value - down, value + up)


class Comparison(NamedTuple):
    """One score of the model and of the unadapted one, and the first less the second."""

    model: Estimate
    unadapted: Estimate
    difference: Estimate


def of_one_model(scores: dict[str, Comparison | None]) -> dict[str, Comparison | None]:
    """If the two are one model, there is no difference to be unsure of."""
    nothing = Estimate(0, 0, 0)
    return {key: each and each._replace(difference=nothing) for key, each in scores.items()}


CONTRASTS = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, -1.0]])
"""Weights on the two models' columns that give the three parts of a `Comparison`."""
