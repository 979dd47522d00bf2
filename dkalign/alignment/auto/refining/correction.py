"""Correct the scores with the target labels that the user gave."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.learners.logistic import fit_logistic
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import log_loss, probabilities

_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_FOLDS = 4


def reweighed(shift: Shift, scores: Array, first: Array) -> Array:
    """The candidates' weights whose blend best fits the labels, without leaving the `first` far."""
    from scipy.optimize import minimize

    known = shift.target.known
    assert known is not None
    scores, inertia = scores[:, -len(known) :], shift.tuning.weight_inertia

    def objective(weights: Array) -> tuple[float, Array]:
        blended = np.tensordot(weights, scores, 1)
        if shift.teacher.coding.has_classes:
            chances = probabilities(blended)
            loss, misses = log_loss(chances, known).sum(), chances - known
        else:  # The likelihood at the best noise level.
            error = np.mean((blended - known) ** 2) + np.finfo(np.float32).eps
            loss, misses = known.size / 2 * np.log(error), (blended - known) / error
        away = weights - first
        gradient = np.tensordot(scores, misses, 2) + inertia * away
        return (loss + inertia * away @ away / 2) / len(known), gradient / len(known)

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    bounds = [(0, 1)] * len(first)
    found = minimize(objective, first, jac=True, method="SLSQP", bounds=bounds, constraints=total)
    return np.asarray(found.x.clip(0)) if np.isfinite(found.x).all() else first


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
