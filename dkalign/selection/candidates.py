"""The hypotheses about a target. Each says how to move its rows, or gives None if it cannot.

To add one, write its function and name it in `CANDIDATES`. Then give it a term in
`examples/coefficients/terms.py` and run that script, which shows whether it earns its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import probabilities
from dkalign.selection.channels import ChannelMap
from dkalign.selection.frames import moved, placed
from dkalign.selection.shift import MappedRows, Shift

_OTHER_UNITS = 3
_EXPLAINED = 0.5
_SAME_MAP = 0.05**2  # A map so near to another is not worth running the learners again.
_EM_STEPS = 3  # With more, any shift is taken for one of shares.


@dataclass(frozen=True)
class Candidate:
    """The learners' scores for the `framed` rows, plus an `offset`. The `sentence` tells users."""

    sentence: str
    framed: MappedRows
    offset: Array | float = 0.0

    @cached_property
    def scores(self) -> Array:
        return self.framed.scores + self.offset


def unadapted(shift: Shift) -> Candidate:
    """Nothing that matters has changed."""
    return Candidate("Kept the source's model without alignment", shift.unmoved)


def shares(shift: Shift) -> Candidate | None:
    """Bayes' rule corrects the scores, as far as other class proportions explain the shift."""
    source = shift.source
    if not source.coding.has_classes or (share := shift.unmoved.mixture.explained) < _EXPLAINED:
        return None
    chances, ratios = probabilities(shift.unmoved.scores), np.ones(source.coding.width)
    for _ in range(_EM_STEPS):
        found = ratios * ((1 / (chances @ ratios)) @ chances) / len(chances)
        ratios = found / np.where(source.priors, source.priors, 1)
    sentence = "Kept the source's model, corrected for other class proportions"
    return Candidate(sentence, shift.unmoved, share * _log_ratios(ratios))


def centring(shift: Shift) -> Candidate | None:
    """Each column has an offset. Sparse rows must stay so, and their scores are centred instead."""
    if not shift.is_sparse:  # There scaling does as well.
        return None
    offset = shift.source.held_out["mean"] - shift.unmoved.scores.mean(axis=0)
    return Candidate("Moved the target's mean onto the source's", shift.unmoved, offset)


def scaling(shift: Shift) -> Candidate | None:
    """Each column has an offset and a gain. Sparse rows have one gain, if their units differ."""
    if shift.is_sparse and 1 / _OTHER_UNITS < shift.rescaled.column_map.factor < _OTHER_UNITS:
        return None
    return Candidate("Scaled the target's columns on their own", shift.rescaled)


def channels(shift: Shift) -> Candidate | None:
    """A recording's channels are mixed otherwise. Features that are no covariances are scaled."""
    if not isinstance(clipping := shift.clipping, ChannelMap):
        return None
    ours, theirs, covariances = shift.source.columns, shift.columns, clipping.covariances
    origin, factor = covariances.left_alone(*moved(ours, theirs, "diagonal"))
    mixing = covariances.mixing(theirs.mean, ours.mean)
    framed = MappedRows(shift, replace(clipping, shift=origin, factor=factor, mixing=mixing))
    return Candidate("Mapped the covariances of the target's channels onto the source's", framed)


def shares_and_scaling(shift: Shift) -> Candidate | None:
    """Both have changed, so the target is scaled onto the source as it would be at its shares."""
    if shift.labellings is None:
        return None
    source, own = shift.source, shift.labellings.chances.mean(axis=0, dtype=np.float64)
    columns, framed = source.reference.columns_at(own), shift.rescaled
    if np.square(columns.mean - source.columns.mean).sum() > _SAME_MAP * columns.variance.sum():
        framed = MappedRows(shift, placed(columns, shift.columns, shift.clipping, "diagonal"))
    offset = _log_ratios(own / np.where(source.priors, source.priors, 1)) / 2
    sentence = "Scaled the target's columns, allowing for its own class proportions"
    return Candidate(sentence, framed, offset)


def _log_ratios(ratios: Array) -> Array:
    odds = np.log(0.95 * ratios + 0.05)
    return np.asarray(odds - odds.mean())


CANDIDATES: dict[str, Callable[[Shift], Candidate | None]] = {
    "unadapted": unadapted,
    "shares": shares,
    "centring": centring,
    "scaling": scaling,
    "shares and scaling": shares_and_scaling,
    "channels": channels,
}
UNMOVED = ("unadapted", "shares")
