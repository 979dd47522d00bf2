"""Clusters as a rule on rows, so that labels are recomputed by each pass and never stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from dkalign.blocks.passes import Reduction
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import Moments
from dkalign.maps.euclidean.single import float64_tiles, precise_moments
from dkalign.records import record

_NO_ROWS = Moments(0.0, np.zeros(0), np.zeros((0, 0)))


@record("partition")
class Partition:
    """A row belongs to the cluster with the least `(row - origin) @ weights + offsets`.

    An infinite offset marks a cluster that has been dropped.
    """

    origin: Array
    weights: Array
    offsets: Array

    @classmethod
    def nearest(
        cls, origin: Array, frame: Array, centres: Array, penalties: Array | float = 0.0
    ) -> Partition:
        """By the least `|(row - origin) @ frame - centre|² + penalty`."""
        return cls(origin, -2 * frame @ centres.T, np.sum(centres**2, axis=1) + penalties)

    def __call__(self, block: Block) -> Array:
        labels = np.empty(block.shape[0], np.intp)
        for rows, tile in float64_tiles(block):
            tile -= self.origin
            labels[rows] = np.argmin(tile @ self.weights + self.offsets, axis=1)
        return labels

    def only(self, clusters: Array) -> Partition:
        return Partition(self.origin, self.weights[:, clusters], self.offsets[clusters])


@record("cluster-tally")
class Tally:
    """The moments of each cluster, and how many rows are new to theirs."""

    clusters: tuple[Moments, ...]
    changed: int = 0

    @property
    def counts(self) -> Array:
        return np.array([cluster.count for cluster in self.clusters])

    @property
    def changed_share(self) -> float:
        return self.changed / float(self.counts.sum())

    @property
    def total(self) -> Moments:
        return reduce(Moments.merge, self.clusters)

    @property
    def within(self) -> Array:
        """The pooled covariance of rows about their own cluster's mean."""
        return sum(each.scatter for each in self.clusters if each.count) / self.counts.sum()

    def merge(self, other: Tally) -> Tally:
        merged = map(Moments.merge, self.clusters, other.clusters)
        return Tally(tuple(merged), self.changed + other.changed)

    def only(self, clusters: Sequence[int] | Array) -> Tally:
        return Tally(tuple(self.clusters[index] for index in clusters), self.changed)


def shrunk_covariance(cluster: Moments, prior: Array) -> Array:
    """The covariance of a cluster with as many more rows, spread like `prior`, as columns."""
    return (cluster.scatter + len(prior) * prior) / (cluster.count - 1 + len(prior))


def tally_clusters(rows: Rows, partition: Partition, previous: Partition | None) -> Reduction:
    """The `Tally` of a partition. With no `previous` one, every row counts as changed."""
    return Reduction(partial(_tally_block, partition, previous), Tally.merge, rows)


def tally_labels(block: Block, labels: Array, count: int) -> tuple[Moments, ...]:
    """The moments of the rows labelled 0 to `count - 1`. Other labels are left out."""
    members = (np.flatnonzero(labels == label) for label in range(count))
    return tuple(precise_moments(block, rows) if len(rows) else _NO_ROWS for rows in members)


def _tally_block(
    partition: Partition, previous: Partition | None, _start: int, block: Block
) -> Tally:
    labels = partition(block)
    changed = len(labels) if previous is None else int(np.sum(labels != previous(block)))
    return Tally(tally_labels(block, labels, len(partition.offsets)), changed)
