"""The domains differ in their covariance in the kernel's feature space: KOT and KWC."""

from __future__ import annotations

from dataclasses import replace

from dkalign.alignment.auto.candidates.proposal import FEATURES, Proposal, aligned, mean_ridge
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.kernel.primal import cee_weights

_REG = 0.1


def kot(shift: Shift) -> Proposal | None:
    return _mapped(shift, "kot", "Aligned the domains by kernel optimal transport (KOT)")


def kwc(shift: Shift) -> Proposal | None:
    return _mapped(shift, "kwc", "Aligned the domains by kernel whitening and colouring (KWC)")


def _mapped(shift: Shift, name: str, statement: str) -> Proposal | None:
    """Averaged over numbers of components, since no one number suits all data."""
    span, target = shift.span, shift.target
    rank = span.vectors.shape[1]
    if not (span.values[0] and target.eigenvalues[0]):
        return None
    sizes = sorted(
        {
            min(d, rank)
            for d in target.dimensions(max(len(span.label_mean), 2), shift.tuning.directions)
        }
    )
    maps = []
    for d in sizes:
        source = span.values[:d], span.vectors[:, :d]
        rho = _REG * min(span.values[d - 1], target.eigenvalues[d - 1])
        maps.append(
            cee_weights(name, *source, target.eigenvalues[:d], target.directions[:, :d], rho)
        )
    model = mean_ridge(shift, maps, [span.scatter_times(each) for each in maps])
    shown = min(maps, key=lambda each: abs(each.shape[1] - FEATURES))
    proposal = aligned(shift, statement, model, shown)
    # So few directions make a smooth model, which is a virtue only if neighbours share a class.
    trust = span.yardstick.trust if span.yardstick else 0.0
    handicap = shift.tuning.kernel_map_handicap * (1 - trust)
    return replace(proposal, head_start=proposal.head_start - handicap)
