"""What the classifier and the regressor share: fitting, predicting and scoring."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import collect
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows, constant
from dkalign.core.problem import Method
from dkalign.core.tasks import Classification, Task
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.features.unlabelled import gaps_among
from dkalign.data.labels import is_missing
from dkalign.data.matrices import checked_rows
from dkalign.data.windows.featurizer import WindowFeaturizer
from dkalign.errors import InputError, option, warn
from dkalign.estimators import responses
from dkalign.estimators.applying import Response, evaluate
from dkalign.estimators.base import ROW_REQUESTS, Aligner, Fact, Transformer, reading_options
from dkalign.estimators.fitted import FittedWithHead
from dkalign.estimators.foreign import ForeignTrainer, foreign_finish
from dkalign.estimators.parameters import choice, is_auto, seed_of, whole_number
from dkalign.learners.heads import train_on_all
from dkalign.linalg.arrays import Array
from dkalign.maps.kernel.unadapted import Unadapted
from dkalign.pipeline.fitting import Recipe
from dkalign.pipeline.model import Model, Schema
from dkalign.selection import Auto, own_estimator
from dkalign.selection.verdict import verdict_of

_MOST_SUGGESTED = 5000


class AlignedModel(FittedWithHead, Transformer):
    __metadata_request__predict: ClassVar = ROW_REQUESTS
    __metadata_request__score: ClassVar = {**ROW_REQUESTS, "sample_weight": True}

    aligner: Any
    estimator: Any
    normalize: str | None
    keep_rows: bool | int
    shift: str | None
    random_state: Any

    solver_ = Fact()

    @reading_options
    def fit(
        self,
        X: Any,
        y: Any,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        target_domain: Any = None,
        sample_weight: Any = None,
        pairs: Any = None,
        **options: Any,
    ) -> Self:
        """Learn from the source `X`, labelled by `y`, to predict the target `Xt`.

        Parameters
        ----------
        X : array, sparse matrix, data frame, records, documents, AnnData, Dask or Zarr array
            Of shape (n_rows, n_features). A table may hold words, text and gaps, and is read as
            the command line reads a file. Named features are matched by name, and those that both
            sides have are used. An array of shape (n_rows, n_channels, n_times) holds windows of a
            recording. `y`, `yt`, the domains, the weights and the pairs may be the names of
            columns of a table or of `obs`; the model remembers the columns of domains.
        y : array of shape (n_rows,), or (n_rows, n_outputs) for a regression
            Rows with None or NaN are left out.
        Xt : like `X`, of shape (n_target_rows, n_features), optional
            Without a target, this is a model of the sources, which meets its targets later.
        yt : array of shape (n_target_rows,), optional
            Labels for some of the target's rows, with None or NaN for the others.
        sample_domain, target_domain : names or numbers, optional
            The person, batch or instrument of each row of `X`, and of `Xt`. Each gets a map of its
            own. Without `Xt`, `X` holds all rows: negative ids mark the targets, whose entries in
            `y` are ignored.
        sample_weight : array of shape (n_rows,), optional
            How much each source row counts in learning the labels.
        pairs : integers of shape (n_pairs, 2), optional
            Samples that were measured in both domains: each one's row in `X`, and in `Xt`. They
            need no labels.
        {options}
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        given = {"y": y, "yt": yt, "sample_weight": sample_weight, "pairs": pairs}
        names = {"sample_domain": sample_domain, "target_domain": target_domain}
        return self._fit_arguments(X, Xt, options, **given, **names)

    def _fit_domains(self, domains: Domains) -> None:
        if (source := domains.source).labels is None:
            raise InputError(f"The source has no labels. Name them with {option('label')}.")
        normalize = choice("normalize", self.normalize, (None, "l2", "zscore", "source"))
        if normalize == "source" and self.aligner is not None:
            raise InputError('normalize="source" is for aligner=None, which adapts nothing.')
        keep_rows = self.keep_rows
        if not isinstance(keep_rows, bool):
            keep_rows = whole_number("keep_rows", keep_rows, least=0) or 0
        aligner, (schema, method) = self._aligner, self._planned(domains)
        if normalize and (
            schema.kind == "object" or getattr(aligner, "kernel", "") == "precomputed"
        ):
            raise InputError(
                "normalize needs feature vectors, not objects or a precomputed kernel."
            )
        if domains.pairs is not None and (gaps := gaps_among(source.labels)).any():
            source = source.select(~gaps)
        task = self._task(source.labels, domains.yt)
        own_state = getattr(aligner, "random_state", None)
        seed = seed_of(self.random_state if own_state is None else own_state)
        foreign = None if self.estimator is None else ForeignTrainer(self.estimator)
        recipe = Recipe(method, foreign or train_on_all, normalize, keep_rows, seed)
        self._fit(domains, source, schema, recipe, task)
        self.state_ = replace(self.state_, aligner=aligner and clone(aligner))
        self.__dict__.pop("estimator_", None)
        if foreign and self._is_auto:
            self.estimator_ = own_estimator(self.state_.alignment)
        elif foreign:
            self.estimator_ = foreign.fitted

    def predict(
        self,
        X: Any,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
        allow_source: bool = False,
    ) -> Any:
        """Predictions for rows, each under its own domain's map. The model is not changed.

        Parameters
        ----------
        X : rows, in any form that `fit` takes.
        domain : "target", "source" or a fitted domain's name, optional
            Whose rows they all are. By default that is found out, once for the call: rows that are
            plainly a fitted domain's get its map, and those plainly unlike all get a new one.
        sample_domain : a name or number for each row, or a column's name, optional
            Each row's domain. A name that is new gets a map from its rows in this call.
        adapt : bool, optional
            False fits no map, so no row's answer depends on the others: rows without a known name
            are the target's. True takes rows without a name as a new domain.
        allow_source : accepted for skada.
        """
        return self._respond("predict", X, domain, sample_domain, adapt)

    def fit_transform(
        self, X: Any, y: Any = None, Xt: Any = None, yt: Any = None, **params: Any
    ) -> Any:
        """`fit`, and return the aligned source; with `sample_domain`, all rows in their order."""
        targets = {name: each for name, each in {"Xt": Xt, "yt": yt}.items() if each is not None}
        self.fit(X, y, **targets, **params)
        return self._fitted_rows(X, Xt, params.get("sample_domain"))

    def suggest(self, Xt: Any, n: int = 50, *, sample_domain: Any = None) -> Array:
        """The positions of the `n` rows of `Xt` that are most worth labelling, best first.

        Pass their labels to `fit` as `yt`. They are hard rows, so a score on them is too low. Rows
        whose labels the model has are never among them, so there may be fewer than `n`.
        """
        from dkalign.diagnostics.suggestion import suggest

        route, data = self._routed(Xt, None, sample_domain, None)
        model, codes = route.model, data.codes
        if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= _MOST_SUGGESTED:
            raise InputError(f"n must be a whole number from 1 to {_MOST_SUGGESTED:,}, not {n!r}.")
        if not len(data):
            return np.empty(0, np.intp)
        with nullcontext() if data.is_lazy else locally():
            each = constant(len(data), codes) if isinstance(codes, int) else as_rows(codes)
            found = suggest(model, checked_rows(data, model.schema), each, int(n))
        if len(found) < min(int(n), len(data)):
            warn(f"Only {len(found):,} rows are left to suggest: the model has the others' labels.")
        return found

    def novelty(
        self, X: Any, *, domain: Any = None, sample_domain: Any = None, adapt: bool | None = None
    ) -> Any:
        """How unlike every source class each row is after alignment, from 0 to 1.

        Rows like the source's rarely pass 0.95. Arguments as `predict`.
        """
        return self._answer(responses.novelty, X, domain, sample_domain, adapt)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
        allow_source: bool = False,
    ) -> float:
        """Accuracy or R², of the rows that have a label. skada's -1 in a target is none."""
        from sklearn.metrics import accuracy_score, r2_score

        route, data = self._routed(
            X, domain, sample_domain, adapt, y=y, sample_weight=sample_weight
        )
        response, finish = self._plan("predict", route.model, data)
        predicted = evaluate(route.model, response, replace(data, gathered=True), finish)
        y, weights = (
            collect("labels", e) if isinstance(e, Rows) else e for e in (data.labels, data.weights)
        )
        kept = ~gaps_among(y)
        if names := data.domains:
            domain_index = route.model.domain_index
            in_target = np.array(
                [domain_index.find(name, False) is not None for name in names.distinct]
            )
            kept &= ~_masked(y, (in_target | names.negative)[names.in_memory], self._model.task)
        if not kept.any():
            raise InputError("Every label is masked, so there is nothing to score against.")
        weights = None if weights is None else weights[kept]
        y, predicted = (_inferred(labels[kept]) for labels in (y, predicted))
        metric = accuracy_score if isinstance(self._model.task, Classification) else r2_score
        return float(metric(y, predicted, sample_weight=weights))

    @property
    def verdict_(self) -> dict[str, Any]:
        if self._model.alignment.facts["method"] != "auto":
            raise AttributeError(
                f"This {type(self).__name__} has no verdict_: only the default gives one."
            )
        return verdict_of(self._model.alignment.statistics, self._model.domain_index)

    @property
    def aligner_(self) -> Aligner | None:
        """The fitted aligner, which takes raw rows. None for "auto" and None."""
        model = self._model
        if model.alignment.facts["method"] in ("auto", "none"):
            return None
        fitted = clone(model.aligner or self._aligner)  # The first models did not record it.
        fitted.state_ = replace(model, head=None, memory=None)
        fitted.encoding_ = encoding_of(self)
        return fitted  # type: ignore[no-any-return]

    def _task(self, labels: Any, of_target: Any) -> Task:
        raise NotImplementedError

    def _source_task(self, source: Dataset) -> Task | None:
        if source.labels is None:
            return None
        if (gaps := gaps_among(source.labels)).any() and not gaps.all():
            source = source.select(~gaps)
        return self._task(source.labels, None)

    @property
    def _takes_objects(self) -> bool:
        return bool(self._aligner and self._aligner._takes_objects)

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

    def _method(self, schema: Schema, domains: Domains) -> Method:
        shift = choice("shift", self.shift, (None, "instrument", "population"))
        for name, given in {"shift": shift, "pairs": domains.pairs}.items():
            if given is not None and not self._is_auto:
                raise InputError(
                    f"Only the default method can use {option(name)}. Leave one of them out."
                )
        if (aligner := self._aligner) is not None:
            return aligner._method(schema, domains)
        if self.aligner is None:
            return Unadapted()
        method = self.aligner if isinstance(self.aligner, Auto) else Auto()
        estimator = None if self.estimator is None else clone(self.estimator)
        steps = domains.encoding
        windows = steps.layout if isinstance(steps, WindowFeaturizer) else None
        return replace(method, estimator=estimator, shift=shift, windows=windows)

    def _respond(self, response: str, X: Any, domain: Any, sample_domain: Any, adapt: Any) -> Any:
        return self._answer(partial(self._plan, response), X, domain, sample_domain, adapt)

    def _plan(self, response: str, model: Model, data: Dataset) -> responses.Answer:
        if model.head is not None:
            return responses.of_head(response, model, data)
        features = Response.features(model, data)
        width, dtype = features.width, data.float_dtype
        return features, foreign_finish(self.estimator_, response, width, dtype, model.task)

    def _refuse_with_estimator(self, **given: Any) -> None:
        names = [name for name, value in given.items() if value is not None]
        if names and self.estimator is not None and not self._is_auto:
            raise InputError(
                f"{names[0]} is for the built-in linear model. Set it on your estimator."
            )


def _masked(y: Array, in_target: Array, task: Task | None) -> Array:
    """Target rows with skada's -1, where that is not a real label."""
    if isinstance(task, Classification):
        mark = "-1" if y.dtype.kind == "U" else -1  # NumPy spells it out among words.
        marked = in_target & (np.where(is_missing(y), np.array(None), y).reshape(len(y)) == mark)
        if mark not in task.classes.tolist() or (marked[in_target].all() and not in_target.all()):
            return np.asarray(marked)
    return np.zeros(len(y), bool)


def _inferred(labels: Array) -> Array:
    return np.array(labels.tolist()) if labels.dtype.kind in "OT" else labels
