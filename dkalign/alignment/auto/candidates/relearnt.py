"""The relation between rows and labels has changed, so the target's own labels must teach it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.auto.candidates.proposal import Proposal, placed
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.core.blends import Composed, blend
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.placement import Placement
from dkalign.alignment.learners.ensemble import common_scale
from dkalign.alignment.learners.lesson import Lesson
from dkalign.alignment.learners.trees import trees
from dkalign.blocks.engine import locally
from dkalign.linalg.scores import margins


def relearnt(shift: Shift) -> Proposal | None:
    """Trees on a table's raw columns, those that the source could say nothing of included."""
    target, teacher = shift.target, shift.teacher
    if target.known is None or len(target.known) < shift.tuning.relearning_rows:
        return None
    if not teacher.is_table:
        return None
    coding, count = teacher.coding, len(target.known)
    if (
        coding.has_classes
    ):  # Trees that saw only the boundary, as suggested rows do, guess elsewhere.
        gaps = margins(shift.plain_scores)
        if gaps[-count:].mean() < shift.tuning.typical_margin * gaps.mean():
            return None
    labels = (
        target.known.argmax(axis=1)
        if coding.has_classes
        else target.known * coding.unit + coding.centre
    )
    raw = Placement(np.zeros(target.rows.shape[1]))
    rows = raw(target.rows)
    sample = Sample(rows[-count:], np.ones(count), np.arange(count), labels)
    with locally():
        lesson = Lesson.of_samples(coding, [sample], True, 0, RowKeys(False))
        if (learnt := trees(lesson, effort=0.4)) is None:
            return None
    factor, offset = common_scale(lesson, learnt.held_out)
    scores = np.r_[learnt.model(rows[:-count]), learnt.held_out] * factor + offset
    model = Composed(raw, blend([(learnt.model, factor)], offset))
    plain = placed(shift, "Learnt from the target's own labels", teacher.shared, -np.inf)
    return replace(plain, model=model, scores=scores)
