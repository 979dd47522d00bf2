"""Step 2 of Algorithm 1: k-means over chunked rows."""

import numpy as np

from dkalign.blocks.passes import run
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array, squared_norms
from dkalign.linalg.draws import generator
from dkalign.maps.euclidean.frames import Frame
from dkalign.maps.euclidean.partition import Partition, Tally, tally_clusters

SETTLED = 0.02
"""Clusters have settled when less than this share of the rows changes label."""
_MAX_PASSES = 5  # These clusters are only a start.


def seed_centres(points: Array, count: int, seed: int) -> Array:
    """At most `count` distinct points, spread out by k-means++."""
    random = generator(seed, "k-means")
    chosen = [int(random.integers(len(points)))]
    distances = squared_norms(points - points[chosen[0]])
    while len(chosen) < count and distances.any():
        chosen.append(random.choice(len(points), p=distances / distances.sum()))
        distances = np.minimum(distances, squared_norms(points - points[chosen[-1]]))
    return points[chosen]


def k_means(rows: Rows, frame: Frame, centres: Array) -> tuple[Partition, Tally]:
    """Lloyd's iteration from `centres`, one pass each, in the coordinates of `frame`."""
    partition, alive = None, np.ones(len(centres), bool)
    for _ in range(_MAX_PASSES):
        previous, partition = partition, frame.nearest(centres, alive)
        (tally,) = run("k-means", tally_clusters(rows, partition, previous))
        if tally.changed_share < SETTLED:
            break
        centres, alive = frame.centres(tally), tally.counts > 0
    assert partition is not None
    return partition, tally
