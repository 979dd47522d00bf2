"""Labels as typed in a file, and as the estimators get them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dkalign.data.labels import refuse_lists, spelling_key
from dkalign.errors import InputError, option, warn
from dkalign.formats.column_names import listed
from dkalign.formats.limits import MAX_CLASSES
from dkalign.formats.numbers import FLAGS, is_missing_word
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData, mapped

_WHOLE = re.compile(r"([+-]?(?:0|[1-9]\d{0,14}))(?:[.,]0+)?")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_FEW = 20
_SHORT = 32
_FLAGS = {**FLAGS, "1": 1, "y": 1, "t": 1, "0": 0, "n": 0, "f": 0}
_MANY_ROWS = 10
_NOT_GAPS = ("none", "-")  # As in none/mild/severe and +/-.


def typed_classes(names: Sequence[str]) -> Array:
    """Whole numbers if every name is one, booleans likewise, otherwise the names themselves.

    A gap is NaN among numbers and "" among strings. Among strings, "None" or "NA" may be a class.
    """
    present = [name for name in names if not is_missing_word(name)]
    whole = {name: int(match[1]) for name in present if (match := _WHOLE.fullmatch(name))}
    if len(whole) == len(present):
        return np.array([whole.get(name, np.nan) for name in names])
    if set(names) <= {"true", "false"}:
        return np.array([name == "true" for name in names])
    # NumPy would pad every row's label to the length of the longest.
    return np.array(names, object if max(map(len, names)) > _SHORT else str)


def is_gap(labels: Array) -> Array:
    if labels.dtype.kind == "f":
        return np.isnan(labels)
    return labels == "" if labels.dtype.kind in "UO" else np.zeros(labels.shape, bool)


def check_classes(labels: Array, counts: Sequence[int], place: str) -> None:
    """Refuse labels that cannot be classes. One row beside many is usually a typing slip."""
    rows: Counter[str] = Counter()
    for label, count in zip(labels.tolist(), counts, strict=True):
        rows[str(label)] += count
    refuse_lists(rows, place)
    measured = sum(bool(_FRACTION.fullmatch(name)) and not _WHOLE.fullmatch(name) for name in rows)
    if len(rows) > min(MAX_CLASSES, max(rows.total() / 2, _FEW)) or measured > _FEW:
        raise InputError(too_many_classes(place) + ".")
    lone = [name for name in rows if rows[name] == 1]
    # A partly labelled target may well have one row a class.
    if lone and max(rows.values()) >= _MANY_ROWS and not any(map(is_missing_word, rows)):
        warn(f"{place} has only one row of {listed(lone)}. Check the spelling.")


def usual_spellings(counts: Counter[str], place: str) -> dict[str, str]:
    """Each name's commonest spelling: "Spam" and "spam" are one class, but "A" and "a" are two."""
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(spelling_key(name), name)
    spelled = {name: usual[spelling_key(name)] for name in counts}
    if rare := sorted(name for name in counts if spelled[name] != name):
        warn(f"{place}: read {listed(rare)} as {listed(spelled[name] for name in rare)}.")
    return spelled


def warn_of_gap_classes(classes: Sequence[Any], place: str) -> None:
    """Among words, "NA" or "?" is kept as a class, but more often stands for no label."""
    names = [str(name) for name in classes]
    if gaps := [name for name in names if is_missing_word(name) and name.lower() not in _NOT_GAPS]:
        advice = f"If such rows have no label, pass {option('unlabelled', gaps[0])}"
        warn(f"{place}: read {listed(gaps)} as a class. {advice}.")


def too_many_classes(place: str) -> str:
    return (
        f"{place} has too many different values to be classes (at most {MAX_CLASSES:,}, with two "
        f"rows each on average). If they are quantities, pass {option('regression', True)}; "
        f"otherwise check {option('label')}"
    )


def target_labels(classes: Sequence[Any], labels: Array) -> Array:
    """Objects spelled as the source's `classes` are, with None for a gap."""
    spelling = {flag_key(str(name)): name for name in classes} if len(classes) == 2 else {}
    spelling |= {spelling_key(str(name)): name for name in classes}

    def spelled(label: Any) -> Any:
        text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
        other = spelling.get(flag_key(text), None if is_missing_word(text) else label)
        return spelling.get(spelling_key(text), other)

    return np.array([spelled(label) for label in labels.ravel().tolist()], object)


def spelled_as(classes: Sequence[Any], labels: RowData) -> RowData:
    return mapped(labels, partial(target_labels, classes), dtype=object, kind="object")


def flag_key(name: str) -> str:
    """The same for True, yes and 1, and for False, no and 0."""
    return f"flag {_FLAGS[name.lower()]}" if name.lower() in _FLAGS else name
