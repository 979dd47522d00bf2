"""A regressor's scores. Those of several outputs are averaged, as in scikit-learn."""

from __future__ import annotations

import numpy as np

from dkalign.jobs.trust.scoring.intervals import (
    CONTRASTS,
    Average,
    Comparison,
    Estimate,
    Proxy,
    open_interval,
)
from dkalign.jobs.trust.scoring.sums import ScoreSums
from dkalign.linalg.arrays import Array

# Errors have heavy tails: the imagined row lies so much further out than the furthest seen.
_BEYOND = 1.5


def quantity_scores(sums: ScoreSums) -> dict[str, Comparison | None]:
    """R² needs labels that differ."""
    varies = np.all(sums.labelled["label"].scatter > 0)
    return {"r2": _r2(sums) if varies else None, "mae": _mean_absolute_error(sums)}


def _mean_absolute_error(sums: ScoreSums) -> Comparison:
    """The proxy is the unadapted model's error if the model were right; for the model, its level.

    Errors often grow with the prediction, and where they do not, the proxy is given no weight.
    """
    errors, mean = sums.sample["error"], sums.labelled["error"].mean
    level = sums.sample["prediction"].mean(axis=1), sums.every["prediction"].mean.mean()
    gaps, gap = sums.sample["gap"], sums.every["gap"].mean[0]
    estimates = []
    for contrast, proxy in zip(CONTRASTS, (level, (gaps, gap), (-gaps, -gap)), strict=True):
        values = errors @ contrast
        average = Average.of(float(mean @ contrast), sums.count, values, Proxy(*proxy, sums.pool))
        estimates.append(_interval(average, values, bool(contrast.sum())))
    return Comparison(*estimates)


def _r2(sums: ScoreSums) -> Comparison:
    """1 - R² is a ratio of means. To first order it is the mean of each row's pull on it."""
    label, sample, predicted = sums.labelled["label"], sums.sample, sums.every["prediction"]
    variance = label.covariance
    unexplained = sums.labelled["squared error"].mean.reshape(-1, 2) / variance[:, None]

    def pulls(errors: Array, deviations: Array) -> Array:
        return np.mean((errors - unexplained * deviations[..., None]) / variance[:, None], axis=-2)

    def if_right(gaps: Array, deviations: Array) -> Array:
        return pulls(np.stack([0 * gaps, gaps], axis=-1), deviations)

    found = pulls(sample["squared error"], (sample["label"] - label.mean) ** 2)
    guesses = if_right(sample["squared gap"], (sample["prediction"] - label.mean) ** 2)
    spread = predicted.covariance + (predicted.mean - label.mean) ** 2
    guess = if_right(sums.every["squared gap"].mean, spread)
    estimates = []
    for contrast in CONTRASTS:
        share, proxy = float(unexplained.mean(axis=0) @ contrast), guesses @ contrast
        values = share + found @ contrast
        average = Average.of(share, sums.count, values, Proxy(proxy, guess @ contrast, sums.pool))
        whole = float(contrast.sum())
        value, low, high = _interval(average, values, bool(whole))
        estimates.append(Estimate(whole - value, whole - high, whole - low))
    return Comparison(*estimates)


def _interval(average: Average, values: Array, positive: bool) -> Estimate:
    least, most = average.value + _BEYOND * (np.array([values.min(), values.max()]) - average.value)
    interval = open_interval(average, float(least), float(most), positive)
    return interval.within(0 if positive else -np.inf)
