"""A bounded sample of the target, with the geometry that every later step shares."""

from __future__ import annotations

from dataclasses import dataclass
from operator import call

import numpy as np
from scipy.linalg import blas, eigh, lu

from dkalign.alignment.auto.linear import Affine, inverse_root
from dkalign.alignment.auto.neighbours import Graph
from dkalign.alignment.auto.transport import input_moments
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.space import FeatureSpace
from dkalign.blocks.engine import side_by_side
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import generator
from dkalign.linalg.moments import Moments

MAX_DIRECTIONS = 160
PENALTY = 0.2
_LABELLED_ROWS = 2048
_POWER_STEPS = 3
_SMALLEST_EIGENVALUE = 1e-5  # As a share of the largest; float32 is noise below it.


@dataclass(frozen=True)
class Target:
    """`rows` end with those that the user labelled, whose `labels` are given.

    `centred` are their landmark coordinates less the `mean`, and `directions` the leading
    eigenvectors of their covariance. `root` and `leverage` belong to ridge regression on them.
    """

    rows: Block
    labels: Array | None
    inputs: Moments | None
    graph: Graph
    centred: Array
    mean: Array
    eigenvalues: Array
    directions: Array
    root: Array
    leverage: Array

    @classmethod
    def of(
        cls, space: FeatureSpace, whole: Sample, labelled: Sample | None, count: int, seed: int
    ) -> Target:
        """From `count` rows of the `whole` sample, and the labelled ones."""
        sample = whole.evened(count, seed, "auto")
        rows, labels = sample.rows, None
        if labelled is not None:
            labelled = labelled.thinned(_LABELLED_ROWS, seed, "labelled")
            others = np.flatnonzero(~np.isin(sample.positions, labelled.positions))
            rows, labels = stack([rows[others], labelled.rows]), labelled.labels
        (centred, mean, scatter), (graph, inputs) = side_by_side(
            call, [lambda: _centred(space, rows), lambda: (Graph.of(rows), input_moments(whole))]
        )
        leading, ridge = side_by_side(
            call, [lambda: _leading(scatter / len(centred), seed), lambda: _ridge(centred, scatter)]
        )
        return cls(rows, labels, inputs, graph, centred, mean, *leading, *ridge)

    def __len__(self) -> int:
        return len(self.centred)

    def scores(self, model: Affine) -> Array:
        return self.centred @ model.weights.astype(np.float32) + model(self.mean)

    def fitted(self, scores: Array) -> Affine:
        """Ridge regression from the coordinates to `scores`."""
        offset = scores.mean(axis=0)
        cross = self.centred.T @ (scores - offset).astype(np.float32)
        weights = (self.root @ (self.root.T @ cross)).astype(np.float64)
        return Affine(weights, offset - self.mean @ weights)

    def held_out(self, scores: Array) -> Array:
        """What ridge regression on all of the other rows' `scores` says of each row."""
        residual = scores - self.scores(self.fitted(scores))
        return scores - residual / (1 - self.leverage[:, None])

    def dimensions(self, first: int) -> list[int]:
        """`first` and its doublings, as far as there are directions."""
        count = max(int(np.log2(MAX_DIRECTIONS / first)), 0) + 1
        return sorted({min(first * 2**step, len(self.eigenvalues)) for step in range(count)})


def _centred(space: FeatureSpace, rows: Block) -> tuple[Array, Array, Array]:
    coordinates = space.coordinates(rows)
    mean = coordinates.mean(axis=0, dtype=np.float64)
    coordinates -= mean.astype(coordinates.dtype)
    centred = coordinates.astype(np.float32, copy=False)
    return centred, mean, centred.T @ centred


def _ridge(centred: Array, scatter: Array) -> tuple[Array, Array]:
    root = inverse_root(scatter, PENALTY * float(np.trace(scatter)) / len(centred))
    whitened = blas.strmm(1.0, root, centred.T, trans_a=True)
    leverage = np.einsum("ij,ij->j", whitened, whitened) + 1 / len(centred)
    return root, np.minimum(leverage, 1 - PENALTY / len(centred))


def _leading(covariance: Array, seed: int) -> tuple[Array, Array]:
    """By subspace iteration: an average over many dimensions does not need the last ones exact."""
    shape = len(covariance), min(MAX_DIRECTIONS, len(covariance))
    basis = generator(seed, "directions").standard_normal(shape, np.float32)
    for _ in range(_POWER_STEPS):  # LU keeps the columns apart at a fraction of QR's cost.
        basis = lu(covariance @ basis, permute_l=True, check_finite=False)[0]
    image, basis = (covariance @ basis).astype(np.float64), basis.astype(np.float64)
    values, vectors = eigh(basis.T @ image, basis.T @ basis)
    values, vectors = values[::-1].clip(0), vectors[:, ::-1]
    count = max(np.count_nonzero(values > _SMALLEST_EIGENVALUE * values[0]), 1)
    return values[:count], basis @ vectors[:, :count]
