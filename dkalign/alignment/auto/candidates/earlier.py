"""In a stream: the model of the fit is still right, or the target has drifted on from the last."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.auto.candidates.proposal import Proposal
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.tuning import ramp

_FOLLOWING_TRUST = 0.5


def frozen(shift: Shift) -> Proposal | None:
    """It leads for as long as the target looks as it did, and where neighbours are no evidence."""
    if (earlier := shift.frozen) is None:
        return None
    tuning, scores = shift.tuning, earlier.model(shift.target.rows)
    lead = (tuning.displaced_start + 2 * tuning.table_start) * (1 - shift.reliance)
    lead += tuning.home_start
    statement = "Kept the model as it was fitted"
    views = earlier.sources, earlier.target, earlier.placement
    return Proposal(statement, earlier.model, scores, *views, lead * (1 - shift.drifted))


def previous(shift: Shift) -> Proposal | None:
    """Where several labellings are clean, drift keeps to the same one.

    Learning from its own results is stable only where neighbours mostly share a class.
    """
    earlier, yardstick = shift.previous, shift.span.yardstick
    if earlier is None or yardstick is None or yardstick.trust * shift.reliance < _FOLLOWING_TRUST:
        return None
    scores = earlier.model(shift.target.rows)
    dissent = np.mean(scores.argmax(axis=1) != shift.plain_scores.argmax(axis=1))
    if not max(shift.departure, ramp(dissent, shift.tuning.drift_dissent)):
        return None
    statement = "Followed the drift from the previous model"
    views = earlier.sources, earlier.target, earlier.placement
    lead = shift.tuning.continuity_start + shift.tuning.displaced_start * shift.positions.need
    return Proposal(statement, None, scores, *views, lead)
