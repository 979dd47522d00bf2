"""Wide sparse rows: the model on all columns, and self-training on the target's own words."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from dkalign import AlignedClassifier, AlignedRegressor, load
from dkalign.selection import Auto
from dkalign.selection.vocabulary import _inverse_root

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]
WORDS = 3000
TILTS = np.exp(0.8 * np.random.default_rng(0).standard_normal((3, WORDS)))


def documents(seed, count, words=slice(None), length=15):
    """Three classes that differ a little in each of the chosen words."""
    random = np.random.default_rng([1, seed])
    y, counts, tilts = random.integers(3, size=count), np.zeros((count, WORDS)), TILTS[:, words]
    counts[:, words] = [random.multinomial(length, tilts[c] / tilts[c].sum()) for c in y]
    return sp.csr_array(normalize(counts)), y


def small(without=()):
    return AlignedClassifier(Auto(landmarks=128, without=without))


@pytest.fixture(scope="module")
def corpus():
    return *documents(0, 2500), *documents(1, 800)


@pytest.fixture(scope="module")
def model(corpus):
    return AlignedClassifier(Auto(landmarks=128)).fit(*corpus[:3])


def test_without_a_shift_it_matches_a_linear_svm(corpus, model):
    X, y, Xt, truth = corpus
    peer = LinearSVC().fit(X, y).score(Xt, truth)
    assert model.verdict_["learners"]["linear"] > 0.5
    assert min(model.score(Xt, truth), model.score(Xt, truth, domain="source")) > peer - 0.015
    assert model.verdict_["source_score"] == pytest.approx(peer, abs=0.06)
    assert model.predict_proba(Xt).max(axis=1).mean() == pytest.approx(peer, abs=0.1)


def test_chunks_saving_and_adapting(corpus, model, tmp_path):
    X, y, Xt, truth = corpus
    chunked = da.from_array(sp.csr_matrix(X), chunks=(700, -1), asarray=False)
    AlignedClassifier(Auto(landmarks=128)).fit(chunked, y, Xt).save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    np.testing.assert_allclose(loaded.predict_proba(Xt), model.predict_proba(Xt), atol=1e-3)
    assert loaded.adapt(documents(2, 300)[0]).score(Xt, truth) > model.score(Xt, truth) - 0.02


@pytest.mark.parametrize("fit_rows", [4096, 300], ids=["from the sample", "from every row"])
def test_words_that_the_source_never_used_are_learnt(fit_rows, monkeypatch):
    monkeypatch.setattr("dkalign.selection.domain.FIT_ROWS", fit_rows)
    source, shared, own = documents(0, 900, slice(1100)), slice(900, 1500), slice(1100, 1500)
    model = small().fit(*source, documents(1, 1500, shared, 25)[0])
    without = small(without=("words", "self-training"))
    without.fit(*source, documents(1, 1500, shared, 25)[0])
    unseen = documents(2, 600, own)
    assert "its own words" in model.verdict_["statement"]
    assert model.score(*unseen) > max(without.score(*unseen) + 0.03, 0.8)


def test_a_target_of_one_class_is_not_split_by_its_words(corpus):
    X, y, Xt, truth = corpus
    rows = Xt[truth == 1]
    peer = np.mean(LinearSVC().fit(X, y).predict(rows) == 1)
    assert np.mean(small().fit(X, y, rows).predict(rows) == 1) > peer - 0.03


def test_the_dual_inverse_leaves_each_row_out(monkeypatch):
    monkeypatch.setattr("dkalign.selection.vocabulary._PANEL", 8)
    random = np.random.default_rng(0)
    rows, y = random.normal(size=(30, 50)) / 5, random.normal(size=30)
    root = _inverse_root((rows @ rows.T).astype(np.float32), np.ones(30))
    inverse = root @ root.T
    found, centred = y - inverse @ y / inverse.diagonal(), rows - rows.mean(axis=0)
    for row in range(3):
        others = np.arange(30) != row
        oracle = Ridge(1, fit_intercept=False).fit(centred[others], y[others])
        assert found[row] == pytest.approx(oracle.predict(centred[[row]])[0], abs=1e-4)


def test_a_regression_uses_all_columns_too(corpus):
    X, _, Xt, _ = corpus
    slopes = np.random.default_rng(2).normal(size=WORDS)
    outputs, truth = (50 + 9 * (rows @ slopes) for rows in (X, Xt))
    peer = Ridge().fit(X, outputs).score(Xt, truth)
    model = AlignedRegressor(Auto(landmarks=128)).fit(X, outputs, Xt)
    assert model.score(Xt, truth) > peer - 0.03


def test_one_document_gets_what_it_gets_in_a_batch(corpus, model):
    rows = sp.vstack([corpus[2][:5], sp.csr_array((1, WORDS))], format="csr")
    alone = np.vstack([model.predict_proba(rows[[at]]) for at in range(6)])
    np.testing.assert_allclose(alone, model.predict_proba(rows), atol=1e-9)


def test_a_source_far_larger_than_its_sample(corpus, model, monkeypatch):
    monkeypatch.setattr("dkalign.core.survey.SAMPLE_ROWS", 500)
    X, y, Xt, truth = corpus
    rows, ids = sp.vstack([X, Xt], format="csr"), np.r_[np.arange(2500) % 2, np.full(800, -1)]
    sampled = small().fit(rows, np.r_[y, -np.ones(800, int)], sample_domain=ids)
    assert sampled.score(Xt, truth) > model.score(Xt, truth) - 0.02


def test_a_rare_class_that_one_word_marks_is_found():
    def marked(seed, count, share):
        rows, y = documents(seed, count)
        is_rare = np.random.default_rng(seed).random(count) < share
        return sp.hstack([rows, 0.3 * is_rare[:, None]], format="csr"), np.where(is_rare, 3, y)

    (X, y), (Xt, truth) = marked(0, 2500, 0.03), marked(1, 400, 0.1)
    assert np.mean(small().fit(X, y, Xt).predict(Xt)[truth == 3] == 3) > 0.8
