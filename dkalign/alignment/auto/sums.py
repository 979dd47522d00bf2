"""The one pass over the sources: moments of each row's landmark coordinates and its label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy.linalg import block_diag

from dkalign.alignment.core.problem import Domain
from dkalign.alignment.core.projection import KernelBasis
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Classification, Task
from dkalign.alignment.features.space import FeatureSpace
from dkalign.blocks.passes import Reduction, run
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.moments import Moments, ScatterSum
from dkalign.records import record

_STRIP_ROWS = 2048


@record("auto-coding")
class Coding:
    """Labels as columns of about unit size: one-hot classes, or (outputs - centre) / unit."""

    task: Task
    centre: Array
    unit: Array

    @classmethod
    def of(cls, task: Task, labels: Array) -> Coding:
        if isinstance(task, Classification):
            return cls(task, np.zeros(task.n_strata), np.ones(task.n_strata))
        deviation = labels.std(axis=0, dtype=np.float64)
        return cls(task, labels.mean(axis=0, dtype=np.float64), np.where(deviation, deviation, 1))

    @property
    def has_classes(self) -> bool:
        return isinstance(self.task, Classification)

    def __call__(self, labels: Array) -> Array:
        if self.has_classes:
            return (labels[:, None] == np.arange(len(self.unit))).astype(np.float64)
        return (labels - self.centre) / self.unit


@record("auto-sums")
class Sums:
    """The `joint` moments of [coordinates, coded label] under the class weights.

    `count` and `total` take the same rows without them, as the target's rows are taken.
    """

    joint: Moments
    count: float
    total: Array

    def merge(self, other: Sums) -> Sums:
        return Sums(
            self.joint.merge(other.joint), self.count + other.count, self.total + other.total
        )

    def centred(self) -> Sums:
        """As if each column's plain mean had been subtracted."""
        joint = replace(self.joint, mean=self.joint.mean - self.total / self.count)
        return Sums(joint, self.count, np.zeros_like(self.total))


def merged(sums: Sequence[Sums]) -> Sums:
    return reduce(Sums.merge, sums)


def sums_of_domains(space: FeatureSpace, coding: Coding, domains: Sequence[Domain]) -> list[Sums]:
    """From every row, across the workers."""
    late = space.scatters_first and sum(map(len, domains)) > 2 * _STRIP_ROWS * len(domains)
    each = partial(_block_sums, space, coding, not late)
    reductions = [Reduction(each, Sums.merge, d.rows, d.labels) for d in domains if d.labels]
    found = run("moments", *reductions)
    return [_whitened(space, coding, sums) for sums in found] if late else found


def sums_of_sample(space: FeatureSpace, coding: Coding, sample: Sample) -> Sums:
    assert sample.labels is not None
    return _block_sums(space, coding, True, 0, sample.rows, sample.labels, sample.weights)


def _block_sums(
    space: FeatureSpace,
    coding: Coding,
    whiten: bool,
    _start: int,
    rows: Block,
    labels: Array,
    counts: Array | None = None,
) -> Sums:
    assert isinstance(space.basis, KernelBasis)
    features = space.coordinates if whiten else space.basis.tiles.matrix
    counts = np.ones(len(labels)) if counts is None else counts
    weights = counts * coding.task.row_weights(labels)
    width = space.basis.tiles.width + len(coding.unit)
    joint, total = ScatterSum(width), np.zeros(width)
    for span in spans(len(labels), _STRIP_ROWS):
        tile = np.hstack([features(rows[span]), coding(labels[span])], dtype=space.dtype)
        if np.all(weights[span] == 1) and np.all(counts[span] == 1):
            total += tile.sum(axis=0, dtype=np.float64)
            joint.add(tile)
        else:
            total += counts[span] @ tile
            joint.add(tile, weights[span])
    return Sums(joint.result(), float(counts.sum()), total)


def _whitened(space: FeatureSpace, coding: Coding, sums: Sums) -> Sums:
    matrix = block_diag(space.whitening, np.eye(len(coding.unit)))
    return Sums(sums.joint.mapped(matrix), sums.count, sums.total @ matrix)
