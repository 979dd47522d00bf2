"""The numbers behind the plots, from bounded samples and in the same way for every method."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dkalign.alignment.auto.fits import DefaultFit
from dkalign.alignment.core.blends import Composed
from dkalign.alignment.core.drift import comparison_kernel
from dkalign.alignment.core.model import Model
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Classification
from dkalign.blocks.passes import take
from dkalign.errors import InputError
from dkalign.estimators.inputs import checked_rows, read_like
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_indices, generator
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.roots import EPS
from dkalign.linalg.tiles import gram
from dkalign.linalg.twosample import shuffled_splits, split_distances

_ROWS = 800
_OBJECT_ROWS = 200  # A kernel on objects may be slow.
_AXES = 20
_SHUFFLES = 20


class NothingToPlotError(InputError):
    """This model has no such plot. The message says why."""


@dataclass(frozen=True)
class View:
    """Both domains' coordinates along the leading principal axes of the two together."""

    source: Array
    target: Array

    @classmethod
    def of(cls, source: Block, target: Block, kernel: Kernel | None = None) -> View:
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

    @cached_property
    def distances(self) -> tuple[float, float]:
        """The Bures-Wasserstein distance, and that of shuffled domains, over the rows' spread."""
        points = np.vstack([self.source, self.target])
        masks = shuffled_splits(len(points), len(self.target), _SHUFFLES, generator(0, "report"))
        distances = split_distances(points, masks, _AXES)
        spread = np.sqrt(points.var(axis=0).sum()) or 1.0
        return float(distances[0] / spread), float(distances[1:].mean() / spread)


class Evidence:
    """Rows come from the model's kept samples, unless the source `X` and target `Xt` are given."""

    def __init__(self, estimator: Any, X: Any = None, Xt: Any = None) -> None:
        self.summary: dict[str, Any] = estimator.summary()
        self.model: Model = estimator.state_
        if (X is None) != (Xt is None):
            raise InputError("Pass both X and Xt, or neither to use the rows that the model keeps.")
        if X is not None and len(self.model.roster.side(source=True)) > 1:
            raise InputError("This model has several sources, so X cannot stand for its source.")
        self.estimator, self._given = estimator, (X, Xt)

    @cached_property
    def views(self) -> dict[str, View]:
        """Before, the target is scaled like the source, as a model of the source alone sees it."""
        model, (*sources, target) = self.model, (sample.rows for sample in self._samples)
        scaled = [scaler(rows) for scaler, rows in zip(model.source_scalers, sources, strict=True)]
        aligned = [move(rows) for move, rows in zip(model.alignment.sources, scaled, strict=True)]
        kernel = comparison_kernel(model, target) if model.schema.kind == "object" else None
        before = stack(scaled), model.source_scalers[0](target)
        if isinstance(state := model.alignment.statistics, DefaultFit):
            shared = Composed(state.source.view, state.source.fence)
            before = shared(before[0]), shared(before[1])
        return {
            "Before": View.of(*before, kernel),
            "After": View.of(stack(aligned), model.alignment.target(model.target_scaler(target))),
        }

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
        if self.model.memory is None:
            raise NothingToPlotError("The model keeps no source labels to compare with.")
        source = reduce(Sample.joined, self.model.memory.sources)
        return source, replace(self._whole_target, labels=predicted)

    @cached_property
    def _predictions(self) -> Array:
        if not hasattr(self.estimator, "predict"):
            raise NothingToPlotError("An aligner on its own predicts nothing.")
        return np.asarray(self.estimator.predict(self._whole_target.rows))

    @property
    def _whole_target(self) -> Sample:
        memory = self.model.memory
        return memory.target if memory and self._given[1] is None else self._samples[-1]

    @cached_property
    def _samples(self) -> list[Sample]:
        """Rows of equal weight from each source, and then from the target."""
        model, count = self.model, _OBJECT_ROWS if self.model.schema.kind == "object" else _ROWS
        if self._given[0] is not None:
            named = zip(self._given, ("source", "target"), strict=True)
            return [self._drawn(data, name, count) for data, name in named]
        if model.memory is None:
            raise NothingToPlotError(
                "The model keeps no rows to draw. From Python, pass the source and the target as "
                "X= and Xt= to dkalign.plot.report or to the plot."
            )
        share = max(count // len(model.memory.sources), 1)
        sources = [sample.evened(share, model.seed, "report") for sample in model.memory.sources]
        return [*sources, model.memory.target.evened(count, model.seed, "report")]

    def _drawn(self, data: Any, name: str, count: int) -> Sample:
        schema = self.model.schema
        rows = checked_rows(read_like(schema, data, name, self.summary["estimator"]), schema)
        if not len(rows):
            raise InputError(f"The {name} has no rows to draw.")
        positions = draw_indices(len(rows), count, self.model.seed, "report")
        return Sample(take(name, rows, positions), np.ones(len(positions)), positions)
