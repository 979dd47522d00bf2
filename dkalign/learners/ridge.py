"""Ridge regression from moments, which add up over blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.linalg import blas, block_diag, cholesky, lapack

from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.projection import Projection
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.learners.coding import Coding
from dkalign.learners.training_set import FEWEST_ROWS, Learnt, TrainingSet
from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments, ScatterSum
from dkalign.linalg.roots import eigenpairs
from dkalign.linalg.scores import class_calibration
from dkalign.records import record

# As multiples of the features' variance in all.
CLASS_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
OUTPUT_PENALTIES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, *CLASS_PENALTIES)
_NEARLY_BEST = 1.02
_RARE = 1 / 3  # Of an even share.
_LATE_WHITENING_ROWS = 4096


def ridge(joint: Moments, n_features: int, penalty: float) -> Array:
    """Minimise Σ|y - z W - b|² + penalty |W|², given the moments of the rows [z, y]."""
    scatter = joint.scatter[:n_features, :n_features]
    floor = np.finfo(np.float64).eps * n_features * np.trace(scatter) + np.finfo(np.float64).tiny
    weights = np.linalg.solve(
        scatter + max(penalty, floor) * np.eye(n_features), joint.scatter[:n_features, n_features:]
    )
    return np.vstack([weights, joint.mean[n_features:] - joint.mean[:n_features] @ weights])


@dataclass(frozen=True, eq=False)
class LinearModel:
    """coordinates @ weights + offset."""

    weights: Array
    offset: Array

    def __call__(self, coordinates: Array) -> Array:
        return coordinates @ self.weights.astype(coordinates.dtype) + self.offset

    def __add__(self, other: LinearModel) -> LinearModel:
        return LinearModel(self.weights + other.weights, self.offset + other.offset)

    def __mul__(self, factor: float | Array) -> LinearModel:
        return LinearModel(self.weights * factor, self.offset * factor)

    def shifted(self, offset: Array) -> LinearModel:
        return LinearModel(self.weights, self.offset + offset)

    def on(self, space: FeatureSpace) -> Projection:
        """The same function of rows."""
        projection = space.projection(self.weights, np.zeros(len(self.weights)))
        return replace(projection, offset=self.offset)


@record("auto-sums")
class Sums:
    """The `joint` moments of [coordinates, coded label] under the class weights.

    `count` and `total` take the same rows without them, as the target's rows are taken.
    """

    joint: Moments
    count: float
    total: Array

    @classmethod
    def of(cls, space: FeatureSpace, coding: Coding, whiten: bool, block: Sample) -> Sums:
        width = (space.width if whiten else space.basis_width) + coding.width
        joint, total, weights = ScatterSum(width), np.zeros(width), coding.weights(block)
        for span, features in space.strips(block.rows, whiten):
            tile = np.hstack([features, coding(block.y[span])], dtype=space.dtype)
            total += block.weights[span].astype(tile.dtype) @ tile
            joint.add(tile, None if np.all(weights[span] == 1) else weights[span])
        return cls(joint.result(), float(block.weights.sum()), total)

    @property
    def mean(self) -> Array:
        return self.total / self.count

    def merge(self, other: Sums) -> Sums:
        return Sums(
            self.joint.merge(other.joint), self.count + other.count, self.total + other.total
        )

    def centred(self) -> Moments:
        """As if each column's plain mean had been subtracted."""
        return replace(self.joint, mean=self.joint.mean - self.mean)


def sums_of(space: FeatureSpace, dataset: TrainingSet, name: str) -> list[Sums]:
    """For each source, from every row, across the workers."""
    late = space.whitening is not None and space.scatters_first
    late = late and len(dataset) > _LATE_WHITENING_ROWS * len(dataset.sources)
    summed = partial(Sums.of, space, dataset.coding, not late)
    found = dataset.summed_with_repeats(name, summed, Sums.merge)
    if not late:
        return found
    matrix = block_diag(space.whitening, np.eye(dataset.coding.width))
    return [Sums(each.joint.mapped(matrix), each.count, each.total @ matrix) for each in found]


@dataclass(frozen=True)
class RidgePath:
    """Ridge regression at any penalty, from the `joint` moments of the rows [coordinates, y]."""

    joint: Moments
    values: Array
    vectors: Array

    @classmethod
    def of(cls, joint: Moments, width: int) -> RidgePath:
        values, vectors = eigenpairs(joint.scatter[:width, :width])
        return cls(joint, values.clip(0), np.ascontiguousarray(vectors))

    @classmethod
    def pooled(cls, sums: Sequence[Sums], width: int) -> RidgePath:
        return cls.of(reduce(Sums.merge, sums).joint, width)

    def model(self, penalty: Array | float) -> LinearModel:
        """With one penalty, or one for each output."""
        width, mean = len(self.values), self.joint.mean
        along = self.vectors.T @ self.joint.scatter[:width, width:]
        weights = self.vectors @ (along * self._gains(penalty))
        return LinearModel(weights, mean[width:] - mean[:width] @ weights)

    def held_out(
        self, coordinates: Array, y: Array, weights: Array, penalties: Sequence[float]
    ) -> Array:
        """For each penalty, each row's scores had the moments lacked its `y` and its weight."""
        dtype, width = coordinates.dtype, len(self.values)
        centred = coordinates - self.joint.mean[:width].astype(dtype)
        gains = self._gains(np.array(penalties)).astype(dtype)
        squares = np.square(centred @ self.vectors.astype(dtype))
        leverages = weights[:, None] * (squares @ gains + 1 / self.joint.count)
        scores = []
        for penalty, leverage in zip(penalties, leverages.T, strict=True):
            least = penalty / (penalty + weights.sum())  # Round-off can put a leverage above 1.
            residual = y - self.model(penalty)(coordinates)
            scores.append(y - residual / np.maximum(1 - leverage, least)[:, None])
        return np.array(scores)

    def freedom(self, penalty: Array | float) -> float:
        """How many parameters the model has in effect, for the output that has most."""
        return float(np.max(self.values @ self._gains(penalty)))

    def _gains(self, penalty: Array | float) -> Array:
        variance = self.values.sum() / self.joint.count or 1.0
        return 1 / (self.values[:, None] + penalty * variance)


def learn_ridge(
    dataset: TrainingSet,
    space: FeatureSpace,
    path: RidgePath,
    judged: tuple[FeatureSpace, RidgePath] | None = None,
) -> Learnt:
    """At the penalty with the least leave-one-out error: one for classes, one for each output.

    If the space itself knows the validation rows' labels, a like one is `judged` in its place.
    """
    twin, twin_path = judged or (space, path)
    coding, validation, (totals, means) = dataset.coding, dataset.validation, dataset.repeats
    # None so small that the scatter's round-off shows.
    round_off = path.joint.count * float(np.finfo(space.dtype).eps)
    penalties = sorted({max(each, round_off) for each in _penalties(dataset)})
    if validation.units is None:
        scores = twin_path.held_out(twin.coordinates(validation.rows), means, totals, penalties)
    else:
        scores = _by_folds(dataset, twin, penalties)
    errors = coding.weights(validation) @ np.square(scores - coding(validation.y))
    if coding.has_classes:
        errors[:] = errors.sum(axis=1, keepdims=True)
    # A small penalty lets a regression swing far outside the source, so it must clearly pay.
    near = errors <= errors.min(axis=0) * (1 if coding.has_classes else _NEARLY_BEST)
    best = len(penalties) - 1 - near[::-1].argmax(axis=0)
    penalty, held_out = np.array(penalties)[best], scores[best, :, np.arange(len(best))].T
    return replace(unmasked(dataset, path.model(penalty).on(space), held_out), penalty=penalty)


def _by_folds(dataset: TrainingSet, space: FeatureSpace, penalties: Sequence[float]) -> Array:
    """Held-out scores at each penalty. The rows of a unit differ, so no formula leaves one out."""
    coordinates = space.coordinates(dataset.validation.rows)
    scores = np.empty((len(penalties), len(coordinates), dataset.coding.width))
    for fold in range(dataset.folds.max() + 1):
        others = dataset.sample[np.flatnonzero(dataset.folds != fold)]
        path = RidgePath.of(Sums.of(space, dataset.coding, True, others).joint, space.width)
        own = dataset.validation_folds == fold
        scores[:, own] = [path.model(penalty)(coordinates[own]) for penalty in penalties]
    return scores


def unmasked(dataset: TrainingSet, model: Projection, held_out: Array) -> Learnt:
    """A penalty shrinks a rare class's scores most, so that it never leads. This undoes that."""
    coding, validation = dataset.coding, dataset.validation
    if coding.has_classes and coding.width > 2 and dataset.can_judge:
        y, weights = coding(validation.y), coding.weights(validation)
        shares = weights @ y / weights.sum()
        if shares[shares > 0].min() < _RARE / coding.width and y.sum(axis=0).mean() >= FEWEST_ROWS:
            factors, offsets = class_calibration(held_out, y, weights)
            # The scores stay on the labels' scale, which self-training on words relies on.
            centring = (np.eye(coding.width) - 1 / coding.width) / (abs(shares @ factors) or 1)
            matrix, offset = factors[:, None] * centring, offsets @ centring
            model = model.then(matrix.astype(model.weights.dtype), offset)
            held_out = held_out @ matrix + offset
    return Learnt(model, held_out)


def given_penalty(coding: Coding) -> float | None:
    """The user's `C` or `alpha`, as a penalty."""
    task = coding.task
    if isinstance(task, Classification):
        return None if task.C is None else 1 / (2 * task.C)
    return task.alpha


def _penalties(dataset: TrainingSet) -> Sequence[float]:
    if (given := given_penalty(dataset.coding)) is not None:
        return [given]
    if not dataset.can_judge:
        return [CLASS_PENALTIES[2] * dataset.row_weight]
    choices = CLASS_PENALTIES if dataset.coding.has_classes else OUTPUT_PENALTIES
    return [penalty * dataset.row_weight for penalty in choices]


@dataclass(frozen=True)
class Smoother:
    """Ridge regression on fixed, centred `rows` in float32, for many sets of outputs."""

    rows: Array
    root: Array
    leverage: Array

    @classmethod
    def of(cls, rows: Array, scatter: Array, penalty: float) -> Smoother:
        trace = float(np.trace(scatter))
        floor = 4 * np.finfo(np.float32).eps * trace
        shifted = scatter.copy()
        shifted.flat[:: len(scatter) + 1] += max(penalty * trace / len(rows), floor) or 1.0
        root = lapack.strtri(cholesky(shifted.T, overwrite_a=True), overwrite_c=True)[0]
        whitened = blas.strmm(1.0, root, rows.T, trans_a=True)
        leverage = np.einsum("ij,ij->j", whitened, whitened) + 1 / len(rows)
        return cls(rows, root, np.minimum(leverage, 1 - penalty / len(rows)))

    def fitted(self, outputs: Array) -> LinearModel:
        offset = outputs.mean(axis=0)
        cross = self.rows.T @ (outputs - offset).astype(np.float32)
        return LinearModel((self.root @ (self.root.T @ cross)).astype(np.float64), offset)

    def held_out(self, outputs: Array) -> Array:
        """What all of the other rows' outputs say of each row."""
        residual = outputs - self.fitted(outputs)(self.rows)
        return outputs - residual / (1 - self.leverage[:, None])
