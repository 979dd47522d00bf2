"""What is to be predicted, and how its labels are held inside the library."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.records import record


@record("classification")
class Classification:
    """Labels are codes into `classes`, with -1 for none. `C` is None for the method to choose.

    For the sake of the `metric`, decisions add `favour` to the classes' log-odds.
    """

    classes: Array
    counts: Array
    class_weights: Array
    C: float | None
    metric: str = "accuracy"
    favour: Array | None = None

    @property
    def n_strata(self) -> int:
        return len(self.classes)

    def strata(self, labels: Array) -> Array:
        return labels

    def row_weights(self, labels: Array) -> Array:
        return self.class_weights[labels]

    def decided(self, chances: Array) -> Array:
        """The codes of the classes to predict."""
        return np.argmax(chances if self.favour is None else chances * np.exp(self.favour), axis=1)

    def predictions(self, scores: Array, sharpness: float = 1.0) -> Array:
        """Classes from a column of scores for each, or from one column for the second of two."""
        found = self.decisions(scores, sharpness)
        return self.classes[found.argmax(axis=1) if found.ndim == 2 else 1 * (found > 0)]

    def decisions(self, scores: Array, sharpness: float = 1.0) -> Array:
        """Scores as scikit-learn shapes them: a vector for two classes."""
        if self.favour is not None:
            favour = self.favour if scores.shape[1] > 1 else np.diff(self.favour) / 2
            scores = scores + (favour / sharpness).astype(scores.dtype)
        if len(self.classes) > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def carried_to(self, wider: Classification) -> Classification:
        """The `wider` task, decided as this one is. A new class is favoured like the rarest."""
        favour = None
        if self.favour is not None:
            favour = np.full(wider.n_strata, self.favour.max())
            favour[np.searchsorted(wider.classes, self.classes)] = self.favour
        return replace(wider, metric=self.metric, favour=favour)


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
