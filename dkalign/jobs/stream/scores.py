"""Score a stream's predictions against their labels, beside those of the frozen model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dkalign.errors import InputError, warn
from dkalign.io.formats.column_names import listed
from dkalign.linalg.arrays import Array

NEW_CLASS = -1


class ScoreTally(NamedTuple):
    """Sums over labelled rows. A loss counts mistakes, or adds up squared errors."""

    rows: int = 0
    loss: float = 0.0
    frozen_loss: float = 0.0
    mean: float = 0.0
    scatter: float = 0.0

    def merged(self, other: ScoreTally) -> ScoreTally:
        rows = self.rows + other.rows
        gap, share = other.mean - self.mean, other.rows / max(rows, 1)
        merged = ScoreTally(
            rows,
            self.loss + other.loss,
            self.frozen_loss + other.frozen_loss,
            self.mean + gap * share,
            self.scatter + other.scatter + gap * gap * self.rows * share,
        )
        if not np.isfinite(merged).all():
            raise InputError("A label or its prediction is too large to be scored. Correct it.")
        return merged


def tally_of(model: Any, predictions: Array, labels: Array) -> ScoreTally:
    """`predictions` has a column for the stream's model and one for the frozen model."""
    with np.errstate(over="ignore", invalid="ignore"):
        errors = predictions - labels[:, None]
        losses = np.sum(errors != 0 if has_classes(model) else errors**2, axis=0, dtype=float)
        scatter = float(labels.var() * len(labels)) if np.ptp(labels) else 0.0
        return ScoreTally(
            len(labels), float(losses[0]), float(losses[1]), float(labels.mean()), scatter
        )


def score_fields(model: Any, tally: ScoreTally, prefix: str = "") -> dict[str, Any]:
    """The log's fields. R² is None while the labels are all alike."""
    name, scale = ("accuracy", tally.rows) if has_classes(model) else ("r2", tally.scatter)
    losses = {name: tally.loss, f"frozen_{name}": tally.frozen_loss}
    scores = {key: 1 - loss / scale if scale else None for key, loss in losses.items()}
    return {prefix + key: value for key, value in {"labelled": tally.rows, **scores}.items()}


def coded(model: Any, labels: Array) -> Array:
    """Labels or predictions as floats: a class's position or `NEW_CLASS`, and NaN for a gap."""
    if not has_classes(model):
        return np.array(labels, np.float64).ravel()
    codes = {None: np.nan} | {name: code for code, name in enumerate(model.classes_.tolist())}
    values = labels.tolist()
    if new := sorted({str(value) for value in values if value not in codes}):
        warn(
            f"The model has no class {listed(new)}. Such rows count as mistakes and are not "
            "learnt from. Check the spelling, or fit again with the class in the source."
        )
    return np.array([codes.get(value, NEW_CLASS) for value in values], np.float64)


def decoded(model: Any, labels: Array) -> Array:
    return model.classes_[labels.astype(int)] if has_classes(model) else labels


def has_classes(model: Any) -> bool:
    return hasattr(model, "classes_")
