"""Refit wide sparse rows along the target's own leading directions, before self-training."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.auto.shift import Shift, ramp
from dkalign.linalg.arrays import Array

_DIRECTIONS = 160
_SOURCE_ROWS = 2048
_PENALTY = 1e-3  # So few directions need little.
_PURITY, _LEAST_SHARE = (0.45, 0.7), 0.3


def subspace(shift: Shift, scores: Array) -> Array:
    """The classes lie along the target's leading kernel directions, once both domains are centred.

    Ridge models of the source in k, 2k, 4k … of them are averaged, for k classes. They replace the
    `scores` in part, and wholly if neighbours share a class in the source, as topics do.
    """
    share = max(ramp(shift.source.model.held_out["purity"], *_PURITY), _LEAST_SHARE)
    source, student = shift.source, shift.student
    sample = source.whole.thinned(_SOURCE_ROWS, source.seed, "subspace")
    directions, roots = (
        student.directions(_DIRECTIONS),
        np.sqrt(source.coding.weights(sample))[:, None],
    )
    rows, labels = student.coordinates(sample.rows) @ directions, source.coding(sample.y)
    rows, labels = ((e - np.average(e, 0, roots[:, 0] ** 2)) * roots for e in (rows, labels))
    scatter, cross = rows.T @ rows, rows.T @ labels
    slopes, sizes = np.zeros_like(cross), source.coding.width * 2 ** np.arange(7)
    for size in np.unique(np.minimum(sizes[sizes <= max(_DIRECTIONS, sizes[0])], len(cross))):
        part = scatter[:size, :size]
        penalty = _PENALTY * np.trace(part) or 1.0
        slopes[:size] += np.linalg.solve(part + penalty * np.eye(size), cross[:size])
    found, mean = student.smoother.rows @ (directions @ slopes), scores.mean(axis=0)
    return scores + share * (mean + found * (scores - mean).std() / (found.std() or 1) - scores)
