"""Ridge regression on the columns themselves, from every source row."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.core.projection import InputBasis
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.learners.lesson import MOMENT_COLUMNS, Learnt, Lesson
from dkalign.alignment.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.alignment.learners.wide_ridge import learn_wide_ridge


def linear(lesson: Lesson) -> Learnt | None:
    width = lesson.sample.rows.shape[1]
    if width > MOMENT_COLUMNS:
        return learn_wide_ridge(lesson)
    space = FeatureSpace(InputBasis(width))
    path = RidgePath.pooled(sums_of(space, lesson, "linear model"), width)
    return learn_ridge(lesson, space, path) if np.any(path.values) else None
