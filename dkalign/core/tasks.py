"""What is to be predicted, and how its labels are held inside the library."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.records import record


@record("classification")
class Classification:
    """Labels are codes into `classes`, with -1 for none. `C` is None for the method to choose."""

    classes: Array
    counts: Array
    class_weights: Array
    C: float | None

    @property
    def n_strata(self) -> int:
        return len(self.classes)

    def strata(self, labels: Array) -> Array:
        return labels

    def row_weights(self, labels: Array) -> Array:
        return self.class_weights[labels]

    def predictions(self, scores: Array) -> Array:
        """Classes from a column of scores for each, or from one column for the second of two."""
        codes = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
        return self.classes[codes]

    def decisions(self, scores: Array) -> Array:
        """Scores as scikit-learn shapes them: a vector for two classes."""
        if len(self.classes) > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]


@record("regression")
class Regression:
    """Labels are rows of `n_outputs` floats, with NaN for none. `flat` ones came as a vector."""

    n_outputs: int
    flat: bool
    alpha: float | None

    @property
    def n_strata(self) -> int:
        return 1

    def strata(self, labels: Array) -> Array:
        return -np.isnan(labels[:, 0]).astype(np.intp)

    def row_weights(self, labels: Array) -> Array:
        return np.ones(len(labels))

    def predictions(self, scores: Array) -> Array:
        return scores[:, 0] if self.flat else scores


Task: TypeAlias = Classification | Regression
