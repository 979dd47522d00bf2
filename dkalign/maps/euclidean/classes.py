"""The classes as clusters, for a target in which some rows are labelled."""

from functools import partial

import numpy as np

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.roots import psd_power
from dkalign.maps.euclidean.frames import Frame
from dkalign.maps.euclidean.partition import Partition, Tally, tally_labels

_DISCRIMINANT_RIDGE = 0.01  # In z-scores.


def tally_classes(rows: Rows, labels: Rows, n_classes: int) -> Tally:
    """The moments of each class. Unlabelled rows are left out."""
    return run("classes", Reduction(partial(_tally, n_classes), Tally.merge, rows, labels))[0]


def discriminant(classes: Tally) -> Partition:
    """Linear discriminant analysis, because `transform` must place a row without its label."""
    frame = Frame.standardising(classes.total)
    within = frame.matrix.T @ classes.within @ frame.matrix
    frame = frame.then(psd_power(within + _DISCRIMINANT_RIDGE * np.eye(len(within)), -0.5))
    counts = classes.counts
    return frame.nearest(frame.centres(classes), counts > 0, -2 * np.log(np.maximum(counts, 1)))


def _tally(n_classes: int, _start: int, block: Block, labels: Array) -> Tally:
    return Tally(tally_labels(block, labels, n_classes))
