"""Score a stream's predictions against their labels, beside those of the frozen model."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.diagnostics.scoring.tally import Tally, plain
from dkalign.errors import warn
from dkalign.formats.column_names import listed
from dkalign.linalg.arrays import Array

NEW_CLASS = -1
LARGEST_QUANTITY = 1e70  # The squares of squared errors must be finite.


def tally_of(has_classes: bool, predictions: Array, labels: Array) -> Tally:
    """`predictions` has a column for the stream's model and one for the frozen model."""
    if not has_classes:
        limits = -LARGEST_QUANTITY, LARGEST_QUANTITY
        return Tally.of_quantities(
            labels.clip(*limits)[:, None], predictions.clip(*limits)[:, None]
        )
    tally = Tally.of_classes(labels.astype(int), predictions.astype(int))
    # Every step stores this, and recall and precision need only the matrix's margins.
    margins: Counter[tuple[int, Any, Any]] = Counter()
    for (model, label, predicted), count in tally.confusion.items():
        cells = (
            [(label, NEW_CLASS), (NEW_CLASS, predicted)] if label != predicted else [(label,) * 2]
        )
        margins.update({(model, a, b): count for a, b in cells if not model})
    return replace(tally, confusion=margins)


def score_fields(
    model: Any, tally: Tally, prefix: str = "", classes: bool = True
) -> dict[str, Any]:
    """The log's fields. R² is None while the labels are all alike."""
    name, (ours, frozen) = "accuracy" if has_classes(model) else "r2", map(plain, tally.score[0])
    fields: dict[str, Any] = {name: ours, f"frozen_{name}": frozen, "labelled": int(tally.count[0])}
    if classes and tally.confusion:
        codes = sorted({code for _, *pair in tally.confusion for code in pair} | {NEW_CLASS})
        names = [n if isinstance(n, int | float) else str(n) for n in model.classes_.tolist()]
        figures = tally.by_class(codes)[1:]
        fields["classes"] = [each | {"class": names[each["class"]]} for each in figures]
    return {prefix + key: value for key, value in fields.items()}


def coded(model: Any, labels: Array) -> Array:
    """Labels or predictions as floats: a class's position or `NEW_CLASS`, and NaN for a gap."""
    codes = codes_of(classes := getattr(model, "classes_", None), labels)
    if classes is not None and (new := sorted(set(map(str, labels[codes == NEW_CLASS].tolist())))):
        warn(
            f"The model has no class {listed(new)}. Such rows count as mistakes and are not "
            "learnt from. Check the spelling, or fit again with the class in the source."
        )
    return codes


def codes_of(classes: Array | None, labels: Array) -> Array:
    if classes is None:
        return np.array(labels, np.float64).ravel()
    codes = {None: np.nan} | {name: code for code, name in enumerate(classes.tolist())}
    return np.array([codes.get(value, NEW_CLASS) for value in labels.tolist()], np.float64)


def decoded(model: Any, labels: Array) -> Array:
    return model.classes_[labels.astype(int)] if has_classes(model) else labels


def has_classes(model: Any) -> bool:
    return hasattr(model, "classes_")
