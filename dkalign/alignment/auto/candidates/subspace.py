"""The classes lie along the target's leading kernel directions, once both domains are centred."""

from __future__ import annotations

from dkalign.alignment.auto.candidates.proposal import FEATURES, Proposal, aligned, mean_ridge
from dkalign.alignment.auto.shift import Shift


def subspace(shift: Shift) -> Proposal:
    """Where neighbours often differ in class, up to half of the model keeps all directions."""
    span, directions = shift.span, shift.target.directions
    model = span.centred_ridge
    if span.yardstick is not None:
        product = span.scatter_times(directions)
        sizes = shift.target.dimensions(len(span.label_mean), shift.tuning.directions)
        nested = mean_ridge(
            shift, [directions[:, :d] for d in sizes], [product[:, :d] for d in sizes]
        )
        share = max(span.yardstick.trust, 0.5)
        model = model * (1 - share) + nested * share
    statement = "Aligned the domains along the target's leading kernel directions"
    return aligned(shift, statement, model, directions[:, :FEATURES])
