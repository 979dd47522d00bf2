"""Nothing that matters has changed."""

from __future__ import annotations

from dataclasses import replace

from dkalign.alignment.auto.candidates.proposal import Proposal, placed
from dkalign.alignment.auto.shift import Shift


def unadapted(shift: Shift) -> Proposal:
    tuning = shift.tuning
    head_start = (
        tuning.home_start * (1 - shift.departure)
        + tuning.shares_start * shift.explained
        + tuning.table_start * (1 - shift.reliance)
    )
    statement = "Kept the source's model without alignment"
    proposal = placed(shift, statement, shift.teacher.shared, head_start)
    # One class has no agreement to show. Where it looks right, only a cleaner split wins.
    rivals = tuning.displaced_start * shift.positions.need + tuning.table_start * (
        1 - shift.reliance
    )
    clean = tuning.one_class_merit * shift.reliance + tuning.home_start * (1 - shift.reliance)
    merit = shift.one_class * (clean + rivals)
    return replace(proposal, least_merit=merit, aligns=False)
