"""One cheap kernel ridge model of a few rows, to compare ways of showing them to the learners."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from dkalign.core.geometry.neighbours import DistancesTo
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array, Block

PROBE_ROWS = 768
# Whether the kernel is linear rather than RBF, and the penalty.
_FOR_CLASSES = ((False, 0.05),)
_FOR_OUTPUTS = ((False, 0.1), (False, 0.003), (True, 0.1), (True, 1e-3), (True, 1e-5))


@dataclass(frozen=True)
class Probe:
    """`inverse` is that of the penalised kernel matrix, and `distances` are between the rows."""

    coding: Coding
    sample: Sample
    measure: DistancesTo
    distances: Array
    inverse: Array
    linear: bool

    @classmethod
    def of(cls, coding: Coding, sample: Sample) -> Probe:
        measure = DistancesTo(sample.rows)
        distances = measure(sample.rows)
        choices = _FOR_CLASSES if coding.has_classes else _FOR_OUTPUTS
        probes = [
            cls(
                coding,
                sample,
                measure,
                distances,
                _inverse(sample.rows, distances, *choice),
                choice[0],
            )
            for choice in choices
        ]
        return max(probes, key=lambda probe: probe.merits(probe.held_out()).mean())

    def __call__(self, rows: Block) -> Array:
        """Scores for other rows. Only the script that fits the selector needs them."""
        unit, own = _unit(self.distances), self.sample.rows
        if self.linear and isinstance(own, np.ndarray):
            mean = own.mean(axis=0, dtype=np.float64)
            kernel = (rows - mean) @ (own - mean).T / unit
        else:
            kernel = np.exp(-self.measure(rows) / unit)
        return (kernel + 1) @ (self.inverse @ self.coding(self.sample.y))

    def held_out(self, groups: Array | None = None) -> Array:
        """Each row's scores without its unit, or without all of its group."""
        groups = self.sample.units if groups is None else groups
        y = self.coding(self.sample.y)
        dual = self.inverse @ y
        if groups is None:
            return y - dual / self.inverse.diagonal()[:, None]
        for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            y[rows] -= np.linalg.solve(self.inverse[np.ix_(rows, rows)], dual[rows])
        return y

    def merits(self, scores: Array) -> Array:
        """For each row, numbers whose mean is the accuracy or R²."""
        if self.coding.has_classes:
            return 1.0 * (scores.argmax(axis=1) == self.sample.y)
        return 1 - np.square(scores - self.coding(self.sample.y)).mean(axis=1)


def _unit(distances: Array) -> float:
    return float(distances.mean()) or 1.0


def _inverse(rows: Block, distances: Array, linear: bool, penalty: float) -> Array:
    if linear and isinstance(rows, np.ndarray):  # Spectra need more precision than distances have.
        centred = rows - rows.mean(axis=0, dtype=np.float64)
        kernel = centred @ centred.T / _unit(distances)
    else:
        kernel = np.exp(-distances / _unit(distances)).astype(np.float64)
        penalty = max(penalty, 1e-3)
    kernel += 1  # The intercept.
    kernel.flat[:: len(kernel) + 1] += penalty
    inverse = scipy.linalg.lapack.dpotri(
        scipy.linalg.lapack.dpotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True
    )[0]
    return np.asarray(inverse + np.triu(inverse, 1).T)
