"""How well a fitted model expects to do on a new batch."""

from __future__ import annotations

from typing import Any

from dkalign.alignment.auto.estimate import expectation, signs_of
from dkalign.alignment.auto.fits import DefaultFit
from dkalign.alignment.auto.shift import Framed, Shift, kept_reference
from dkalign.alignment.core.model import Model
from dkalign.alignment.domains.roster import TARGET
from dkalign.linalg.arrays import Block

_BATCH_ROWS = 256
_UNDECIDED = {"consensus": 1.0}  # A model of format 1 has fewer signs of its decision.


def estimate_for(model: Model, rows: Block, code: int = TARGET) -> dict[str, Any] | None:
    """For one domain's rows in memory. None if the model cannot say."""
    state = model.alignment.statistics
    if not isinstance(state, DefaultFit) or model.memory is None or rows.shape[0] < 2:
        return None
    fit = state.fits.get(code, state.fits[TARGET])
    kept = [model.normalise.sample(each) for each in model.memory.sources]
    source = kept_reference(state.source, kept, model.seed)
    rows = model.normalise(rows[:: rows.shape[0] // _BATCH_ROWS + 1], code)
    framed = Framed(Shift(source, state.source.view(rows)), fit.placement)
    signs = (
        _UNDECIDED
        | fit.verdict.get("signs", {})
        | signs_of(framed, fit.model(rows), source.sharpness)
    )
    signs["novel"] = float(framed.novel.mean())
    found = {key: value for key, value in expectation(signs).items() if key.startswith("expected")}
    return found | ({"novel_share": signs["novel"]} if source.coding.has_classes else {})
