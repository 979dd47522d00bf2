"""Let the target's own neighbourhoods correct its scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.selection.shift import Shift

_ROUNDS = 8
_MOST_STRENGTH = 0.9
_LEAST_PURITY, _SPARSE_PURITY, _TABLE_PURITY = 0.1, 0.45, 0.65
_ANCHOR = 0.2
_SPREAD_STEPS = 12
_BALANCE_STEPS = 20


class Way(NamedTuple):
    """How hard labels are pulled to the source's class shares, and how soft they are."""

    pull: float
    softness: float


SELF_TRAINING = {"same shares": Way(1.0, 0.7), "like shares": Way(0.7, 0.55)}


def strength_of(shift: Shift) -> float:
    """Neighbours are trusted as far as they share a class in the source.

    In a table whose classes overlap, a wrong model agrees with its neighbours as well as any. Among
    documents, neighbours share a topic more than a sentiment.
    """
    model = shift.source
    purity = model.held_out.get("purity", 0.0)
    least = (
        _TABLE_PURITY if model.is_table else _SPARSE_PURITY if shift.is_sparse else _LEAST_PURITY
    )
    return float(min(purity, _MOST_STRENGTH)) * (purity > least)


def self_trained(
    shift: Shift, start: Array, ways: Sequence[Way], anchor: float = _ANCHOR, labelled: bool = True
) -> Array:
    """Scores as large as those at the `start`, refined in each of the `ways` at once.

    A round spreads the scores over the graph, turns them into soft labels, draws those towards the
    class shares, lets each row be taught by the others, and mixes in the `anchor` of the start.
    """
    strength, shares = strength_of(shift), shift.source.priors[None]
    first = np.repeat(start[:, None].astype(np.float32), len(ways), axis=1)
    pull, softness = np.array(ways, np.float32).T[:, :, None]
    count, _, classes = first.shape
    anchor, size, scores = max(anchor, (1 - strength) ** 2), _size(first), first
    for _ in range(_ROUNDS):
        spread = _spread(shift, scores, strength)
        logits = spread * (np.sqrt(classes, dtype="f4") / (softness * _size(spread)))
        labels = _balanced(logits, shares, pull)
        if labelled and shift.known is not None:
            labels[-len(shift.known) :] = shift.known[:, None]
        held_out = shift.ridge.smoother.held_out(labels.reshape(count, -1)).astype(np.float32)
        learnt = _resized(held_out.reshape(labels.shape), labels)
        # Scaled about the point where all classes tie, so that no row changes its class.
        scores = (learnt - 1 / classes) * ((1 - anchor) * size / _size(learnt)) + anchor * first
    return _spread(shift, scores, strength).transpose(1, 0, 2).astype(np.float64)


def _size(values: Array) -> Array:
    """Each candidate's deviation, over all classes together."""
    size = np.sqrt(values.var(axis=0).sum(axis=1, keepdims=True))
    return np.where(size > 1e-6, size, 1)


def _resized(values: Array, like: Array) -> Array:
    """With the mean and the size of `like`. Left shrunk, scores drift to the commonest class."""
    return like.mean(axis=0) + (values - values.mean(axis=0)) * (_size(like) / _size(values))


def _spread(shift: Shift, scores: Array, strength: float) -> Array:
    """Label spreading (Zhou et al. 2004)."""
    spread = flat = scores.reshape(len(scores), -1)
    walk, kept = strength * shift.graph.walk, (1 - strength) * flat
    for _ in range(_SPREAD_STEPS):
        spread = walk @ spread
        spread += kept
    return _resized(spread.reshape(scores.shape), scores)


def _balanced(logits: Array, shares: Array, pull: Array) -> Array:
    """Unbalanced Sinkhorn: soft labels are pulled to the shares, but sure ones resist."""
    labels = np.ascontiguousarray(logits.transpose(1, 2, 0))  # Short rows would sum slowly.
    labels = np.exp(np.maximum(labels - labels.max(axis=1, keepdims=True), -30))
    count, wanted = labels.shape[2], shares[:, None].astype(np.float32)
    factors, least = np.ones((len(labels), 1, labels.shape[1]), np.float32), 1 / count**2
    for _ in range(_BALANCE_STEPS):
        found = factors * ((1 / (factors @ labels)) @ labels.transpose(0, 2, 1)) / count
        factors = (factors * (wanted + least) / (found + least)) ** pull[:, None]
        factors = np.maximum(factors / factors.max(axis=2, keepdims=True), 1e-15)
    labels *= factors.transpose(0, 2, 1)
    return np.ascontiguousarray((labels / labels.sum(axis=1, keepdims=True)).transpose(2, 0, 1))
