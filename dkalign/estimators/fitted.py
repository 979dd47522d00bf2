"""What a fitted estimator does with new rows, for which it needs no scikit-learn."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from dkalign.blocks.rows import Rows
from dkalign.core.tasks import Classification
from dkalign.data.dask_frames import by_partition, is_reordered, sample_of
from dkalign.data.dataset import Dataset
from dkalign.data.features.featurizers import Featurizer, encoding_of
from dkalign.data.frames import as_rows_or_frame, is_dask
from dkalign.data.new_rows import domain_columns, read_like
from dkalign.errors import noting
from dkalign.estimators import responses
from dkalign.estimators.applying import evaluate, evaluate_lazily
from dkalign.estimators.responses import Plan
from dkalign.estimators.routing import Route
from dkalign.linalg.arrays import Array
from dkalign.pipeline.model import Model


class Fitted:
    state_: Model
    encoding_: Featurizer

    @property
    def _model(self) -> Model:
        return self.state_

    def _read(self, X: Any, name: str, *, source: bool | Array = False, **given: Any) -> Dataset:
        """New rows, raw or as features. `given` is as in `read_like`.

        If it has a `sample_domain` of None, that is the columns that the model remembers.
        """
        schema, steps = self._model.schema, encoding_of(self)
        X = as_rows_or_frame(X)
        if given.get("sample_domain", ...) is None:
            given["sample_domain"] = domain_columns(steps, X, bool(np.all(source)))
        return read_like(schema, X, name, type(self).__name__, steps, source=source, **given)

    def _routed(
        self, X: Any, domain: Any, sample_domain: Any, adapt: bool | Route | None, **given: Any
    ) -> tuple[Route, Dataset]:
        """New rows with their `codes`, and the model that has a map for each of those."""
        if isinstance(X, Dataset) and X.codes is not None:
            return Route(self._model), X
        side = domain if isinstance(domain, str) else None
        if domain is None or side in ("source", "target") or sample_domain is not None:
            given["sample_domain"] = sample_domain
        X = as_rows_or_frame(X)
        data = self._read(X, "input", source=side == "source", **given)
        route = adapt if isinstance(adapt, Route) else Route.of(self._model, data, domain, adapt)
        codes = route.codes(data, domain)
        if not (side == "source" or encoding_of(self).reads_sides_alike or isinstance(codes, Rows)):
            source = route.model.domain_index.is_source[codes]
            if np.any(source) and not (data.is_lazy and np.ndim(source)):
                data = self._read(X, "input", source=source, **given)
        return route, replace(data, codes=codes)

    def _meeting(self, batch: Dataset, adapt: bool | None) -> tuple[Self, Dataset, Route]:
        """For several answers about one batch: a copy that has met its domains, and its codes."""
        route, data = self._routed(batch.X, None, batch.sample_domain, adapt)
        met = copy(self)
        met.state_ = route.model
        return met, replace(batch, X=data.X, names=data.names, codes=data.codes), route

    def _answer(self, plan: Plan, X: Any, domain: Any, sample_domain: Any, adapt: Any) -> Any:
        """What `plan` makes of each row, in the form that suits `X`."""
        if is_dask(X) and (is_reordered(X) or encoding_of(self).columns.encoder):
            rows, names = sample_of(X, sample_domain)
            route = self._routed(rows, domain, names, adapt)[0]
            return by_partition(
                partial(_answer_of_part, self, plan, domain, route), X, sample_domain
            )
        route, data = self._routed(X, domain, sample_domain, adapt)
        response, finish = plan(route.model, data)
        return evaluate(route.model, response, data, finish)


class Predictor(Fitted):
    """Stands in for a saved estimator in `dkalign predict`. A batch's lazy rows stay `Rows`."""

    def predict(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(partial(responses.of_head, "predict"), batch)

    def novelty(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(responses.novelty, batch)

    def transform(self, batch: Dataset) -> Any:
        return self._answer(responses.features, batch, None, None, None)

    def _of_batch(self, plan: Plan, batch: Dataset) -> Array | Rows:
        response, finish = plan(self.state_, batch)
        evaluated = evaluate_lazily if batch.is_lazy else evaluate
        return evaluated(self.state_, response, batch, finish)


class Classifier(Predictor):
    @property
    def classes_(self) -> Array:
        assert isinstance(self.state_.task, Classification)
        return self.state_.task.classes

    def predict_proba(self, batch: Dataset) -> Array | Rows:
        return self._of_batch(partial(responses.of_head, "predict_proba"), batch)


class Regressor(Predictor):
    def predict_interval(self, batch: Dataset, level: float) -> Array | Rows:
        return self._of_batch(responses.intervals(level), batch)


def _answer_of_part(
    estimator: Any, plan: Plan, domain: Any, route: Route, rows: Any, names: Any
) -> Array:
    with noting():  # A worker has nobody to tell.
        return np.asarray(estimator._answer(plan, rows, domain, names, route))
