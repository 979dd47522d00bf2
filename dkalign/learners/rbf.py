"""Ridge regression on landmarks from both sides, from as many source rows as it can use."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.bandwidth import rbf_kernel
from dkalign.core.geometry.landmarks import coverage, sampled_space
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Facts
from dkalign.core.projection import Projection
from dkalign.core.samples import Sample
from dkalign.learners.ensemble import LEAST_GAIN, held_out_error, may_lead
from dkalign.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.learners.training_set import MOMENT_COLUMNS, Learnt, TrainingSet
from dkalign.linalg.arrays import Array
from dkalign.linalg.krylov import RANK_CUTOFF
from dkalign.maps.kernel.settings import DEFAULT_COMPONENTS, DEFAULT_LANDMARKS

_FIRST_LANDMARKS = 128
_ROWS_PER_PARAMETER = 100  # All further rows would lower the squared error by a hundredth.


def rbf(dataset: TrainingSet, target: Sample) -> tuple[Learnt, Projection, Facts]:
    """Also gives the source's leading directions in the kernel's space, and facts of the fit."""
    # A mean of one class's rows would tell each of them its label, and flatter held-out scores.
    sides = [replace(dataset.sample, labels=None), target]
    space, positions, learnt, path = _on_enough_rows(dataset, _on_enough_landmarks(dataset, sides))
    covered = [coverage(space, *pair, dataset.seed) for pair in zip(sides, positions, strict=True)]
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


class _Fit(NamedTuple):
    """`positions` are those of each side's rows that went into the landmarks."""

    space: FeatureSpace
    positions: list[Array]
    learnt: Learnt
    path: RidgePath


def _on_enough_landmarks(dataset: TrainingSet, sides: list[Sample]) -> _Fit:
    """A large source's are doubled on its sample, while that helps and may take the lead."""
    rows, seed = dataset.sample.rows, dataset.seed
    kernel = rbf_kernel(rows, seed, dataset.sample.column_moments())
    most = min(DEFAULT_LANDMARKS, dataset.budget or DEFAULT_LANDMARKS)
    seen = dataset.sampled() if dataset.is_large or _is_vocabulary(dataset) else dataset

    def fitted(count: int) -> _Fit:
        return _fitted(seen, *sampled_space(kernel, sides, count, rows.dtype, seed))

    count = min(_FIRST_LANDMARKS, most) if dataset.is_large else most
    best = fitted(count)
    while count < most:
        larger = fitted(count := min(2 * count, most))
        before, now = (held_out_error(dataset, each.learnt.held_out) for each in (best, larger))
        hoped = now - (before - now) * (1 + math.log2(most / count))  # And once for more rows.
        if now > before * (1 - LEAST_GAIN) or not may_lead(dataset, now, hoped):
            break
        best = larger
    return best


def _on_enough_rows(dataset: TrainingSet, fit: _Fit) -> _Fit:
    if not dataset.is_large or _is_vocabulary(dataset):
        return fit
    count, learnt = len(dataset.sample), fit.learnt
    assert learnt.penalty is not None
    # Each parameter adds about one row's share to the squared error.
    parameters, error = fit.path.freedom(learnt.penalty), held_out_error(dataset, learnt.held_out)
    wanted = int(_ROWS_PER_PARAMETER * parameters)
    if wanted < 2 * count or not may_lead(dataset, error, error * (1 - parameters / count)):
        return fit
    return _fitted(dataset.thinned(wanted, "rbf", validation=True), fit.space, fit.positions)


def _is_vocabulary(dataset: TrainingSet) -> bool:
    """Landmarks span so little of one that more rows than the sample would teach them nothing."""
    rows, count = dataset.sample.rows, len(dataset.sample)
    return sp.issparse(rows) and rows.shape[1] > MOMENT_COLUMNS and len(dataset) > 2 * count


def _fitted(dataset: TrainingSet, space: FeatureSpace, positions: list[Array]) -> _Fit:
    path = RidgePath.pooled(sums_of(space, dataset, "moments"), space.width)
    return _Fit(space, positions, learn_ridge(dataset, space, path), path)
