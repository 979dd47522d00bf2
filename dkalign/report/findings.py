"""The numbers behind the plots, from bounded samples and in the same way for every method."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dkalign.blocks.passes import take
from dkalign.core.domains.index import SOURCE, TARGET
from dkalign.core.geometry.novelty import RARE
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.data.matrices import checked_rows
from dkalign.data.new_rows import read_like
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_indices, generator
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.roots import EPS
from dkalign.linalg.tiles import gram
from dkalign.linalg.twosample import shuffled_splits, split_distances
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale

_ROWS = 800
_OBJECT_ROWS = 200  # A kernel on objects may be slow.
_AXES = 20
_SHUFFLES = 20
INTERVAL_LEVEL = 0.9


class NothingToPlotError(InputError):
    """This model has no such plot. The message says why."""


@dataclass(frozen=True)
class Plane:
    """Both domains' coordinates along the leading principal axes of the two together."""

    source: Array
    target: Array

    @classmethod
    def of(cls, source: Block, target: Block, kernel: Kernel | None = None) -> Plane:
        rows = stack([source, target])
        if kernel is None and not sp.issparse(rows):
            rows = rows - rows.mean(axis=0, dtype=np.float64)
        products = gram(kernel or Kernel("linear", None, {}), rows, rows)
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        count = len(products)
        leading = [max(count - _AXES, 0), count - 1]
        values, vectors = scipy.linalg.eigh(products, subset_by_index=leading)
        kept = max(np.count_nonzero(values > values[-1] * count * EPS), 1)
        points = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :kept]
        return cls(*np.split(points, [source.shape[0]]))

    def facing(self, other: Plane) -> Plane:
        """An axis has no direction, so each is made to run as that of the same rows' `other`."""
        count = min(self.source.shape[1], other.source.shape[1])
        signs = np.ones(self.source.shape[1])
        agreement = np.sum(self.source[:, :count] * other.source[:, :count], axis=0)
        signs[:count] = np.where(agreement < 0, -1, 1)
        return Plane(self.source * signs, self.target * signs)

    @cached_property
    def distances(self) -> tuple[float, float]:
        """The Bures-Wasserstein distance, and that of shuffled domains, over the rows' spread."""
        points = np.vstack([self.source, self.target])
        masks = shuffled_splits(len(points), len(self.target), _SHUFFLES, generator(0, "report"))
        distances = split_distances(points, masks, _AXES)
        spread = np.sqrt(points.var(axis=0).sum()) or 1.0
        return float(distances[0] / spread), float(distances[1:].mean() / spread)


class Findings:
    """Rows come from the model's kept samples, unless the source `X` and target `Xt` are given."""

    def __init__(self, estimator: Any, X: Any = None, Xt: Any = None) -> None:
        self.summary: dict[str, Any] = estimator.summary()
        self.model: Model = estimator.state_
        if (X is None) != (Xt is None):
            raise InputError("Pass both X and Xt, or neither to use the rows that the model keeps.")
        if X is not None and len(self.model.domain_index.side(source=True)) > 1:
            raise InputError("This model has several sources, so X cannot stand for its source.")
        self.estimator, self._given = estimator, (X, Xt)

    @cached_property
    def views(self) -> dict[str, Plane]:
        """Before, every row takes the pooled source's path. After, each takes its domain's."""
        model, frame = self.model, self.model.frame
        before = [model.normalise(each.rows, SOURCE) for each in self.samples]
        if self.summary["method"] == "auto":  # It scales the columns itself.
            before = [frame(rows, SOURCE) for rows in before]
        after = [frame.sample(model.normalise.sample(each)).rows for each in self.samples]
        kernel = model.method.settings.kernel if model.schema.kind == "object" else None  # type: ignore[attr-defined]
        first = Plane.of(before[0], before[1], kernel)
        if kernel is None and all(map(_is_same, before, after)):
            return {"Nothing was moved": first}
        return {"Before": first, "After": Plane.of(*after).facing(first)}

    def novel(self) -> Array:
        """Which of the target's drawn rows are unlike the source's, if the model can tell."""
        target = self.samples[1]
        if hasattr(self.estimator, "novelty") and self._has_samples:
            return self._asked(self.estimator.novelty, target) > RARE
        return np.zeros(len(target), bool)

    def reaches(self) -> dict[Any, Array]:
        """By target: how far a regression's intervals usually reach each way, for each output."""
        with suppress(InputError):  # Not every regressor has them.
            if hasattr(self.estimator, "predict_interval"):
                target = self._whole_target
                ends = self._asked(self.estimator.predict_interval, target, level=INTERVAL_LEVEL)
                halves, name = (ends[:, 1] - ends[:, 0]) / 2, self.model.domain_index.name
                codes = np.unique(target.codes).tolist()
                return {name(c): np.median(halves[target.codes == c], axis=0) for c in codes}
        return {}

    def class_shares(self) -> tuple[Array, Array, Array]:
        """The classes, their shares of the source, and their shares of the target's predictions."""
        task, target = self.model.task, self._whole_target
        assert isinstance(task, Classification)
        codes = {label: code for code, label in enumerate(task.classes.tolist())}
        predicted = [codes[label] for label in self._predictions.tolist()]
        counts = np.bincount(predicted, target.weights, len(codes))
        return task.classes, task.counts / task.counts.sum(), counts / counts.sum()

    def outputs(self) -> tuple[Sample, Sample]:
        """A regression's source with its labels, and its target with the predicted ones."""
        predicted = self._predictions.reshape(len(self._predictions), -1)
        if self.model.memory is None or not self._has_samples:
            raise NothingToPlotError("The model keeps no source labels to compare with.")
        source = Sample.pooled(self.model.memory.sources)
        return source, replace(self._whole_target, labels=predicted)

    @cached_property
    def _predictions(self) -> Array:
        if not hasattr(self.estimator, "predict"):
            raise NothingToPlotError("An aligner on its own predicts nothing.")
        return self._asked(self.estimator.predict, self._whole_target)

    def _asked(self, method: Any, target: Sample, **options: Any) -> Array:
        """The estimator's answers for rows of the targets, each under its own domain's map."""
        names = np.array(self.model.domain_index.names, object)[target.codes]
        pooled, named = (
            np.flatnonzero(target.codes == TARGET),
            np.flatnonzero(target.codes != TARGET),
        )
        answers = [
            method(target.rows[at], domain="target", sample_domain=given, **options)
            for at, given in ((pooled, None), (named, names[named]))
            if len(at)
        ]
        return np.concatenate(answers)[np.argsort(np.r_[pooled, named])]

    @property
    def _has_samples(self) -> bool:
        return bool(self.model.memory and self.model.memory.kept_sources)

    @property
    def _whole_target(self) -> Sample:
        memory = self.model.memory
        return (
            memory.target
            if memory and self._has_samples and self._given[1] is None
            else self.samples[1]
        )

    @cached_property
    def samples(self) -> list[Sample]:
        """The rows that are drawn, of equal weight: the sources', and the targets'."""
        model, count = self.model, _OBJECT_ROWS if self.model.schema.kind == "object" else _ROWS
        if self._given[0] is not None:
            sides = zip(self._given, (SOURCE, TARGET), strict=True)
            return [self._drawn(data, code, count) for data, code in sides]
        if model.memory is None or not self._has_samples:
            raise NothingToPlotError(
                "The model keeps no rows to draw. From Python, pass the source and the target as "
                "X= and Xt= to dkalign.plot.report or to the plot."
            )
        kept = Sample.pooled(model.memory.sources), model.memory.target
        return [sample.evened(count, model.seed, "report") for sample in kept]

    def _drawn(self, data: Any, code: int, count: int) -> Sample:
        schema, name = self.model.schema, "source" if code == SOURCE else "target"
        rows = checked_rows(read_like(schema, data, name, self.summary["estimator"]), schema)
        if not len(rows):
            raise InputError(f"The {name} has no rows to draw.")
        at = draw_indices(len(rows), count, self.model.seed, "report")
        return Sample(
            in_scale(schema, take(name, rows, at)),
            np.ones(len(at)),
            at,
            None,
            np.full(len(at), code),
        )


def _is_same(before: Block, after: Block) -> bool:
    """To within what a plot could show."""
    return bool(
        before.shape == after.shape and abs(after - before).max() <= 1e-3 * abs(before).max()
    )
