"""What a model can say of a row. Each `Question` gives a response, and any last step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from operator import methodcaller

import numpy as np

from dkalign.core.tasks import Classification, Regression
from dkalign.data.dataset import Dataset
from dkalign.errors import InputError
from dkalign.estimators.applying import Finish, Response
from dkalign.linalg.scores import probabilities
from dkalign.pipeline.model import Model

Answer = tuple[Response, Finish | None]
Question = Callable[[Model, Dataset], Answer]


def features(model: Model, data: Dataset) -> Answer:
    return Response.features(model, data), None


def of_head(method: str, model: Model, data: Dataset) -> Answer:
    """For the estimators' "predict", "predict_proba" or "decision_function"."""
    task, head, dtype = model.task, model.head, data.float_dtype
    assert head is not None
    scores = Response(model.scores, head.target.width, dtype)
    if isinstance(task, Regression):
        return scores, Finish(task.predictions, () if task.flat else (task.n_outputs,), np.float64)
    assert isinstance(task, Classification)
    sharpness, classes = float(head.sharpness), task.classes
    if method == "predict":
        return scores, Finish(partial(task.predictions, sharpness=sharpness), (), classes.dtype)
    if method == "predict_proba":
        return scores, Finish(partial(probabilities, sharpness=sharpness), classes.shape, dtype)
    tail = classes.shape if task.n_strata > 2 else ()
    return scores, Finish(partial(task.decisions, sharpness=sharpness), tail, dtype)


def novelty(model: Model, _data: Dataset) -> Answer:
    from dkalign.diagnostics.novelty import novelty_of

    return Response(novelty_of(model), 1, np.float64), Finish(np.ravel, (), np.float64)


def intervals(level: float) -> Question:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"An interval's level must lie between 0 and 1, not {level!r}.")
    return partial(_intervals, float(level))


def _intervals(level: float, model: Model, _data: Dataset) -> Answer:
    from dkalign.diagnostics.intervals import Intervals

    assert isinstance(model.task, Regression)
    tail = (2,) if model.task.flat else (2, model.task.n_outputs)
    finish = Finish(methodcaller("reshape", -1, *tail), tail, np.float64)
    return Response(Intervals.of(model, level), int(np.prod(tail)), np.float64), finish
