"""What a fitted estimator does with new rows, for which it needs no scikit-learn."""

from __future__ import annotations

from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.rows import Rows
from dkalign.data.dask_frames import by_partition, is_reordered, sample_of
from dkalign.data.dataset import Dataset
from dkalign.data.features.featurizers import Featurizer, encoding_of
from dkalign.data.frames import as_rows_or_frame, is_dask
from dkalign.data.labels import with_new_classes
from dkalign.data.new_rows import domain_columns, read_like
from dkalign.errors import InputError, noting, option
from dkalign.estimators.applying import evaluate
from dkalign.estimators.parameters import number
from dkalign.estimators.responses import Question
from dkalign.estimators.routing import LOCAL_ROWS, Route
from dkalign.linalg.arrays import Array
from dkalign.pipeline.model import Model

WHO_USES_LABELS = (
    "Pass it to AlignedClassifier or AlignedRegressor, whose final model learns from it."
)


class Fitted:
    state_: Model
    encoding_: Featurizer

    def adapt(
        self, Xt: Any, yt: Any = None, *, half_life: float | None = None, sample_domain: Any = None
    ) -> Self:
        """Fold a batch of target rows into the model, without reading the source again.

        Parameters
        ----------
        Xt : rows of the target, in any form that `fit` takes.
        yt : their labels, with None or NaN where there is none.
        half_life : float, optional
            Earlier rows lose half their weight with every so many new ones. None forgets nothing.
        sample_domain : a name or number for each row, or one for all, optional
            Each domain in the batch gets a map of its own, new ones too. No other map changes.
            Like `yt`, it may be a column's name; by default, the one that `fit` was given.

        Returns
        -------
        self
        """
        from dkalign.estimators.tables import batch_of
        from dkalign.pipeline.adapting import adapt_model
        from dkalign.pipeline.widening import widened

        model, half_life = self._model, number("half_life", half_life)
        self._check_adaptable()
        if yt is not None and (model.task is None or model.head is None):
            raise InputError(f"{type(self).__name__} cannot use yt. {WHO_USES_LABELS}")
        data = self._read(Xt, "batch", ids=True, yt=yt, sample_domain=sample_domain)
        # Shipping a small batch to a cluster would take longer than using it.
        with nullcontext() if data.is_lazy or len(data) > LOCAL_ROWS else locally():
            if len(data):
                if model.task is not None:
                    model = widened(model, with_new_classes(model.task, data.labels))
                self.state_ = adapt_model(model, *batch_of(model, data), half_life)
        return self

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the fitted model to a Zarr store, at a path or URL. `dkalign.load` reads it.

        It appears whole or not at all, and replaces an earlier model only with `overwrite`.
        """
        from dkalign.store.saving import save

        self._model  # noqa: B018  (refuses an unfitted model)
        save(self, path, overwrite=overwrite)

    @property
    def n_features_in_(self) -> int:
        if self._model.schema.width is None:
            raise AttributeError("A model fitted on objects has no n_features_in_.")
        return self._model.schema.width

    @property
    def _model(self) -> Model:
        return self.state_

    def _check_adaptable(self) -> None:
        """Raise `InputError` if the estimator's own parameters rule `adapt` out."""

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

    def _answer(
        self, question: Question, X: Any, domain: Any, sample_domain: Any, adapt: Any
    ) -> Any:
        """What `question` makes of each row, in the form that suits `X`."""
        if is_dask(X) and (is_reordered(X) or encoding_of(self).columns.encoder):
            rows, names = sample_of(X, sample_domain)
            route = self._routed(rows, domain, names, adapt)[0]
            return by_partition(
                partial(_answer_of_part, self, question, domain, route), X, sample_domain
            )
        route, data = self._routed(X, domain, sample_domain, adapt)
        response, finish = question(route.model, data)
        return evaluate(route.model, response, data, finish)


class FittedWithHead(Fitted):
    """A classifier or a regressor."""

    def _check_adaptable(self) -> None:
        if self._model.head is None:
            raise InputError(
                "A model with its own estimator cannot adapt: only the built-in linear models are "
                "refreshed. Fit with estimator=None, or fit again on the new rows."
            )
        memory, is_default = self._model.memory, self._model.alignment.facts["method"] == "auto"
        knows_source = memory and (
            is_default or (self._model.task and memory.knows(self._model.task))
        )
        if not knows_source and self._model.alignment.facts.get("kernel") != "precomputed":
            raise InputError(
                "This model was saved with too little of its source to adapt, as when a class has "
                f"under five rows. Fit it again with {option('keep_rows', True)}."
            )


def _answer_of_part(
    estimator: Any, question: Question, domain: Any, route: Route, rows: Any, names: Any
) -> Array:
    with noting():  # A worker has nobody to tell.
        return np.asarray(estimator._answer(question, rows, domain, names, route))
