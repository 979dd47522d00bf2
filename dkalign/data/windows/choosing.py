"""Which families earn their place: those that help a quick model on held-out groups of windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.samples import Sample
from dkalign.learners.training_set import Coding
from dkalign.linalg.arrays import Array
from dkalign.selection.probe import Probe

_EARNS = 0.002  # Of the labels' variance.


def earning(
    coding: Coding, sample: Sample, offers: Sequence[tuple[str, Array]]
) -> dict[int, float]:
    """The positions of the chosen `offers`, and what each added when it was taken.

    An offer is a family's name and its features for the `sample`, whose units are held out whole.
    """
    pooled = [_standardised(rows) for _, rows in offers]
    frames = [pooled]
    if np.median(np.bincount(sample.codes)[sample.codes]) >= FEWEST_ROWS and sample.codes.any():
        frames.append([_by_domain(rows, sample.codes) for rows in pooled])

    def skill(frame: list[Array], chosen: Sequence[int]) -> float:
        rows, labels = np.hstack([frame[at] for at in chosen]), coding(sample.y)
        error = np.square(Probe.of(coding, replace(sample, rows=rows)).held_out() - labels).mean()
        return 1 - float(error / (labels.var(axis=0).mean() or 1))

    # A family may show its worth only once the domains are aligned, or only if they are not.
    alone = [[skill(frame, [at]) for at in range(len(offers))] for frame in frames]
    frame, skills = max(zip(frames, alone, strict=True), key=lambda each: max(each[1]))
    first, *others = np.argsort(np.negative(skills), kind="stable").tolist()
    gains, best, tried = {first: skills[first]}, skills[first], {offers[first][0]}
    for at in others:
        if (name := offers[at][0]) not in tried:
            tried.add(name)
            if (found := skill(frame, [*gains, at])) > best + _EARNS:
                gains[at], best = found - best, found
    return dict(sorted(gains.items()))


def _standardised(rows: Array) -> Array:
    """A family counts the same, however many columns it has."""
    deviation = rows.std(axis=0) * rows.shape[1] ** 0.5
    return np.asarray((rows - rows.mean(axis=0)) / np.where(deviation, deviation, 1))


def _by_domain(rows: Array, codes: Array) -> Array:
    centred = rows.copy()
    for own in (codes == code for code in np.unique(codes)):
        centred[own] -= rows[own].mean(axis=0)
    return centred
