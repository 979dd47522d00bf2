"""The nearest-neighbour graph of a sample: how well values agree along it, and spreading them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, spans, squared_norms, stack
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import KernelTiles, own_products

_SCALE_NEIGHBOURS = 10
_STRIP_ROWS = 128
_COMPARED_ROWS = 512
_EPS = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Graph:
    """`walk @ values` is each row's average over its neighbours."""

    walk: sp.csr_array

    @classmethod
    def of(cls, rows: Block, neighbours: int = 4) -> Graph:
        """Distances are divided by both rows' local scales, or a few hubs would neighbour all."""
        distances, count = squared_distances(rows), rows.shape[0]
        if count == 1:
            return cls(sp.csr_array(np.ones((1, 1))))
        np.fill_diagonal(distances, np.inf)
        factors = 1 / np.sqrt(_local_scales(distances))
        nearest = np.empty((count, min(neighbours, count - 1)), np.intp)
        for span in spans(count, _STRIP_ROWS):
            nearest[span] = smallest(distances[span] * factors, nearest.shape[1])[1]
        starts = np.arange(count + 1) * nearest.shape[1]
        edges = sp.csr_array((np.ones(nearest.size), nearest.ravel(), starts), (count, count))
        edges = edges + edges.T
        return cls(sp.csr_array(sp.diags_array(1 / edges.sum(axis=1)) @ edges, dtype=np.float32))

    def agreement(self, values: Array) -> float:
        """The correlation between rows and their neighbours: Cohen's kappa, for one-hot labels."""
        centred = values - values.mean(axis=0)
        # With less than one row's worth of variation there is nothing to agree on.
        variation = max(np.sum(centred**2), np.mean(np.sum(values**2, axis=1)) / 2)
        return float(np.sum(centred * (self.walk @ centred)) / variation) if variation else 0.0


def squared_distances(rows: Block) -> Array:
    """Between all pairs of rows, in float32, in units of the rows' mean squared length."""
    if not sp.issparse(rows):
        rows = rows - rows.mean(axis=0)  # Far from the origin the three terms would cancel.
    norms = squared_norms(rows)
    unit = norms.mean() or 1.0
    rows, norms = (rows / float(np.sqrt(unit))).astype(np.float32), norms / unit
    distances = own_products(rows)
    distances *= -2
    distances += norms.astype(np.float32)
    distances += norms.astype(np.float32)[:, None]
    return distances


class DistancesTo:
    """Squared distances from any rows to these few, in float32."""

    def __init__(self, rows: Block) -> None:
        self._centre = 0 if sp.issparse(rows) else rows.mean(axis=0)
        rows = self._centred(rows)
        self._tiles = KernelTiles(Kernel("linear", None, {}), rows, np.float32)
        self._norms = squared_norms(rows).astype(np.float32)

    def __call__(self, rows: Block) -> Array:
        rows = self._centred(rows)
        distances = self._tiles.matrix(rows).astype(np.float32, copy=False)
        distances *= -2
        distances += self._norms
        distances += squared_norms(rows).astype(np.float32)[:, None]
        return np.maximum(distances, 0, out=distances)

    def _centred(self, rows: Block) -> Block:
        return (rows if sp.issparse(rows) else rows - self._centre).astype(np.float32)


def smallest(distances: Array, count: int) -> tuple[Array, Array]:
    """Each row's least few and their columns. For so few, this is much faster than a partition."""
    count, rows = min(count, distances.shape[1]), np.arange(len(distances))
    values, columns = (
        np.empty((len(rows), count), distances.dtype),
        np.empty((len(rows), count), np.intp),
    )
    for at in range(count):
        columns[:, at] = distances.argmin(axis=1)
        values[:, at] = distances[rows, columns[:, at]]
        distances[rows, columns[:, at]] = np.inf
    distances[rows[:, None], columns[:, ::-1]] = values[:, ::-1]
    return values, columns


def share_outside(known: Block, rows: Block) -> float:
    """The share of `rows` that are farther from the `known` ones than 95% of those are."""
    known, rows = (each[:: -(-each.shape[0] // _COMPARED_ROWS)] for each in (known, rows))
    count = known.shape[0]
    distances = squared_distances(stack([known, rows]))[:, :count]
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    return float(np.mean(nearest[count:] > np.quantile(nearest[:count], 0.95) + 8 * _EPS))


def _local_scales(distances: Array) -> Array:
    count = min(_SCALE_NEIGHBOURS, len(distances) - 1)
    means = [
        np.partition(distances[span], count - 1, axis=1)[:, :count].mean(axis=1)
        for span in spans(len(distances), _STRIP_ROWS)
    ]
    return np.maximum(np.concatenate(means), 8 * _EPS)
