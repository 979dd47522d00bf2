"""Correct the scores with the target labels that the user gave."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.core.blends import Composed, blend
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.geometry.neighbours import DistancesTo
from dkalign.core.projection import RowMap
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.ensemble import common_scale
from dkalign.learners.logistic import fit_logistic
from dkalign.learners.training_set import TrainingSet
from dkalign.learners.trees import trees
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.scores import hard_labels, log_loss, margins, probabilities
from dkalign.selection.shift import MappedRows, Shift, ramp
from dkalign.selection.source import SourceModel

_WIDENINGS = (1, 3, 10, 30)
_FOLDS = 4
# The prior deviation of each block of features: the offset, the scores, the leading directions.
_BLOCK_SIZES = (1.0, 0.5, 1.5)
_DIRECTIONS = (60, 160)
# In log-likelihood: the cost of moving all weight to another candidate, and of tripling the prior.
_INERTIA, _WIDENING_PRICE = 12.0, 4.0
_RELEARNING_ROWS = 100
_TYPICAL_MARGIN = 0.6
_NEW_CLASS_ODDS = 4.0


def reweighed(shift: Shift, scores: Array, first: Array) -> Array:
    """The candidates' weights whose blend best fits the labels, without leaving the `first` far."""
    from scipy.optimize import minimize

    known = shift.known
    assert known is not None
    # Many labels can show a changed law, of which the rows themselves give no sign.
    leeway = max(_leeway(shift), ramp(len(known), 50, 400))
    scores, inertia = scores[:, -len(known) :], _INERTIA / leeway

    def objective(weights: Array) -> tuple[float, Array]:
        blended = np.tensordot(weights, scores, 1)
        loss, misses = _loss(blended, known, shift.source.coding.has_classes)
        away = weights - first
        gradient = np.tensordot(scores, misses, 2) + inertia * away
        return (loss + inertia * away @ away / 2) / len(known), gradient / len(known)

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    bounds = [(0, 1)] * len(first)
    found = minimize(objective, first, jac=True, method="SLSQP", bounds=bounds, constraints=total)
    return np.asarray(found.x.clip(0)) if np.isfinite(found.x).all() else first


def corrected(shift: Shift, scores: Array) -> tuple[Array, Array]:
    """The scores plus a penalised model of their errors; and the labelled rows' held-out scores.

    The scores are among its features, so that a few labels can rescale or offset them. The prior
    is as wide as the shift looks, and wider only where held-out labels clearly ask for that.
    """
    known = shift.known
    assert known is not None
    directions = shift.ridge.directions(int(np.clip(len(known) // 2, *_DIRECTIONS)))[0]
    blocks = (
        np.ones((len(scores), 1)),
        scores - scores.mean(axis=0),
        shift.ridge.smoother.rows @ directions,
    )
    features = np.hstack(
        [
            block * (size / (np.linalg.norm(block) / np.sqrt(len(block)) or 1.0))
            for block, size in zip(blocks, _BLOCK_SIZES, strict=True)
        ]
    )
    features *= _leeway(shift)
    errors = _Errors(features[-len(known) :], scores[-len(known) :], known, shift.source)
    trials = [errors.held_out(widening) for widening in _WIDENINGS]
    losses = [_loss(each, known, shift.source.coding.has_classes)[0] for each in trials]
    best = int(np.argmin(losses + _WIDENING_PRICE * np.arange(len(losses))))
    chosen, held_out = _WIDENINGS[best], trials[best]
    return scores + features @ errors.fitted(np.ones(len(known), bool), chosen), held_out


def checked(shift: Shift, held_out: Array) -> dict[str, float]:
    """What the labelled rows' held-out scores say of the model, for the estimate."""
    known, coding = shift.known, shift.source.coding
    assert known is not None
    if not coding.has_classes:
        return {"labelled error": float(np.mean(np.abs(held_out - known) * coding.unit))}
    if _are_hard(shift):
        return {}
    return {"labelled accuracy": float(np.mean(held_out.argmax(axis=1) == known.argmax(axis=1)))}


def _are_hard(shift: Shift) -> bool:
    """Whether the labelled rows lie along the boundary, as suggested ones do."""
    assert shift.known is not None
    gaps = margins(shift.unmoved.scores)
    return bool(gaps[-len(shift.known) :].mean() < _TYPICAL_MARGIN * gaps.mean())


def relearnt(shift: Shift, raw: Block) -> tuple[RowMap, Array] | None:
    """Trees on a table's labelled `raw` rows, for a law that has changed; and their scores."""
    known, coding = shift.known, shift.source.coding
    if known is None or len(known) < _RELEARNING_ROWS or not shift.source.is_table:
        return None
    count, labels = len(known), known * coding.unit + coding.centre
    if coding.has_classes:
        labels = known.argmax(axis=1)
        if _are_hard(shift):
            return None  # Trees that saw only the boundary guess elsewhere.
    dense = ColumnMap(np.zeros(raw.shape[1]))
    rows = dense(raw)
    sample = Sample(rows[-count:], np.ones(count), np.arange(count), labels)
    with locally():
        dataset = TrainingSet.of_samples(coding, [sample], True, 0, RowKeys(False))
        if (learnt := trees(dataset, effort=0.4)) is None:
            return None
    factor, offset = common_scale(dataset, learnt.held_out)
    scores = np.r_[learnt.model(rows[:-count]), learnt.held_out] * factor + offset
    return Composed(dense, blend([(learnt.model, factor)], offset)), scores


def new_classes(shift: Shift) -> Array:
    """Those that only the target's labels show."""
    if shift.known is None or not shift.source.coding.has_classes:
        return np.empty(0, np.intp)
    return np.flatnonzero(shift.known.any(axis=0) & (shift.source.priors == 0))


def with_new_classes(shift: Shift, scores: Array, framed: MappedRows) -> Array:
    """A new class leads where one of its rows is nearer than any other row that has a label."""
    if not len(new := new_classes(shift)):
        return scores
    assert shift.known is not None
    rows, labels = framed.compared, shift.known.argmax(axis=1)
    distances = DistancesTo(rows[-len(shift.known) :])(rows)
    others = np.c_[
        shift.source.reference.means.nearest(rows)[0], distances[:, ~np.isin(labels, new)]
    ].min(axis=1)
    scores, best, least = (
        scores.copy(),
        np.delete(scores, new, axis=1).max(axis=1),
        others.mean() / 10,
    )
    for code in new:
        ratios = (others + least) / (distances[:, labels == code].min(axis=1) + least)
        scores[:, code] = best + _NEW_CLASS_ODDS * np.log(ratios.clip(0.2, 5))
    return scores - scores.mean(axis=1, keepdims=True)


def _leeway(shift: Shift) -> float:
    """How far labels may move the model at first: more, the larger the shift looks."""
    scores, held_out = shift.unmoved.scores, shift.source.held_out
    if shift.source.coding.has_classes:
        moved = np.abs(hard_labels(scores).mean(axis=0) - held_out["shares"]).sum() / 2
    else:
        moved = np.abs(scores.mean(axis=0)).mean() / 2
    return 0.05 + ramp(moved + shift.unmoved.outside / 3, 0.12, 0.45)


@dataclass(frozen=True)
class _Errors:
    """The labelled rows' `features` and `scores`. Losses are negative log-likelihoods."""

    features: Array
    scores: Array
    known: Array
    source: SourceModel

    def fitted(self, chosen: Array, widening: float) -> Array:
        rows, scores, known = self.features[chosen], self.scores[chosen], self.known[chosen]
        if self.source.coding.has_classes:
            return fit_logistic(rows, known, np.ones(len(rows)), widening**-2, scores)
        noise = max(1 - self.source.held_out["score"], 0.01)
        scatter = rows.T @ rows + noise / widening**2 * np.eye(rows.shape[1])
        return np.linalg.solve(scatter, rows.T @ (known - scores))

    def held_out(self, widening: float) -> Array:
        folds, scores = np.arange(len(self.known)) % _FOLDS, self.scores.copy()
        for fold in np.unique(folds):
            scores[folds == fold] += self.features[folds == fold] @ self.fitted(
                folds != fold, widening
            )
        return scores


def _loss(scores: Array, known: Array, classes: bool) -> tuple[float, Array]:
    """And its gradient in the scores. A regression's is at the best level of noise."""
    if classes:
        chances = probabilities(scores)
        return float(log_loss(chances, known).sum()), chances - known
    error = np.mean((scores - known) ** 2) + np.finfo(np.float32).eps
    return float(known.size / 2 * np.log(error)), (scores - known) / error
