"""The model of the source alone, to compare an adapted one with."""

from __future__ import annotations

from dataclasses import replace

from dkalign.alignment.auto import Auto
from dkalign.alignment.core.fitting import Recipe, fit_model
from dkalign.alignment.core.model import Model
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import Table
from dkalign.blocks.engine import locally
from dkalign.blocks.sources import as_rows


def unadapted(model: Model) -> Model | None:
    """A model that treats the target's rows as the source's. None if no source rows were kept.

    The default method holds one. For the others, its learners are fitted to the kept rows.
    """
    scaler = model.source_scalers[0]
    if model.alignment.facts["method"] in ("auto", "none") and model.head is not None:
        head = replace(model.head, target=model.head.sources[0])
        return replace(model, target_scaler=scaler, head=head)
    if model.memory is None or model.schema.kind == "object":
        return None
    pairs = zip(model.memory.sources, model.source_scalers, strict=True)
    kept = Sample.pooled([sample.mapped(own) for sample, own in pairs])
    source = Table("source", as_rows(kept.rows), as_rows(kept.y), as_rows(kept.weights))
    recipe = Recipe(Auto(), None, None, 0, model.seed)
    with locally():
        plain = fit_model(
            recipe, model.schema, {1: source}, Table("target", source.rows), model.task
        )
    return replace(plain, source_scalers=(scaler,), target_scaler=scaler)
