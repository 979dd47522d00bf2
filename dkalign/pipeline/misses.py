"""How far off a named aligner's regression is, measured while rows and labels are at hand."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.geometry.neighbours import share_outside
from dkalign.core.problem import DomainWise
from dkalign.core.samples import Sample
from dkalign.core.tasks import Regression
from dkalign.pipeline.model import Model

_ROWS = 1024
_LEVELS = np.linspace(0, 1, 201)
_PRIOR_LABELS = 5


def with_misses(model: Model, earlier: Model | None = None) -> Model:
    """A linear model of a few features fits its rows hardly better than new ones.

    Made-up rows have no errors to show, so after saving the `earlier` model's stay.
    """
    memory, head = model.memory, model.head
    if not (head and memory and memory.kept_sources) or isinstance(model.method, DomainWise):
        return model
    if not isinstance(model.task, Regression):
        return model
    source, target = (
        model.normalise.sample(each.thinned(_ROWS, model.seed, "intervals"))
        for each in (Sample.pooled(memory.sources), memory.target)
    )
    misses = np.quantile(np.abs(model.scores.sample(source).rows - source.y), _LEVELS, axis=0)
    if earlier and earlier.head and earlier.head.misses:
        misses = earlier.head.misses[0]
    factor = 1 + share_outside(*(model.features.sample(each).rows for each in (source, target)))
    if labelled := memory.labelled_target:
        own = np.abs(model.scores.sample(model.normalise.sample(labelled)).rows - labelled.y)
        seen = own.mean() / (misses.mean() or 1) * (1 + len(own) ** -0.5)
        factor += (seen - factor) * len(own) / (len(own) + _PRIOR_LABELS)
    return replace(model, head=replace(head, misses=(misses, float(factor))))
