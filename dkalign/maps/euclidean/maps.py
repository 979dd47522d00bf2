"""One GMCV map for each pair of clusters, leaning on the single map where a cluster is small."""

from __future__ import annotations

import numpy as np

from dkalign.core.projection import Projection
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import Moments
from dkalign.maps.euclidean.partition import Partition, Tally, shrunk_covariance
from dkalign.maps.euclidean.single import Matching, affine_map
from dkalign.records import record


@record("cluster-map")
class ClusterMap:
    """Each row takes the map of its cluster."""

    partition: Partition
    maps: tuple[Projection, ...]

    @property
    def width(self) -> int:
        return self.maps[0].width

    def __call__(self, block: Block) -> Array:
        labels = self.partition(block)
        result = np.empty((len(labels), self.width), block.dtype)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            result[members] = self.maps[label](block[members])
        return result

    def then(self, weights: Array, offset: Array | float = 0.0) -> ClusterMap:
        return ClusterMap(self.partition, tuple(each.then(weights, offset) for each in self.maps))


def cluster_maps(
    source: Tally, target: Tally, whole_target: Moments, matching: Matching
) -> tuple[Projection, ...]:
    """A map from each source cluster to the target's of the same index, which may be empty.

    `whole_target` also counts the target rows that are in no cluster.
    """
    single, within = matching.projection(source.total, whole_target), source.within
    unclustered = 1 - target.counts.sum() / whole_target.count
    return tuple(
        _pair_map(ours, theirs, within, single, unclustered, matching) if theirs.count else single
        for ours, theirs in zip(source.clusters, target.clusters, strict=True)
    )


def _pair_map(
    source: Moments,
    target: Moments,
    within: Array,
    single: Projection,
    unclustered: float,
    matching: Matching,
) -> Projection:
    covariance = shrunk_covariance(source, within)
    # The single map has seen the unclustered rows too. It is believed as far as sampling noise
    # explains the gap between its forecast and the cluster's mean (James and Stein's rule).
    forecast = single(source.mean[None])[0]
    forecast_covariance = single.weights.T @ covariance @ single.weights
    noise, gap = np.trace(forecast_covariance) / target.count, np.sum((target.mean - forecast) ** 2)
    belief = unclustered * (noise / gap if gap > noise else 1.0)
    # Failing that, a target cluster of few rows only moves the source's, and leaves its shape.
    prior = belief * forecast_covariance + (1 - belief) * covariance
    matrix = np.eye(len(covariance))
    if np.trace(covariance) > 0:
        matrix = matching.matrix(covariance, shrunk_covariance(target, prior))
    return affine_map(source.mean, matrix, belief * forecast + (1 - belief) * target.mean)
