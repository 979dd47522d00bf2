"""A regressor's scores. Those of several outputs are averaged, as in scikit-learn."""

from __future__ import annotations

import numpy as np

from dkalign.jobs.trust.scoring.intervals import (
    CONTRASTS,
    Average,
    Comparison,
    Estimate,
    Proxy,
    of_one_model,
    open_interval,
)
from dkalign.jobs.trust.scoring.sums import ScoreSums
from dkalign.linalg.arrays import Array

# Errors have heavy tails: the imagined row lies so much further out than the furthest seen.
_BEYOND = 1.5


def quantity_scores(sums: ScoreSums) -> dict[str, Comparison | None]:
    """R² needs labels that differ, and the slope predictions that do."""
    labels_vary, predictions_vary = (
        np.all(sums.labelled[name].scatter > 0) for name in ("label", "predicted")
    )
    scores = {
        "r2": _r2(sums) if labels_vary else None,
        "mae": _mean_absolute_error(sums),
        "rmse": _root_mean_squared_error(sums),
        "bias": _bias(sums),
        "slope": _slope(sums) if predictions_vary else None,
    }
    return scores if sums.models_differ else of_one_model(scores)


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


def _root_mean_squared_error(sums: ScoreSums) -> Comparison:
    """To first order a root is the mean of each row's pull on it, as R² is."""
    roots = np.sqrt(squares := _mean_squares(sums))
    scale = np.divide(0.5, roots, out=np.zeros_like(roots), where=roots > 0)
    pulls = np.mean((sums.sample["signed error"] ** 2 - squares) * scale, axis=1)
    if_right = (
        sums.sample["squared gap"] * scale[:, 1],
        sums.every["squared gap"].mean * scale[:, 1],
    )
    guesses, guess = (each.mean(axis=-1) for each in if_right)
    estimates = []
    for contrast in CONTRASTS:
        value, proxy = roots.mean(axis=0) @ contrast, (guesses * contrast[1], guess * contrast[1])
        values = value + pulls @ contrast
        average = Average.of(float(value), sums.count, values, Proxy(*proxy, sums.pool))
        estimates.append(_interval(average, values, bool(contrast.sum())))
    return Comparison(*estimates)


def _bias(sums: ScoreSums) -> Comparison:
    """The mean of prediction less label."""
    mean = _by_output(sums.labelled["signed error"].mean)
    return _signed(sums, mean, sums.sample["signed error"] - mean)


def _slope(sums: ScoreSums) -> Comparison:
    """Of the labels on the predictions, from var(error) = var(label) + var(prediction) - 2 cov."""
    label, predicted = sums.labelled["label"], sums.labelled["predicted"]
    spread, errors = (_by_output(m.covariance) for m in (predicted, sums.labelled["signed error"]))
    slope = (label.covariance[:, None] + spread - errors) / (2 * spread)
    x = sums.sample["predicted"] - _by_output(predicted.mean)
    residuals = (sums.sample["label"] - label.mean)[..., None] - slope * x
    pulls = x * residuals / spread if sums.count > 2 else 0 * x  # Any line fits two rows.
    return _signed(sums, slope, pulls)


def _signed(sums: ScoreSums, scores: Array, pulls: Array) -> Comparison:
    """From each output's score under each model, and how far each sampled row pulls it."""
    estimates = []
    for contrast in CONTRASTS:
        value = float(scores.mean(axis=0) @ contrast)
        values = value + pulls.mean(axis=1) @ contrast
        estimates.append(_interval(Average.of(value, sums.count, values), values, False))
    return Comparison(*estimates)


def _by_output(moments: Array) -> Array:
    return moments.reshape(-1, 2)


def _mean_squares(sums: ScoreSums) -> Array:
    errors = sums.labelled["signed error"]
    return _by_output(errors.covariance + errors.mean**2)


def _r2(sums: ScoreSums) -> Comparison:
    """1 - R² is a ratio of means. To first order it is the mean of each row's pull on it."""
    label, sample, predicted = sums.labelled["label"], sums.sample, sums.every["prediction"]
    variance = label.covariance
    unexplained = _mean_squares(sums) / variance[:, None]

    def pulls(errors: Array, deviations: Array) -> Array:
        return np.mean((errors - unexplained * deviations[..., None]) / variance[:, None], axis=-2)

    def if_right(gaps: Array, deviations: Array) -> Array:
        return pulls(np.stack([0 * gaps, gaps], axis=-1), deviations)

    found = pulls(sample["signed error"] ** 2, (sample["label"] - label.mean) ** 2)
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
    if not np.ptp(values):  # One row, or rows all alike, say nothing of the spread.
        return Estimate(average.value, np.nan, np.nan)
    least, most = average.value + _BEYOND * (np.array([values.min(), values.max()]) - average.value)
    interval = open_interval(average, float(least), float(most), positive)
    return interval.within(0 if positive else -np.inf)
