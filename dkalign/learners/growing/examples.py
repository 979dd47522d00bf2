"""The source's rows as the growing model sees them: projected, with coded labels, in float32."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from dkalign.core.blends import Composed
from dkalign.core.projection import InputBasis, Projection, RowMap
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.growing.training import PASS_NAME
from dkalign.learners.training_set import TrainingSet
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator, row_uniforms
from dkalign.linalg.krylov import block_width, top_eigenpairs

PLAIN_COLUMNS = 48
"""Wider rows are turned to their principal axes, so that the kernel can take the leading ones."""
MAX_AXES = 192
_AXES_ROWS = 4096
_AXES_TOLERANCE = 0.1
_UNFELT = 1e-4  # Axes with this share of the variance between them change no kernel value much.


@dataclass(frozen=True)
class Examples:
    """Turns blocks of the dataset into examples, leaving out those with the `skipped` keys.

    An example's position is its key, so that copies can still be told after `axes`.
    """

    coding: Coding
    keys: RowKeys
    skipped: Array
    axes: Array | None
    label_mean: Array

    @classmethod
    def of(cls, dataset: TrainingSet) -> Examples:
        """Without the validation rows and their copies."""
        coding, sample = dataset.coding, dataset.sample
        axes = (
            _principal_axes(sample, dataset.seed) if sample.rows.shape[1] > PLAIN_COLUMNS else None
        )
        mean = np.average(coding(sample.y), axis=0, weights=coding.weights(sample))
        return cls(coding, dataset.keys, np.concatenate(dataset.fold_keys), axes, mean)

    @property
    def unskipped(self) -> Examples:
        return replace(self, skipped=self.skipped[:0])

    def narrowed(self, columns: int) -> Examples:
        return self if self.axes is None else replace(self, axes=self.axes[:, :columns].copy())

    def __call__(self, block: Sample, weightless: bool = False) -> Sample:
        keys, weights = self.keys.held_together(block), self.coding.weights(block)
        kept = np.flatnonzero(~np.isin(keys, self.skipped) & (weightless | (weights > 0)))
        rows = block.rows.astype(np.float32, copy=False)
        labels = (self.coding(block.y) - self.label_mean).astype(np.float32)
        return Sample(rows if self.axes is None else rows @ self.axes, weights, keys, labels)[kept]

    def drawn(self, dataset: TrainingSet, count: int) -> Sample:
        """About `count` of all rows, by weight, with copies merged."""
        total = self.coding.weights(dataset.sample).sum()
        least = total / count if count < len(dataset) else 0.0
        parts = dataset.summed("growing sample", partial(self._drawn, least, dataset.seed), add)
        return RowKeys(copies=False).merged(Sample.pooled(reduce(add, parts)))

    def summed(self, dataset: TrainingSet, function: Callable[[Sample], Array]) -> Array:
        """One pass over all rows."""
        return reduce(add, dataset.summed(PASS_NAME, partial(self._applied, function), add))

    def model(self, fitted: Projection) -> RowMap:
        """From a model of the examples to one of the dataset's rows and coded labels."""
        fitted = replace(fitted, offset=self.label_mean)
        if self.axes is None:
            return fitted
        width, count = self.axes.shape
        return Composed(Projection(InputBasis(width), self.axes, np.zeros(count)), fitted)

    def _applied(self, function: Callable[[Sample], Array], block: Sample) -> Array:
        return function(self(block))

    def _drawn(self, least: float, seed: int, block: Sample) -> list[Sample]:
        luck = row_uniforms(block.positions[0] if len(block) else 0, len(block), seed, "growing")
        drawn = self(block[np.flatnonzero(luck * least < self.coding.weights(block))])
        return [replace(drawn, weights=np.maximum(drawn.weights, least))]


def _principal_axes(sample: Sample, seed: int) -> Array:
    rows = sample.thinned(_AXES_ROWS, seed, "axes").rows
    rows = (rows - rows.mean(axis=0)).astype(np.float32, copy=False)
    count = min(MAX_AXES, rows.shape[1])
    start = generator(seed, "axes").standard_normal((rows.shape[1], block_width(count)))
    pairs, _ = top_eigenpairs(
        lambda block: (rows.T @ (rows @ block.astype(np.float32))).astype(np.float64),
        start,
        count,
        _AXES_TOLERANCE,
        float(np.finfo(np.float32).eps),
    )
    remaining = np.cumsum(pairs.values[::-1])[::-1]
    return pairs.vectors[:, remaining > _UNFELT * pairs.values.sum()].astype(np.float32)
