"""Readings of scores, which have a row for each row and a column for each class or output."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from dkalign.linalg.arrays import Array

# As a share of the scores' deviation: only rows near a boundary keep some doubt.
_TEMPERATURE = 0.3
_SHARPNESS_RANGE = (1e-2, 1e3)


def soft_labels(scores: Array) -> Array:
    """Nearly one-hot labels. Unlike an argmax, they change continuously with the scores."""
    deviation = float(scores.std(axis=0).mean()) or 1.0
    return softmax(scores / (_TEMPERATURE * deviation), axis=1)


def hard_labels(scores: Array) -> Array:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(np.float64)


def margins(scores: Array) -> Array:
    """How far each row's best class is ahead of its second."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def confidence(scores: Array, sharpness: float) -> float:
    """The mean probability of the predicted class."""
    by_class = np.multiply(scores.T, sharpness, order="C")  # Sums along short rows are slow.
    return float(softmax(by_class, axis=0).max(axis=0).mean())


def sharpness_for(scores: Array, wanted: float) -> float:
    """The sharpness at which the scores' confidence is `wanted`, or as near as it gets."""

    def excess(log_sharpness: float) -> float:
        return confidence(scores, np.exp(log_sharpness)) - wanted

    lowest, highest = np.log(_SHARPNESS_RANGE)
    if excess(lowest) >= 0 or excess(highest) <= 0:
        return _SHARPNESS_RANGE[int(excess(lowest) < 0)]
    return float(np.exp(brentq(excess, lowest, highest, xtol=1e-8)))
