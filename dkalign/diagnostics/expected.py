"""How well a fitted model expects to do on a new batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.diagnostics.faults import mended
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.pipeline.drift import compare
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.selection.broken_columns import lowered, sound_expectation
from dkalign.selection.estimate import signs_of
from dkalign.selection.fits import DefaultFit, DomainFit
from dkalign.selection.shift import MappedRows, Shift
from dkalign.selection.source import SourceModel

_BATCH_ROWS = 256


def estimate_for(
    model: Model, rows: Block, code: int = TARGET, before: tuple[Model, int] | None = None
) -> dict[str, Any] | None:
    """For one domain's rows in memory. None if the model cannot say.

    A model that has met the rows takes a broken column for usual, so the one from `before` judges.
    """
    state = model.alignment.statistics
    if not isinstance(state, DefaultFit) or state.source.reference is None or rows.shape[0] < 2:
        return None
    if not getattr(model.method, "has_estimate", True):
        return None
    rows, source = in_scale(model.schema, rows), state.source
    drawn = draw_indices(rows.shape[0], _BATCH_ROWS, model.seed, "estimate")
    fit, some = _fit_of(model, code), model.normalise(rows[drawn], code)
    found, scores = _estimate(source, fit, some, viewed := source.view(some))
    earlier, known_as = before or (model, code)
    if source.is_table and (sound := mended(earlier, rows, known_as)) is not None:
        if earlier is not model and _is_usual(earlier, sound, known_as):
            model, code = earlier, known_as  # Nothing else has changed, so its answers are sound.
        # The mended columns get their earlier map, so one that the new map repairs costs nothing.
        fit, sound = _fit_of(model, code), model.normalise(sound[drawn], code)
        is_mended = np.any((wanted := source.view(sound)) != viewed, axis=0)
        wanted = _fit_of(earlier, known_as).column_map.unclipped()(wanted)
        wanted = fit.column_map.inverse()(wanted)
        best, better = _estimate(source, fit, sound, np.where(is_mended, wanted, viewed))
        found = lowered(found, best, scores, better, source.coding, source.sharpness)
    return {key: value for key, value in found.items() if key.startswith(("expected", "novel"))}


def _is_usual(model: Model, rows: Block, code: int) -> bool:
    footprint = model.footprints.get(code)
    return bool(footprint and model.sketch and not compare(footprint, model.sketch(rows)).flagged)


def _fit_of(model: Model, code: int) -> DomainFit:
    state: DefaultFit = model.alignment.statistics
    return state.fit_of(code, model.domain_index.is_source[code])


def _estimate(
    source: SourceModel, fit: DomainFit, rows: Block, viewed: Block
) -> tuple[dict[str, Any], Array]:
    """With the rows' scores."""
    shift = Shift(source, viewed)
    framed = (
        shift.unmoved if fit.column_map is source.clipping else MappedRows(shift, fit.column_map)
    )
    if fit.stored:
        scores = fit.scores(source, rows)
    else:  # The signs need each learner's scores too.
        learnt = np.einsum("anc,ac->nc", framed.member_scores, fit.weights)
        scores = fit.corrected(learnt, shift.rows, rows)
    signs = {"consensus": 1.0} | fit.signs | signs_of(framed, scores)
    signs["novel"] = float(framed.novel.mean())
    found = sound_expectation(signs, framed, scores, source.sharpness)
    return found | ({"novel_share": signs["novel"]} if source.coding.has_classes else {}), scores
