"""The default method as model format 1 first stored it. Such a model moves on when it adapts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.alignment.auto.method import Auto
from dkalign.alignment.auto.outcome import AutoState
from dkalign.alignment.auto.shift import Earlier
from dkalign.alignment.auto.source import Teacher
from dkalign.alignment.auto.tuning import Tuning
from dkalign.alignment.core.blends import Blend, blend
from dkalign.alignment.core.problem import Alignment, Update
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.placement import Placement, Profile
from dkalign.alignment.learners.ensemble import Member
from dkalign.records import record


@record("auto-frame")
class FirstFrame:
    space: Any
    scale: float
    coverage: Any
    landmark_positions: Any


@record("auto-source")
class FirstSource:
    coding: Any
    penalty: float
    ridge: Any
    centred_ridge: Any
    svm: Any
    centred: Any
    mean: Any
    means: Any
    label_mean: Any
    eigenvalues: Any
    inputs: Any
    habits: Any
    held_out: float
    linear: Any
    linear_share: float


@record("auto-statistics")
class FirstState:
    frame: FirstFrame
    source: FirstSource
    predictor: Any = None
    renewals: int = 0


@record("auto-method")
class FirstAuto:
    candidates: tuple[str, ...] = ()
    refine: bool = True
    detail: bool = True

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        if isinstance(alignment.statistics, FirstState):
            alignment = replace(alignment, statistics=_migrated(alignment, update))
        return Auto().adapt(alignment, update)

    def novelty(self, alignment: Alignment, known: Sample, batch: Sample) -> float:
        migrated = not isinstance(alignment.statistics, FirstState)
        return Auto().novelty(alignment, known, batch) if migrated else 0.0


def _migrated(alignment: Alignment, update: Update) -> AutoState:
    """Its model of all source rows becomes the one learner, and its decision the frozen one."""
    old, head, target = alignment.statistics, update.head, update.target
    assert head is not None and target is not None
    coding, source = old.source.coding, Sample.pooled(update.sources)

    def coded(model: RowMap) -> Blend:
        level = model(source.rows[:1]).mean() if coding.has_classes else coding.centre
        factor = head.sharpness / coding.unit
        return blend([(model, factor)], -level * factor)

    profile = Profile.of(source, update.seed)
    shared = Placement(None if profile is None else np.zeros(len(profile.mean)))
    member = Member(coded(head.sources[0]), 1.0, 0 * coding.unit, np.ones(coding.width), 1.0)
    miss = float(0.8 * np.sqrt(max(1 - old.source.held_out, 0)) * coding.unit.mean())  # If normal.
    teacher = Teacher(
        coding,
        profile,
        shared,
        {"rbf": member},
        old.source.held_out,
        1.0,
        False,
        rows=len(source),
        miss=miss,
    )
    earlier = Earlier(coded(head.target), alignment.sources, alignment.target)
    fitted = np.flatnonzero(target.positions < update.first_position)
    span = teacher.restudied(update, target, Tuning())
    state = AutoState.first(
        teacher, span, target[fitted] if len(fitted) > 1 else source, update.seed
    )
    return replace(state, frozen=earlier, previous=earlier, renewals=old.renewals)
