"""What the sources teach: the learners' mean, and the sources' place among the landmarks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.auto.positions import Positions
from dkalign.alignment.auto.tuning import Tuning, ramp
from dkalign.alignment.core.blends import Blend
from dkalign.alignment.core.problem import Update
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.landmarks import Landmarks
from dkalign.alignment.features.neighbours import Graph
from dkalign.alignment.features.placement import Placement, Profile
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.alignment.learners.ensemble import (
    Member,
    averaged,
    common_scale,
    continued,
    for_target,
    is_linear,
    quality,
    weigh,
)
from dkalign.alignment.learners.growing.ladder import growing
from dkalign.alignment.learners.lesson import MOMENT_COLUMNS, Coding, Learner, Learnt, Lesson
from dkalign.alignment.learners.linear import linear
from dkalign.alignment.learners.logistic import logistic
from dkalign.alignment.learners.ridge import Affine, RidgePath, learn_ridge, sums_of
from dkalign.alignment.learners.trees import random_trees, trees
from dkalign.blocks.engine import locally
from dkalign.linalg.arrays import Array
from dkalign.linalg.krylov import RANK_CUTOFF
from dkalign.linalg.moments import Moments
from dkalign.linalg.scores import fit_sharpness, hard_labels, margins, soft_labels
from dkalign.records import record

LEARNERS: dict[str, Learner] = {
    "linear": linear,
    "logistic": logistic,
    "trees": trees,
    "random trees": random_trees,
    "growing": growing,
}
"""Beside "rbf", which is always fitted because the candidates work in its features."""


@record("auto-habits")
class Yardstick:
    """The RBF classifier on held-out source rows, to compare with what it does on the target.

    `agreement` is that of its predictions between neighbours, and `trust` that of the true labels.
    `shares` are of its predictions, and `priors` of the true labels.
    """

    margin: float
    agreement: float
    trust: float
    shares: Array
    priors: Array
    sharpness: float


@record("auto-span")
class Span:
    """The sources in the coordinates of the landmarks' span.

    `centred` holds the moments of [coordinates, coded label] with each source centred on its own
    mean, `values` and `vectors` the coordinates' eigenpairs, and `centred_ridge` the model fitted
    to them. `ridge` is fitted to the rows as they are. `means` has a row for each source, and
    `mean` is over them all. Scores times `factor` plus `offset` are on the learners' scale.
    """

    landmarks: Landmarks
    penalty: Array
    ridge: Affine
    centred_ridge: Affine
    factor: float
    offset: Array
    centred: Moments
    values: Array
    vectors: Array
    mean: Array
    means: Array
    label_mean: Array
    yardstick: Yardstick | None

    @classmethod
    def of(cls, lesson: Lesson, target: Sample, tuning: Tuning) -> tuple[Span, Learnt]:
        """On landmarks from the lesson and the placed `target`. Also gives the RBF learner."""
        count = min(DEFAULT_LANDMARKS, lesson.budget or DEFAULT_LANDMARKS)
        landmarks = Landmarks.drawn(lesson.sample, target, count, lesson.seed)
        space, rows = landmarks.space, lesson.sample.rows
        if sp.issparse(rows) and rows.shape[1] > MOMENT_COLUMNS and len(lesson) > 2 * rows.shape[0]:
            # Landmarks span so little of a vocabulary that more rows would teach them nothing.
            lesson = lesson.sampled()
        sums, width = sums_of(space, lesson, "moments"), space.width
        path = RidgePath.pooled(sums, width)
        learnt = learn_ridge(lesson, space, path)
        assert learnt.penalty is not None
        pooled = sum(each.total for each in sums) / sum(each.count for each in sums)
        mean, label_mean = np.split(pooled, [width])
        centred = reduce(Moments.merge, [each.centred() for each in sums])
        own = path if len(sums) == 1 else RidgePath.of(centred, width)
        own = RidgePath(centred, own.values, own.vectors)
        factor, offset = common_scale(lesson, learnt.held_out)
        span = cls(
            landmarks,
            learnt.penalty,
            path.model(learnt.penalty),
            own.model(learnt.penalty).shifted(label_mean),
            factor,
            offset,
            Moments(centred.count, centred.mean, centred.scatter.astype(np.float32)),
            own.values / centred.count,
            _oriented(own, tuning.directions),
            mean,
            np.array([each.mean[:width] for each in sums]),
            label_mean,
            _yardstick(lesson, learnt.held_out, label_mean, factor, tuning),
        )
        return span, learnt

    @property
    def space(self) -> FeatureSpace:
        return self.landmarks.space

    @property
    def cross(self) -> Array:
        """The scatter of the coordinates with the coded labels."""
        return self.centred.scatter[: len(self.mean), len(self.mean) :].astype(np.float64)

    def scatter_times(self, vectors: Array) -> Array:
        scatter = self.centred.scatter[: len(self.mean), : len(self.mean)]
        return (scatter @ vectors.astype(np.float32)).astype(np.float64)


@record("auto-teacher")
class Teacher:
    """The model of the source alone, which takes rows that `shared` has placed.

    `score` is its held-out accuracy or R², and `sharpness` calibrates its probabilities.
    `spread` is the deviation of its scores, and `rows` about how many distinct ones it learnt from.
    `miss` is a regression's held-out mean absolute error.
    """

    coding: Coding
    profile: Profile | None
    shared: Placement
    members: dict[str, Member]
    score: float
    sharpness: float
    is_table: bool
    spread: float = 1.0
    rows: float = 0.0
    miss: float = 0.0

    @classmethod
    def of(
        cls,
        lesson: Lesson,
        profile: Profile | None,
        positions: Positions,
        learnt: Mapping[str, Learnt],
        target: Sample,
        tuning: Tuning,
    ) -> Teacher:
        """Some `target` rows show which of a table's learners go astray there."""
        coding, judged, sharpness, home = lesson.coding, lesson.judged, 1.0, positions.home
        if not coding.has_classes and profile is not None:
            learnt = continued(learnt, lesson.sample.rows)
        members, scores = weigh(lesson, learnt, tuning.evenness * lesson.is_table)
        outside = positions.outside * (1 - home.need) * lesson.is_table
        here, there = (each.thinned(512, 0, "dissent").rows for each in (judged, target))
        error = min((m.error for m in members.values() if is_linear(m.model)), default=np.inf)
        suffices = ramp(error, tuning.linear_suffices) * ramp(outside, tuning.beyond)
        linear_share = max(tuning.linear_outside * outside, suffices)
        members = for_target(members, here, home.placement(there), tuning.dissent, linear_share)
        held_out = np.einsum("anc,ac->nc", scores, [each.weight for each in members.values()])
        if coding.has_classes:
            sharpness = fit_sharpness(held_out, judged.y, coding.weights(judged))
        score = quality(lesson, held_out)
        rows = float(coding.weights(lesson.sample).sum() / lesson.row_weight)
        misses = np.abs(held_out - coding(judged.y)) @ coding.unit / coding.width
        miss = float(np.average(misses, weights=judged.weights))
        spread = float(np.sqrt(held_out.var(axis=0).sum())) or 1.0
        return cls(
            coding,
            profile,
            positions.shared,
            members,
            score,
            sharpness,
            lesson.is_table,
            spread,
            rows,
            miss,
        )

    @cached_property
    def model(self) -> Blend:
        return averaged(self.members)

    def restudied(
        self, update: Update, target: Sample, tuning: Tuning, budget: int | None = None
    ) -> Span:
        """On new landmarks, from the sources' kept samples."""
        sources = [sample.mapped(self.shared) for sample in update.sources]
        with locally():
            lesson = Lesson.of_samples(self.coding, sources, self.is_table, update.seed)
            return Span.of(replace(lesson, budget=budget), target, tuning)[0]


def _oriented(path: RidgePath, count: int) -> Array:
    """Leading eigenvectors within the rank, each pointing the way that the first label rises."""
    rank = max(int(np.sum(path.values > RANK_CUTOFF * path.values[0])), 1)
    vectors, width = path.vectors[:, : min(count, rank)], len(path.values)
    return vectors * np.where(path.joint.scatter[width, :width] @ vectors < 0, -1, 1)


def _yardstick(
    lesson: Lesson, scores: Array, priors: Array, factor: float, tuning: Tuning
) -> Yardstick | None:
    if not lesson.coding.has_classes:
        return None
    judged, graph = lesson.judged, Graph.of(lesson.judged.rows, tuning.neighbours)
    return Yardstick(
        float(np.average(margins(scores), weights=judged.weights)),
        graph.agreement(hard_labels(scores)),
        max(graph.agreement(lesson.coding(judged.y)), 0.0),
        np.average(soft_labels(scores), axis=0, weights=judged.weights),
        priors,
        factor,
    )
