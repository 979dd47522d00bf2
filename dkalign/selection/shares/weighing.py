"""Weigh the shares model's answer against one that assumed the sources' shares."""

from __future__ import annotations

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import probabilities
from dkalign.selection import selector
from dkalign.selection.shift import MappedRows, ramp

LEVELS = np.array([0, 0.5, 1])
"""The weights among which the selector chooses."""
_SHARES_MOVED = (0.05, 0.15)
_LEAST_CHANCE = 0.01


def with_own_shares(
    framed: MappedRows, scores: Array, sharpness: float, most: float
) -> tuple[Array, float]:
    """The scores after the two answers are averaged, and the weight of the shares model's."""
    if not (doubt := most * doubt_of(framed, scores)) or framed.shift.labellings is None:
        return scores, 0.0
    weight = doubt * float(LEVELS @ selector.weights("own shares", level_signals(framed)))
    return averaged(framed, scores, sharpness, weight) if weight else scores, weight


def doubt_of(framed: MappedRows, scores: Array) -> float:
    """An answer that finds the sources' shares stands, for that would hardly happen by chance."""
    return ramp(framed.shift.shares_moved(scores), *_SHARES_MOVED)


def level_signals(framed: MappedRows) -> list[dict[str, float]]:
    model = framed.shift.source.shares
    assert model is not None
    return [{"own": e, "both": float(0 < e < 1), "lead": model.lead} for e in LEVELS.tolist()]


def averaged(framed: MappedRows, scores: Array, sharpness: float, weight: float) -> Array:
    """A class that the shares model does not know keeps its chance."""
    model, found = framed.shift.source.shares, framed.shift.labellings
    assert model is not None and found is not None
    before = probabilities(scores, sharpness)
    own = found.chances * (before @ model.knows)[:, None] + before * ~model.knows
    log_odds = np.log(before + weight * (own - before) + _LEAST_CHANCE / before.shape[1])
    return np.asarray(log_odds - log_odds.mean(axis=1, keepdims=True)) / sharpness
