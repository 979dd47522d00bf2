"""The predictors that compete for the target: one that leaves the shift alone, two that undo it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dkalign.alignment.auto.evidence import Evidence
from dkalign.alignment.auto.linear import Affine
from dkalign.alignment.auto.source import Source
from dkalign.alignment.auto.target import Target
from dkalign.alignment.features.space import FeatureSpace
from dkalign.linalg.arrays import Array, Block

_PROJECTION_PENALTY = 1e-3  # As a share of the variance: so few directions need little.
_SMALLEST_PROJECTION = 1e-6


@dataclass(frozen=True)
class Candidate:
    """Scores for the target's sample, and the `model` behind them if it is affine."""

    scores: Array
    model: Affine | None = None

    @classmethod
    def of(cls, model: Affine, target: Target) -> Candidate:
        return cls(target.scores(model), model)


def source_model(source: Source, departure: float = 0.0) -> Affine:
    """Margins help among rows like the source's; away from them least squares is steadier."""
    if source.svm is None:
        return source.ridge
    share = (1 - departure) / 2
    return source.ridge * (1 - share) + source.svm * share


def unadapted(source: Source, target: Target, evidence: Evidence) -> Candidate:
    """The source's model, with Bayes' correction for as much of a change in shares as is sure."""
    model, habits = source_model(source, evidence.departure), source.habits
    if habits is not None and evidence.shares is not None:
        change = (evidence.shares - habits.priors) / np.where(habits.priors, habits.priors, 1)
        sure = evidence.explained * habits.trust * len(target) / (len(target) + 1)
        odds = np.log1p(sure * change)
        model = model.shifted((odds - odds.mean()) / habits.sharpness)
    return Candidate.of(model, target)


def subspace(source: Source, target: Target) -> Candidate:
    """Both domains centred in the feature space, and the target's leading directions favoured.

    Where neighbours often differ in class, the signal is not in the leading directions alone, so
    up to half of the model keeps them all.
    """
    model = source.centred_ridge.shifted(-target.mean @ source.centred_ridge.weights)
    if source.habits is not None:
        share = max(source.habits.trust, 0.5)
        model = model * (1 - share) + _nested(source, target) * share
    return Candidate.of(model, target)


def projection(source: Source, target: Target) -> Candidate:
    """The leading directions alone."""
    return Candidate.of(_nested(source, target), target)


def transport(space: FeatureSpace, source: Source, moved: Sequence[Block]) -> Candidate:
    """The source's model on the target's rows, `moved` to each source's mean and covariance."""
    model = source_model(source)
    on_rows = space.projection(model.weights, np.zeros(len(source.mean)))
    return Candidate(np.mean([on_rows(rows) for rows in moved], axis=0) + model.offset)


def _nested(source: Source, target: Target) -> Affine:
    """The mean of ridge models on the source's projections onto d, 2d, 4d ... directions."""
    width, directions, moments = len(source.mean), target.directions, source.centred
    scatter = directions.T @ moments.scatter[:width, :width] @ directions
    cross = directions.T @ moments.scatter[:width, width:]
    total, dimensions = np.zeros_like(cross), target.dimensions(cross.shape[1])
    # Projections that have underflowed, on a far target's directions, must not be blown up.
    least = _SMALLEST_PROJECTION * np.trace(moments.scatter[:width, :width]) or 1.0
    for d in dimensions:
        ridge = _PROJECTION_PENALTY * max(np.trace(scatter[:d, :d]), least)
        total[:d] += np.linalg.solve(scatter[:d, :d] + ridge * np.eye(d), cross[:d])
    weights = directions @ total / len(dimensions)
    offset = source.label_mean + moments.mean[width:]
    return Affine(weights, offset - (target.mean + moments.mean[:width]) @ weights)
