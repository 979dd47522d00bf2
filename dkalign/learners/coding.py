"""Labels as the columns that learners fit."""

from __future__ import annotations

import numpy as np

from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Task
from dkalign.linalg.arrays import Array
from dkalign.records import record


@record("auto-coding")
class Coding:
    """Labels as columns of about unit size: one-hot classes, or (outputs - centre) / unit."""

    task: Task
    centre: Array
    unit: Array

    @classmethod
    def of(cls, task: Task, sample: Sample) -> Coding:
        if isinstance(task, Classification):
            return cls(task, np.zeros(task.n_strata), np.ones(task.n_strata))
        centre = np.average(sample.y, axis=0, weights=sample.weights)
        deviation = np.sqrt(np.average((sample.y - centre) ** 2, axis=0, weights=sample.weights))
        return cls(task, centre, np.where(deviation, deviation, 1))

    @property
    def has_classes(self) -> bool:
        return isinstance(self.task, Classification)

    @property
    def width(self) -> int:
        return len(self.unit)

    @property
    def outputs(self) -> int:
        """How many columns must be learnt: two classes' scores mirror each other."""
        return 1 if self.has_classes and self.width == 2 else self.width

    def __call__(self, labels: Array) -> Array:
        if self.has_classes:
            return (labels[:, None] == np.arange(self.width)).astype(np.float64)
        return (labels - self.centre) / self.unit

    def weights(self, sample: Sample) -> Array:
        """The sample's weights times its classes'."""
        return sample.weights * self.task.row_weights(sample.y)
