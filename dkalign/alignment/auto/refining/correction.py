"""Correct the scores with the target labels that the user gave."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.learners.logistic import fit_logistic
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import log_loss, probabilities

_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_FOLDS = 4


def corrected(shift: Shift, scores: Array) -> Array:
    """The scores plus a penalised model of their errors on the labelled rows.

    The scores are among its features, so that a few labels can rescale or offset them.
    """
    target, known = shift.target, shift.target.known
    assert known is not None
    blocks = (
        target.centred @ target.directions,
        scores - scores.mean(axis=0),
        np.ones((len(scores), 1)),
    )
    sizes = [np.linalg.norm(block) / np.sqrt(len(block)) or 1.0 for block in blocks]
    features = np.hstack([block / size for block, size in zip(blocks, sizes, strict=True)])
    rows, base = features[-len(known) :], scores[-len(known) :]
    classes = shift.teacher.coding.has_classes

    def fit(chosen: Array, penalty: float) -> Array:
        if classes:
            return fit_logistic(
                rows[chosen], known[chosen], np.ones(chosen.sum()), penalty, base[chosen]
            )
        scatter = rows[chosen].T @ rows[chosen] + penalty * np.eye(rows.shape[1])
        return np.linalg.solve(scatter, rows[chosen].T @ (known - base)[chosen])

    def loss(found: Array) -> float:
        return (
            log_loss(probabilities(found), known).sum() if classes else np.sum((found - known) ** 2)
        )

    folds, best = np.arange(len(known)) % _FOLDS, (np.inf, 0.0)
    for penalty in _PENALTIES:
        held_out = base.copy()
        for fold in range(min(_FOLDS, len(known))):
            held_out[folds == fold] += rows[folds == fold] @ fit(folds != fold, 4 * penalty)
        if loss(held_out) > best[0]:
            break
        best = loss(held_out), 4 * penalty
    return scores + features @ fit(folds >= 0, best[1])
