"""Give a fitted model further classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.core.model import Model
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Classification, Task


def widened(model: Model, task: Task) -> Model:
    """With the `task`'s classes in its kept rows. Its scores follow when it adapts."""
    old, memory = model.task, model.memory
    if task is old or memory is None:
        return model
    assert isinstance(old, Classification) and isinstance(task, Classification)
    places = np.searchsorted(task.classes, old.classes)

    def recoded(sample: Sample) -> Sample:
        return replace(sample, labels=places[sample.y].astype(sample.y.dtype))

    labelled = memory.labelled_target and recoded(memory.labelled_target)
    memory = replace(memory, sources=tuple(map(recoded, memory.sources)), labelled_target=labelled)
    return replace(model, task=task, memory=memory)
