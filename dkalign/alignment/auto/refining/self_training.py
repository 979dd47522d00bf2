"""Let the target's own neighbourhoods correct its scores."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.tuning import ramp
from dkalign.alignment.features.neighbours import resized
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import balanced, soft_labels


def self_trained(
    shift: Shift, first: Array, unaligned: float, unresolved: float
) -> tuple[Array, float]:
    """The scores, and the strength: as far as neighbours can be trusted and the shift remains.

    `unaligned` is the weight in the `first` scores of the candidates that leave the rows alone.
    """
    yardstick, tuning, graph = shift.span.yardstick, shift.tuning, shift.target.graph
    assert yardstick is not None
    strength = min(yardstick.trust * shift.reliance * unresolved, tuning.max_strength)
    strength *= 1 - shift.one_class * unaligned
    if shift.has_words:
        strength *= ramp(yardstick.trust, tuning.word_trust)
    if strength < 0.01:
        return first, 0.0
    # A small change in the predicted shares is taken for bias, and a large one for real.
    change = soft_labels(first).mean(axis=0) - yardstick.shares
    real = max(shift.explained, unaligned * ramp(np.abs(change).sum() / 2, tuning.shares_change))
    anchor = (1 - strength) ** (2 - unaligned)
    scores = _rounds(shift, first, strength, anchor, yardstick.shares + real * change)
    # If even these scores disagree between neighbours, the target is noisier than was trusted.
    kept = 1 - ramp(strength - graph.agreement(soft_labels(scores)), tuning.noisy_shortfall)
    return kept * scores + (1 - kept) * first, kept * strength


def _rounds(shift: Shift, first: Array, strength: float, anchor: float, shares: Array) -> Array:
    """Scores of the same size as `first`, of which every round keeps the share `anchor`.

    A round spreads the scores over the graph, draws their labels towards the class `shares`, and
    lets each row be taught by all of the others.
    """
    target, scores = shift.target, first
    for _ in range(shift.tuning.rounds):
        labels = soft_labels(target.graph.spread(scores, strength))
        labels = balanced(labels, shares, shift.tuning.balance)
        if target.known is not None:
            labels[-len(target.known) :] = target.known
        learnt = labels.mean(axis=0) + resized(target.student.held_out(labels), labels)
        # Scaled about the point where all classes tie, so that no row changes its class.
        size = learnt.var(axis=0).sum()
        stretch = np.sqrt(first.var(axis=0).sum() / size) if size else 0.0
        scores = (1 - anchor) * (learnt - 1 / len(shares)) * stretch + anchor * first
    return target.graph.spread(scores, strength)
