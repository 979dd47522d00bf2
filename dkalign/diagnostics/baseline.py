"""The model of the source alone, to compare an adapted one with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.sources import as_rows
from dkalign.core.domains.index import SOURCE, TARGET, DomainIndex
from dkalign.core.samples import Sample
from dkalign.core.survey import Table
from dkalign.pipeline.fitting import Recipe, fit_model
from dkalign.pipeline.model import Model
from dkalign.selection import Auto


def unadapted(model: Model) -> Model | None:
    """A model that treats the target's rows as the source's. None if it knows too few of those.

    The default holds one, unless it moved its sources. Otherwise its learners are fitted to the
    kept sample. It takes every row as the pooled target's.
    """
    scaler, head, method = model.source_scalers[0], model.head, model.alignment.facts["method"]
    plain = replace(model, target_scaler=scaler, own_scalers=None, sketch=None)
    if method == "none" and head is not None:
        return replace(plain, head=replace(head, target=head.sources[0], own=None))
    if method == "auto" and (state := model.alignment.statistics).source.moves is None:
        fits = {TARGET: state.fit_of(SOURCE, is_source=True)}
        state = replace(state, fits=fits, moves=None)
        return replace(plain, alignment=replace(model.alignment, statistics=state))
    if (
        not (model.memory and model.task and model.memory.knows(model.task))
        or model.schema.kind == "object"
    ):
        return None
    kept = Sample.pooled(model.memory.sources).mapped(scaler)
    domain_index, counts = DomainIndex.empty(), np.array([len(kept)])
    for side in (True, False):
        domain_index = domain_index.enrolled([None], counts, side)[0]
    with locally():
        source = Table(
            "source",
            as_rows(kept.rows),
            np.array([SOURCE]),
            as_rows(kept.y),
            as_rows(kept.weights),
            counts=counts,
        )
        target = Table("target", source.rows, np.array([TARGET]), counts=counts)
        recipe = Recipe(Auto(), None, None, 0, model.seed)
        plain = fit_model(recipe, model.schema, domain_index, [source], target, model.task)
    return replace(plain, source_scalers=(scaler,), target_scaler=scaler, sketch=None)
