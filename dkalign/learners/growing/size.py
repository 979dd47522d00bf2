"""One size of model, and the search for its settings on held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dkalign.core.geometry.bandwidth import rbf_kernel
from dkalign.core.samples import Sample
from dkalign.core.summaries import landmarks_of
from dkalign.learners.growing.examples import PLAIN_COLUMNS
from dkalign.learners.growing.falkon import Summed
from dkalign.learners.growing.training import (
    RidgeSettings,
    RidgeTrainer,
    Trained,
    summed_over,
)
from dkalign.learners.ridge import given_penalty
from dkalign.learners.training_set import TrainingSet
from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS

ROWS_PER_LANDMARK = 8
# Times the usual one. Far apart, as a kernel that is much too wide gives no hint of a better one.
_FIRST_GAMMAS = (2, 16)
_FIRST_SHIFT, _LEAST_SHIFT = 0.016, 0.001
_MAX_MOVES = 5
_MOVE_GAIN = 0.01

Move = Callable[[RidgeSettings], RidgeSettings]


@dataclass(frozen=True)
class ModelSize:
    """Some `rows` that stand for all of the dataset's, and `landmarks` that are their means."""

    dataset: TrainingSet
    rows: Sample
    landmarks: Array
    validation: Sample

    @classmethod
    def of(cls, dataset: TrainingSet, pool: Sample, validation: Sample, count: int) -> ModelSize:
        rows = pool.thinned(ROWS_PER_LANDMARK * count, dataset.seed, "growing rows")
        some = rows.thinned(FEWEST_MEMBERS * count, dataset.seed, "growing landmarks")
        classes = some.y.argmax(axis=1) if dataset.coding.has_classes else None
        return cls(dataset, rows, landmarks_of(some.rows, count, dataset.seed, classes), validation)

    def trained(self, settings: RidgeSettings, guide: Trained | None) -> Trained:
        """Starting from what the `guide` predicts."""
        trainer = RidgeTrainer.of(settings, self.landmarks, self.validation)
        shape = len(self.landmarks), self.dataset.coding.width
        start = np.zeros(shape) if guide is None else guide(self.landmarks)
        return trainer.trained(self._summed, self.penalty(trainer.settings), start)

    def first(self) -> Trained:
        """With nothing known of the settings."""
        columns = min(PLAIN_COLUMNS, self.landmarks.shape[1])
        gamma = rbf_kernel(self.landmarks[:, :columns], self.dataset.seed).gamma or 1.0
        tried = (RidgeSettings(each * gamma, columns, _FIRST_SHIFT) for each in _FIRST_GAMMAS)
        best = min((self.trained(each, None) for each in tried), key=lambda each: each.error)
        return self._moved(self.tuned(best), _stiffer)

    def tuned(self, best: Trained) -> Trained:
        """One setting at a time. More rows never call for a stiffer model."""
        best = self._moved(self._moved(best, _narrower, _wider), _looser)
        return self._moved(best, self._more_columns)

    def penalty(self, settings: RidgeSettings, share: float = 1.0) -> float:
        """The user's, or the one that suits the shift if the rows are `share` of those fitted."""
        matching = 2 * settings.shift * self.rows.weights.sum() / len(self.landmarks)
        return given_penalty(self.dataset.coding) or float(matching * share)

    @cached_property
    def _summed(self) -> Summed:
        return summed_over(self.rows, len(self.landmarks))

    def _moved(self, start: Trained, *moves: Move) -> Trained:
        """By the first of the moves that pays, for as long as it does."""
        best = start
        for move in moves:
            for _ in range(_MAX_MOVES):
                if (settings := move(best.settings)) == best.settings:
                    break
                found = self.trained(settings, best)
                if found.error > best.error * (1 - _MOVE_GAIN):
                    break
                best = found
            if best is not start:
                break
        return best

    def _more_columns(self, settings: RidgeSettings) -> RidgeSettings:
        return replace(settings, columns=min(2 * settings.columns, self.landmarks.shape[1]))


def _narrower(settings: RidgeSettings) -> RidgeSettings:
    return replace(settings, gamma=settings.gamma * 2)


def _wider(settings: RidgeSettings) -> RidgeSettings:
    return replace(settings, gamma=settings.gamma / 2)


def _looser(settings: RidgeSettings) -> RidgeSettings:
    return replace(settings, shift=max(settings.shift / 4, _LEAST_SHIFT))


def _stiffer(settings: RidgeSettings) -> RidgeSettings:
    return replace(settings, shift=settings.shift * 4)
