"""Ridge regression on landmarks from both sides, from every source row."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.problem import Facts
from dkalign.alignment.core.projection import Projection
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.landmarks import Landmarks
from dkalign.alignment.kernel.settings import DEFAULT_COMPONENTS, DEFAULT_LANDMARKS
from dkalign.alignment.learners.lesson import MOMENT_COLUMNS, Learnt, Lesson
from dkalign.alignment.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.linalg.krylov import RANK_CUTOFF


def rbf(lesson: Lesson, target: Sample) -> tuple[Learnt, Projection, Facts]:
    """Also gives the source's leading directions in the kernel's space, and facts of the fit."""
    count = min(DEFAULT_LANDMARKS, lesson.budget or DEFAULT_LANDMARKS)
    landmarks = Landmarks.drawn(lesson.sample, target, count, lesson.seed)
    space, rows = landmarks.space, lesson.sample.rows
    if sp.issparse(rows) and rows.shape[1] > MOMENT_COLUMNS and len(lesson) > 2 * rows.shape[0]:
        # Landmarks span so little of a vocabulary that more rows would teach them nothing.
        lesson = lesson.sampled()
    path = RidgePath.pooled(sums_of(space, lesson, "moments"), space.width)
    learnt = learn_ridge(lesson, space, path)
    assert learnt.penalty is not None
    rank = max(int(np.sum(path.values > RANK_CUTOFF * path.values[0])), 1)
    vectors, width = path.vectors[:, : min(DEFAULT_COMPONENTS, rank)], space.width
    # Each points the way that the first label rises.
    vectors = vectors * np.where(path.joint.scatter[width, :width] @ vectors < 0, -1, 1)
    facts: Facts = {
        "kernel": space.kernel.name,
        "gamma": space.kernel.gamma,
        "penalty": learnt.penalty if np.ptp(learnt.penalty) else float(learnt.penalty[0]),
        "n_components": vectors.shape[1],
        "n_landmarks": space.basis_width,
        "coverage": dict(zip(("source", "target"), landmarks.coverage, strict=True)),
        "source_eigenvalues": path.values[: vectors.shape[1]] / path.joint.count,
    }
    return learnt, space.projection(vectors, path.joint.mean[:width]), facts
