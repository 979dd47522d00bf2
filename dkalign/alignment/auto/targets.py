"""Fit a map for each target: the largest one by one, and any number more from their moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dkalign.alignment.auto.decision import Decision, Given, can_align, decide
from dkalign.alignment.auto.fits import DefaultFit, DomainFit
from dkalign.alignment.auto.frames import Columns, moves_of
from dkalign.alignment.auto.shift import Reference, Shift
from dkalign.alignment.auto.verdict import moved_by_moments, verdict_on
from dkalign.alignment.core.blends import Composed, blend
from dkalign.alignment.core.repeats import RowKeys, row_hashes
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.moments import enough_rows
from dkalign.alignment.domains.roster import TARGET
from dkalign.alignment.features.embedding import class_offsets
from dkalign.alignment.features.neighbours import share_outside
from dkalign.alignment.features.placement import Placement
from dkalign.linalg.arrays import Array, stack
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments

_LABELLED_ROWS = 2048
_KEPT_ROWS = 256


@dataclass(frozen=True)
class Study:
    """One target's distinct rows, and those of them, or others, that have labels."""

    sample: Sample
    labelled: Sample | None
    given: Given

    def shift(self, source: Reference) -> tuple[Shift, Given]:
        rows, known = self.sample.rows, None
        if labelled := self.labelled:
            labelled = RowKeys.between(rows, rows).merged(labelled)
            labelled = labelled.thinned(_LABELLED_ROWS, 0, "labelled")
            others = np.flatnonzero(~np.isin(row_hashes(rows), row_hashes(labelled.rows)))
            rows, known = stack([rows[others], labelled.rows]), source.coding(labelled.y)
        return Shift(source, source.model.view(rows), known), replace(self.given, raw=rows)


def fitted_domain(source: Reference, study: Study, previous: DomainFit | None = None) -> DomainFit:
    """A domain that is drifting on from its `previous` fit may keep to that one's labelling."""
    shift, given = study.shift(source)
    if previous is not None:
        shift = replace(shift, is_drifting=True)
        given = replace(given, previous=previous.model(given.raw))
    decision = decide(shift, given)
    novel = _novel_rows(shift, decision)
    if novel.any() and previous is not None:  # Rows that drifted there bit by bit are not novel.
        novel = novel & (share_outside(previous.rows, shift.rows[np.flatnonzero(novel)]) > 0.5)
    if novel.any() and can_align(rest := replace(shift, rows=shift.rows[np.flatnonzero(~novel)])):
        kept = np.flatnonzero(~novel)
        earlier = None if given.previous is None else given.previous[kept]
        given = replace(given, raw=given.raw[kept], previous=earlier, whole=None)
        shift, decision = rest, decide(rest, given)
    model, offsets = blend([(decision.model, decision.sharpness / source.sharpness)]), None
    if source.coding.has_classes and can_align(shift):
        scores = decision.scores * decision.sharpness / source.sharpness
        features = np.c_[
            source.model.features(decision.frame.framed.rows),
            scores * source.model.held_out["size"],
        ]
        offsets = class_offsets(features, scores, source.model.held_out["class means"])
    rows = shift.rows[draw_indices(len(shift), _KEPT_ROWS, source.seed, "fitted")]
    verdict = verdict_on(decision, shift, float(novel.mean()))
    return DomainFit(
        decision.frame.framed.placement, model, verdict, offsets, rows, len(study.sample)
    )


def _novel_rows(shift: Shift, decision: Decision) -> Array:
    """A labelled row is not novel, and nor is one of a class that labels have added."""
    novel = decision.frame.framed.novel
    if shift.known is not None and novel.any():
        novel = novel & (shift.source.priors[decision.scores.argmax(axis=1)] > 0)
        novel[-len(shift.known) :] = False
    return novel


def with_moves(
    state: DefaultFit,
    source: Reference,
    sums: GroupSums | None,
    codes: Array,
    pool: Moments,
    shift: str | None,
) -> DefaultFit:
    """The domains with these `codes` are scaled as far as the studied ones were."""
    studied = [fit for fit in state.fits.values() if fit.verdict.get("signs", {}).get("aligned")]
    scaled = _usual_scaling(studied, state, shift)
    if sums is not None:
        some = sums.only(codes)
        own = Columns(*some.shrunk(pool, enough_rows(some)))
        moves = moves_of(some.codes, source.columns, own, 0, scaled).over(state.moves)
        state = replace(state, moves=moves, sums=sums)
    if TARGET in state.fits:
        return state
    pooled = moves_of(
        np.array([TARGET]),
        source.columns,
        Columns(pool.mean[None], pool.covariance[None]),
        0,
        scaled,
    )
    placement = replace(state.source.fence, shift=pooled.shift[0], factor=pooled.factor[0])
    return with_pooled(state, placement, moved_by_moments(source, studied, scaled))


def with_pooled(state: DefaultFit, placement: Placement, verdict: dict[str, Any]) -> DefaultFit:
    model = Composed(state.source.view, Composed(placement, state.source.model))
    return replace(state, fits=state.fits | {TARGET: DomainFit(placement, model, verdict)})


def _usual_scaling(studied: Sequence[DomainFit], state: DefaultFit, shift: str | None) -> float:
    """Its weight. With no target to go by, the sources' own moves decide."""
    if not studied:
        return float(shift == "instrument" or state.source.moves is not None)
    return float(np.mean([fit.verdict["weights"].get("scaling", 0) for fit in studied]))
