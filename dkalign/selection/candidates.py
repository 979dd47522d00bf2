"""The hypotheses about a target. Each says how to move its rows, or gives None if it cannot.

To add one, write its function and name it in `CANDIDATES`. Then give it a term in
`examples/coefficients/terms.py` and run that script, which shows whether it earns its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.selection.shift import MappedRows, Shift

_OTHER_UNITS = 3
_EXPLAINED = 0.5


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
    """Only the classes' proportions have changed, so Bayes' rule corrects the scores."""
    source = shift.source
    if not source.coding.has_classes or shift.unmoved.mixture.explained < _EXPLAINED:
        return None
    ratios = shift.unmoved.mixture.shares / np.where(source.priors, source.priors, 1)
    odds = np.log(0.95 * ratios + 0.05)
    sentence = "Kept the source's model, corrected for other class proportions"
    return Candidate(sentence, shift.unmoved, (odds - odds.mean()) / source.sharpness)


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


CANDIDATES: dict[str, Callable[[Shift], Candidate | None]] = {
    "unadapted": unadapted,
    "shares": shares,
    "centring": centring,
    "scaling": scaling,
}
UNMOVED = ("unadapted", "shares")
