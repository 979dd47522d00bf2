"""Fit and adapt: which rows each step sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dkalign.alignment.auto.outcome import AutoState, outcome
from dkalign.alignment.auto.positions import Positions, shared_placement
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.source import LEARNERS, Span, Teacher
from dkalign.alignment.auto.target import Target
from dkalign.alignment.auto.tuning import Tuning, ramp
from dkalign.alignment.core.problem import Alignment, Problem, Update
from dkalign.alignment.core.repeats import RowKeys, row_hashes
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features import landmarks
from dkalign.alignment.features.neighbours import share_outside
from dkalign.alignment.features.placement import Profile
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.alignment.learners.lesson import Lesson
from dkalign.alignment.learners.own import own
from dkalign.blocks.forecast import expecting
from dkalign.blocks.rows import Rows
from dkalign.errors import warn
from dkalign.linalg.arrays import stack
from dkalign.records import record


@record("auto")
class Auto:
    """`estimator` is the user's own learner, and `landmarks` the growing learner's budget.

    Only benchmarks give `tuned` constants.
    """

    estimator: Any = None
    tuned: Tuning | None = None
    landmarks: int | None = None

    @property
    def tuning(self) -> Tuning:
        return self.tuned or Tuning()

    def require_memory(self, rows: Sequence[Rows]) -> None:
        count = min(DEFAULT_LANDMARKS, self.landmarks or DEFAULT_LANDMARKS, sum(map(len, rows)))
        landmarks.require_memory(count, rows[-1].row_bytes, len(rows))

    def align(self, problem: Problem) -> Alignment:
        alignment = self.study(problem).concluded(self.tuning, problem.target.labelled)
        if message := alignment.facts["verdict"]["warning"]:
            warn(message)
        return alignment

    def study(self, problem: Problem) -> Study:
        """The costly half of a fit, which reads the sources."""
        tuning, seed = self.tuning, problem.seed
        source = Sample.pooled([domain.numbered_sample for domain in problem.sources])
        target = problem.target.sample if problem.has_target else replace(source, labels=None)
        keys = RowKeys.between(source.rows, target.rows)
        source, target = keys.merged(source), keys.distinct(target)
        profile = Profile.of(source, seed)
        shared = shared_placement(profile, source, target, seed)
        source = keys.merged(source.mapped(shared))
        lesson = replace(Lesson.of(problem, source, shared, keys, profile), budget=self.landmarks)
        sample = target.evened(tuning.fit_rows, seed, "auto")
        positions = Positions.of(profile, shared, source, sample, lesson.coding, tuning, seed)
        learners = dict(LEARNERS)
        if self.estimator is not None:
            learners["own"] = partial(own, self.estimator)
        with expecting("moments", "repeated rows", *lesson.likely_passes):
            span, lesson.learnt["rbf"] = Span.of(
                lesson, target.mapped(positions.home.placement), tuning
            )
            for name, learn in learners.items():
                if name not in tuning.without and (found := learn(lesson)):
                    lesson.learnt[name] = found
        return Study(problem, lesson, profile, positions, span, sample)

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        """Decide afresh on the reservoir, with the earlier decisions among the candidates."""
        state: AutoState = alignment.statistics
        tuning, seed, teacher = self.tuning, update.seed, state.teacher
        shared = teacher.shared
        assert update.target is not None
        source = Sample.pooled(update.sources).mapped(shared)
        sample = update.target.evened(tuning.adapt_rows, seed, "auto")
        sample = RowKeys.between(source.rows, shared(sample.rows)).distinct(sample)
        positions = Positions.of(
            teacher.profile, shared, source, sample, teacher.coding, tuning, seed
        )
        then, now = map(shared.unclipped(), (state.fitted_rows, sample.rows))
        drifted = ramp(share_outside(then, now), tuning.drifted)
        follows = bool(drifted or update.kept_share < 1) and update.novelty < tuning.gradual
        positions = replace(positions, stays=follows and not state.scaled)
        placed = update.target.mapped(positions.home.placement)
        covered = state.span.landmarks.target_coverage(placed, seed)
        if landmarks.has_fallen(covered, state.span.landmarks.coverage[1]):
            span = teacher.restudied(update, placed, tuning, self.landmarks)
            state = replace(state, span=span, renewals=state.renewals + 1)
            covered = span.landmarks.coverage[1]
        labelled = update.labelled_target and update.labelled_target[-tuning.labelled_rows :]
        shift = _shift(state, positions, source, sample, labelled, tuning)
        previous = state.previous if follows else None
        shift = replace(shift, frozen=state.frozen, drifted=drifted, previous=previous)
        alignment = outcome(state, shift)
        alignment.facts["coverage"]["target"] = covered
        return alignment

    def novelty(self, alignment: Alignment, known: Sample, batch: Sample) -> float:
        known = known.evened(self.tuning.adapt_rows, 0, "known")
        if min(len(known), len(batch)) < 2 * self.tuning.fewest_rows:
            return 0.0
        place = alignment.statistics.teacher.shared.unclipped()
        return share_outside(place(known.rows), place(batch.rows))


@dataclass(frozen=True)
class Study:
    """What a fit has learnt before it decides. A benchmark can draw many conclusions from one."""

    problem: Problem
    lesson: Lesson
    profile: Profile | None
    positions: Positions
    span: Span
    sample: Sample

    def concluded(self, tuning: Tuning, labelled: Sample | None) -> Alignment:
        problem, lesson, positions = self.problem, self.lesson, self.positions
        learnt = {name: each for name, each in lesson.learnt.items() if name not in tuning.without}
        teacher = Teacher.of(
            lesson, self.profile, positions, learnt or lesson.learnt, self.sample, tuning
        )
        state = AutoState.first(teacher, self.span, self.sample, problem.seed)
        shift = _shift(state, positions, lesson.sample, self.sample, labelled, tuning)
        can_align = shift.can_align and problem.has_target
        return outcome(state, replace(shift, can_align=can_align, whole_target=problem.target))


def _shift(
    state: AutoState,
    positions: Positions,
    source: Sample,
    sample: Sample,
    labelled: Sample | None,
    tuning: Tuning,
) -> Shift:
    coding, rows, known = state.teacher.coding, sample.rows, None
    if labelled is not None:
        labelled = RowKeys.between(rows, rows).merged(labelled)
        labelled = labelled.thinned(tuning.labelled_rows, 0, "labelled")
        others = np.flatnonzero(~np.isin(row_hashes(rows), row_hashes(labelled.rows)))
        rows, known = stack([rows[others], labelled.rows]), coding(labelled.y)
    target = Target.of(rows, known, positions.home.placement, state.span.space, tuning)
    can_align = len(target) >= max(tuning.fewest_rows, 2 * coding.width * coding.has_classes)
    return Shift(state.teacher, state.span, positions, target, tuning, can_align, source)


def own_estimator(alignment: Alignment) -> Any:
    """The fitted copy of the user's estimator."""
    return alignment.statistics.teacher.members["own"].model.estimator
