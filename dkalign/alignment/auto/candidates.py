"""The hypotheses about a target. Each says how to move its rows, or gives None if it cannot.

To add one, write its function and name it in `CANDIDATES`. Then give it a term in
`examples/coefficients/terms.py` and run that script, which shows whether it earns its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dkalign.alignment.auto import frames
from dkalign.alignment.auto.shift import Framed, Shift
from dkalign.alignment.features.placement import NARROW_COLUMNS
from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import moments_of
from dkalign.linalg.roots import transport_map

_SHRINKAGE = 0.1
_OTHER_UNITS = 3
_EXPLAINED = 0.5


@dataclass(frozen=True)
class Candidate:
    """The learners' scores for the `framed` rows, plus an `offset`. The `sentence` tells users."""

    sentence: str
    framed: Framed
    offset: Array | float = 0.0

    @cached_property
    def scores(self) -> Array:
        return self.framed.scores + self.offset


def unadapted(shift: Shift) -> Candidate:
    """Nothing that matters has changed."""
    return Candidate("Kept the source's model without alignment", shift.unmoved)


def shares(shift: Shift) -> Candidate | None:
    """Only the classes' proportions have changed, so Bayes' rule corrects the scores."""
    source = shift.source
    if not source.coding.has_classes or shift.unmoved.mixture.explained < _EXPLAINED:
        return None
    ratios = shift.unmoved.mixture.shares / np.where(source.priors, source.priors, 1)
    odds = np.log(0.95 * ratios + 0.05)
    sentence = "Kept the source's model, corrected for other class proportions"
    return Candidate(sentence, shift.unmoved, (odds - odds.mean()) / source.sharpness)


def centring(shift: Shift) -> Candidate:
    """Each column has an offset. Sparse rows must stay so, and their scores are centred instead."""
    sentence, source = "Moved the target's mean onto the source's", shift.source
    if shift.is_sparse:
        offset = source.model.held_out["mean"] - shift.unmoved.scores.mean(axis=0)
        return Candidate(sentence, shift.unmoved, offset)
    placement = frames.centring(source.columns, shift.columns, shift.fence)
    return Candidate(sentence, Framed(shift, placement))


def scaling(shift: Shift) -> Candidate | None:
    """Each column has an offset and a gain. Sparse rows have one gain, if their units differ."""
    if shift.is_sparse and 1 / _OTHER_UNITS < shift.rescaled.placement.factor < _OTHER_UNITS:
        return None
    return Candidate("Scaled the target's columns on their own", shift.rescaled)


def transport(shift: Shift) -> Candidate | None:
    """The columns are mixed too, which GMCV's map undoes after scaling."""
    scaled = shift.rescaled
    if (
        shift.is_sparse
        or shift.rows.shape[1] > NARROW_COLUMNS
        or not shift.source.coding.has_classes
    ):
        return None
    here, there = (moments_of(np.asarray(e, float)) for e in (scaled.rows, shift.source.whole.rows))
    matrix = transport_map(_shrunk(here.covariance), _shrunk(there.covariance))
    placement = replace(scaled.placement, matrix=matrix, offset=there.mean - here.mean @ matrix)
    return Candidate("Gave the target the source's mean and covariance", Framed(shift, placement))


CANDIDATES: dict[str, Callable[[Shift], Candidate | None]] = {
    "unadapted": unadapted,
    "shares": shares,
    "centring": centring,
    "scaling": scaling,
    "transport": transport,
}
UNMOVED = ("unadapted", "shares")


def _shrunk(covariance: Array) -> Array:
    floor = _SHRINKAGE * covariance.diagonal().mean() or 1.0
    return covariance + floor * np.eye(len(covariance))
