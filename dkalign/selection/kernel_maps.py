"""KOT and KWC as candidates: the source is moved onto the target's leading kernel directions."""

from __future__ import annotations

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.transport import Structure, covariance_map
from dkalign.selection.shift import Shift, ramp

KERNEL_MAPS: dict[str, Structure] = {"kot": "optimal", "kwc": "whitening"}

_DIRECTIONS = 32
_WORD_DIRECTIONS = 160
_PENALTY = 1e-3  # So few directions need little.
_RIDGE = 0.1  # The papers' ρ, as a share of the least variance that is kept.
_PURITY, _LEAST_SHARE = (0.45, 0.7), 0.3


def kernel_mapped(shift: Shift, scores: Array, structure: Structure) -> Array:
    """The scores of a ridge model of the moved source, as large as the given `scores`.

    The model is made from moments. Among words it is the mean of those in k, 2k, 4k … directions,
    for k classes, and replaces the `scores` only as far as neighbours share a class in the source.
    """
    classes, share = shift.source.coding.width, 1.0
    sizes = np.array([max(_DIRECTIONS, classes)])
    if shift.is_sparse:
        sizes = classes * 2 ** np.arange(7)
        sizes = sizes[sizes <= max(_WORD_DIRECTIONS, classes)]
        share = max(ramp(shift.source.held_out["purity"], *_PURITY), _LEAST_SHARE)
    directions, variances = shift.ridge.directions(sizes[-1])
    covariance, cross = shift.source_moments(sizes[-1])
    slopes = np.zeros_like(cross)
    for size in np.unique(np.minimum(sizes, len(cross))):
        own, theirs = covariance[:size, :size], np.diag(variances[:size])
        matrix = np.eye(size)
        if structure != "mean":
            matrix = covariance_map(own + _RIDGE * theirs[-1, -1] * matrix, theirs, structure)
        moved = matrix.T @ own @ matrix
        penalty = _PENALTY * np.trace(moved) or 1.0
        slopes[:size] += np.linalg.solve(moved + penalty * np.eye(size), matrix.T @ cross[:size])
    found, mean = shift.ridge.smoother.rows @ (directions @ slopes), scores.mean(axis=0)
    return scores + share * (mean + found * (scores - mean).std() / (found.std() or 1) - scores)
