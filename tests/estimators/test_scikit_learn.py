import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from oracle import shifted_domains
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, AlignedRegressor

pytestmark = pytest.mark.slow

X, y, Xt = shifted_domains()
ROWS, IDS, MASKED = (
    np.vstack([X, Xt]),
    np.r_[np.ones(90, int), np.full(70, -1)],
    np.r_[y, np.full(70, -1)],
)


class SuppliesTarget:
    """Gives the checks a real target, a part of their rows, or they would align nothing."""

    def fit(self, X, y=None):
        rows = np.asarray(X) if type(X).__name__ == "_NotAnArray" else X
        if type(X).__name__ == "DataFrame":
            return super().fit(X, y, X[np.arange(len(X)) % 7 != 6])
        try:
            target = rows[[i for i in range(rows.shape[0]) if i % 7 != 6]]
        except (AttributeError, TypeError, KeyError, NotImplementedError):
            target = X
        return super().fit(X, y, target)


class TransformsAsFitted(SuppliesTarget):
    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


class TargetedKOT(TransformsAsFitted, KOT): ...


class TargetedCORAL(TransformsAsFitted, CORAL): ...


class TargetedGMCV(TransformsAsFitted, GMCV): ...


class TargetedClassifier(SuppliesTarget, AlignedClassifier): ...


class TargetedRegressor(SuppliesTarget, AlignedRegressor): ...


@pytest.mark.filterwarnings(
    "ignore::dkalign.AlignmentWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize(
    "estimator",
    [
        # KOT and KWC differ in their formula only, and the default's two tasks share `fit`.
        *(make() for make in (KWC, CORAL, GMCV, AlignedClassifier)),
        *(make() for make in (TargetedKOT, TargetedCORAL, TargetedGMCV, TargetedRegressor)),
        TargetedClassifier(KOT(solver="landmarks")),
    ],
    ids=repr,
)
@pytest.mark.long
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {
        r["check_name"]: repr(r["exception"])[:300] for r in results if r["status"] == "failed"
    } == {}
    assert sum(r["status"] == "passed" for r in results) > 35


def test_a_pipeline_trains_on_the_aligned_source():
    pipeline = make_pipeline(KOT(4), SVC()).fit(X, y, kot__Xt=Xt)
    expected = AlignedClassifier(KOT(4), estimator=SVC()).fit(X, y, Xt)
    np.testing.assert_allclose(
        pipeline.decision_function(Xt), expected.decision_function(Xt), atol=1e-6
    )


def test_a_pipeline_scales_the_target_too_with_transform_input():
    scaler = StandardScaler().fit(X)
    expected = AlignedClassifier(KOT(4)).fit(scaler.transform(X), y, scaler.transform(Xt))
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("model", AlignedClassifier(KOT(4)))]
        found = Pipeline(steps, transform_input=["Xt"]).fit(X, y, Xt=Xt).predict_proba(Xt)
    np.testing.assert_allclose(found, expected.predict_proba(scaler.transform(Xt)))


def test_grid_search_scores_held_out_source_rows_down_the_source_path():
    search = GridSearchCV(
        AlignedClassifier(KOT()),
        {"aligner__n_components": [1, 6]},
        cv=KFold(3, shuffle=True, random_state=0),
    )
    labels = np.r_[X[:, 1] > 0, np.full(70, -1)]
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(ROWS, labels, sample_domain=IDS)
    assert search.best_params_ == {"aligner__n_components": 6} and search.best_score_ > 0.85


def test_set_output_gives_named_columns_and_keeps_the_index():
    frame = pd.DataFrame(X, index=np.arange(90) + 1000)
    aligner = KWC(2).set_output(transform="pandas")
    for result in (aligner.fit_transform(frame, Xt=Xt), aligner.transform(frame, domain="source")):
        assert result.columns.tolist() == ["kwc0", "kwc1"] and result.index.equals(frame.index)


def test_models_pickle_and_clone():
    model = AlignedClassifier(KWC(4), normalize="zscore").fit(X, y, Xt)
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(Xt), model.predict_proba(Xt)
    )
    assert np.array_equal(clone(model).fit(X, y, Xt).predict(Xt), model.predict(Xt))
    assert not hasattr(model.aligner, "state_")


@pytest.mark.processes
def test_skadas_pipelines_and_scorers():
    script = Path(__file__).with_name("with_skada.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]
