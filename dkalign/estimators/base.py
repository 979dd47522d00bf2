"""What every estimator shares: fitting into one record of state, adapting, saving."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import take
from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.blocks.sources import as_rows
from dkalign.core.naming import feature_names
from dkalign.core.problem import Method, Planned
from dkalign.core.tasks import Task
from dkalign.data.arguments import READING, read_arguments
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.frames import as_rows_or_frame, is_dask, is_frame
from dkalign.data.labels import classification
from dkalign.data.matrices import checked_rows, common_schema
from dkalign.data.windows.featurizer import WindowFeaturizer
from dkalign.data.windows.fitting import as_features
from dkalign.diagnostics.changes import changes_in, moved_words, words_in
from dkalign.errors import InputError, noting, option
from dkalign.estimators import responses
from dkalign.estimators.fitted import WHO_USES_LABELS, Fitted
from dkalign.estimators.misuse import warn_of_masked_labels
from dkalign.estimators.parameters import seed_of
from dkalign.estimators.summary import summarise
from dkalign.estimators.tables import fitted_model
from dkalign.formats.options import DomainOptions, InputOptions, with_keywords
from dkalign.pipeline.drift import Drift, measure_drift, tested_rows
from dkalign.pipeline.fitting import Recipe
from dkalign.pipeline.model import Model, Schema
from dkalign.pipeline.privacy import without_rows

ROW_REQUESTS = {"sample_domain": True, "allow_source": True}
reading_options = with_keywords(DomainOptions, READING)


class Fact:
    """A fitted attribute that reads what the method reported, if it reports that."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: DomainEstimator | None, owner: type) -> Any:
        if estimator is None:
            return self
        facts: dict[str, Any] = dict(estimator._model.alignment.facts)
        if self.name[:-1] not in facts:
            raise AttributeError(
                f"This {owner.__name__} has no {self.name}: its fit did not compute it."
            )
        return facts[self.name[:-1]]


class DomainEstimator(Fitted, BaseEstimator):
    """All that was learnt is the record `state_`; the other fitted attributes read from it.

    How inputs become its features is in `encoding_`.
    """

    # scikit-learn does not route Xt and yt unless they are named here.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sample_domain", "Xt", "yt", "target_domain"], True
    )

    method_ = Fact()

    def drift(self, Xt: Any) -> Drift:
        """How far a batch lies from the target that the model knows, and in which columns.

        The model is not changed. docs/streaming.md describes the result.
        """
        model, data = self._model, self._read(Xt := as_rows_or_frame(Xt), "batch")
        if not len(data):
            raise InputError("The batch has no rows, so it has no drift to measure.")
        with nullcontext() if data.is_lazy else locally():
            rows = take("drift", checked_rows(data, model.schema), tested_rows(model, len(data)))
        words = partial(words_in, Xt, encoding_of(self), InputOptions())
        return replace(measure_drift(model, rows), **changes_in(self, rows, words=words))

    def summary(self) -> dict[str, Any]:
        """What was fitted, what ran and what it found, as plain JSON values."""
        return summarise(type(self).__name__, self._model, encoding_of(self))

    @property
    def feature_names_in_(self) -> Any:
        self._model  # noqa: B018  (refuses an unfitted model)
        if not (names := encoding_of(self).columns.features):
            raise AttributeError("Only a model fitted on named columns has feature_names_in_.")
        return np.array(names, object)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is a saved model too, and holds no sample of rows."""
        state = dict(super().__getstate__())
        return state | {"state_": without_rows(self.state_)} if "state_" in state else state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "state_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        if "state_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.state_

    @property
    def _takes_objects(self) -> bool:
        return False

    def _fit_arguments(self, X: Any, Xt: Any, options: dict[str, Any], **given: Any) -> Self:
        reading = DomainOptions(**options)
        with Scratch(reading.scratch) as space:
            objects = self._takes_objects
            domains = read_arguments(X, Xt, given, reading, space, objects, self._planned)
            with scratch_folder(reading.scratch) if reading.scratch else nullcontext():
                return domains.fit(self)

    def _fit_read(self, domains: Domains) -> None:
        """Windows become features only now, for the labels choose which."""
        if not isinstance(domains.encoding, WindowFeaturizer):
            return self._fit_domains(domains)
        seed = seed_of(getattr(self, "random_state", None))
        with as_features(domains, self._source_task(domains.source), seed) as features:
            return self._fit_domains(features)

    def _source_task(self, source: Dataset) -> Task | None:
        """What the features are to tell, if this learns from labels."""
        return None

    def _fit_domains(self, domains: Domains) -> None:
        raise NotImplementedError

    def _method(self, schema: Schema, domains: Domains) -> Method:
        """The checked parameters, as a method for rows of this schema."""
        raise NotImplementedError

    def _planned(self, domains: Domains) -> tuple[Schema, Method]:
        """What cannot fit in memory is refused before any pass."""
        method = self._method(schema := common_schema(domains.sides), domains)
        if isinstance(method, Planned) and all(each.is_lazy for each in domains.sides):
            method.require_memory([as_rows(each.X) for each in domains.sides])
        return schema, method

    def _fit(
        self, domains: Domains, source: Dataset, schema: Schema, recipe: Recipe, task: Task | None
    ) -> None:
        with feature_names(schema.names):
            self.state_ = fitted_model(domains, source, schema, recipe, task)
        self.encoding_ = domains.encoding
        if words := domains.vocabulary:
            steps: Any = domains.encoding
            self.encoding_ = replace(steps, moved_words=moved_words(self, words))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DomainEstimator):
    """scikit-learn's transformer, whose choice of `set_output` is saved with the model."""

    __metadata_request__transform: ClassVar = ROW_REQUESTS

    def transform(
        self,
        X: Any,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
        allow_source: bool = False,
    ) -> Any:
        """Features of rows, each under its own domain's map. Arguments as in `predict`.

        An aligner that was fitted by itself to one target takes rows without a name as that one's.

        Returns
        -------
        An array of shape (n_rows, n_features_out), which is a lazy Dask array if `X` is lazy.
        """
        return self._answer(responses.features, X, domain, sample_domain, adapt)

    def _fitted_rows(self, X: Any, Xt: Any, sample_domain: Any) -> Any:
        """The features of the `X` that `fit` was given, and has told of."""
        domain = "source" if Xt is not None else "target" if sample_domain is None else None
        with noting():
            return self.transform(X, domain=domain, sample_domain=sample_domain)

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        return twin.set_output(transform=self._output) if "_output" in vars(self) else twin

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` give arrays ("default") or data frames ("pandas", "polars")."""
        super().set_output(transform=transform)
        if transform is not None:
            self._output = transform
        return self

    @property
    def _n_features_out(self) -> int:
        return self._model.alignment.target.width


class Aligner(Transformer):
    """A transformer that maps each domain's rows to common features."""

    @reading_options
    def fit(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        target_domain: Any = None,
        **options: Any,
    ) -> Self:
        """Learn the alignment of the source `X` to the target `Xt`.

        Parameters
        ----------
        X, Xt : rows of shape (n_source, n_features) and (n_target, n_features)
            NumPy, SciPy sparse, Dask or Zarr arrays; documents; or data frames, lists of records
            or AnnData, which are matched by name.
        y, yt : labels of shape (n_source,) and (n_target,), optional
            Used only by `GMCV(clusters="classes")`.
        sample_domain, target_domain : names or numbers, optional
            The domain of each row of `X`, and of `Xt`. Each domain gets a map of its own. Without
            `Xt`, `X` holds all rows, and negative ids mark the targets. With data frames or
            AnnData, these and the labels may be the names of columns.
        {options}

        Returns
        -------
        self
        """
        if Xt is None and sample_domain is None and _looks_like_rows(y, X, self._takes_objects):
            raise InputError(
                f"The second argument of fit is y, the labels, but it looks like the target. Call "
                f"{type(self).__name__}().fit(X, Xt=Xt)."
            )
        if self._uses_classes and y is None:
            raise InputError(
                f"This {type(self).__name__} requires y to be passed, but the target y is None."
            )
        names = {"sample_domain": sample_domain, "target_domain": target_domain}
        return self._fit_arguments(X, Xt, options, y=y, yt=yt, uses_y=self._uses_classes, **names)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        target_domain: Any = None,
        **options: Any,
    ) -> Any:
        """Fit, and return the aligned source; with `sample_domain`, all rows in their order."""
        self.fit(X, y, Xt, yt, sample_domain=sample_domain, target_domain=target_domain, **options)
        if sample_domain is not None and Xt is None:
            warn_of_masked_labels(y, sample_domain)
        return self._fitted_rows(X, Xt, sample_domain)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_domains(self, domains: Domains) -> None:
        name = type(self).__name__
        if domains.yt is not None and not self._uses_classes:
            raise InputError(f"This {name} cannot use yt. {WHO_USES_LABELS}")
        if domains.sample_weight is not None:
            raise InputError(f"A bare {name} takes no weights. Leave out {option('weight')}.")
        if domains.pairs is not None:
            raise InputError(f"Only the default method can use {option('pairs')}.")
        schema, method = self._planned(domains)
        source = domains.source if self._uses_classes else replace(domains.source, labels=None)
        task = None if source.labels is None else classification(source.labels, None, None)
        seed = seed_of(getattr(self, "random_state", None))
        self._fit(domains, source, schema, Recipe(method, None, None, 0, seed), task)

    @property
    def _uses_classes(self) -> bool:
        """Whether the alignment itself needs class labels."""
        return False


def _looks_like_rows(y: Any, X: Any, objects: bool) -> bool:
    if y is None or isinstance(y, str):
        return False
    if objects and isinstance(X, Sequence):
        return isinstance(y, Sequence) and len(y) != len(X)
    if is_dask(y) or is_dask(X):
        return is_frame(y) and is_frame(X) and y.shape[1] == X.shape[1]
    shape, own = (np.shape(v) if isinstance(v, list) else getattr(v, "shape", ()) for v in (y, X))
    return len(shape) in (2, 3) and (shape[1:] == own[1:] or shape[:1] != own[:1])
