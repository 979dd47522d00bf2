"""With nothing set, a saved model gives back no row and no document."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from dkalign import KOT, KWC, AlignedClassifier, AlignedRegressor, InputError, load
from dkalign.plot import report
from dkalign.store.codec import Encoder

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]

WIDTH = 37


def flags(seed, count=300):
    """A row is known again in any units, by which of its columns are high."""
    X = np.random.default_rng(seed).random((count, WIDTH)) < 0.5
    return X * 1.0, X[:, :5].sum(axis=1) > 2


def matrices(state):
    found = []

    class Finder(Encoder):
        def node(self, value, name):
            if sp.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
                found.append(value)
            return super().node(value, name)

        def other(self, value, name):
            return None

    Finder().document(state)
    return found


def rows_in(model, *secrets):
    known, found = {row.tobytes() for row in np.vstack(secrets) > 0.5}, set()
    for each in matrices(model.state_):
        each = np.atleast_2d(each.toarray() if sp.issparse(each) else each)
        for rows in (e for e in (each, each.T) if e.ndim == 2 and e.shape[1] == WIDTH and len(e)):
            middle = rows.mean(axis=1, keepdims=True)
            levels = rows - middle
            is_crisp = np.abs(levels).min(axis=1) > 0.25 * np.ptp(rows, axis=1)
            found |= {row.tobytes() for row in (levels > 0)[is_crisp]}
    return len(found & known)


def saved(model, folder):
    model.save(folder / "m.zarr", overwrite=True)
    return load(folder / "m.zarr")


@pytest.mark.parametrize(
    "model",
    [
        AlignedClassifier(),
        AlignedClassifier(keep_rows=0),
        AlignedRegressor(),
        AlignedClassifier(KOT(5, solver="landmarks")),
        AlignedRegressor(KWC(5, solver="landmarks")),
    ],
    ids=repr,
)
def test_no_row_is_saved_and_all_still_works(model, tmp_path):
    (X, y), (Xt, yt), (later, _) = flags(0), flags(1), flags(2)
    labels = np.where(np.arange(300) < 40, yt, np.nan)
    model.fit(X, y * 1.0, Xt, labels)
    assert rows_in(model, X, Xt) > 500  # The search does find rows where there are some.
    assert not rows_in(pickle.loads(pickle.dumps(model)), X, Xt)
    again = saved(model, tmp_path)
    assert not rows_in(again, X, Xt)
    np.testing.assert_allclose(again.novelty(later), model.novelty(later), atol=1e-5)
    assert again.drift(later) == model.drift(later)
    assert not again.drift(later).flagged and again.drift(later + 0.3).flagged
    assert not rows_in(saved(again.adapt(later), tmp_path), X, Xt, later)
    report(again, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") >= 2


@pytest.mark.parametrize("aligner", ["auto", KOT(5, solver="landmarks")], ids=repr)
def test_nor_is_a_domain_of_one_row_or_a_row_that_repeats(aligner, tmp_path):
    (X, y), Xt = flags(0), flags(1)[0]
    X[:50], y[:50] = X[0], y[0]
    names = [*["many"] * 295, *"abcde"]
    model = AlignedClassifier(aligner).fit(X, y, Xt, target_domain=names)
    assert not rows_in(saved(model, tmp_path), X, Xt)


@pytest.mark.parametrize("aligner", ["auto", KOT(5, solver="landmarks")], ids=repr)
def test_no_document_is_saved(aligner, tmp_path):
    def documents(seed):
        random, y = np.random.default_rng(seed), np.arange(200) % 2
        words = np.c_[random.integers(20, size=(200, 4)) + 20 * y[:, None]]
        words = np.c_[words, random.integers(40, 50_000, (200, 8))]
        cells = np.repeat(np.arange(200), 12), words.ravel()
        return sp.csr_array(normalize(sp.csr_array((np.ones(2400), cells), (200, 50_000)))), y

    (X, y), (Xt, yt), (later, truth) = map(documents, range(3))
    model = saved(AlignedClassifier(aligner).fit(X, y, Xt), tmp_path)
    rare = (sp.vstack([X, Xt])[:, 40:] != 0).astype(float)
    for each in matrices(model.state_):
        if sp.issparse(each) and each.shape[0] > 2:
            assert (rare @ (each[:, 40:] != 0).T).max() <= 1
    assert min(model.score(Xt, yt), model.adapt(later).score(later, truth)) > 0.95


def test_rows_are_saved_by_consent(tmp_path):
    (X, y), Xt = flags(0), flags(1)[0]
    assert rows_in(saved(AlignedClassifier(keep_rows=True).fit(X, y, Xt), tmp_path), X, Xt) > 590
    with pytest.raises(InputError, match="saving it would store them"):
        AlignedClassifier(KOT(5)).fit(X, y, Xt).save(tmp_path / "refused.zarr")
    assert not (tmp_path / "refused.zarr").exists()
    for model in (
        AlignedClassifier(KOT(5, solver="exact")),
        AlignedClassifier(KOT(5), keep_rows=True),
    ):
        assert rows_in(saved(model.fit(X, y, Xt), tmp_path), Xt) > 290


def test_made_up_rows_scatter_as_the_real_ones_did(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 6)) @ random.normal(size=(6, 6))
    X[:, 0] = X[:, 0] > 0
    made_up = saved(AlignedClassifier().fit(X, X[:, 1] > 0), tmp_path).state_.memory.sources[0]
    assert set(made_up.rows[:, 0]) == {0, 1}
    np.testing.assert_allclose(np.cov(made_up.rows.T), np.cov(X.T), atol=0.05 * X.var(axis=0).max())
    assert np.mean((made_up.rows[:, 1] > 0) == made_up.y) > 0.9
