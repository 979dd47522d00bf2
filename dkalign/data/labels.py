"""Validate labels and weights, and encode labels as class codes or rows of floats, lazily."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.core.tasks import Classification, Regression, Task
from dkalign.errors import InputError, option, warn
from dkalign.formats.arrays.cells import is_anndata
from dkalign.linalg.arrays import Array

MAX_CLASSES = 10_000
Labels = Array | Rows
# What is wrong with the values may be wrong in a file, whose reader knows no argument's name.
_SUBJECTS = {"y": "The label", "yt": "The target's label"}
LISTS = (
    "holds lists, but a row has one class. Fit a model for each tag, with a label of yes or no, or "
    "join each row's tags into one name"
)
_SPELLED_LIST = re.compile(r"""\[\]|[\[({]\s*['"].*['"],?\s*[\])}]""", re.DOTALL)


def read_labels(value: Any, name: str, n_rows: int, rows_name: str) -> Labels:
    if sp.issparse(value):
        raise InputError(f"{name} is sparse, but labels must be dense. Is it the target? Use Xt=.")
    labels = as_rows(value) if is_lazy(value) else _in_memory(value, name)
    if labels.shape[:1] != (n_rows,):
        remedy = " Mark rows that have no label with None or NaN." if name == "yt" else ""
        if name == "y" and len(labels.shape) == 2:
            remedy = " If it is the target, pass it as Xt=."
        raise InputError(
            f"{name} has shape {labels.shape}, but the {rows_name} has {n_rows:,} rows: there must "
            f"be one label for each.{remedy}"
        )
    return labels


def read_weights(sample_weight: Any, n_rows: int, rows_name: str) -> Labels:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_labels(sample_weight, "sample_weight", n_rows, rows_name)
    if len(weights.shape) != 1:
        raise InputError(f"sample_weight must hold one number a row, not shape {weights.shape}.")
    return weights


def checked_weights(block: Array, start: int) -> Array:
    try:
        weights = np.asarray(block, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weight must hold numbers only: {error}.") from None
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(
            f"The weight is {weights[bad][0]} at source row {start + bad.argmax()}, counting "
            "from 0. Weights must be finite and not negative."
        )
    return weights


def refuse_lists(labels: Iterable[Any], subject: str = "The label") -> None:
    """Also as text, which is what a CSV file or a Dask frame makes of them."""
    for label in labels:
        is_list = isinstance(label, list | tuple | set | dict | np.ndarray)
        if is_list or (isinstance(label, str) and _SPELLED_LIST.fullmatch(label)):
            raise InputError(f"{subject} {LISTS}.")


def spelling_key(name: str) -> str:
    """The same for "Spam" and "spam", however accents are stored, but not for "A" and "a"."""
    plain = unicodedata.normalize("NFKC", name)
    return plain.casefold() if len(plain) > 2 else plain


def warn_of_twins(names: Iterable[Any], what: str) -> None:
    """Such names are often a slip, but ids may differ in no more."""
    seen: dict[str, str] = {}
    for name in (str(each) for each in names if isinstance(each, str)):
        if (twin := seen.setdefault(spelling_key(name), name)) != name:
            return warn(
                f"{twin!a} and {name!a} are two {what}, but differ only in case or in how a letter "
                "is stored. If they are one, spell them alike."
            )


def _in_memory(value: Any, name: str) -> Array:
    if is_anndata(value):
        raise InputError(
            f"{name} is an AnnData, but must be labels or the name of a column of obs. If it is "
            "the target, pass it as Xt=."
        )
    if isinstance(value, str):
        raise InputError(
            f"{name} is {value!r}, but only a data frame or an AnnData has columns to name. Pass "
            "the values themselves."
        )
    if np.ma.is_masked(value):
        return np.where(value.mask, np.array(None), value.data)
    try:
        labels = np.asarray(value)
    except ValueError:  # Rows of outputs, perhaps with a bare None where a row has none.
        shape = next(np.shape(row) for row in value if np.ndim(row))
        rows = [
            np.full(shape, np.nan) if not np.ndim(row) and is_missing(np.array([row])) else row
            for row in value
        ]
        refuse_lists(row for row in rows if np.asarray(row).dtype.kind == "U")
        if any(np.shape(row) != shape for row in rows):
            raise InputError(f"The rows of {name} differ in length. Give each the same.") from None
        return np.asarray(rows)
    if isinstance(value, list | tuple) and labels.dtype.kind == "U" and "nan" in labels:
        return np.array(value, object)  # NumPy has spelt NaN out.
    if labels.dtype == object:
        refuse_lists({type(each): each for each in labels.flat}.values(), name)
    return labels


def classification(labels: Labels, class_weight: Any, C: float | None) -> Classification:
    classes, counts = _class_counts(labels)
    refuse_lists(classes)
    warn_of_twins(classes, "classes")
    # Zarr's strings, which scikit-learn rejects, and the objects that Dask makes of numbers.
    if classes.dtype.kind == "T" or (isinstance(labels, Rows) and isinstance(classes[0], Real)):
        classes = np.array(classes.tolist(), None if classes.dtype.kind in "TO" else classes.dtype)
    if len(classes) < 2:
        raise InputError(
            f"The label holds 1 class only, {classes.tolist()[0]!r}. A classifier needs at least 2."
        )
    return Classification(classes, counts, _class_weights(class_weight, classes, counts), C)


def with_new_classes(task: Task, labels: Labels | None) -> Task:
    """A target's label may name a class that the source lacks."""
    if labels is None or not isinstance(task, Classification):
        return task
    if isinstance(labels, Rows):
        (found,) = run("classes", Reduction(_given_classes, set.union, labels))
    else:
        found = _given_classes(0, labels)
    known = task.classes.tolist()
    new = sorted(found - {*known}, key=str)
    # Other types, fractions and skada's mask are slips, which encoding the labels reports.
    if not new or not all(_could_be_class(each, known[0]) for each in new):
        return task
    warn(
        f"The target's labels name classes that the source lacks: {new[:10]}. They are learnt "
        "from those rows alone. If one is a slip of the pen, correct it."
    )
    classes = _limited(np.array(sorted([*known, *map(type(known[0]), new)]), _dtype_of(task)))
    counts, weights = np.zeros(len(classes), np.int64), np.ones(len(classes))
    at = np.searchsorted(classes, task.classes)
    counts[at], weights[at] = task.counts, task.class_weights
    return Classification(classes, counts, weights, task.C)


def _given_classes(_start: int, labels: Array) -> set[Any]:
    labels = _one_column(labels, "yt")
    return set(_unique(labels[~is_missing(labels)], "yt")[0].tolist())


def _could_be_class(label: Any, known: Any) -> bool:
    if isinstance(known, str | bool):
        return isinstance(known, str) and isinstance(label, str) and bool(label.strip())
    return isinstance(label, int | float) and label != -1 and float(label).is_integer()


def _dtype_of(task: Classification) -> Any:
    return object if task.classes.dtype == object else None


def regression(labels: Labels, alpha: float | None) -> Regression:
    shape = labels.shape
    if len(shape) > 2 or 0 in shape[1:]:
        raise InputError(
            f"y has shape {shape}, but must hold a number or a row of them for each row."
        )
    return Regression(shape[1] if len(shape) == 2 else 1, len(shape) == 1, alpha)


def encoded(labels: Labels, task: Task, name: str) -> Rows:
    """The labels in the task's form. Only those named "yt" may be missing."""
    step: _Codes | _Outputs
    tail: tuple[int, ...]
    if isinstance(task, Classification):
        step, tail, dtype = _Codes(task.classes, name), (), "int32"
    else:
        step, tail, dtype = _Outputs(task.n_outputs, name), (task.n_outputs,), "float64"
    if isinstance(labels, Rows):
        return labels.map_with_start(step, tail=tail, dtype=dtype, kind="dense")
    return as_rows(step(labels, 0))


def is_missing(labels: Array) -> Array:
    if labels.dtype == object:
        import pandas as pd

        return np.asarray(pd.isna(labels))
    return np.isnan(labels) if labels.dtype.kind == "f" else np.zeros(labels.shape, bool)


def _class_counts(labels: Labels) -> tuple[Array, Array]:
    if isinstance(labels, Rows):
        return run("classes", Reduction(_count_block, _merge_counts, labels))[0]
    return _count_block(0, labels)


def _count_block(start: int, labels: Array) -> tuple[Array, Array]:
    labels = _one_column(labels, "y")
    _refuse_missing(is_missing(labels), "y", start)
    classes, codes = _unique(labels, "y")
    counts = np.bincount(codes, minlength=len(classes))
    floats = np.array([c for c in classes if isinstance(c, float | np.floating)])
    if not np.isfinite(floats).all():
        raise InputError("The label holds infinity. Drop those rows, or give them a class.")
    if np.any(floats % 1):
        raise InputError(
            "Unknown label type: the label holds continuous values, not classes. To predict "
            f"numbers, use AlignedRegressor, or read files with {option('regression', True)}."
        )
    return _limited(classes), counts


def _merge_counts(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    classes, codes = _unique(np.concatenate([first[0], second[0]]), "y")
    return _limited(classes), np.bincount(codes, np.r_[first[1], second[1]]).astype(np.int64)


def _limited(classes: Array) -> Array:
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The label holds more than {MAX_CLASSES:,} classes, the limit. If these are ids, pass "
            "the labels instead. To predict numbers, use AlignedRegressor, or read files with "
            f"{option('regression', True)}."
        )
    return classes


def _unique(labels: Array, name: str) -> tuple[Array, Array]:
    """The classes in order, and each label's among them. Objects are slow to sort."""
    import pandas as pd

    try:
        if labels.dtype != object:
            return np.unique(labels, return_inverse=True)
        codes, found = pd.factorize(labels)
        classes, places = np.unique(found, return_inverse=True)
        return classes, places[codes]
    except TypeError:
        raise InputError(
            f"Unknown label type: {_SUBJECTS[name].lower()} mixes types, such as text and numbers. "
            "Use one."
        ) from None


def _one_column(labels: Array, name: str) -> Array:
    if labels.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{name} has {labels.shape[1]} columns, but a classifier takes one label a row. If it "
            "is the target, pass it as Xt=."
        )
    return labels.reshape(len(labels))


def _refuse_missing(missing: Array, name: str, start: int) -> None:
    if name != "yt" and missing.any():
        raise InputError(
            f"The label contains NaN or None at source row {start + missing.argmax()}, counting "
            "from 0. A source needs labels, and a row needs all of its outputs or none."
        )


def _class_weights(class_weight: Any, classes: Array, counts: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / (len(classes) * counts)
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    if unknown and any(label not in class_weight for label in known):
        raise InputError(f"class_weight names {unknown}, but the classes are {known[:20]}.")
    given = [class_weight.get(label, 1) for label in known]
    weights = np.array([each if isinstance(each, Real) else np.nan for each in given], float)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("class_weight must hold finite weights of 0 or more, not all of them 0.")
    return weights


@dataclass(frozen=True)
class _Codes:
    classes: Array
    name: str

    def __call__(self, labels: Array, start: int) -> Array:
        labels = _one_column(labels, self.name)
        missing = is_missing(labels)
        _refuse_missing(missing, self.name, start)
        values, inverse = _unique(labels[~missing], self.name)
        known = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [value for value in values.tolist() if value not in known]:
            raise InputError(
                f"{_SUBJECTS[self.name]} holds {unknown[0]!r}, which is not among the source's "
                f"classes {list(known)[:20]}. Mark rows that have no label with None or NaN."
            )
        codes = np.full(len(labels), -1, np.int32)
        codes[~missing] = np.array([known[value] for value in values.tolist()], np.int32)[inverse]
        return codes


@dataclass(frozen=True)
class _Outputs:
    width: int
    name: str

    def __call__(self, labels: Array, start: int) -> Array:
        if int(np.prod(labels.shape[1:])) != self.width:
            raise InputError(f"{self.name} must have {self.width} output(s) a row, as y had.")
        labels = labels.reshape(len(labels), self.width)
        missing = is_missing(labels)
        outputs = np.full(labels.shape, np.nan)
        try:
            outputs[~missing] = labels[~missing]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{_SUBJECTS[self.name]} must hold numbers for a regression: {error}."
            ) from None
        _refuse_missing(missing.sum(axis=1) > 0, self.name, start)
        unusable = np.isinf(outputs).any(axis=1) | (missing.any(axis=1) != missing.all(axis=1))
        if unusable.any():
            raise InputError(
                f"{_SUBJECTS[self.name]} contains infinity, or only some of its outputs, at row "
                f"{start + unusable.argmax()}, counting from 0. Give a row all outputs or none."
            )
        return outputs
