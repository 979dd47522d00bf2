"""Give a fitted model further classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.core.problem import DomainWise
from dkalign.core.summaries import Summary
from dkalign.core.tasks import Classification, Task
from dkalign.pipeline.model import Model


def widened(model: Model, task: Task) -> Model:
    """With the `task`'s classes. A named aligner's scores follow when it adapts."""
    old, memory = model.task, model.memory
    if task is old or memory is None:
        return model
    assert isinstance(old, Classification) and isinstance(task, Classification)
    task, places = old.carried_to(task), np.searchsorted(task.classes, old.classes)

    def recoded(kept: Any) -> Any:
        if isinstance(kept, Summary):
            return replace(kept, means=recoded(kept.means))
        return replace(kept, labels=places[kept.y].astype(kept.y.dtype))

    labels = {code: recoded(each) for code, each in memory.kept_labels.items()}
    sources = tuple(map(recoded, memory.kept_sources))
    model = replace(
        model, task=task, memory=replace(memory, kept_sources=sources, kept_labels=labels)
    )
    if not isinstance(model.method, DomainWise):
        return model
    alignment = model.method.widened(model.alignment, task)
    return replace(model, alignment=replace(alignment, head=None), head=alignment.head)
