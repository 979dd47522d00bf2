"""The linear model on all columns, which adds what landmarks miss in wide sparse rows."""

from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from real_data import load_task
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from dkalign import AlignedClassifier, AlignedRegressor, load
from dkalign.alignment.auto import sparse_ridge

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
WORDS = 4000


def documents(seed, count):
    """Three classes that differ a little in every word."""
    tilts = np.exp(0.8 * np.random.default_rng(0).standard_normal((3, WORDS)))
    random = np.random.default_rng([1, seed])
    y = random.integers(3, size=count)
    counts = np.array([random.multinomial(15, tilts[c] / tilts[c].sum()) for c in y], float)
    return sp.csr_array(normalize(counts)), y


@pytest.fixture(scope="module")
def corpus():
    return *documents(0, 4000), *documents(1, 1000)


@pytest.fixture(scope="module")
def model(corpus):
    return AlignedClassifier().fit(*corpus[:3])


def test_without_a_shift_it_matches_a_linear_svm(corpus, model):
    X, y, Xt, truth = corpus
    peer = LinearSVC().fit(X, y).score(Xt, truth)
    assert model.verdict_["detail"] > 0.5
    assert model.score(Xt, truth) > peer - 0.015
    assert model.score(Xt, truth, domain="source") > peer - 0.015
    assert model.verdict_["source_score"] == pytest.approx(peer, abs=0.06)
    assert model.predict_proba(Xt).max(axis=1).mean() == pytest.approx(peer, abs=0.1)


def test_both_models_are_ridge_regression_and_the_twin_skips_its_rows(corpus):
    X, y, Xt, _ = corpus
    fitted, real = [], sparse_ridge.SparseRidge
    with (
        mock.patch.multiple(sparse_ridge, _TOL=1e-10, _MAX_PASSES=200),
        mock.patch.object(sparse_ridge, "SparseRidge", lambda *m: fitted.extend(m) or real(*m)),
    ):
        AlignedClassifier().fit(X[:1200], y[:1200], Xt[:50])
    dense, outputs = X[:1200].toarray(), np.eye(3)[y[:1200]]
    seen = ~sparse_ridge.is_held_out(X[:1200])
    assert 0.75 < seen.mean() < 0.85
    for found, rows in zip(fitted, (slice(None), seen), strict=True):
        oracle = Ridge(dense.var(axis=0).sum()).fit(dense[rows], outputs[rows])
        np.testing.assert_allclose(found(Xt), oracle.predict(Xt), atol=1e-7)


def test_chunks_do_not_matter(corpus, model):
    X, y, Xt, _ = corpus
    chunked = da.from_array(sp.csr_matrix(X), chunks=(700, -1), asarray=False)
    other = AlignedClassifier().fit(chunked, y, Xt)
    np.testing.assert_allclose(other.predict_proba(Xt), model.predict_proba(Xt), atol=1e-3)


def test_it_survives_saving_and_adapting(corpus, model, tmp_path):
    _, _, Xt, truth = corpus
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.predict_proba(Xt), model.predict_proba(Xt))
    loaded.adapt(documents(2, 300)[0])
    assert loaded.score(Xt, truth) > model.score(Xt, truth) - 0.02


def test_target_labels_that_contradict_it_take_it_out(corpus):
    X, y, Xt, truth = corpus
    assert AlignedClassifier().fit(X, y, Xt, (truth + 1) % 3).verdict_["detail"] < 0.1


def test_a_regression_gets_it_too(corpus):
    X, _, Xt, _ = corpus
    slopes = np.random.default_rng(2).normal(size=WORDS)
    outputs, truth = (50 + 9 * (rows @ slopes) for rows in (X, Xt))
    peer = Ridge().fit(X, outputs).score(Xt, truth)
    assert AlignedRegressor().fit(X, outputs, Xt).score(Xt, truth) > peer - 0.03


def test_real_text_without_a_shift(real_data):
    task = load_task("newsgroups", "comp12-sci12")
    order = np.random.default_rng(0).permutation(len(task.y))
    X, y = task.X[order], task.y[order]
    model = AlignedClassifier().fit(X[:2500], y[:2500], X[2500:])
    peer = LinearSVC().fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > peer.score(X[2500:], y[2500:]) - 0.01
