"""Self-training: let the target's own neighbourhoods correct its scores."""

import numpy as np

from dkalign.alignment.auto.neighbours import resized
from dkalign.alignment.auto.scores import soft_labels
from dkalign.alignment.auto.target import Target
from dkalign.linalg.arrays import Array

ROUNDS = 8
BALANCE = 0.7
_BALANCE_STEPS = 20


def refined(
    first: Array, target: Target, strength: float, anchor: float, shares: Array, known: Array | None
) -> Array:
    """Scores of the same size as `first`, of which every round keeps the share `anchor`.

    A round spreads the scores over the graph with `strength`, draws their labels towards the class
    `shares`, and lets each row be taught by all of the others. The last rows' may be `known`.
    """
    scores = first
    for _ in range(ROUNDS):
        labels = balanced(soft_labels(target.graph.spread(scores, strength)), shares)
        if known is not None:
            labels[-len(known) :] = known
        learnt = labels.mean(axis=0) + resized(target.held_out(labels), labels)
        scores = (1 - anchor) * _scaled_like(learnt, first) + anchor * first
    return target.graph.spread(scores, strength)


def balanced(labels: Array, shares: Array) -> Array:
    """Unbalanced Sinkhorn: the shares are a pull, which labels that are sure can resist."""
    least, factors = 1 / len(labels) ** 2, np.ones(len(shares))
    for _ in range(_BALANCE_STEPS):
        found = factors * ((1 / (labels @ factors)) @ labels) / len(labels)
        factors = (factors * (shares + least) / (found + least)) ** BALANCE
    return labels * factors / (labels @ factors)[:, None]


def _scaled_like(scores: Array, like: Array) -> Array:
    """Scaled about the point where all classes tie, so that no row changes its class."""
    tie, size = 1 / scores.shape[1], scores.var(axis=0).sum()
    return tie + (scores - tie) * np.sqrt(like.var(axis=0).sum() / size) if size else like
