"""A bounded sample of the target, with the geometry that every later step shares."""

from __future__ import annotations

from dataclasses import dataclass
from operator import call

import numpy as np
from scipy.linalg import eigh

from dkalign.alignment.auto.tuning import Tuning
from dkalign.alignment.core.blends import Composed
from dkalign.alignment.features.neighbours import Graph
from dkalign.alignment.features.placement import Placement
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.learners.ridge import Affine, Smoother
from dkalign.blocks.engine import side_by_side
from dkalign.linalg.arrays import Array, Block

_SMALLEST_EIGENVALUE = 1e-5  # As a share of the largest; float32 is noise below it.


@dataclass(frozen=True)
class Target:
    """`rows` end with those that the user labelled, whose coded labels are `known`.

    `centred` are their landmark coordinates under `placement`, less the `mean`, and `directions`
    the leading eigenvectors of those. `student` is ridge regression on them.
    """

    rows: Block
    known: Array | None
    placement: Placement
    space: FeatureSpace
    graph: Graph
    centred: Array
    mean: Array
    eigenvalues: Array
    directions: Array
    student: Smoother

    @classmethod
    def of(
        cls,
        rows: Block,
        known: Array | None,
        placement: Placement,
        space: FeatureSpace,
        tuning: Tuning,
    ) -> Target:
        placed = placement(rows)
        jobs = [lambda: _centred(space, placed), lambda: Graph.of(placed, tuning.neighbours)]
        (centred, mean, scatter), graph = side_by_side(call, jobs)
        jobs = [
            lambda: _leading(scatter / len(centred), tuning.directions),
            lambda: Smoother.of(centred, scatter, tuning.student_penalty),
        ]
        (values, vectors), student = side_by_side(call, jobs)
        return cls(rows, known, placement, space, graph, centred, mean, values, vectors, student)

    def __len__(self) -> int:
        return len(self.centred)

    def scores(self, model: Affine) -> Array:
        """Of a model of the centred coordinates."""
        return model(self.centred)

    def on_rows(self, model: Affine) -> Composed:
        """A model of the centred coordinates, as a function of the target's rows."""
        return Composed(self.placement, model.shifted(-self.mean @ model.weights).on(self.space))

    def dimensions(self, first: int, most: int) -> list[int]:
        """`first` and its doublings up to `most`, as far as there are directions."""
        steps = range(max(int(np.log2(most / first)), 0) + 1)
        return sorted({min(first * 2**step, len(self.eigenvalues)) for step in steps})


def _centred(space: FeatureSpace, rows: Block) -> tuple[Array, Array, Array]:
    coordinates = space.coordinates(rows)
    mean = coordinates.mean(axis=0, dtype=np.float64)
    coordinates -= mean.astype(coordinates.dtype)
    centred = coordinates.astype(np.float32, copy=False)
    return centred, mean, centred.T @ centred


def _leading(covariance: Array, count: int) -> tuple[Array, Array]:
    size = len(covariance)
    values, vectors = eigh(covariance, subset_by_index=[max(size - count, 0), size - 1])
    values, vectors = values[::-1].clip(0).astype(np.float64), vectors[:, ::-1].astype(np.float64)
    count = max(int(np.sum(values > _SMALLEST_EIGENVALUE * values[0])), 1)
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return values[:count], (vectors * signs)[:, :count]
