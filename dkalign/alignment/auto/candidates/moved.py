"""The target was measured on another scale, so its rows are moved onto the source's."""

from __future__ import annotations

from dkalign.alignment.auto.candidates.proposal import Proposal, placed
from dkalign.alignment.auto.positions import Move
from dkalign.alignment.auto.shift import Shift


def scaling(shift: Shift) -> Proposal | None:
    return _moved(shift, "Scaled the target's columns on their own", shift.positions.scaling, 0.0)


def transport(shift: Shift) -> Proposal | None:
    """It changes more than scaling does, so it starts behind where scaling is enough."""
    handicap = shift.tuning.home_start * shift.positions.home.need
    statement = "Moved the target to the source's mean and covariance"
    return _moved(shift, statement, shift.positions.transport, handicap)


def _moved(shift: Shift, statement: str, move: Move | None, handicap: float) -> Proposal | None:
    if move is None:
        return None
    tuning = shift.tuning
    lead = tuning.displaced_start + tuning.table_start * (1 - shift.reliance)
    return placed(shift, statement, move.placement, lead * move.need - handicap)
