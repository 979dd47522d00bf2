"""Saved models as `dkalign predict` and `stream` use them, without importing scikit-learn.

That takes as long as all their other imports. The classes have the names of the estimators that
they stand in for, since files and messages give those.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from dkalign.blocks.rows import Rows
from dkalign.core.tasks import Classification
from dkalign.data.dataset import Dataset
from dkalign.estimators import responses
from dkalign.estimators.applying import evaluate, evaluate_lazily
from dkalign.estimators.fitted import FittedWithHead
from dkalign.estimators.responses import Question
from dkalign.linalg.arrays import Array


class StandIn(FittedWithHead):
    """It answers only for a batch that it has met. Lazy rows' answers stay `Rows`."""

    def __init__(self, **parameters: Any) -> None:
        self.aligner, self._parameters = parameters["aligner"], parameters

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return self._parameters

    def predict(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(partial(responses.of_head, "predict"), batch)

    def novelty(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(responses.novelty, batch)

    def transform(self, batch: Dataset) -> Any:
        return self._answer(responses.features, batch, None, None, None)

    def _of_batch(self, question: Question, batch: Dataset) -> Array | Rows:
        response, finish = question(self.state_, batch)
        evaluated = evaluate_lazily if batch.is_lazy else evaluate
        return evaluated(self.state_, response, batch, finish)


class AlignedClassifier(StandIn):
    @property
    def classes_(self) -> Array:
        assert isinstance(self.state_.task, Classification)
        return self.state_.task.classes

    def predict_proba(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(partial(responses.of_head, "predict_proba"), batch)


class AlignedRegressor(StandIn):
    def predict_interval(self, batch: Dataset, level: float) -> Array | Rows:
        return self._of_batch(responses.intervals(level), batch)


STAND_INS = {each.__name__: each for each in (AlignedClassifier, AlignedRegressor)}
