"""The sums from which `evaluate`, `crossval` and streams take their scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array

_ROUND_OFF = 1e-12  # Of the labels' size. With less spread than that, they are all the same.

Terms = dict[str, Array]


@dataclass(frozen=True)
class Tally:
    """For each group of rows: their `count`, and the mean and the scatter of each of their terms.

    The first axis is the group's, and the last the model's where several are compared.
    `confusion` counts (model, label, prediction) over all groups. Tallies add up.
    """

    count: Array
    mean: Terms
    scatter: Terms
    confusion: Counter[tuple[int, Any, Any]] = field(default_factory=Counter)

    @classmethod
    def of(cls, terms: Terms, groups: Array | None = None, n_groups: int = 1) -> Tally:
        rows = len(next(iter(terms.values())))
        groups = np.zeros(rows, np.intp) if groups is None else groups
        count, mean, scatter = np.bincount(groups, minlength=n_groups), {}, {}
        members = sp.csr_array((np.ones(rows), (groups, np.arange(rows))), (len(count), rows))
        for name, values in terms.items():
            flat, shape = columns(values).astype(np.float64), (len(count), *values.shape[1:])
            means = members @ flat / np.maximum(count, 1)[:, None]
            mean[name] = means.reshape(shape)
            scatter[name] = (members @ (flat - means[groups]) ** 2).reshape(shape)
        return cls(count, mean, scatter)

    @classmethod
    def of_classes(cls, labels: Array, predicted: Array, *groups: Any, **more: Array) -> Tally:
        """`predicted` has a column for each model. `groups` are as `of` takes them."""
        confusion = Counter(
            (model, *pair)
            for model, column in enumerate(predicted.T.tolist())
            for pair in zip(labels.tolist(), column, strict=True)
        )
        right = predicted.astype(object) == labels.astype(object)[:, None]
        return replace(cls.of({"right": right, **more}, *groups), confusion=confusion)

    @classmethod
    def of_quantities(cls, labels: Array, predicted: Array, *groups: Any, **more: Array) -> Tally:
        """Of shapes (rows, outputs) and (rows, outputs, models)."""
        labels = labels.astype(np.float64)[..., None]
        errors = predicted - labels
        terms = {"label": labels, "squared error": errors**2, "absolute error": np.abs(errors)}
        return cls.of(terms | more, *groups)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Tally:
        mean, scatter = (
            {name: np.array(values, float) for name, values in document[key].items()}
            for key in ("mean", "scatter")
        )
        confusion = Counter({(m, a, b): count for m, a, b, count in document["confusion"]})
        return cls(np.array(document["count"]), mean, scatter, confusion)

    def document(self) -> dict[str, Any]:
        """Plain JSON values."""
        return {
            "count": self.count.tolist(),
            "mean": {name: values.tolist() for name, values in self.mean.items()},
            "scatter": {name: values.tolist() for name, values in self.scatter.items()},
            "confusion": [[*cell, count] for cell, count in self.confusion.items()],
        }

    def __add__(self, other: Tally) -> Tally:
        """Chan's update, of the terms that both have."""
        size = max(len(self.count), len(other.count))

        def padded(values: Array) -> Array:
            return np.concatenate([values, np.zeros((size - len(values), *values.shape[1:]), int)])

        ours, theirs = padded(self.count), padded(other.count)
        share, mean, scatter = theirs / np.maximum(ours + theirs, 1), {}, {}
        for name in filter(other.mean.__contains__, self.mean):
            gap = (padded(other.mean[name]) - padded(self.mean[name])).T
            mean[name] = padded(self.mean[name]) + (gap * share).T
            within = padded(self.scatter[name]) + padded(other.scatter[name])
            scatter[name] = within + (gap**2 * ours * share).T
        return Tally(ours + theirs, mean, scatter, self.confusion + other.confusion)

    def average(self, name: str) -> Array:
        """A term's mean over the rows and any outputs. NaN for a group that has no rows."""
        mean = self.mean[name]
        return np.where(self.count > 0, (mean.mean(axis=1) if mean.ndim > 2 else mean).T, np.nan).T

    def varies(self, name: str) -> Array:
        return self.scatter[name] > (self.count * (_ROUND_OFF * self.mean[name].T) ** 2).T

    @property
    def score(self) -> Array:
        """Accuracy, or R² averaged over the outputs whose labels vary. NaN where undefined."""
        if "right" in self.mean:
            return self.average("right")
        varies, residual = self.varies("label"), (self.mean["squared error"].T * self.count).T
        with np.errstate(divide="ignore", invalid="ignore"):
            explained = np.where(varies, 1 - residual / self.scatter["label"], 0)
            return explained.sum(axis=1) / varies.sum(axis=1)

    def matrix(self, classes: Sequence[Any], model: int = 0) -> sp.csr_array:
        """The confusion matrix, with a row for each true class."""
        code = {name: at for at, name in enumerate(classes)}
        cells = [(n, code[a], code[b]) for (m, a, b), n in self.confusion.items() if m == model]
        counts, *places = np.array(cells, np.int64).reshape(-1, 3).T
        return sp.csr_array((counts, tuple(places)), shape=(len(classes),) * 2)

    def by_class(self, classes: Sequence[Any], model: int = 0) -> list[dict[str, Any]]:
        """Each class's rows, precision, recall and F1, with None for one that is undefined."""
        from sklearn.metrics import precision_recall_fscore_support

        cells = self.matrix(classes, model).tocoo()
        *shares, rows = precision_recall_fscore_support(
            *cells.coords,
            labels=range(len(classes)),
            sample_weight=cells.data,
            zero_division=np.nan,
        )
        return [
            {"class": name, "rows": int(count)}
            | dict(zip(("precision", "recall", "f1"), map(plain, own), strict=True))
            for name, count, *own in zip(classes, rows, *shares, strict=True)
        ]


def columns(values: Array) -> Array:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def plain(value: Any) -> float | None:
    """For JSON, which has no NaN."""
    return None if np.isnan(value) else float(value)
