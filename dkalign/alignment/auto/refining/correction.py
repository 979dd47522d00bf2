"""Correct the scores with the target labels that the user gave."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.source import Teacher
from dkalign.alignment.auto.tuning import ramp
from dkalign.alignment.learners.logistic import fit_logistic
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import log_loss, probabilities

_WIDENINGS = (1, 3, 10, 30)
_FOLDS = 4
# The prior deviation of each block of features: the offset, the scores, the leading directions.
_BLOCK_SIZES = (1.0, 0.5, 1.5)
_FEW_DIRECTIONS = 60


def reweighed(shift: Shift, scores: Array, first: Array) -> Array:
    """The candidates' weights whose blend best fits the labels, without leaving the `first` far."""
    from scipy.optimize import minimize

    known = shift.target.known
    assert known is not None
    # Many labels can show a changed law, of which the rows themselves give no sign.
    leeway = max(shift.leeway, ramp(len(known), shift.tuning.many_labels))
    scores, inertia = scores[:, -len(known) :], shift.tuning.weight_inertia / leeway

    def objective(weights: Array) -> tuple[float, Array]:
        blended = np.tensordot(weights, scores, 1)
        loss, misses = _loss(blended, known, shift.teacher.coding.has_classes)
        away = weights - first
        gradient = np.tensordot(scores, misses, 2) + inertia * away
        return (loss + inertia * away @ away / 2) / len(known), gradient / len(known)

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    bounds = [(0, 1)] * len(first)
    found = minimize(objective, first, jac=True, method="SLSQP", bounds=bounds, constraints=total)
    return np.asarray(found.x.clip(0)) if np.isfinite(found.x).all() else first


def corrected(shift: Shift, scores: Array) -> Array:
    """The scores plus a penalised model of their errors on the labelled rows.

    The scores are among its features, so that a few labels can rescale or offset them. The prior
    is as wide as the shift looks, and wider only where held-out labels clearly ask for that.
    """
    target, known, tuning = shift.target, shift.target.known, shift.tuning
    assert known is not None
    directions = target.directions[:, : max(_FEW_DIRECTIONS, len(known) // 2)]
    blocks = np.ones((len(scores), 1)), scores - scores.mean(axis=0), target.centred @ directions
    features = np.hstack(
        [
            block * (size / (np.linalg.norm(block) / np.sqrt(len(block)) or 1.0))
            for block, size in zip(blocks, _BLOCK_SIZES, strict=True)
        ]
    )
    features *= shift.leeway
    errors = _Errors(features[-len(known) :], scores[-len(known) :], known, shift.teacher)
    best, chosen = np.inf, 1
    for widening in _WIDENINGS:
        if (loss := errors.held_out_loss(widening)) > best - tuning.widening_price:
            if widening > _WIDENINGS[1]:
                break
            continue
        best, chosen = loss, widening
    return scores + features @ errors.fitted(np.ones(len(known), bool), chosen)


@dataclass(frozen=True)
class _Errors:
    """The labelled rows' `features` and `scores`. Losses are negative log-likelihoods."""

    features: Array
    scores: Array
    known: Array
    teacher: Teacher

    def fitted(self, chosen: Array, widening: float) -> Array:
        rows, scores, known = self.features[chosen], self.scores[chosen], self.known[chosen]
        if self.teacher.coding.has_classes:
            return fit_logistic(rows, known, np.ones(len(rows)), widening**-2, scores)
        noise = max(1 - self.teacher.score, 0.01)
        scatter = rows.T @ rows + noise / widening**2 * np.eye(rows.shape[1])
        return np.linalg.solve(scatter, rows.T @ (known - scores))

    def held_out_loss(self, widening: float) -> float:
        folds, scores = np.arange(len(self.known)) % _FOLDS, self.scores.copy()
        for fold in np.unique(folds):
            scores[folds == fold] += self.features[folds == fold] @ self.fitted(
                folds != fold, widening
            )
        return _loss(scores, self.known, self.teacher.coding.has_classes)[0]


def _loss(scores: Array, known: Array, classes: bool) -> tuple[float, Array]:
    """And its gradient in the scores. A regression's is at the best level of noise."""
    if classes:
        chances = probabilities(scores)
        return float(log_loss(chances, known).sum()), chances - known
    error = np.mean((scores - known) ** 2) + np.finfo(np.float32).eps
    return float(known.size / 2 * np.log(error)), (scores - known) / error
