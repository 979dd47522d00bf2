"""Algorithm 1: cluster the two domains against each other until their labels settle."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.blocks.passes import run
from dkalign.blocks.rows import Rows
from dkalign.core.problem import Domain
from dkalign.errors import option, warn
from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments
from dkalign.maps.euclidean.frames import (
    Frame,
    bregman_root,
    principal_axes,
    rotation_between,
)
from dkalign.maps.euclidean.kmeans import SETTLED, k_means, seed_centres
from dkalign.maps.euclidean.partition import (
    Partition,
    Tally,
    shrunk_covariance,
    tally_clusters,
)
from dkalign.maps.euclidean.single import float64_tiles

MAX_ITERATIONS = 30
_SEEDING_ROWS_PER_CLUSTER = 100
_HISTORY = ("n_clusters", "changed", "kl_divergence")
_BREGMAN_WEIGHT = 0.6  # The paper's λ.
_DIVERGENCE_AXES = 32  # A cluster has too few rows for a Gaussian in many more dimensions.
_DIVERGENCE_RIDGE = 1e-3  # In z-scores; keeps the divergence finite for flat clusters.


@dataclass(frozen=True)
class Pairs:
    """The clusters of both domains, some empty. Those of equal index are a pair.

    Classes have no `target_partition` and no `history`.
    """

    source: Tally
    target: Tally
    source_partition: Partition
    target_partition: Partition | None
    history: dict[str, Array]

    @property
    def paired(self) -> Array:
        return np.flatnonzero(self.source.counts * self.target.counts)


@dataclass(frozen=True)
class Clustered:
    """One domain's rows under a partition."""

    partition: Partition
    tally: Tally


@dataclass(frozen=True)
class Geometry:
    """Both domains' coordinates, the root of the Bregman matrix, and the target's main axes."""

    source: Frame
    target: Frame
    bregman: Array
    axes: Array

    @classmethod
    def of(cls, source: Moments, target: Moments, rotate: bool) -> Geometry:
        source_frame, target_frame = Frame.standardising(source), Frame.standardising(target)
        target_axes, bregman = principal_axes(target_frame, target), np.eye(len(source.mean))
        if rotate:
            rotation = rotation_between(principal_axes(source_frame, source), target_axes)
            source_frame, bregman = source_frame.then(rotation), bregman_root(rotation)
        return cls(source_frame, target_frame, bregman, target_axes[:, :_DIVERGENCE_AXES])


def pair_clusters(
    source: Domain, target: Domain, geometry: Geometry, count: int, seed: int
) -> Pairs:
    """Start from `count` clusters. An iteration reads each domain once."""
    sample = source.draw(_SEEDING_ROWS_PER_CLUSTER * count, seed, "k-means").rows
    points = np.vstack([geometry.source(tile) for _, tile in float64_tiles(sample)])
    centres = seed_centres(points, count, seed)
    ours = Clustered(*k_means(source.rows, geometry.source, centres))
    theirs = _cluster_target(target.rows, geometry, ours.tally, None)
    compactness, history = np.zeros(len(centres)), []
    for iteration in range(1, MAX_ITERATIONS + 1):
        # A tight cluster draws rows and so loosens. Averaging over iterations stops that see-saw.
        compactness += (_compactness(geometry, ours.tally, theirs.tally) - compactness) / iteration
        ours = _cluster_source(source.rows, geometry, ours, theirs.tally, compactness)
        theirs = _cluster_target(target.rows, geometry, ours.tally, theirs.partition)
        changed = max(ours.tally.changed_share, theirs.tally.changed_share)
        paired = np.flatnonzero(theirs.tally.counts)
        divergence = _mean_divergence(geometry, ours.tally.only(paired), theirs.tally.only(paired))
        history.append((len(paired), changed, divergence))
        if changed < SETTLED and len(paired) == np.count_nonzero(ours.tally.counts):
            break
    if changed >= SETTLED:
        warn(
            f"The clusters had not settled after {MAX_ITERATIONS} iterations: {changed:.0%} of "
            "the rows still changed. The last ones are used. Try fewer clusters or "
            f"{option('rotate', False)}."
        )
    columns = dict(zip(_HISTORY, map(np.array, zip(*history, strict=True)), strict=True))
    return Pairs(ours.tally, theirs.tally, ours.partition, theirs.partition, columns)


def _cluster_target(
    rows: Rows, geometry: Geometry, source: Tally, previous: Partition | None
) -> Clustered:
    """Steps 4 and 5. A mean lies in its own convex cell, so Φ pairs clusters of equal index."""
    partition = geometry.target.nearest(geometry.source.centres(source), source.counts > 0)
    return Clustered(partition, *run("target clusters", tally_clusters(rows, partition, previous)))


def _compactness(geometry: Geometry, source: Tally, target: Tally) -> Array:
    """Step 6: α₁, as a share of its largest value among the paired clusters."""
    radii = np.where(target.counts > 0, geometry.source.radii(source), 0)
    return radii / (radii.max() or 1)


def _cluster_source(
    rows: Rows, geometry: Geometry, source: Clustered, target: Tally, compactness: Array
) -> Clustered:
    """Steps 7 to 9: by the least λ α₂ / mean(α₂) + (1 - λ) α₁."""
    frame, alive = geometry.source.then(geometry.bregman), target.counts > 0
    centres = geometry.target.centres(target) @ geometry.bregman
    # The frame centres the rows, so the mean of α₂ over rows and clusters has no cross term.
    mean_bregman = frame.radii(Tally((source.tally.total,)))[0] ** 2
    mean_bregman += np.mean(np.sum(centres[alive] ** 2, axis=1))
    penalties = compactness * mean_bregman * (1 - _BREGMAN_WEIGHT) / _BREGMAN_WEIGHT
    partition = frame.nearest(centres, alive, penalties)
    (tally,) = run("source clusters", tally_clusters(rows, partition, source.partition))
    return Clustered(partition, tally)


def _mean_divergence(geometry: Geometry, source: Tally, target: Tally) -> float:
    """KL(source cluster ‖ target cluster) between fitted Gaussians, averaged over the pairs."""
    ours = _gaussians(geometry.source.then(geometry.axes), source)
    theirs = _gaussians(geometry.target.then(geometry.axes), target)
    divergences = []
    for (mean, covariance), (other_mean, other) in zip(ours, theirs, strict=True):
        ratio, gap = np.linalg.solve(other, covariance), mean - other_mean
        spread = np.trace(ratio) - len(gap) - np.linalg.slogdet(ratio)[1]
        divergences.append((spread + gap @ np.linalg.solve(other, gap)) / 2)
    return float(np.mean(divergences))


def _gaussians(frame: Frame, tally: Tally) -> list[tuple[Array, Array]]:
    tally = Tally(tuple(map(frame.moments, tally.clusters)))
    prior = tally.within + _DIVERGENCE_RIDGE * np.eye(frame.matrix.shape[1])
    return [(each.mean, shrunk_covariance(each, prior)) for each in tally.clusters]
