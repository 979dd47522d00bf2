"""Put learners on one scale and average them, each as far as its held-out scores warrant."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from dkalign.core.blends import Blend, blend
from dkalign.core.projection import InputBasis, Projection, RowMap
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.training_set import Learnt, TrainingSet
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.scores import calibration, probabilities
from dkalign.records import record

# A trace is not worth its cost in every prediction, which is far higher on sparse rows.
_LEAST_WEIGHT = (0.03, 0.15)
LEAST_GAIN = 0.005
"""The share of the held-out error that twice the landmarks or trees must remove."""
_LEAD = 1.05  # A hope is less sure than a measurement.
_DISAGREEMENT_PRICE = 0.3
_PRIOR_ROWS = 30  # Equal weights count for as much as this many held-out rows.


@record("ensemble-member")
class Member:
    """model(row) * factor + offset is on the common scale: log-odds, or coded outputs.

    `weight` has an entry for each output. `error` is the held-out squared error, over the best
    learner's.
    """

    model: RowMap
    factor: float
    offset: Array
    weight: Array
    error: float

    @cached_property
    def calibrated(self) -> Blend:
        return blend([(self.model, self.factor)], self.offset)


def weigh(
    dataset: TrainingSet, learnt: Mapping[str, Learnt], evenness: float
) -> tuple[dict[str, Member], Array]:
    """The members, and each one's held-out scores.

    The weights minimise the held-out squared error, drawn towards equal ones by `evenness`:
    learners that are about as good on the source differ in how they fail elsewhere.
    """
    coding, validation = dataset.coding, dataset.validation
    y, weights = coding(validation.y), coding.weights(validation)
    scales = [common_scale(dataset, each.held_out) for each in learnt.values()]
    scores = np.array(
        [each.held_out * a + b for each, (a, b) in zip(learnt.values(), scales, strict=True)]
    )
    errors = np.array([probabilities(each) for each in scores]) if coding.has_classes else scores
    errors = (errors - y) * np.sqrt(weights)[:, None]
    products = np.einsum("anc,bnc->cab", errors, errors)
    if coding.has_classes:
        products = products.sum(axis=0, keepdims=True)
    pull = evenness + _PRIOR_ROWS / len(validation)
    shares = np.array([_on_simplex(each, pull) for each in products]).T * np.ones(coding.width)
    totals = np.einsum("caa->a", products)
    members = {
        name: Member(each.model, *scale, share, float(own / (totals.min() or 1)))
        for (name, each), scale, share, own in zip(
            learnt.items(), scales, shares, totals, strict=True
        )
    }
    return members, scores


def reweighed(
    members: Mapping[str, Member], excess: Array, linear_share: float, sparse: bool
) -> Array:
    """Weights for a target, on which each learner's `disagreement` is so much more than on the
    source.

    Then `linear_share` goes to the linear ones, which carry a trend on past the source's rows.
    """
    weights = np.array([member.weight for member in members.values()])
    if len(members) > 2:
        weights = weights / (1 + _DISAGREEMENT_PRICE * excess)
        weights /= weights.sum(axis=0)
    linear = np.array([[is_linear(member.model)] for member in members.values()])
    if linear.any():
        weights = (1 - linear_share) * weights + linear_share * linear / linear.sum()
    weights[weights < _LEAST_WEIGHT[sparse]] = 0
    return weights / weights.sum(axis=0)


def is_linear(model: RowMap) -> bool:
    return isinstance(model, Projection) and isinstance(model.basis, InputBasis)


def disagreement(scores: Array, classes: bool) -> Array:
    """For each learner and output, the mean squared gap to the learners' median."""
    gaps = np.square(scores - np.median(scores, axis=0)).mean(axis=1)
    # Classes share their weights, so that the scores still add up to zero.
    return gaps.mean(axis=1, keepdims=True) if classes else gaps


def learners_confidence(each: Array, scores: Array) -> float:
    """The mean chance that `each` learner gives to the class that these `scores` choose."""
    chosen = np.arange(len(scores)), scores.argmax(axis=1)
    return float(np.mean([probabilities(own)[chosen] for own in each]))


def averaged(members: Mapping[str, Member], weights: Array) -> Blend:
    return blend(zip((member.calibrated for member in members.values()), weights, strict=True))


def weighted_scores(members: Mapping[str, Member], weights: Array, rows: Block) -> Array:
    """A learner has a weight an output, or those for each row. One with none is not run."""
    total = np.zeros((rows.shape[0], weights.shape[-1]))
    for member, weight in zip(members.values(), weights, strict=True):
        if weight.any():
            total += (member.model(rows) * member.factor + member.offset) * weight
    return total


def quality(coding: Coding, validation: Sample, held_out: Array) -> float:
    """Accuracy or R² on the validation rows."""
    y = coding(validation.y)
    if coding.has_classes:
        return float(
            np.average(held_out.argmax(axis=1) == validation.y, weights=validation.weights)
        )
    return float(1 - np.average(np.mean((y - held_out) ** 2, axis=1), weights=validation.weights))


def held_out_error(dataset: TrainingSet, held_out: Array) -> float:
    """As `weigh` measures it, so that unlike learners can be compared."""
    factor, offset = common_scale(dataset, held_out)
    scores = probabilities(held_out * factor + offset) if dataset.coding.has_classes else held_out
    misses = np.square(scores - dataset.coding(dataset.validation.y)).sum(axis=1)
    return float(dataset.coding.weights(dataset.validation) @ misses)


def may_lead(dataset: TrainingSet, error: float, hoped: float) -> bool:
    """Whether a learner with this `error` on the sample, and `hoped` on all rows, is worth them."""
    rivals = (held_out_error(dataset, each.held_out) for each in dataset.learnt.values())
    return min(error, hoped * _LEAD) < min(rivals, default=np.inf)


def common_scale(dataset: TrainingSet, held_out: Array) -> tuple[float, Array]:
    coding, validation = dataset.coding, dataset.validation
    if not coding.has_classes:
        return 1.0, np.zeros(coding.width)
    if not dataset.can_judge:
        factor = 1 / (held_out.std() or 1.0)
        return factor, np.full(coding.width, -factor * held_out.mean())
    return calibration(held_out, coding(validation.y), coding.weights(validation))


def _on_simplex(products: Array, pull: float) -> Array:
    """Shares w that minimise wᵀ products w / the best learner's error + pull |w|²."""
    from scipy.optimize import nnls

    diagonal = products.diagonal()
    best = max(diagonal.min(), 1e-9 * diagonal.max()) or 1.0
    root = np.linalg.cholesky(products / best + pull * np.eye(len(products))).T
    # Without the constraint that they add up to one, only their scale differs.
    shares = nnls(np.r_[root, np.ones((1, len(root)))], np.r_[np.zeros(len(root)), 1])[0]
    return shares / shares.sum()
