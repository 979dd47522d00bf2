"""Ridge regression on landmarks from both sides, from as many source rows as it can use."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.bandwidth import rbf_kernel
from dkalign.core.geometry.column_maps import is_wide_sparse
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
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.maps.kernel.settings import DEFAULT_COMPONENTS, DEFAULT_LANDMARKS

_FIRST_LANDMARKS = 128
_ROWS_PER_PARAMETER = 100  # All further rows would lower the squared error by a hundredth.


def rbf(dataset: TrainingSet, target: Sample) -> tuple[Learnt, Projection, Facts]:
    """Also gives the source's leading directions in the kernel's space, and facts of the fit."""
    sides = [dataset.sample, target]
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
    # Classes need no small penalty, and after a large source many rows will be predicted.
    dtype = (
        np.float32
        if dataset.is_large and dataset.is_table and dataset.coding.has_classes
        else rows.dtype
    )

    def fitted(count: int) -> _Fit:
        def space(source: Sample) -> tuple[FeatureSpace, list[Array]]:
            return sampled_space(kernel, [source, sides[1]], count, dtype, seed)

        # A mean of one class's rows tells each of them its label, which flatters held-out scores.
        spare = np.flatnonzero(dataset.folds < 0)
        if not dataset.coding.has_classes or is_wide_sparse(rows):
            return _fitted(seen, *space(sides[0]))
        if 2 * len(spare) >= FEWEST_MEMBERS * count:
            return _fitted(seen, *space(sides[0][spare]))
        return _fitted(seen, *space(sides[0]), space(replace(sides[0], labels=None))[0])

    count = min(_FIRST_LANDMARKS, most) if dataset.is_large else most
    best, gains_rows = fitted(count), not _is_vocabulary(dataset)
    while count < most:
        larger = fitted(count := min(2 * count, most))
        before, now = (held_out_error(dataset, each.learnt.held_out) for each in (best, larger))
        # The error may shrink as much with each doubling to come, and once more with more rows.
        hoped = now * (now / (before or 1)) ** (math.log2(most / count) + gains_rows)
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


def _fitted(
    dataset: TrainingSet,
    space: FeatureSpace,
    positions: list[Array],
    judged: FeatureSpace | None = None,
) -> _Fit:
    def path_in(each: FeatureSpace) -> RidgePath:
        return RidgePath.pooled(sums_of(each, dataset, "moments"), each.width)

    path, twin = path_in(space), (judged, path_in(judged)) if judged else None
    return _Fit(space, positions, learn_ridge(dataset, space, path, twin), path)
