"""One kernel ridge model: its rows, its settings, and its fit until held-out rows gain no more."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from operator import add

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.sources import as_rows
from dkalign.core.projection import KernelBasis, Projection
from dkalign.core.samples import Sample
from dkalign.learners.growing.cholesky import ShiftedFactor
from dkalign.learners.growing.falkon import Summed, iterates
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.kernels import Kernel

PASS_NAME = "growing model"
_MAX_STEPS = 20
_STEP_GAIN = 0.01
_BLIND_STEPS = 4
_LOCAL_VALUES = 2**24  # So few kernel values are quicker to compute than to schedule.
_LOCAL_ROWS = 2048


@dataclass(frozen=True)
class RidgeSettings:
    """The kernel's `gamma`, how many leading `columns` it sees, and the solver's `shift`."""

    gamma: float
    columns: int
    shift: float


@dataclass(frozen=True)
class Trained:
    """A `model` of the leading columns, with its scores and squared `error` on held-out rows."""

    trainer: RidgeTrainer
    model: Projection
    held_out: Array
    error: float

    @property
    def settings(self) -> RidgeSettings:
        return self.trainer.settings

    def __call__(self, rows: Array) -> Array:
        return self.model(rows[:, : self.settings.columns])

    def continued(self, summed: Summed, penalty: float) -> Trained:
        """On more rows."""
        found = self.trainer.trained(summed, penalty, self._start())
        return min(self, found, key=lambda each: each.error)

    def completed(self, summed: Summed, penalty: float) -> Projection:
        """A few steps on rows among which are the held-out ones, so that none can judge them."""
        *_, last = islice(self.trainer.models(summed, penalty, self._start()), _BLIND_STEPS)
        return last

    def _start(self) -> Array:
        return self.model(self.trainer.basis.anchors) + self.settings.shift * self.model.weights


@dataclass(frozen=True)
class RidgeTrainer:
    """Ridge regression on some landmarks. The labels of `validation` are coded and centred."""

    settings: RidgeSettings
    basis: KernelBasis
    factor: ShiftedFactor
    validation: Sample

    @classmethod
    def of(cls, settings: RidgeSettings, landmarks: Array, validation: Sample) -> RidgeTrainer:
        anchors = np.ascontiguousarray(landmarks[:, : settings.columns])
        basis = KernelBasis(Kernel("rbf", settings.gamma, {}), anchors, "float32")
        factor = ShiftedFactor.of(basis, settings.shift)
        return cls(replace(settings, shift=factor.shift), basis, factor, validation)

    def models(self, summed: Summed, penalty: float, start: Array) -> Iterator[Projection]:
        """Ever closer to the solution, from a guess at the landmarks' scores."""
        narrowed = partial(_narrowed, summed, self.settings.columns)
        for alpha in iterates(narrowed, self.basis, self.factor, penalty, start):
            yield Projection(self.basis, alpha.astype(np.float32), np.zeros(alpha.shape[1]))

    def trained(self, summed: Summed, penalty: float, start: Array) -> Trained:
        """Until a step gains little on the held-out rows, which regularises too."""
        found: list[Trained] = []
        for model in islice(self.models(summed, penalty, start), _MAX_STEPS):
            found.append(self._validation(model))
            if len(found) > 1 and found[-1].error > found[-2].error * (1 - _STEP_GAIN):
                break
        return min(found, key=lambda each: each.error)

    def _validation(self, model: Projection) -> Trained:
        scores = model(self.validation.rows[:, : self.settings.columns])
        error = np.average(
            np.square(scores - self.validation.y).sum(1), weights=self.validation.weights
        )
        return Trained(self, model, scores, float(error))


def summed_over(sample: Sample, n_landmarks: int) -> Summed:
    """Passes over rows that this process holds."""
    if len(sample) * n_landmarks <= _LOCAL_VALUES:
        blocks = [sample[span] for span in spans(len(sample), _LOCAL_ROWS)]
        return lambda function: reduce(add, side_by_side(function, blocks))
    rows = [as_rows(part) for part in (sample.rows, sample.weights, sample.y)]
    return lambda function: run(PASS_NAME, Reduction(partial(_on_parts, function), add, *rows))[0]


def _on_parts(
    function: Callable[[Sample], Array], start: int, rows: Array, weights: Array, y: Array
) -> Array:
    return function(Sample(rows, weights, start + np.arange(len(y)), y))


def _narrowed(summed: Summed, columns: int, function: Callable[[Sample], Array]) -> Array:
    return summed(partial(_on_columns, function, columns))


def _on_columns(function: Callable[[Sample], Array], columns: int, block: Sample) -> Array:
    return function(replace(block, rows=block.rows[:, :columns]))
