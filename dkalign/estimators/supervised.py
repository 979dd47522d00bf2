"""A classifier and a regressor that learn on the aligned source and predict the target."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.metaestimators import available_if

from dkalign.core.metrics import METRICS
from dkalign.core.tasks import Classification, Task
from dkalign.data.labels import (
    Labels,
    classification,
    regression,
    with_new_classes,
)
from dkalign.estimators import responses
from dkalign.estimators.aligned_model import AlignedModel
from dkalign.estimators.base import ROW_REQUESTS
from dkalign.estimators.parameters import choice, number
from dkalign.linalg.arrays import Array

_SHARED_PARAMETERS = """
    aligner : "auto", KOT, KWC, CORAL, GMCV or None
        "auto" averages several learners, and adapts them only as far as the unlabelled target
        gives evidence for it. With an aligner, a linear model is trained on its features. None is
        an RBF model of the source alone.
    estimator : scikit-learn estimator, optional
        With "auto", one more learner, trained on at most 10,000 scaled source rows. With an
        aligner, it replaces the linear model, and the model cannot `adapt`. A model that holds one
        pickles, but cannot `save`.
    normalize : None, "l2", "zscore" or "source"
        Scale each row to unit length, or z-score each domain (sparse rows are only scaled).
        With no aligner, "source" z-scores every domain by the source's means and deviations.
        "auto" needs none of them for a table, whose columns it scales alike in all domains.
    keep_rows : bool or int
        Your consent to rows in a saved model: 5,000 of each domain, or so many. Without it, the
        model saves means of five or more rows, and does all that it otherwise would.
    shift : "instrument" or "population", optional
        For "auto", if you know: the domains differ by artefacts of measuring, which are to be
        removed; or they really differ, and rows are to stay where they are.
    random_state : int, optional
        Used unless the aligner has its own. None is seed 0.
"""
_SHARED_ATTRIBUTES = """
    verdict_ : dict
        With "auto": what it chose and why, and how well it expects to do. See docs/default.md.
    aligner_ : KOT, KWC, CORAL, GMCV or None
        The fitted aligner, which takes raw rows. None for "auto" and None.
    estimator_ : scikit-learn estimator
        The fitted copy of `estimator`, if there is one.
    n_features_in_ : int
        The number of features, of which a categorical column makes one for each value.
    feature_names_in_ : ndarray of str
        Only after a fit on named columns: those that the model reads.
"""


def _offers(response: str) -> Any:
    return available_if(
        lambda self: self.estimator is None or self._is_auto or hasattr(self.estimator, response)
    )


class AlignedClassifier(ClassifierMixin, AlignedModel):
    """Learn classes from a labelled source, and predict them on a target that differs from it.

    Parameters
    ----------{shared}    C : float or "auto"
        The inverse penalty of the linear and RBF models, on features of unit mean norm.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. "balanced" goes by the classes' row counts.
    metric : "accuracy", "balanced_accuracy" or "f1"
        What `predict` is tuned for. F1 is the rarer of two classes', or the mean of more. The
        probabilities stay calibrated, so the predicted class need not be the likeliest.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,){fitted}
    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> model = AlignedClassifier().fit(X, X[:, 0] > 0, Xt)
    >>> model.predict([[2.0, 0, 0], [-2.0, 0, 0]])
    array([ True, False])
    """

    __doc__ = (__doc__ or "").format(shared=_SHARED_PARAMETERS, fitted=_SHARED_ATTRIBUTES)
    __metadata_request__predict_proba: ClassVar = ROW_REQUESTS
    __metadata_request__decision_function: ClassVar = ROW_REQUESTS

    score = AlignedModel.score

    def __init__(
        self,
        aligner: Any = "auto",
        *,
        estimator: Any = None,
        C: float | str = "auto",
        class_weight: Any = None,
        metric: str = "accuracy",
        normalize: str | None = None,
        keep_rows: bool | int = False,
        shift: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.aligner = aligner
        self.estimator = estimator
        self.C = C
        self.class_weight = class_weight
        self.metric = metric
        self.normalize = normalize
        self.keep_rows = keep_rows
        self.shift = shift
        self.random_state = random_state

    @_offers("predict_proba")
    def predict_proba(
        self,
        X: Any,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
        allow_source: bool = False,
    ) -> Any:
        """Probabilities of `classes_`, calibrated on the source. Arguments as `predict`."""
        return self._respond("predict_proba", X, domain, sample_domain, adapt)

    @_offers("decision_function")
    def decision_function(
        self,
        X: Any,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
        allow_source: bool = False,
    ) -> Any:
        """A score for each class; of two classes, the second's. Arguments as `predict`."""
        return self._respond("decision_function", X, domain, sample_domain, adapt)

    @property
    def classes_(self) -> Array:
        assert isinstance(self._model.task, Classification)
        return self._model.task.classes

    def _task(self, labels: Labels, of_target: Labels | None) -> Task:
        C = number("C", self.C)
        metric = choice("metric", self.metric, METRICS)
        tuning = None if metric == "accuracy" else metric
        self._refuse_with_estimator(C=C, class_weight=self.class_weight, metric=tuning)
        if labels.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=7)
        task = with_new_classes(classification(labels, self.class_weight, C), of_target)
        assert isinstance(task, Classification)
        return replace(task, metric=str(metric))


class AlignedRegressor(RegressorMixin, AlignedModel):
    """Learn quantities from a labelled source, and predict them on a target that differs.

    Parameters
    ----------{shared}    alpha : float or "auto"
        The penalty of the linear and RBF models, on features of unit mean norm. With the default
        method, "auto" chooses one for each output.

    Attributes
    ----------{fitted}
    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> model = AlignedRegressor().fit(X, 3 * X[:, 0], Xt)
    >>> model.predict([[1.0, 0, 0]]).round(1)
    array([3.])
    """

    __doc__ = (__doc__ or "").format(shared=_SHARED_PARAMETERS, fitted=_SHARED_ATTRIBUTES)

    score = AlignedModel.score

    def __init__(
        self,
        aligner: Any = "auto",
        *,
        estimator: Any = None,
        alpha: float | str = "auto",
        normalize: str | None = None,
        keep_rows: bool | int = False,
        shift: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.aligner = aligner
        self.estimator = estimator
        self.alpha = alpha
        self.normalize = normalize
        self.keep_rows = keep_rows
        self.shift = shift
        self.random_state = random_state

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        *,
        domain: Any = None,
        sample_domain: Any = None,
        adapt: bool | None = None,
    ) -> Any:
        """Ends between which about the share `level` of the true values lie.

        They come from held-out errors on the source, widened as far as the domain has shifted, and
        corrected by any labels of it. The other arguments are as in `predict`.

        Returns
        -------
        An array of shape (n_rows, 2), or (n_rows, 2, n_outputs): the lower ends, then the upper.
        """
        return self._answer(responses.intervals(level), X, domain, sample_domain, adapt)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _task(self, labels: Labels, of_target: Labels | None) -> Task:
        alpha = number("alpha", self.alpha, zero=True)
        self._refuse_with_estimator(alpha=alpha)
        return regression(labels, alpha)
