"""What a candidate proposes, and the two usual ways to build that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.tuning import ramp
from dkalign.alignment.core.blends import Composed, blend
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.features.placement import Placement
from dkalign.alignment.learners.ridge import Affine
from dkalign.linalg.arrays import Array

FEATURES = 30


@dataclass(frozen=True)
class Proposal:
    """A `model` of the target's rows, with its `scores` for the sample, on the learners' scale.

    `sources` and `target` map each domain to features in which the hypothesis holds, and
    `placement` is how it would show the target's rows to the learners. Its merit is its
    `head_start` plus its agreement between neighbours, and at least `least_merit`. One without a
    `model` is learnt afresh from its scores.
    """

    statement: str
    model: RowMap | None
    scores: Array
    sources: tuple[RowMap, ...]
    target: RowMap
    placement: Placement | None
    head_start: float = 0.0
    least_merit: float = -np.inf
    aligns: bool = True


class Candidate(Protocol):
    """One hypothesis about the shift."""

    def __call__(self, shift: Shift) -> Proposal | None: ...


def placed(shift: Shift, statement: str, placement: Placement, head_start: float) -> Proposal:
    """The source's model, on target rows that are placed so."""
    model = Composed(placement, shift.teacher.model)
    plain = placement is shift.teacher.shared
    scores = shift.plain_scores if plain else model(shift.target.rows)
    features = shift.span.space.projection(shift.span.vectors[:, :FEATURES], shift.span.mean)
    sources = (Composed(shift.teacher.shared, features),) * len(shift.span.means)
    return Proposal(
        statement, model, scores, sources, Composed(placement, features), placement, head_start
    )


def aligned(shift: Shift, statement: str, ridge: Affine, source_map: Array) -> Proposal:
    """A `ridge` model of the target's centred coordinates.

    `source_map` takes the sources' centred coordinates to the target's leading directions.
    """
    span, target = shift.span, shift.target
    ridge = (ridge * span.factor).shifted(span.offset)
    count = source_map.shape[1]
    sources = tuple(
        Composed(shift.teacher.shared, span.space.projection(source_map, mean))
        for mean in span.means
    )
    features = target.on_rows(Affine(target.directions[:, :count], np.zeros(count)))
    head_start = shift.tuning.displaced_start * shift.positions.home.need * shift.reliance
    model: RowMap = target.on_rows(ridge)
    scores = target.scores(ridge)
    if shift.has_words and target.placement is shift.teacher.shared:
        # The linear model, centred alike, holds the words that the landmarks miss.
        linear, own = shift.teacher.members["linear"], shift.member_scores["linear"]
        trust = span.yardstick.trust if span.yardstick else 0.0
        at_home = float(linear.weight.mean()) * (1 - shift.departure)
        share = max(shift.tuning.linear_share * (1 - ramp(trust, shift.tuning.word_trust)), at_home)
        offset = share * (scores.mean(axis=0) - own.mean(axis=0))
        model = blend(
            [(model, 1 - share), (Composed(target.placement, linear.calibrated), share)], offset
        )
        scores = (1 - share) * scores + share * own + offset
    return Proposal(statement, model, scores, sources, features, target.placement, head_start)


def mean_ridge(shift: Shift, source_maps: Sequence[Array], products: Sequence[Array]) -> Affine:
    """The mean of ridge models, each trained on one map of the source and used on the target.

    `products` are the source's scatter times each map.
    """
    span, directions = shift.span, shift.target.directions
    width, cross = len(span.mean), span.cross
    total, offset = np.zeros((directions.shape[1], cross.shape[1])), np.zeros(cross.shape[1])
    # Projections that have underflowed, on a far target's directions, must not be blown up.
    least = 1e-6 * span.values.sum() * span.centred.count or 1.0
    for source_map, product in zip(source_maps, products, strict=True):
        scatter = source_map.T @ product
        penalty = 1e-3 * max(np.trace(scatter), least)  # So few directions need little.
        slopes = np.linalg.solve(scatter + penalty * np.eye(len(scatter)), source_map.T @ cross)
        total[: len(slopes)] += slopes
        offset -= span.centred.mean[:width] @ source_map @ slopes
    mean = Affine(directions @ total, offset) * (1 / len(source_maps))
    return mean.shifted(span.label_mean + span.centred.mean[width:])
