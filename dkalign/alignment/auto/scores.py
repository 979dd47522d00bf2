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
    return float(softmax(sharpness * scores, axis=1).max(axis=1).mean())


def sharpness_for(scores: Array, wanted: float) -> float:
    """The sharpness at which the scores' confidence is `wanted`, or as near as it gets."""
    lowest, highest = (confidence(scores, end) for end in _SHARPNESS_RANGE)
    if not lowest < wanted < highest:
        return _SHARPNESS_RANGE[int(wanted > lowest)]
    return float(brentq(lambda at: confidence(scores, at) - wanted, *_SHARPNESS_RANGE))
