"""Each learner's mathematics, against scikit-learn and brute force."""

import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge

from dkalign import AlignedClassifier, load
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.data.labels import classification
from dkalign.learners import trees
from dkalign.learners.coding import Coding
from dkalign.learners.linear import linear
from dkalign.learners.logistic import fit_logistic
from dkalign.learners.ridge import Smoother
from dkalign.learners.training_set import TrainingSet
from dkalign.learners.wide_ridge import learn_wide_ridge
from dkalign.linalg.scores import calibration, probabilities

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(80, 7)) + 3
CODES = np.argmax(Z[:, :3] + RANDOM.normal(size=(80, 3)), axis=1)
Y, WEIGHTS = np.eye(3)[CODES], RANDOM.uniform(0.5, 2, 80)


def dataset_of(rows, codes, weights, C=None):
    counts = np.bincount(codes)
    task = Classification(np.arange(len(counts)), counts, np.ones(len(counts)), C)
    sample = Sample(rows, weights, np.arange(len(codes)), codes)
    return TrainingSet.of_samples(Coding.of(task, sample), [sample], True, 0, RowKeys(True))


def test_ridge_holds_a_row_out_with_all_of_its_copies():
    chosen = np.r_[np.arange(80), 0, 0, 1]
    rows, codes, weights = Z[chosen], CODES[chosen], WEIGHTS[chosen]
    codes[-1] = (codes[-1] + 1) % 3
    learnt = linear(dataset_of(rows, codes, weights, C=1))
    oracle = Ridge(0.5 * np.cov(rows.T, aweights=weights, bias=True).trace())
    outputs = np.eye(3)[codes]
    np.testing.assert_allclose(learnt.model(Z), oracle.fit(rows, outputs, weights).predict(Z))
    for row in range(4):
        others = chosen != row
        oracle.fit(rows[others], outputs[others], weights[others])
        np.testing.assert_allclose(learnt.held_out[row], oracle.predict(Z[[row]])[0], atol=1e-10)


@pytest.mark.parametrize("codes", [CODES, CODES % 2], ids=["three classes", "two"])
def test_wide_ridge_and_its_folds_are_ridge_regression(codes):
    dense = RANDOM.random((80, 1500)) * (RANDOM.random((80, 1500)) < 0.02)
    dataset = dataset_of(sp.csr_array(dense), codes, WEIGHTS, C=1)
    learnt, outputs = learn_wide_ridge(dataset, 300, 1e-12), np.eye(codes.max() + 1)[codes]
    oracle = Ridge(0.5 * dense.var(axis=0).sum())
    expected = oracle.fit(dense, outputs, WEIGHTS).predict(dense)
    np.testing.assert_allclose(learnt.model(sp.csr_array(dense)), expected, atol=1e-8)
    for fold in range(4):
        seen = dataset.folds != fold
        expected = oracle.fit(dense[seen], outputs[seen], WEIGHTS[seen]).predict(dense[~seen])
        np.testing.assert_allclose(learnt.held_out[~seen], expected, atol=1e-8)


def test_the_smoother_leaves_each_row_out():
    rows = (Z - Z.mean(axis=0)).astype(np.float32)
    found, oracle = Smoother.of(rows, rows.T @ rows, 0.2).held_out(Y), Ridge(0.2 * Z.var(0).sum())
    for row in range(4):
        others = np.arange(80) != row
        expected = oracle.fit(Z[others], Y[others]).predict(Z[[row]])[0]
        np.testing.assert_allclose(found[row], expected, atol=1e-5)


def test_logistic_regression_is_scikit_learns():
    oracle = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10, max_iter=1000)
    expected = oracle.fit(Z, CODES, WEIGHTS).predict_proba(Z)
    np.testing.assert_allclose(
        probabilities(Z @ fit_logistic(Z, Y, WEIGHTS, 2)), expected, atol=1e-3
    )


def test_calibration_recovers_the_log_odds():
    odds = RANDOM.normal(size=(20_000, 3)) * 2
    codes = np.argmax(odds + RANDOM.gumbel(size=odds.shape), axis=1)
    factor, offset = calibration((odds - [1, 0, -1]) / 4, np.eye(3)[codes], np.ones(len(codes)))
    np.testing.assert_allclose([factor, *offset], [4, 1, 0, -1], atol=0.12)


def test_trees_give_lightgbms_scores_after_pickling_without_it():
    import lightgbm

    model = pickle.loads(pickle.dumps(trees.trees(dataset_of(Z, CODES % 2, WEIGHTS)).model))
    booster = lightgbm.Booster(model_str=model.texts[0].tobytes().decode())
    np.testing.assert_allclose(probabilities(model(Z))[:, 1], booster.predict(Z))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_trees_train_on_a_bounded_sample_that_chunks_do_not_change(monkeypatch, tmp_path):
    monkeypatch.setattr(trees, "_ROWS", (200, 200))
    sizes, fit = [], trees._Fit._text
    monkeypatch.setattr(
        trees._Fit,
        "_text",
        lambda self, rows, *a, **k: sizes.append(len(rows)) or fit(self, rows, *a, **k),
    )
    rows = RANDOM.normal(size=(900, 2))
    labels, weights = rows[:, 0] > 0, RANDOM.uniform(1, 2, 900)
    whole = AlignedClassifier().fit(rows, labels, rows[:90], sample_weight=weights)
    whole.save(tmp_path / "model")
    lazy = da.from_array(rows, 170), da.from_array(labels, 400), rows[:90]
    chunked = AlignedClassifier().fit(*lazy, sample_weight=da.from_array(weights, 250))
    assert 100 < min(sizes) <= max(sizes) < 260
    expected = load(tmp_path / "model").predict_proba(rows)
    np.testing.assert_allclose(chunked.predict_proba(rows), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["distinct", "copies", "ids", "a rare class"])
def test_held_out_rows_are_spared_only_if_they_stand_for_few(kind):
    random, count = np.random.default_rng(0), 60_000
    rows, y = random.normal(size=(count, 2)), np.arange(count) % 2
    rows = rows[np.arange(count) % 8000] if kind == "copies" else rows
    y[:50] = 2 if kind == "a rare class" else y[:50]
    units = np.arange(count, dtype=np.uint64) // 2 if kind == "ids" else None
    whole, keys = Sample(rows, np.ones(count), np.arange(count), y, units=units), RowKeys(True)
    coding = Coding.of(classification(y, None, None), whole)
    dataset = TrainingSet.of_samples(coding, [whole], True, 0, keys)
    dataset = replace(dataset, sample=keys.merged(whole.stratified(y, 10_000, 0)))
    assert dataset.can_spare_validation == (kind == "distinct")
