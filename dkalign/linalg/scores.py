"""Readings of scores, which have a row for each row and a column for each class."""

from __future__ import annotations

import numpy as np

from dkalign.linalg.arrays import Array

_MAX_NEWTON_STEPS = 100
# As a share of the scores' deviation: only rows near a boundary keep some doubt.
_SOFTNESS = 0.3
_SHARPNESS_RANGE = (1e-3, 1e3)
_BALANCE_STEPS = 20
_OFFSET_PENALTY, _CLASS_PENALTY = 20, 3


def probabilities(scores: Array, sharpness: float = 1.0) -> Array:
    """Softmax over classes. A single column of scores is the second class against the first."""
    from scipy.special import softmax

    by_class = np.multiply(_by_class(scores).T, sharpness, order="C")  # Short rows sum slowly.
    return np.ascontiguousarray(softmax(by_class, axis=0).T)


def soft_labels(scores: Array) -> Array:
    """Nearly one-hot labels. Unlike an argmax, they change continuously with the scores."""
    return probabilities(scores, 1 / (_SOFTNESS * (float(scores.std(axis=0).mean()) or 1.0)))


def hard_labels(scores: Array) -> Array:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float64)


def margins(scores: Array) -> Array:
    """How far each row's best class is ahead of its second."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def confidence(scores: Array, sharpness: float = 1.0) -> float:
    """The mean probability of the predicted class."""
    return float(probabilities(scores, sharpness).max(axis=1).mean())


def sharpness_for(scores: Array, wanted: float) -> float:
    """The sharpness at which the scores' confidence is `wanted`, or as near as it gets."""
    from scipy.optimize import brentq

    def excess(log_sharpness: float) -> float:
        return confidence(scores, np.exp(log_sharpness)) - wanted

    lowest, highest = np.log(_SHARPNESS_RANGE)
    if excess(lowest) >= 0 or excess(highest) <= 0:
        return _SHARPNESS_RANGE[int(excess(lowest) < 0)]
    return float(np.exp(brentq(excess, lowest, highest, xtol=1e-10)))


def fit_sharpness(scores: Array, codes: Array, weights: Array) -> float:
    """The factor on the scores whose softmax best fits the labels.

    One factor for all classes keeps the most probable class the predicted one. The labels are
    smoothed as in Platt scaling, so that separable data does not give certainty.
    """
    logits = _by_class(scores).astype(np.float64)
    weights = weights / weights.sum()
    doubt = logits.shape[1] / (len(codes) + logits.shape[1])
    wanted = weights @ ((1 - doubt) * logits[np.arange(len(codes)), codes] + doubt * logits.mean(1))
    sharpness = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = probabilities(logits, sharpness) * logits
        means = weighted.sum(axis=1)
        curvature = weights @ (np.einsum("ij,ij->i", weighted, logits) - means**2)
        if curvature <= 0:
            break
        step = np.clip((wanted - weights @ means) / curvature, -sharpness / 2, 4 * sharpness)
        sharpness += float(step)
        if abs(step) < 1e-4 * sharpness or not 1e-3 < sharpness < 1e3:
            break
    return sharpness


def _by_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def log_loss(chances: Array, y: Array) -> Array:
    """For each row, against one-hot or soft labels."""
    return -np.einsum("ij,ij->i", y, np.log(chances + np.finfo(np.float64).tiny))


def calibration(scores: Array, y: Array, weights: Array) -> tuple[float, Array]:
    """The factor and the offsets that turn held-out scores into log-odds which add up to zero.

    The labels are smoothed as in `fit_sharpness`, and the offsets move only on good evidence.
    """
    from scipy.optimize import minimize

    (count, classes), weights = y.shape, weights / weights.mean()
    doubt = classes / (count + classes)
    y, level = (1 - doubt) * y + doubt / classes, scores.mean()
    unit = scores.std() or 1.0
    scores = (scores - level) / unit

    def objective(point: Array) -> tuple[float, Array]:
        chances = probabilities(scores * point[0] + point[1:])
        misses = (chances - y) * weights[:, None]
        loss = weights @ log_loss(chances, y) + _OFFSET_PENALTY * point[1:] @ point[1:] / 2
        gradient = np.r_[np.vdot(misses, scores), misses.sum(axis=0) + _OFFSET_PENALTY * point[1:]]
        return loss / count, gradient / count

    # Scores that held-out rows contradict are made faint, never turned round.
    bounds = [(0.05, None)] + [(None, None)] * classes
    options = {"ftol": 1e-12, "gtol": 1e-7}
    start = np.r_[1, np.zeros(classes)]
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    factor = float(found.x[0] / unit)
    return factor, found.x[1:] - factor * level


def class_calibration(scores: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """As `calibration`, with a factor for each class, which is drawn towards the common one."""
    from scipy.optimize import minimize

    (count, classes), weights = y.shape, weights / weights.mean()
    factor, offsets = calibration(scores, y, weights)
    doubt, mean = classes / (count + classes), weights @ scores / count
    y, centred = (1 - doubt) * y + doubt / classes, (scores - mean) * factor
    offsets = offsets + factor * mean

    def objective(point: Array) -> tuple[float, Array]:
        stretched = centred * np.exp(point[:classes])
        chances = probabilities(stretched + offsets + point[classes:])
        misses = (chances - y) * weights[:, None]
        loss = weights @ log_loss(chances, y) + _CLASS_PENALTY * point @ point / 2
        gradient = np.r_[np.sum(misses * stretched, axis=0), misses.sum(axis=0)]
        return loss / count, (gradient + _CLASS_PENALTY * point) / count

    bounds = [(-3, 3)] * classes + [(None, None)] * classes
    found = minimize(objective, np.zeros(2 * classes), jac=True, bounds=bounds).x
    factors = factor * np.exp(found[:classes])
    return factors, offsets + found[classes:] - factors * mean


def balanced(labels: Array, shares: Array, pull: float) -> Array:
    """Unbalanced Sinkhorn: soft labels are pulled to the class shares, but sure ones resist."""
    least, factors = 1 / len(labels) ** 2, np.ones(len(shares))
    for _ in range(_BALANCE_STEPS):
        found = factors * ((1 / (labels @ factors)) @ labels) / len(labels)
        factors = (factors * (shares + least) / (found + least)) ** pull
    return labels * factors / (labels @ factors)[:, None]
