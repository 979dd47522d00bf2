"""How well a fitted model expects to do on a new batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.linalg.arrays import Block
from dkalign.linalg.draws import draw_indices
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.selection.broken_columns import sound_expectation
from dkalign.selection.estimate import signs_of
from dkalign.selection.fits import DefaultFit
from dkalign.selection.shift import MappedRows, Shift

_BATCH_ROWS = 256


def estimate_for(model: Model, rows: Block, code: int = TARGET) -> dict[str, Any] | None:
    """For one domain's rows in memory. None if the model cannot say."""
    state = model.alignment.statistics
    if not isinstance(state, DefaultFit) or state.source.reference is None or rows.shape[0] < 2:
        return None
    if not getattr(model.method, "has_estimate", True):
        return None
    source, fit = state.source, state.fit_of(code, model.domain_index.is_source[code])
    rows = rows[draw_indices(rows.shape[0], _BATCH_ROWS, model.seed, "estimate")]
    rows = model.normalise(in_scale(model.schema, rows), code)
    shift = Shift(source, source.view(rows))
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
    found = {key: value for key, value in found.items() if key.startswith("expected")}
    return found | ({"novel_share": signs["novel"]} if source.coding.has_classes else {})
