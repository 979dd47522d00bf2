"""A model that was stored with rows, and with nothing in their place, derives that from them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.domains.footprints import Footprint
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.linalg.moments import Moments
from dkalign.pipeline.misses import with_misses
from dkalign.pipeline.model import Model
from dkalign.pipeline.recognition import with_footprints, with_sketch
from dkalign.pipeline.seen import Seen
from dkalign.selection.fits import DefaultFit, DomainFit
from dkalign.selection.frames import ColumnMoments
from dkalign.selection.left_out import LeftOut
from dkalign.selection.reference import Reference
from dkalign.selection.shift import MappedRows, Shift
from dkalign.selection.source import SourceModel, with_held_out

_VALIDATION_ROWS = 512


def completed(model: Model) -> Model:
    if model.sketch is not None or (memory := model.memory) is None:
        return model
    if isinstance(state := model.alignment.statistics, DefaultFit):
        state = _with_reference(model, state)
        model = replace(model, alignment=replace(model.alignment, statistics=state))
    kept = Sample.pooled(memory.sources)
    model = with_footprints(with_sketch(model, kept), kept, kept, memory.target)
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
    if "disagreement" not in source.held_out:
        source = _with_figures(source, placed.thinned(_VALIDATION_ROWS, 0, "judged"))

    def with_novelty(code: int, fit: DomainFit) -> DomainFit:
        if len(rows := target.of_domain(code)) < FEWEST_ROWS:
            return fit
        framed = MappedRows(Shift(source, source.view(rows.rows)), fit.column_map)
        return replace(fit, novelty=framed.among[0])

    pool = None
    if not source.clipping.keeps_sparse:
        columns = ColumnMoments.of(source.view(target.rows), target.weights)
        pool = Moments(1.0, columns.mean, columns.variance)
    fits = {code: with_novelty(code, fit) for code, fit in state.fits.items()}
    return replace(state, source=source, fits=fits, pool=pool)


def _with_figures(source: SourceModel, validation: Sample) -> SourceModel:
    """The learners have seen these rows, so the stored score says how much that flatters them."""
    seen = np.array([member.calibrated(validation.rows) for member in source.members.values()])
    score = with_held_out(source, validation, seen, LeftOut()).held_out["score"]
    evidence = LeftOut(optimism=max(score - source.held_out["score"], 0))
    figures = with_held_out(source, validation, seen, evidence).held_out
    return replace(source, held_out=figures | source.held_out)
