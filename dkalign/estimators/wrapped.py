"""`dkalign.wrap`: the default's maps, drift and estimate around a model that is already trained."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.core.problem import Method
from dkalign.core.tasks import Classification, Task
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.featurizers import ArrayFeaturizer, Featurizer
from dkalign.data.features.roles import Columns
from dkalign.data.features.unlabelled import gaps_among
from dkalign.data.frames import as_pandas, column, is_dask, is_frame, is_text
from dkalign.data.labels import Labels, read_labels
from dkalign.data.matrices import BlockCheck, as_matrix
from dkalign.data.new_rows import read_like
from dkalign.errors import InputError, noting
from dkalign.estimators.aligned_model import AlignedModel
from dkalign.estimators.own_input import codes_among, own_table
from dkalign.estimators.supervised import AlignedClassifier, AlignedRegressor
from dkalign.formats.column_names import listed
from dkalign.learners.trained import Trained, category_lists
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.pipeline.identity import id_of
from dkalign.pipeline.model import Schema
from dkalign.selection.wrapping import Wrapping

_PROBED_ROWS = 8


def wrap(model: Any, X: Any, y: Any = None) -> WrappedClassifier | WrappedRegressor:
    """Give a fitted scikit-learn model maps, drift, an estimate and streams.

    With no shift its predictions are its own. It is never fitted again, and `save` leaves it out.

    Parameters
    ----------
    model : fitted classifier, regressor or pipeline
        Of arrays, or of data frames with numbers and categories.
    X : array, sparse matrix or data frame
        Rows like those that it was trained on. Held-out ones keep the estimate honest.
    y : their labels, or a column's name, optional
        Without them the model's own answers stand in, and only one that gives probabilities has
        an estimate.

    Returns
    -------
    An `AlignedClassifier` or `AlignedRegressor` that meets its targets later.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.arange(400) % 2
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 400, 3)) + 5 * y[:, None]
    >>> own = LogisticRegression().fit(X, y)
    >>> own.score(Xt + 9, y), wrap(own, X).adapt(Xt + 9).score(Xt + 9, y)
    (0.5, 1.0)
    """
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise InputError(f"model must be a fitted classifier or regressor, not {model!r:.80}.")
    if is_lazy(X) or is_dask(X) or is_text(X):
        raise InputError(
            "X must be an array or a data frame in memory. Some thousand rows will do."
        )
    X, label = as_pandas(X), y if isinstance(y, str) else None
    y = column(X, label, "y") if label else y
    X, is_framed = _own_columns(model, X, label)
    try:
        answers = np.asarray(model.predict(given := X if is_framed else _as_array(X)))
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"The model cannot predict X: {error}") from error
    has_classes = hasattr(model, "classes_")
    if has_classes and answers.ndim != 1:
        raise InputError("The model predicts several labels a row. Wrap a model of each.")

    steps, trained, data = _featurized(model, X, is_framed)
    again = np.asarray(model.predict(trained.own_input(data.X)))
    if (changed := again != answers if has_classes else ~np.isclose(again, answers)).any():
        raise InputError(
            f"The model answers row {changed.nonzero()[0][0]} of X otherwise once that has been "
            "read as a table. It may tell categories apart by case or spacing alone, or know rare "
            "ones without a scikit-learn encoder: make such a column a pandas category."
        )
    labels = read_labels(_stand_ins(model, given, answers) if y is None else y, "y", len(data), "X")
    data = replace(data, labels=labels if has_classes else _shaped(labels, answers))
    if (gaps := gaps_among(labels)).any():
        data = data.select(~gaps)
    method = Wrapping(trained, has_labels=y is not None)
    wrapped = (WrappedClassifier if has_classes else WrappedRegressor)(method)
    steps = replace(steps, columns=replace(steps.columns, label=label))  # type: ignore[type-var]
    return Domains(data, None, steps).fit(wrapped)


class Wrapped(AlignedModel):
    """Its `aligner` is the `Wrapping`."""

    def fit(self, *_arguments: Any, **_keywords: Any) -> Any:
        raise InputError("A wrapped model is not fitted again. Call adapt, or wrap it anew.")

    def summary(self) -> dict[str, Any]:
        found = super().summary()
        found["final_model"] = type(self.aligner.estimator.wrapped).__name__
        return (
            found if self.aligner.has_estimate else found | {"verdict": _unsure(found["verdict"])}
        )

    @property
    def verdict_(self) -> dict[str, Any]:
        return super().verdict_ if self.aligner.has_estimate else _unsure(super().verdict_)

    def check_wrapped(self, probed: Array) -> None:
        """Refuse another model than the one for which the maps were made."""
        try:
            is_same = np.allclose(self.probed(), probed, 1e-3, 1e-3)
        except (ValueError, TypeError, LookupError, AttributeError):
            is_same = False
        if not is_same:
            raise InputError("it wraps another model than the one given. Give that, or wrap anew.")

    def _fit_domains(self, domains: Domains) -> None:
        super()._fit_domains(domains)
        self.state_ = replace(self.state_, id=id_of(self.state_.id, self.probed()))

    def probed(self) -> Array:
        """The model's answers for some made-up rows, by which it is known again."""
        source, schema = self.state_.alignment.statistics.source, self.state_.schema
        rows = generator(0, "probe").random((_PROBED_ROWS, schema.width or 0)).astype(schema.dtype)
        own = source.members["own"].model
        return np.asarray(own(sp.csr_array(rows) if source.clipping.keeps_sparse else rows))

    def _method(self, schema: Schema, domains: Domains) -> Method:
        return self.aligner  # type: ignore[no-any-return]


class WrappedClassifier(Wrapped, AlignedClassifier):
    def _task(self, labels: Labels, of_target: Labels | None) -> Task:
        """All of the model's classes, also those that the rows lack."""
        classes = np.sort(self.aligner.estimator.wrapped.classes_)
        seen = super()._task(labels, of_target)
        assert isinstance(seen, Classification)
        counts = dict(zip(seen.classes.tolist(), seen.counts, strict=True))
        if others := counts.keys() - {*classes.tolist()}:
            raise InputError(
                f"y holds {sorted(others)[:5]}, but the model knows {classes.tolist()[:10]}."
            )
        own = np.array([counts.get(each, 0) for each in classes.tolist()])
        return Classification(classes, own, np.ones(len(classes)), None)


class WrappedRegressor(Wrapped, AlignedRegressor):
    def predict_interval(self, *arguments: Any, **keywords: Any) -> Any:
        if not self.aligner.has_labels:
            raise InputError("Intervals come from the model's errors. Wrap it with the labels y.")
        return super().predict_interval(*arguments, **keywords)


def _own_columns(model: Any, X: Any, label: str | None) -> tuple[Any, bool]:
    """And whether the model takes them as a frame."""
    names = getattr(model, "feature_names_in_", None)
    if not is_frame(X) or not all(isinstance(name, str) for name in X.columns):
        X = as_matrix(X, "X")
        is_named = names is not None and not sp.issparse(X) and len(names) == X.shape[1]
        return (pd.DataFrame(X, columns=names), True) if is_named else (X, False)
    if names is None or {*names}.isdisjoint(X.columns):
        X = X.drop(columns=label or [])
        return X, any(dtype.kind not in "fiub" for dtype in X.dtypes)
    if lacking := [name for name in names if name not in X.columns]:
        raise InputError(f"X lacks {listed(lacking)}, which the model was trained on.")
    return X[list(names)], True


def _as_array(X: Any) -> Any:
    return X.to_numpy(float, na_value=np.nan) if is_frame(X) else X


def _featurized(model: Any, X: Any, is_framed: bool) -> tuple[Featurizer, Trained, Dataset]:
    lists = [*category_lists(model, set())]
    if not is_frame(X):
        data = Dataset(X, name="source")
        rows = BlockCheck("X", data.kind, data.float_dtype.name, None)(X, 0)
        trained = Trained(model, None, {} if sp.issparse(X) else codes_among(rows, lists))
        return ArrayFeaturizer(Columns(), X.shape[1]), trained, replace(data, X=rows)
    steps, table = own_table(model, X, lists, is_framed)
    schema = Schema("dense", "float64", len(steps.feature_names), steps.feature_names)
    with noting():
        data = read_like(schema, X[list(steps.columns.features)], "source", "wrap", steps)
    rows = as_rows(data.X)
    trained = Trained(model, table, codes_among(_as_array(X[[*table.numbers]]), lists))
    return steps, trained, replace(data, X=collect("rows", rows).astype(float), gathered=False)


def _stand_ins(model: Any, X: Any, answers: Array) -> Array:
    """Classes are drawn by the model's probabilities, so that they overlap as much as it thinks."""
    if not hasattr(model, "predict_proba"):
        return answers
    chances = np.cumsum(model.predict_proba(X), axis=1)[:, :-1]
    drawn = generator(0, "labels").random((len(answers), 1))
    return np.asarray(np.asarray(model.classes_)[np.sum(drawn > chances, axis=1)])


def _shaped(labels: Any, answers: Array) -> Array:
    if np.size(labels) != answers.size:
        raise InputError(f"y has shape {labels.shape}, but the model predicts {answers.shape}.")
    return np.reshape(labels, answers.shape)


def _unsure(verdict: dict[str, Any]) -> dict[str, Any]:
    """Without the figures that would only compare the model with itself."""
    kept = {
        k: e for k, e in verdict.items() if not k.startswith(("expected", "source_score", "sure"))
    }
    kept["statement"] = kept["statement"].partition(" Sureness")[0]
    return kept | {"domains": {k: _unsure(e) for k, e in kept.get("domains", {}).items()}}
