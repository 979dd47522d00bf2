"""scikit-learn's tools know nothing of domains. Each trap works, or warns."""

import warnings

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dkalign import CORAL, KOT, KWC, AlignedClassifier, AlignmentWarning, load

RANDOM = np.random.default_rng(0)
y = np.arange(150) % 3
X, Xt = RANDOM.normal(size=(2, 150, 4)) + 4 * np.eye(3, 4)[y]
Xt = 2 * Xt + [12, 0, 0, 0]
ROWS, IDS, MASKED = np.r_[X, Xt], np.repeat([1, -1], 150), np.r_[y, np.full(150, -1)]
FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.mark.parametrize("tool", [cross_val_predict, cross_val_score])
def test_tools_that_do_not_route_the_domain_to_predict_get_the_sources_map(tool):
    extra = {"scoring": "accuracy"} if tool is cross_val_score else {}
    model, params = AlignedClassifier(CORAL()), {"sample_domain": IDS}
    found = tool(model, ROWS, MASKED, cv=FOLDS, params=params, **extra)
    right = found[IDS > 0] == y if tool is cross_val_predict else 2 * found  # Half are masked.
    assert np.mean(right) > 0.9


def test_a_pipeline_whose_scaler_skipped_the_target_still_predicts():
    pipeline = make_pipeline(StandardScaler(), AlignedClassifier())
    pipeline.fit(10 * X + 100, y, alignedclassifier__Xt=10 * X[::-1] + 101)
    assert pipeline.score(10 * X + 101, y) > 0.95


def test_rows_on_their_own_path_do_not_warn():
    model = AlignedClassifier(CORAL()).fit(X, y, Xt[:75])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.score(Xt[75:], y[75:]) > 0.9 and model.score(X, y, domain="source") > 0.9


def test_a_pipeline_that_would_learn_the_mask_warns():
    with pytest.warns(AlignmentWarning, match="masked with -1"):
        make_pipeline(CORAL(), LogisticRegression()).fit(ROWS, MASKED, coral__sample_domain=IDS)


@pytest.mark.slow
def test_the_fitted_aligner_is_the_one_that_ran(tmp_path):
    model = AlignedClassifier(KOT(3), keep_rows=True).fit(X, y, Xt).set_params(aligner=KWC(2))
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model"), model.set_params(aligner="auto")):
        assert repr(each.aligner_) == "KOT(n_components=3)"
    assert model.fit(X, y, Xt).set_params(aligner=KOT()).aligner_ is None


def test_a_classifiers_output_frames_survive_saving(tmp_path):
    AlignedClassifier(KOT(2, solver="exact")).set_output(transform="pandas").fit(X, y, Xt).save(
        tmp_path / "model"
    )
    columns = load(tmp_path / "model").transform(Xt).columns.tolist()
    assert columns == ["alignedclassifier0", "alignedclassifier1"]
