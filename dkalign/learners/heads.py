"""The built-in linear models on aligned features: an SVM with probabilities, and ridge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

import numpy as np

from dkalign.blocks.engine import locally, single_threaded_blas
from dkalign.blocks.keeping import stored
from dkalign.blocks.passes import Reduction, collect, run, take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.blends import blend
from dkalign.core.problem import Alignment, Head, Problem
from dkalign.core.projection import InputBasis, Projection, RowMap, followed_by, mapped
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Regression, Task
from dkalign.errors import warn
from dkalign.learners.ridge import ridge
from dkalign.learners.svm import HingeSums, hinge_sums, minimise_hinge, signs_of
from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments, moments_of
from dkalign.linalg.scores import fit_sharpness

T = TypeVar("T")
Summed = Callable[[Task, Array, Array, Array], T]
"""Takes the task, features, labels and weights; returns sums that merge across blocks."""

DEFAULT_C = 1.0
DEFAULT_ALPHA = 0.1
# Newton's method forms a Hessian for each class. Past these sizes least squares takes over.
_MAX_HINGE_FEATURES = 512
_MAX_HESSIAN_ENTRIES = 2**22
_TOL = 1e-8
_SAMPLED_TOL = 1e-3
_CALIBRATION_ROWS = 2048


def train_on_samples(
    task: Task, alignment: Alignment, sources: Sequence[Sample], labelled_target: Sample | None
) -> Head:
    """A head from weighted samples of the sources, in this process."""
    alignment = _centred(alignment)
    pairs = zip(sources, alignment.sources, strict=True)
    features = [_featured(sample, row_map) for sample, row_map in pairs]
    trainer = _Trainer(task, alignment, features, labelled_target)
    complete = all(np.all(sample.weights == 1) for sample in sources)
    return trainer.head(trainer.on_samples(_TOL if complete else _SAMPLED_TOL))


def train_on_all(problem: Problem, alignment: Alignment) -> Head:
    """A head from every source row, across the workers."""
    given, task, extra = alignment, problem.task, problem.target.labelled
    alignment = _centred(given)
    samples = [domain.labelled for domain in problem.sources if domain.labelled]
    labels = [domain.labels_and_weights for domain in problem.sources]
    assert task is not None
    complete = sum(map(len, samples)) == sum(map(len, problem.sources))
    with single_threaded_blas(), ExitStack() as stack:
        if alignment.fitted_sources is not None:
            fitted = zip(samples, alignment.fitted_sources, strict=True)
            samples = [replace(sample, rows=rows[sample.positions]) for sample, rows in fitted]
            features = [] if complete else source_features(problem, alignment)
        elif complete or not _uses_hinge(task, alignment.target.width):
            samples = list(map(_featured, samples, alignment.sources))
            features = source_features(problem, alignment)
        else:
            lazy = source_features(problem, alignment)
            kept = [stack.enter_context(stored("source features", rows)) for rows in lazy]
            features = [rows for rows in kept if rows is not None]
            if len(features) < len(kept):
                warn(_SAMPLED.format(sum(map(len, samples))))
                return train_on_samples(task, given, samples, extra)
            samples = [
                replace(sample, rows=take("sample features", rows, sample.positions))
                for sample, rows in zip(samples, features, strict=True)
            ]
        trainer = _Trainer(task, alignment, samples, extra)
        return trainer.head(
            trainer.on_samples(_TOL) if complete else trainer.on_rows(features, labels)
        )


_SAMPLED = (
    "The source's features fit neither in the workers' memory nor on storage that they share, so "
    "the classifier was trained on a weighted sample of {:,} rows. To use every row, set --scratch "
    "or Dask's temporary-directory to a shared folder."
)


def source_features(problem: Problem, alignment: Alignment) -> list[Rows]:
    if alignment.fitted_sources is not None:
        return [as_rows(rows.astype(problem.dtype)) for rows in alignment.fitted_sources]
    return [mapped(d.rows, m) for d, m in zip(problem.sources, alignment.sources, strict=True)]


def target_label_weight(source_rows: float, labelled_rows: float, n_strata: int) -> float:
    """How many source rows one labelled target row counts for.

    Enough that a few are not drowned by a large source; together, never over half of the source.
    """
    return max(1.0, source_rows / (2 * (labelled_rows + 10 * n_strata)))


def _centred(alignment: Alignment) -> Alignment:
    if alignment.centre is None:
        return alignment
    maps, identity = [*alignment.sources, alignment.target], np.eye(len(alignment.centre))
    *sources, target = (followed_by(row_map, identity, -alignment.centre) for row_map in maps)
    return replace(alignment, sources=tuple(sources), target=target)


def _uses_hinge(task: Task, width: int) -> bool:
    return (
        isinstance(task, Classification)
        and width <= _MAX_HINGE_FEATURES
        and task.n_strata * width**2 <= _MAX_HESSIAN_ENTRIES
    )


def _featured(sample: Sample, row_map: RowMap) -> Sample:
    with locally():
        return replace(
            sample, rows=collect("sample features", mapped(as_rows(sample.rows), row_map))
        )


class _Trainer:
    """Holds the samples' features, from which come the scale, the start and the calibration."""

    def __init__(
        self, task: Task, alignment: Alignment, sources: Sequence[Sample], target: Sample | None
    ) -> None:
        self.task, self.alignment, self.width = task, alignment, alignment.target.width
        self.centre = alignment.centre
        self.sample = reduce(Sample.joined, sources)
        self.extra = []
        norms = np.linalg.norm(self.sample.rows.astype(np.float64), axis=1)
        # Source features that have underflowed must not be blown up to unit size.
        floor = 1e-8 * np.sqrt(np.sum(alignment.facts.get("target_eigenvalues", 0)))
        self.scale = float(max(np.average(norms, weights=self.sample.weights), floor)) or 1.0
        if target is not None:
            totals = self.sample.weights.sum(), target.weights.sum()
            weight = target_label_weight(*totals, task.n_strata)
            self.extra = [_featured(target, alignment.target).scaled(weight)]
        if isinstance(task, Regression):
            self.penalty = DEFAULT_ALPHA if task.alpha is None else task.alpha
        else:
            self.penalty = 1 / (2 * (task.C or DEFAULT_C))

    def on_samples(self, tol: float) -> Array:
        sample = reduce(Sample.joined, self.extra, self.sample)
        start = ridge(self._sums(_joint_moments, sample), self.width, self.penalty)
        if not _uses_hinge(self.task, self.width):
            return start
        return minimise_hinge(
            lambda at: self._sums(partial(_hinge, at), sample), start, self.penalty, tol
        )

    def on_rows(self, features: Sequence[Rows], labels: Sequence[Sequence[Rows]]) -> Array:
        def total(summed: Summed[T], merge: Callable[[T, T], T]) -> T:
            each = partial(_block_sums, summed, self.task, self.scale)
            sets = zip(features, labels, strict=True)
            parts = run("linear model", *(Reduction(each, merge, z, *y) for z, y in sets))
            return reduce(merge, [*parts, *(self._sums(summed, extra) for extra in self.extra)])

        if not _uses_hinge(self.task, self.width):
            return ridge(total(_joint_moments, Moments.merge), self.width, self.penalty)
        return minimise_hinge(
            lambda at: total(partial(_hinge, at), add),
            self.on_samples(_SAMPLED_TOL),
            self.penalty,
            _SAMPLED_TOL,
        )

    def head(self, coefficients: Array) -> Head:
        weights, offset = coefficients[:-1] / self.scale, coefficients[-1]
        sharpness, kind = 1.0, "ridge"
        if isinstance(self.task, Classification):
            kind = "SVM" if _uses_hinge(self.task, self.width) else "least-squares SVM"
            sample = self.sample.thinned(_CALIBRATION_ROWS, 0, "calibration")
            assert sample.labels is not None
            row_weights = sample.weights * self.task.row_weights(sample.labels)
            sharpness = fit_sharpness(sample.rows @ weights + offset, sample.labels, row_weights)
        maps = [*self.alignment.sources, self.alignment.target]
        # The offset is added in double precision, which large outputs need.
        *sources, target = (
            blend([(followed_by(row_map, weights, 0 * offset), 1.0)], offset) for row_map in maps
        )
        centre = self.centre if self.centre is not None else np.zeros(self.width)
        of_features = Projection(InputBasis(self.width, centre), weights, 0 * offset)
        return Head(
            tuple(sources), target, sharpness, kind, None, blend([(of_features, 1.0)], offset)
        )

    def _sums(self, summed: Summed[T], sample: Sample) -> T:
        assert sample.labels is not None
        weights = sample.weights * self.task.row_weights(sample.labels)
        return summed(self.task, sample.rows / self.scale, sample.labels, weights)


def _block_sums(
    summed: Summed[T],
    task: Task,
    scale: float,
    _start: int,
    features: Array,
    labels: Array,
    weights: Array | float = 1.0,
) -> T:
    return summed(task, features / scale, labels, weights * task.row_weights(labels))


def _joint_moments(task: Task, features: Array, labels: Array, weights: Array) -> Moments:
    targets = signs_of(labels, task.n_strata) if isinstance(task, Classification) else labels
    return moments_of(np.hstack([features, targets], dtype=np.float64), weights)


def _hinge(at: Array, task: Task, features: Array, labels: Array, weights: Array) -> HingeSums:
    return hinge_sums(features, signs_of(labels, task.n_strata), weights, at)
