"""What every estimator shares: fitting into one record of state, adapting, saving."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from dkalign.alignment.core.adapting import adapt_model
from dkalign.alignment.core.fitting import Recipe
from dkalign.alignment.core.model import Model, Schema
from dkalign.alignment.core.naming import feature_names
from dkalign.alignment.core.problem import Method
from dkalign.alignment.core.tasks import Task
from dkalign.alignment.core.widening import widened
from dkalign.blocks.engine import locally
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.estimators.annotations import annotations_of, column_or, has_column, without_columns
from dkalign.estimators.applying import Codes, Response, evaluate
from dkalign.estimators.domains import (
    Side,
    SplitDomains,
    computed_once,
    split_domains,
)
from dkalign.estimators.inputs import (
    Data,
    RowFeaturizer,
    checked_rows,
    common_schema,
    is_frame,
    read_like,
)
from dkalign.estimators.labels import classification, read_labels, with_new_classes
from dkalign.estimators.matching.panel import Panel
from dkalign.estimators.misuse import warn_of_masked_labels
from dkalign.estimators.names import read_names, row_codes
from dkalign.estimators.parameters import number, seed_of
from dkalign.estimators.summary import summarise
from dkalign.estimators.tables import batch_of, fitted_model
from dkalign.linalg.arrays import Array

ROW_REQUESTS = {"sample_domain": True, "allow_source": True}
_LOCAL_BATCH_ROWS = 20_000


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


class DomainEstimator(BaseEstimator):
    """All that was learnt is the record `state_`; the other fitted attributes read from it.

    How inputs become its features is in `panel_`, or in `encoding_` after a fit on files.
    """

    # scikit-learn does not route Xt and yt unless they are named here.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sample_domain", "Xt", "yt", "target_domain"], True
    )

    state_: Model
    encoding_: RowFeaturizer
    panel_: Panel
    method_ = Fact()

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
        model, half_life = self._model, number("half_life", half_life)
        self._check_adaptable()
        Xt, yt = self._apart(Xt, yt, "yt")
        Xt, sample_domain = self._with_domains(Xt, sample_domain)
        Xt, yt, sample_domain = computed_once(Xt, yt, sample_domain)
        data = self._read(Xt, "batch")
        if yt is not None and (model.task is None or model.head is None):
            raise InputError(f"{type(self).__name__} cannot use yt. {_WHO_USES_LABELS}")
        # Shipping a small batch to a cluster would take longer than using it.
        with nullcontext() if data.is_lazy or len(data) > _LOCAL_BATCH_ROWS else locally():
            labels = None if yt is None else read_labels(yt, "yt", len(data), "batch")
            names = (
                None
                if sample_domain is None
                else read_names(sample_domain, "sample_domain", len(data))
            )
            if len(data):
                if model.task is not None:
                    model = widened(model, with_new_classes(model.task, labels))
                roster, batch = batch_of(model, Side(data, labels, names=names))
                self.state_ = adapt_model(model, roster, batch, half_life)
        return self

    def drift(self, Xt: Any) -> Any:
        """How far a batch lies from the target that the model knows. The model is not changed."""
        from dkalign.alignment.core.drift import measure_drift

        model, data = self._model, self._read(self._with_domains(Xt, None)[0], "batch")
        with nullcontext() if data.is_lazy else locally():
            return measure_drift(model, checked_rows(data, model.schema))

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the fitted model to a Zarr store, at a path or URL. `dkalign.load` reads it.

        It appears whole or not at all, and replaces an earlier model only with `overwrite`.
        """
        from dkalign.io.models.saving import save

        self._model  # noqa: B018  (refuses an unfitted model)
        save(self, path, overwrite=overwrite)

    def summary(self) -> dict[str, Any]:
        """What was fitted, what ran and what it found, as plain JSON values."""
        return summarise(type(self).__name__, self._model, self._panel.counts)

    @property
    def n_features_in_(self) -> int:
        if self._model.schema.width is None:
            raise AttributeError("A model fitted on objects has no n_features_in_.")
        return self._model.schema.width

    @property
    def feature_names_in_(self) -> Any:
        if self._model.schema.names is None:
            raise AttributeError("Only a model fitted on named columns has feature_names_in_.")
        return np.array(self._model.schema.names, object)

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
    def _panel(self) -> Panel:
        if "encoding_" in vars(self):
            return self.encoding_.panel
        return vars(self).get("panel_") or Panel(self._model.schema.names or ())

    def _check_adaptable(self) -> None:
        """Raise `InputError` if the estimator's own parameters rule `adapt` out."""

    def _read(self, X: Any, name: str = "input", source: bool | Array = False) -> Data:
        """New rows, raw or as features. `source` says which are the source's."""
        if self._is_raw(X := _listed(X)):
            X = self.encoding_.transform(X, source=source)
        return read_like(self._model.schema, X, name, type(self).__name__, self._panel)

    def _is_raw(self, X: Any) -> bool:
        return "encoding_" in vars(self) and (_is_text(X) or is_frame(X))

    def _located(self, X: Any, domain: Any, sample_domain: Any) -> tuple[Data, Codes]:
        """New rows and their domains' codes, which are the target's unless a domain is given."""
        roster, X = self._model.roster, _listed(X)
        if domain is None or (isinstance(domain, str) and domain in ("source", "target")):
            X, sample_domain = self._with_domains(X, sample_domain, source=domain == "source")
        elif not self._panel.names:
            X = without_columns(X, self._panel.by)
        X, sample_domain = computed_once(X, sample_domain)
        if not self._is_raw(X):
            data = self._read(X)
            return data, row_codes(roster, len(data), domain, sample_domain)
        codes = row_codes(roster, 0 if sample_domain is None else len(X), domain, sample_domain)
        return self._read(X, source=not isinstance(codes, Rows) and roster.is_source[codes]), codes

    def _with_domains(self, X: Any, sample_domain: Any, source: bool = False) -> tuple[Any, Any]:
        """The rows and their domains: as given, or from the column that the model remembers."""
        by = self._panel.by[:: -1 if source else 1]
        if sample_domain is None and by and (table := annotations_of(X)) is not None:
            if "encoding_" in vars(self):
                return X, self.encoding_.domain_names(table)
            sample_domain = next((name for name in by if name in table.columns), None)
        # Other text is the name of one domain, for all rows.
        if isinstance(sample_domain, str) and (sample_domain in by or has_column(X, sample_domain)):
            return self._apart(X, sample_domain, "sample_domain")
        return X, sample_domain

    def _apart(self, X: Any, value: Any, argument: str) -> tuple[Any, Any]:
        """The rows, and the column that `value` names. Only names keep it from being a feature."""
        column = column_or(value, X, argument, "X")
        return X if self._panel.names else without_columns(X, [value]), column

    def _fit(
        self, domains: SplitDomains, schema: Schema, recipe: Recipe, task: Task | None
    ) -> Self:
        with feature_names(schema.names):
            self.state_ = fitted_model(domains, schema, recipe, task)
        self.__dict__.pop("encoding_", None)
        self.panel_ = domains.panel.with_donors(self, [data.values for data in domains.data])
        return self


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DomainEstimator):
    """scikit-learn's transformer, whose choice of `set_output` is saved with the model."""

    __metadata_request__transform: ClassVar = ROW_REQUESTS

    def transform(
        self, X: Any, *, domain: Any = None, sample_domain: Any = None, allow_source: bool = False
    ) -> Any:
        """Features of rows from `domain`: "target" (the default), "source" or a source's id.

        `sample_domain` gives each row's domain instead. `allow_source` is accepted for skada.

        Returns
        -------
        An array of shape (n_rows, n_features_out), which is a lazy Dask array if `X` is lazy.
        """
        data, codes = self._located(X, domain, sample_domain)
        return evaluate(self._model, Response.features(self._model, data), data, codes)

    def _fitted_rows(self, X: Any, Xt: Any, sample_domain: Any, *spent: Any) -> Any:
        """The features of the `X` that `fit` was given."""
        domain = "source" if Xt is not None else "target" if sample_domain is None else None
        X = X if self._panel.names else without_columns(X, spent)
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        target_domain: Any = None,
    ) -> Self:
        """Learn the alignment of the source `X` to the target `Xt`.

        Parameters
        ----------
        X, Xt : rows of shape (n_source, n_features) and (n_target, n_features)
            NumPy, SciPy sparse, Dask or Zarr arrays; or data frames or AnnData, which are matched
            by name.
        y, yt : labels of shape (n_source,) and (n_target,), optional
            Used only by `GMCV(clusters="classes")`.
        sample_domain, target_domain : names or numbers, optional
            The domain of each row of `X`, and of `Xt`. Each domain gets a map of its own. Without
            `Xt`, `X` holds all rows, and negative ids mark the targets. With data frames or
            AnnData, these and the labels may be the names of columns.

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
        if yt is not None and not self._uses_classes:
            raise InputError(f"This {type(self).__name__} cannot use yt. {_WHO_USES_LABELS}")
        if not self._uses_classes:
            X, Xt, y = without_columns(X, [y]), without_columns(Xt, [y]), None
        domains = split_domains(
            X,
            y,
            Xt,
            yt,
            self._takes_objects,
            sample_domain=sample_domain,
            target_domain=target_domain,
        )
        domains = domains.labelled()
        schema, labels = common_schema(domains.data), domains.source.labels
        task = None if labels is None else classification(labels, None, None)
        seed = seed_of(getattr(self, "random_state", None))
        return self._fit(
            domains, schema, Recipe(self._method(schema, domains), None, None, 0, seed), task
        )

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        yt: Any = None,
        *,
        sample_domain: Any = None,
        target_domain: Any = None,
    ) -> Any:
        """Fit, and return the aligned source; with `sample_domain`, all rows in their order."""
        self.fit(X, y, Xt, yt, sample_domain=sample_domain, target_domain=target_domain)
        if sample_domain is not None and Xt is None:
            warn_of_masked_labels(y, sample_domain)
        return self._fitted_rows(X, Xt, sample_domain, y)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _method(self, schema: Schema, domains: SplitDomains) -> Method:
        """The checked parameters, as a method for rows of this schema."""
        raise NotImplementedError

    @property
    def _takes_objects(self) -> bool:
        return False

    @property
    def _uses_classes(self) -> bool:
        """Whether the alignment itself needs class labels."""
        return False


_WHO_USES_LABELS = (
    "Pass it to AlignedClassifier or AlignedRegressor, whose final model learns from it."
)


def _listed(X: Any) -> Any:
    return list(X) if isinstance(X, Iterator) else X


def _is_text(X: Any) -> bool:
    X = nw.from_native(X, series_only=True, pass_through=True) if hasattr(X, "type") else X
    one_column = isinstance(X, Sequence) or len(getattr(X, "shape", ())) == 1
    return one_column and isinstance(next(iter(X), None), str)


def _looks_like_rows(y: Any, X: Any, objects: bool) -> bool:
    if y is None:
        return False
    if objects and isinstance(X, Sequence):
        return isinstance(y, Sequence) and len(y) != len(X)
    shape, own = (np.shape(v) if isinstance(v, list) else getattr(v, "shape", ()) for v in (y, X))
    return len(shape) == 2 and (shape[1:] == own[1:] or shape[:1] != own[:1])
