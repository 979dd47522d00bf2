"""Ridge regression on landmarks from both sides, from as many source rows as it can use."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.bandwidth import rbf_kernel
from dkalign.core.geometry.landmarks import coverage, sampled_space
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Facts
from dkalign.core.projection import Projection
from dkalign.core.samples import Sample
from dkalign.learners.ensemble import held_out_error, may_lead
from dkalign.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.learners.training_set import MOMENT_COLUMNS, Learnt, TrainingSet
from dkalign.linalg.krylov import RANK_CUTOFF
from dkalign.maps.kernel.settings import DEFAULT_COMPONENTS, DEFAULT_LANDMARKS

_ROWS_PER_PARAMETER = 100  # All further rows would lower the squared error by a hundredth.


def rbf(dataset: TrainingSet, target: Sample) -> tuple[Learnt, Projection, Facts]:
    """Also gives the source's leading directions in the kernel's space, and facts of the fit."""
    count = min(DEFAULT_LANDMARKS, dataset.budget or DEFAULT_LANDMARKS)
    sides, seed, rows = [dataset.sample, target], dataset.seed, dataset.sample.rows
    kernel = rbf_kernel(rows, seed, dataset.sample.column_moments())
    space, positions = sampled_space(kernel, sides, count, rows.dtype, seed)
    covered = [coverage(space, *pair, seed) for pair in zip(sides, positions, strict=True)]
    learnt, path = _on_enough_rows(dataset, space)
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
        "coverage": dict(zip(("source", "target"), covered, strict=True)),
        "source_eigenvalues": path.values[: vectors.shape[1]] / path.joint.count,
    }
    return learnt, space.projection(vectors, path.joint.mean[:width]), facts


def _on_enough_rows(dataset: TrainingSet, space: FeatureSpace) -> tuple[Learnt, RidgePath]:
    rows, count = dataset.sample.rows, len(dataset.sample)
    if sp.issparse(rows) and rows.shape[1] > MOMENT_COLUMNS and len(dataset) > 2 * count:
        # Landmarks span so little of a vocabulary that more rows would teach them nothing.
        return _fitted(dataset.sampled(), space)
    if not dataset.is_large:
        return _fitted(dataset, space)
    learnt, path = _fitted(dataset.sampled(), space)
    assert learnt.penalty is not None
    # Each parameter adds about one row's share to the squared error.
    parameters, error = path.freedom(learnt.penalty), held_out_error(dataset, learnt.held_out)
    wanted = int(_ROWS_PER_PARAMETER * parameters)
    if wanted < 2 * count or not may_lead(dataset, error, error * (1 - parameters / count)):
        return learnt, path
    return _fitted(dataset.thinned(wanted, "rbf", validation=True), space)


def _fitted(dataset: TrainingSet, space: FeatureSpace) -> tuple[Learnt, RidgePath]:
    path = RidgePath.pooled(sums_of(space, dataset, "moments"), space.width)
    return learn_ridge(dataset, space, path), path
