"""Self-training: let the target's own neighbourhoods and directions correct its scores."""

import numpy as np

from dkalign.alignment.auto.neighbours import resized
from dkalign.alignment.auto.scores import soft_labels
from dkalign.alignment.auto.target import Target
from dkalign.linalg.arrays import Array

ROUNDS = 6
BALANCE = 0.7
LEADING_SHARE = 0.25
_BALANCE_STEPS = 20


def refined(
    first: Array, target: Target, strength: float, shares: Array, known: Array | None
) -> Array:
    """Scores of the same size as `first`, which keep 1 - `strength` of it in every round.

    Labels are drawn towards the class `shares`. The last rows' labels may be `known`.
    """
    scores = first
    for _ in range(ROUNDS):
        labels = balanced(soft_labels(target.graph.spread(scores, strength)), shares)
        if known is not None:
            labels[-len(known) :] = known
        learnt = labels.mean(axis=0) + resized(_relearnt(labels, target), labels)
        scores = strength * _scaled_like(learnt, first) + (1 - strength) * first
    return target.graph.spread(scores, strength)


def balanced(labels: Array, shares: Array) -> Array:
    """Unbalanced Sinkhorn: the shares are a pull, which labels that are sure can resist."""
    least, factors = 1 / len(labels) ** 2, np.ones(len(shares))
    for _ in range(_BALANCE_STEPS):
        found = factors * ((1 / (labels @ factors)) @ labels) / len(labels)
        factors = (factors * (shares + least) / (found + least)) ** BALANCE
    return labels * factors / (labels @ factors)[:, None]


def _relearnt(labels: Array, target: Target) -> Array:
    """Each row's label as the other rows teach it, in all directions and in the leading ones."""
    dimensions = target.dimensions(labels.shape[1])
    included = np.mean([np.arange(len(target.eigenvalues)) < d for d in dimensions], axis=0)
    gains, axes = included / len(target), target.leading_scores
    centred = labels - labels.mean(axis=0)
    leading = axes @ (gains[:, None] * (axes.T @ centred)) - (axes**2 @ gains)[:, None] * centred
    return (1 - LEADING_SHARE) * target.held_out(labels) + LEADING_SHARE * leading


def _scaled_like(scores: Array, like: Array) -> Array:
    """Scaled about the point where all classes tie, so that no row changes its class."""
    tie, size = 1 / scores.shape[1], scores.var(axis=0).sum()
    return tie + (scores - tie) * np.sqrt(like.var(axis=0).sum() / size) if size else like
