"""Which families earn their place: those that help a quick model on held-out groups of windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array
from dkalign.selection.probe import Probe

_FEWEST_GROUPS = 3  # For a standard error between them.


def earning(
    coding: Coding, sample: Sample, offers: Sequence[tuple[str, Array]]
) -> dict[int, float]:
    """The positions of the chosen `offers`, and what each added when it was taken.

    An offer is a family's name and its features for the `sample`, whose units are held out whole.
    The first family is the start. Every change must gain more than its standard error.
    """
    frames = [[_standardised(rows) for _, rows in offers]]
    if np.median(np.bincount(sample.codes)[sample.codes]) >= FEWEST_ROWS and sample.codes.any():
        frames.append([_by_domain(rows, sample.codes) for rows in frames[0]])
    # A family may show its worth only once the domains are aligned, or only if they are not.
    alone = [[_merits(coding, sample, [rows]) for rows in frame] for frame in frames]
    frame, merits = max(zip(frames, alone, strict=True), key=lambda e: np.mean(e[1], axis=1).max())
    best_of: dict[str, int] = {}
    for at in np.argsort(-np.mean(merits, axis=1), kind="stable").tolist():
        best_of.setdefault(offers[at][0], at)

    def grown(start: int, *others: int) -> tuple[dict[int, float], Array]:
        gains, best = {start: float(merits[start].mean())}, merits[start]
        for at in others:
            found = _merits(coding, sample, [frame[each] for each in (*gains, at)])
            if is_proven(found - best):
                gains[at], best = float(np.mean(found - best)), found
        return dict(sorted(gains.items())), best

    assert sample.units is not None
    start, is_proven = best_of.pop(offers[0][0]), partial(_is_proven, sample.units)
    gains, best = grown(start, *best_of.values())
    others = [frame[at] for at in gains if at != start]
    is_idle = others and is_proven(_merits(coding, sample, others) - best)
    return grown(*best_of.values())[0] if is_idle else gains


def _merits(coding: Coding, sample: Sample, families: list[Array]) -> Array:
    """Each held-out row's. Accuracy alone is noisy, and squared errors favour timid scores."""
    probe, labels = Probe.of(coding, replace(sample, rows=np.hstack(families))), coding(sample.y)
    scores = probe.held_out()
    explained = 1 - np.square(scores - labels).mean(axis=1) / (labels.var(axis=0).mean() or 1)
    return np.asarray((2 * probe.merits(scores) + explained) / 3)


def _is_proven(units: Array, gains: Array) -> bool:
    _, group, counts = np.unique(units, return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST_GROUPS:
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
    misses = np.bincount(group, gains - gains.mean())
    return bool(gains.sum() > np.sqrt(misses @ misses * len(counts) / (len(counts) - 1)))


def _standardised(rows: Array) -> Array:
    """A family counts the same, however many columns it has."""
    deviation = rows.std(axis=0) * rows.shape[1] ** 0.5
    return np.asarray((rows - rows.mean(axis=0)) / np.where(deviation, deviation, 1))


def _by_domain(rows: Array, codes: Array) -> Array:
    centred = rows.copy()
    for own in (codes == code for code in np.unique(codes)):
        centred[own] -= rows[own].mean(axis=0)
    return centred
