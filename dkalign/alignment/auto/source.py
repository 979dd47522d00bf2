"""What the sources teach, and how their own model behaves on rows that it was not shown."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import call

import numpy as np

from dkalign.alignment.auto.linear import Affine, RidgePath, widest_margin
from dkalign.alignment.auto.neighbours import Graph
from dkalign.alignment.auto.scores import hard_labels, margins, soft_labels
from dkalign.alignment.auto.sparse_ridge import SparseRidge, is_held_out
from dkalign.alignment.auto.sums import Coding, Sums, merged
from dkalign.alignment.auto.transport import input_moments
from dkalign.alignment.core.projection import Projection
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Classification, Task
from dkalign.alignment.features.space import FeatureSpace
from dkalign.blocks.engine import side_by_side
from dkalign.linalg.arrays import Array
from dkalign.linalg.linear_models import fit_sharpness
from dkalign.linalg.moments import Moments
from dkalign.records import record

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_REGRESSION_PENALTIES = (1e-5, 1e-4, 1e-3, *PENALTIES)
_HELD_OUT_ROWS = 2048
_MARGIN_ROWS = 5000
_LEAST_JUDGING_ROWS = 30


@record("auto-habits")
class Habits:
    """A classifier on held-out source rows: the yardstick for what it does on the target.

    `agreement` is that of its predictions between neighbours, and `trust` that of the true labels.
    `shares` are of its predictions, and `priors` of the true labels.
    """

    margin: float
    agreement: float
    trust: float
    shares: Array
    priors: Array
    sharpness: float


@record("auto-source")
class Source:
    """All that is needed of the sources. A regression has no `svm` and no `habits`.

    `centred` holds the moments of [coordinates, coded label] with each source centred on its own
    mean, `centred_ridge` the model fitted to those, and `ridge` the one fitted to the rows as they
    are. `means` has a row of mean coordinates for each source, and `mean` is over them all.
    Wide sparse rows may have a `linear` model on their columns, which deserves `linear_share` of
    a blend with the ridge model. `held_out` is that blend's accuracy or R².
    """

    coding: Coding
    penalty: float
    ridge: Affine
    centred_ridge: Affine
    svm: Affine | None
    centred: Moments
    mean: Array
    means: Array
    label_mean: Array
    eigenvalues: Array
    inputs: tuple[Moments | None, ...]
    habits: Habits | None
    held_out: float
    linear: Projection | None
    linear_share: float


def study_sources(
    space: FeatureSpace,
    coding: Coding,
    sums: Sequence[Sums],
    samples: Sequence[Sample],
    seed: int,
    linear: SparseRidge | None = None,
) -> Source:
    pooled, width = merged(sums), len(sums[0].total) - len(coding.unit)
    sample = reduce(Sample.joined, samples)
    path = RidgePath.of(pooled.joint, width)
    shown = sample.thinned(_HELD_OUT_ROWS, seed, "held out")
    assert shown.labels is not None
    y, class_weights = coding(shown.labels), coding.task.row_weights(shown.labels)
    coordinates = space.coordinates(shown.rows)
    penalties = _penalties(coding.task, pooled.count * float(np.finfo(space.dtype).eps))
    penalty, scores = path.best_held_out(
        coordinates, y, shown.weights * class_weights, class_weights, penalties
    )
    mean, label_mean = np.split(pooled.total / pooled.count, [width])
    centred = merged([each.centred() for each in sums]).joint
    centred_path = path if len(sums) == 1 else RidgePath.of(centred, width)
    centred_ridge = RidgePath(centred, centred_path.values, centred_path.vectors).model(penalty)
    svm, habits = None, None
    if coding.has_classes:
        jobs = [
            lambda: _svm(space, coding, sample, penalty, seed),
            lambda: _habits(shown, y, class_weights, scores, label_mean),
        ]
        svm, habits = side_by_side(call, jobs)
    share, quality = _blend(coding, linear, shown, y, scores)
    return Source(
        coding,
        penalty,
        path.model(penalty),
        centred_ridge.shifted(label_mean),
        svm,
        centred,
        mean,
        np.array([each.total[:width] / each.count for each in sums]),
        label_mean,
        centred_path.values / centred.count,
        tuple(map(input_moments, samples)),
        habits,
        quality,
        linear.whole if linear and share else None,
        share,
    )


def _penalties(task: Task, round_off: float) -> Sequence[float]:
    """The user's, or those to choose from; none so small that the scatter's round-off shows."""
    if isinstance(task, Classification):
        wanted: Sequence[float] = PENALTIES if task.C is None else [1 / (2 * task.C)]
    else:
        wanted = _REGRESSION_PENALTIES if task.alpha is None else [task.alpha]
    return sorted({max(penalty, round_off) for penalty in wanted})


def _svm(space: FeatureSpace, coding: Coding, sample: Sample, penalty: float, seed: int) -> Affine:
    assert sample.labels is not None
    sample = sample.stratified(sample.labels, _MARGIN_ROWS, seed)
    assert sample.labels is not None
    weights = sample.weights * coding.task.row_weights(sample.labels)
    # A row that stands for many must not be fitted as tightly as that many rows would be.
    weights = weights / sample.weights.mean()
    return widest_margin(space.coordinates(sample.rows), coding(sample.labels), weights, penalty)


def _habits(shown: Sample, y: Array, class_weights: Array, scores: Array, priors: Array) -> Habits:
    assert shown.labels is not None
    graph, predicted = Graph.of(shown.rows), soft_labels(scores)
    return Habits(
        float(np.average(margins(scores), weights=shown.weights)),
        graph.agreement(hard_labels(scores)),
        max(graph.agreement(y), 0.0),
        np.average(predicted, axis=0, weights=shown.weights),
        priors,
        fit_sharpness(scores, shown.labels, shown.weights * class_weights),
    )


def _blend(
    coding: Coding, linear: SparseRidge | None, shown: Sample, y: Array, scores: Array
) -> tuple[float, float]:
    """The linear model's least-squares share, and the quality, on rows that neither model saw."""
    if linear is None or (unseen := is_held_out(shown.rows)).sum() < _LEAST_JUDGING_ROWS:
        return 0.0, _quality(coding, y, scores, shown.weights)
    shown, y, scores = shown[unseen], y[unseen], scores[unseen]
    gap = linear.twin(shown.rows) - scores
    gain, size = (shown.weights @ np.sum(gap * other, axis=1) for other in (y - scores, gap))
    share = float(np.clip(gain / (size or 1.0), 0, 1))
    return share, _quality(coding, y, scores + share * gap, shown.weights)


def _quality(coding: Coding, y: Array, scores: Array, weights: Array) -> float:
    if coding.has_classes:
        return float(np.average(scores.argmax(axis=1) == y.argmax(axis=1), weights=weights))
    return float(1 - np.average(np.mean((y - scores) ** 2, axis=1), weights=weights))
