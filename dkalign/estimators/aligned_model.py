"""What the classifier and the regressor share: fitting, predicting and scoring."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from dkalign.alignment.auto import Auto, own_estimator
from dkalign.alignment.core.fitting import Recipe
from dkalign.alignment.core.model import Schema
from dkalign.alignment.core.problem import Method
from dkalign.alignment.core.tasks import Classification, Task
from dkalign.alignment.kernel.unadapted import Unadapted
from dkalign.alignment.learners.heads import train_on_all
from dkalign.blocks.engine import locally
from dkalign.errors import InputError
from dkalign.estimators.applying import Finish, evaluate
from dkalign.estimators.base import (
    ROW_REQUESTS,
    Aligner,
    Fact,
    Transformer,
    schema_of,
)
from dkalign.estimators.domains import SplitDomains, read_ids, split_domains
from dkalign.estimators.foreign import ForeignTrainer, foreign_finish
from dkalign.estimators.inputs import checked_rows
from dkalign.estimators.labels import (
    Labels,
    is_missing,
    labels_in_memory,
)
from dkalign.estimators.misuse import warn_of_source_rows
from dkalign.estimators.parameters import choice, is_auto, seed_of, whole_number
from dkalign.linalg.arrays import Array

_MOST_SUGGESTED = 5000


class AlignedModel(Transformer):
    __metadata_request__predict: ClassVar = ROW_REQUESTS
    __metadata_request__score: ClassVar = {**ROW_REQUESTS, "sample_weight": True}

    aligner: Any
    estimator: Any
    normalize: str | None
    keep_rows: int | str
    random_state: Any

    solver_ = Fact()
    verdict_ = Fact()

    def fit(
        self,
        X: Any,
        y: Any,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from the source `X`, labelled by `y`, to predict the target `Xt`.

        Parameters
        ----------
        X : array, sparse matrix, data frame, Dask or Zarr array of shape (n_rows, n_features)
        y : array of shape (n_rows,), or (n_rows, n_outputs) for a regression
        Xt : like `X`, of shape (n_target_rows, n_features)
        yt : array of shape (n_target_rows,), optional
            Labels for some of the target's rows, with None or NaN for the others.
        sample_domain : array of shape (n_rows,), optional
            Instead of `Xt`: `X` holds all rows. A negative id marks the target's, whose entries in
            `y` are ignored, and each other id a source of its own.
        sample_weight : array of shape (n_rows,), optional
            How much each source row counts in learning the labels.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        normalize = choice("normalize", self.normalize, (None, "l2", "zscore"))
        keep_rows = whole_number("keep_rows", self.keep_rows, least=0)
        aligner = self._aligner
        domains = split_domains(
            X, y, Xt, yt, sample_domain, bool(aligner and aligner._takes_objects), sample_weight
        )
        schema = schema_of(domains)
        if normalize and (
            schema.kind == "object" or getattr(aligner, "kernel", "") == "precomputed"
        ):
            raise InputError(
                "normalize needs feature vectors, not objects or a precomputed kernel."
            )
        task = self._task([*domains.labels.values()])
        own_state = getattr(aligner, "random_state", None)
        seed = seed_of(self.random_state if own_state is None else own_state)
        foreign = None if self.estimator is None else ForeignTrainer(self.estimator)
        if (
            getattr(aligner, "kernel", "") == "precomputed"
        ):  # It cannot adapt, and its rows are long.
            keep_rows = 0
        recipe = Recipe(
            self._method(schema, domains), foreign or train_on_all, normalize, keep_rows, seed
        )
        self._fit(domains, schema, recipe, task)
        self.state_ = replace(self.state_, aligner=aligner and clone(aligner))
        self.__dict__.pop("estimator_", None)
        if foreign and self._is_auto:
            self.estimator_ = own_estimator(self.state_.alignment)
        elif foreign:
            self.estimator_ = foreign.fitted
        return self

    def predict(
        self, X: Any, *, domain: Any = None, sample_domain: Any = None, allow_source: bool = False
    ) -> Any:
        """Predictions for rows from `domain`: "target" (the default), "source" or a source's id.

        `sample_domain` gives each row's domain instead. `allow_source` is accepted for skada.
        """
        return self._respond("predict", X, domain, sample_domain)

    def fit_transform(
        self, X: Any, y: Any = None, Xt: Any = None, yt: Any = None, **params: Any
    ) -> Any:
        """`fit`, and return the aligned source; with `sample_domain`, all rows in their order."""
        targets = {name: each for name, each in {"Xt": Xt, "yt": yt}.items() if each is not None}
        self.fit(X, y, **targets, **params)
        if params.get("sample_domain") is not None:
            return self.transform(X, sample_domain=params["sample_domain"])
        return self.transform(X, domain="target" if Xt is None else "source")

    def suggest(self, Xt: Any, n: int = 50) -> Array:
        """The positions of the `n` rows of `Xt` that are most worth labelling, best first.

        Pass their labels to `fit` as `yt`. They are hard rows, so a score on them is too low.
        """
        from dkalign.alignment.trust.suggestion import suggest

        model, data = self._model, self._read(Xt, "target")
        if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= _MOST_SUGGESTED:
            raise InputError(f"n must be a whole number from 1 to {_MOST_SUGGESTED:,}, not {n!r}.")
        if not len(data):
            return np.empty(0, np.intp)
        with nullcontext() if data.is_lazy else locally():
            return suggest(model, checked_rows(data, model.schema), int(n))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        allow_source: bool = False,
    ) -> float:
        """Accuracy or R². With `sample_domain`, target rows whose label is masked are left out."""
        from sklearn.metrics import accuracy_score, r2_score

        predicted = np.asarray(self.predict(X, domain=domain, sample_domain=sample_domain))
        y = labels_in_memory(y, "y")
        if y.shape[:1] != predicted.shape[:1]:
            raise InputError(f"y has shape {y.shape}, but X has {len(predicted):,} rows.")
        kept = np.ones(len(y), bool)
        if sample_domain is not None:
            kept = ~_masked(y, read_ids(sample_domain, len(y)) < 0, self._model.task)
        if not kept.any():
            raise InputError("Every label is masked, so there is nothing to score against.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        y, predicted = (_inferred(labels[kept]) for labels in (y, predicted))
        metric = accuracy_score if isinstance(self._model.task, Classification) else r2_score
        return float(metric(y, predicted, sample_weight=weights))

    @property
    def aligner_(self) -> Aligner | None:
        """The fitted aligner, which takes raw rows. None for "auto" and None."""
        model = self._model
        if model.alignment.facts["method"] in ("auto", "none"):
            return None
        fitted = clone(model.aligner or self._aligner)  # The first models did not record it.
        fitted.state_ = replace(model, head=None, memory=None)
        return fitted  # type: ignore[no-any-return]

    def _task(self, labels: list[Labels]) -> Task:
        raise NotImplementedError

    def _finish(self, response: str, dtype: Any) -> Finish:
        raise NotImplementedError

    @property
    def _is_auto(self) -> bool:
        return is_auto(self.aligner) or isinstance(self.aligner, Auto)

    @property
    def _aligner(self) -> Aligner | None:
        if self._is_auto:
            return None
        if self.aligner is None or isinstance(self.aligner, Aligner):
            return self.aligner
        raise InputError(
            f'aligner must be "auto", None or an instance such as KOT(), not {self.aligner!r}.'
        )

    def _method(self, schema: Schema, domains: SplitDomains) -> Method:
        if (aligner := self._aligner) is not None:
            return aligner._method(schema, domains)
        if self.aligner is None:
            return Unadapted()
        method = self.aligner if isinstance(self.aligner, Auto) else Auto()
        return replace(method, estimator=None if self.estimator is None else clone(self.estimator))

    def _check_adaptable(self) -> None:
        if self._model.head is None:
            raise InputError(
                "A model with its own estimator cannot adapt: only the built-in linear models are "
                "refreshed. Fit with estimator=None, or fit again on the new rows."
            )
        if (
            self._model.memory is None
            and self._model.alignment.facts.get("kernel") != "precomputed"
        ):
            raise InputError(
                "This model was fitted with keep_rows=0, so it has no source rows to refresh its "
                "linear model from and cannot adapt. Fit again with keep_rows above 0."
            )

    def _respond(self, response: str, X: Any, domain: Any, sample_domain: Any) -> Any:
        model, data = self._model, self._read(X, "input", domain, sample_domain)
        if domain is None and sample_domain is None:
            warn_of_source_rows(model, data)
        if model.head is None:
            finish = foreign_finish(
                self.estimator_, response, model.alignment.target.width, data.float_dtype
            )
            return evaluate(model, model.alignment, data, domain, sample_domain, finish)
        finish = self._finish(response, data.float_dtype)
        return evaluate(model, model.head, data, domain, sample_domain, finish)

    def _refuse_with_estimator(self, **given: Any) -> None:
        names = [name for name, value in given.items() if value is not None]
        if names and self.estimator is not None and not self._is_auto:
            raise InputError(
                f"{names[0]} is for the built-in linear model. Set it on your estimator."
            )


def _masked(y: Array, in_target: Array, task: Task | None) -> Array:
    """Target rows without a label: None, NaN, or skada's -1 where that is not a real label."""
    masked = in_target & is_missing(y).reshape(len(y), -1).any(axis=1)
    if isinstance(task, Classification):
        mark = "-1" if y.dtype.kind == "U" else -1  # NumPy spells it out among words.
        marked = in_target & (y.reshape(len(y)) == mark)
        if mark not in task.classes.tolist() or (marked[in_target].all() and not in_target.all()):
            masked |= marked
    return masked


def _inferred(labels: Array) -> Array:
    return np.array(labels.tolist()) if labels.dtype.kind in "OT" else labels
