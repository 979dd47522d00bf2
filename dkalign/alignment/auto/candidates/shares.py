"""Only the classes' shares have changed, so Bayes' rule corrects the source's model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.auto.candidates.proposal import Proposal
from dkalign.alignment.auto.candidates.unadapted import unadapted
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.auto.tuning import ramp
from dkalign.alignment.core.blends import blend

_STANDARD_ERRORS = 3


def shares(shift: Shift) -> Proposal | None:
    """Any other shift looks a little like this one, so it needs to explain most of the gap."""
    yardstick, count = shift.span.yardstick, len(shift.target)
    sure = ramp(shift.explained, shift.tuning.shares_explain)
    if yardstick is None or not sure:
        return None
    priors = yardstick.priors
    change = shift.shares - priors
    if np.all(np.abs(change) < _STANDARD_ERRORS * np.sqrt(priors * (1 - priors) / count + 1e-4)):
        return None
    odds = np.log1p(sure * 0.95 * change / np.where(priors, priors, 1))
    odds = (odds - odds.mean()) / shift.teacher.sharpness
    plain = unadapted(shift)
    assert plain.model is not None
    lead = shift.tuning.home_start * sure
    return replace(
        plain,
        statement="Kept the source's model, corrected for other class proportions",
        model=blend([(plain.model, 1.0)], odds),
        scores=plain.scores + odds,
        head_start=plain.head_start + lead,
        least_merit=plain.least_merit + lead,
    )
