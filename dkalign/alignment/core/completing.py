"""A model that was stored with rows, and with nothing in their place, derives that from them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.auto.evidence import Evidence
from dkalign.alignment.auto.fits import DefaultFit, DomainFit
from dkalign.alignment.auto.frames import Columns
from dkalign.alignment.auto.reference import Reference
from dkalign.alignment.auto.shift import Framed, Shift
from dkalign.alignment.auto.source import SourceModel, held_out_figures
from dkalign.alignment.core.misses import with_misses
from dkalign.alignment.core.model import Model
from dkalign.alignment.core.recognition import with_footprints
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.seen import Seen
from dkalign.alignment.domains.footprints import Footprint
from dkalign.alignment.domains.moments import FEWEST_ROWS
from dkalign.linalg.moments import Moments

_JUDGED_ROWS = 512


def completed(model: Model) -> Model:
    if model.sketch is not None or (memory := model.memory) is None:
        return model
    if isinstance(state := model.alignment.statistics, DefaultFit):
        state = _with_reference(model, state)
        model = replace(model, alignment=replace(model.alignment, statistics=state))
    kept = Sample.pooled(memory.sources)
    model = with_footprints(model, kept, kept, memory.target)
    if model.sketch is None:
        return model
    own = {
        k: Footprint.of(model.sketch, memory.target.of_domain(k), 0) for k in memory.kept_targets
    }
    seen = Seen.of(kept.rows, memory.target.rows)
    labelled = memory.labelled_target
    memory = replace(memory, seen=seen.with_labelled(labelled) if labelled else seen)
    footprints = model.footprints | {code: each for code, each in own.items() if each}
    return with_misses(replace(model, memory=memory, footprints=footprints))


def _with_reference(model: Model, state: DefaultFit) -> DefaultFit:
    assert model.memory is not None
    kept, target = map(
        model.normalise.sample, (Sample.pooled(model.memory.sources), model.memory.target)
    )
    placed = state.source.placed(kept)
    placed = RowKeys.between(placed.rows, placed.rows).merged(placed)
    reference = Reference.of(state.source.coding, placed, model.seed)
    source = replace(state.source, reference=reference, seed=model.seed)
    if "dissent" not in source.held_out:
        source = _with_figures(source, placed.thinned(_JUDGED_ROWS, 0, "judged"))

    def with_novelty(code: int, fit: DomainFit) -> DomainFit:
        if len(rows := target.of_domain(code)) < FEWEST_ROWS:
            return fit
        framed = Framed(Shift(source, source.view(rows.rows)), fit.placement)
        return replace(fit, novelty=framed.among[0])

    pool = None
    if source.fence.shift is not None:
        columns = Columns.of(source.view(target.rows), target.weights)
        pool = Moments(1.0, columns.mean, columns.variance)
    fits = {code: with_novelty(code, fit) for code, fit in state.fits.items()}
    return replace(state, source=source, fits=fits, pool=pool)


def _with_figures(source: SourceModel, judged: Sample) -> SourceModel:
    """The learners have seen these rows, so the stored score says how much that flatters them."""
    seen = np.array([member.calibrated(judged.rows) for member in source.members.values()])
    score = held_out_figures(source, judged, seen, Evidence())["score"]
    evidence = Evidence(flattery=max(score - source.held_out["score"], 0))
    return replace(
        source, held_out=held_out_figures(source, judged, seen, evidence) | source.held_out
    )
