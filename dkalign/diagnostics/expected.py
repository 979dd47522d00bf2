"""How well a fitted model expects to do on a new batch."""

from __future__ import annotations

from typing import Any

from dkalign.core.domains.index import TARGET
from dkalign.linalg.arrays import Block
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.selection.estimate import expectation, signs_of
from dkalign.selection.fits import DefaultFit
from dkalign.selection.shift import MappedRows, Shift

_BATCH_ROWS = 256


def estimate_for(model: Model, rows: Block, code: int = TARGET) -> dict[str, Any] | None:
    """For one domain's rows in memory. None if the model cannot say."""
    state = model.alignment.statistics
    if not isinstance(state, DefaultFit) or state.source.reference is None or rows.shape[0] < 2:
        return None
    source, fit = state.source, state.fit_of(code, model.domain_index.is_source[code])
    rows = model.normalise(in_scale(model.schema, rows[:: rows.shape[0] // _BATCH_ROWS + 1]), code)
    framed = MappedRows(Shift(source, source.view(rows)), fit.column_map)
    signs = (
        {"consensus": 1.0}
        | fit.signs
        | signs_of(framed, fit.scores(source, rows), source.sharpness)
    )
    signs["novel"] = float(framed.novel.mean())
    found = {key: value for key, value in expectation(signs).items() if key.startswith("expected")}
    return found | ({"novel_share": signs["novel"]} if source.coding.has_classes else {})
