import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from oracle import VARIANTS, shifted_domains
from sklearn.svm import SVC

from dkalign import (
    KOT,
    KWC,
    AlignedClassifier,
    AlignedRegressor,
    AlignmentWarning,
    InputError,
    load,
)

pytestmark = pytest.mark.slow

X, y, Xt = shifted_domains(200, 300)
LANDMARKS = np.vstack([X[:40], Xt[:40]])
quietly = pytest.mark.filterwarnings("ignore:The exact model has moved")


@given(st.sampled_from(VARIANTS), st.lists(st.integers(20, 300), min_size=1, max_size=5))
def test_any_split_into_batches_gives_the_one_fit(variant, cuts):
    aligner = {"kot": KOT, "kwc": KWC}[variant[0]](6, covariance=variant[1], landmarks=LANDMARKS)
    whole = AlignedClassifier(aligner).fit(X, y, Xt)
    first, *batches = np.split(Xt, sorted(cuts))
    model = AlignedClassifier(aligner).fit(X, y, first)
    for batch in batches:
        model.adapt(batch)
    for domain in ("source", "target"):
        expected = whole.aligner_.transform(X, domain=domain)
        np.testing.assert_allclose(model.aligner_.transform(X, domain=domain), expected, atol=1e-6)
    np.testing.assert_allclose(model.decision_function(Xt), whole.decision_function(Xt), atol=1e-6)


def test_an_aligner_alone_adapts_from_its_moments():
    whole = KOT(3, kernel="linear").fit(X, Xt=Xt)
    adapted = KOT(3, kernel="linear").fit(X, Xt=Xt[:50]).adapt(da.from_array(Xt[50:], 60))
    np.testing.assert_allclose(
        adapted.transform(X, domain="source"), whole.transform(X, domain="source"), atol=1e-8
    )


def test_a_half_life_halves_the_weight_of_earlier_rows():
    old, new = Xt[:100], Xt[100:200] + 0.5
    adapted = KOT(4, landmarks=LANDMARKS).fit(X, Xt=old).adapt(new, half_life=100)
    doubled = KOT(4, landmarks=LANDMARKS).fit(X, Xt=np.vstack([old, new, new]))
    np.testing.assert_allclose(adapted.transform(X), doubled.transform(X), atol=1e-6)


@pytest.mark.parametrize("aligner", [KOT(5), KWC(5)], ids=repr)
def test_an_exact_model_moves_to_landmarks_after_loading(aligner, tmp_path):
    AlignedRegressor(aligner, keep_rows=True).fit(X, X[:, 0], Xt[:100]).save(
        tmp_path / "model.zarr"
    )
    model = load(tmp_path / "model.zarr")
    assert model.solver_ == "exact"
    with pytest.warns(AlignmentWarning, match="moved to landmarks"):
        model.adapt(Xt[100:])
    assert model.solver_ == "landmarks"
    np.testing.assert_allclose(
        model.predict(Xt), AlignedRegressor(aligner).fit(X, X[:, 0], Xt).predict(Xt), atol=0.02
    )


@quietly
def test_a_wide_sparse_linear_model_adapts():
    spread = sp.csr_array((np.ones(5), (np.arange(5), np.arange(5) * 999)), shape=(5, 5000))
    source, target = sp.csr_array(X) @ spread, sp.csr_array(Xt) @ spread
    model = AlignedClassifier(KOT(3, kernel="linear"))
    expected = model.fit(source, y, target).decision_function(target)
    adapted = model.fit(source, y, target[:100]).adapt(target[100:])
    np.testing.assert_allclose(adapted.decision_function(target), expected, atol=1e-2)


def test_state_is_bounded_however_long_the_stream():
    model = AlignedClassifier(KOT(4, n_landmarks=32), keep_rows=100, normalize="zscore").fit(
        X, y, Xt
    )
    random, sizes = np.random.default_rng(0), []
    for _ in range(30):
        batch = random.choice(Xt, 150)
        sizes.append(len(pickle.dumps(model.adapt(batch, np.digitize(batch[:, 0], [0, 0.7])))))
    assert max(sizes) < 1.5 * sizes[1]
    assert model.summary()["kept_rows"] == {"source": 100, "target": 100}
    assert model.state_.memory.target.weights.sum() == pytest.approx(300 + 30 * 150)


def test_the_kept_source_sample_holds_every_class_at_its_weight():
    labels = np.r_[np.zeros(15_000), np.ones(4997), 2, 2, 2].astype(int)
    source = np.random.default_rng(0).standard_normal((20_000, 3))
    model = AlignedClassifier(KOT(kernel="linear"), keep_rows=200).fit(source, labels, source[:50])
    (kept,) = model.state_.memory.sources
    assert len(kept) == 200 and np.array_equal(source[kept.positions], kept.rows)
    np.testing.assert_allclose(np.bincount(kept.labels, kept.weights), [15_000, 4997, 3])


def test_landmarks_are_renewed_when_coverage_falls_unless_they_were_given():
    far = Xt + np.array([0, 0, 0, 4, 0])
    drawn = AlignedClassifier(KOT(4, n_landmarks=64)).fit(X, y, Xt)
    assert drawn.adapt(Xt[::-1]).summary()["landmark_renewals"] == 0
    assert drawn.adapt(far, half_life=50).summary()["landmark_renewals"] == 1
    assert drawn.aligner_.coverage_["target"] > 0.8
    given = AlignedClassifier(KOT(4, landmarks=LANDMARKS)).fit(X, y, Xt).adapt(far, half_life=50)
    assert given.summary()["landmark_renewals"] == 0 and given.aligner_.coverage_["target"] < 0.5


def test_z_scores_follow_the_target():
    model = AlignedClassifier(KOT(4, landmarks=LANDMARKS), normalize="zscore")
    moved = 3 * Xt + 10
    expected = model.fit(X, y, moved).decision_function(moved)
    adapted = model.fit(X, y, Xt).adapt(moved, half_life=5)
    np.testing.assert_allclose(adapted.decision_function(moved), expected, atol=1e-4)


def test_labels_in_a_batch_are_used():
    model = AlignedClassifier(KOT(6, landmarks=LANDMARKS))
    known = np.where(np.arange(200) < 30, 2.0, np.nan)
    expected = model.fit(X, y, Xt, np.r_[np.full(100, np.nan), known]).decision_function(Xt)
    adapted = model.fit(X, y, Xt[:100]).adapt(Xt[100:], known)
    np.testing.assert_allclose(adapted.decision_function(Xt), expected, atol=1e-6)


def test_a_bad_batch_leaves_the_model_as_it_was():
    model = AlignedClassifier(KOT(4, n_landmarks=32)).fit(X, y, Xt)
    state = model.state_
    with pytest.raises(InputError, match="batch holds NaN"):
        model.adapt(np.r_[Xt, np.full((1, 5), np.nan)])
    with pytest.raises(InputError, match="half_life"):
        model.adapt(Xt, half_life=0)
    assert model.adapt(Xt[:0]).state_ is state


@quietly
def test_single_rows_with_a_short_half_life_stay_usable():
    model = AlignedClassifier(KOT(4)).fit(X, y, Xt)
    for row in Xt[:8]:
        model.adapt(row[None], half_life=3)
    assert np.isfinite(model.predict_proba(Xt)).all()


@pytest.mark.parametrize(
    "model, reason",
    [
        (AlignedClassifier(None), "without alignment"),
        (AlignedClassifier(KOT(), estimator=SVC()), "own estimator"),
        (KOT(solver="exact"), "solver='landmarks'"),
    ],
)
def test_what_cannot_adapt_says_why(model, reason):
    with pytest.raises(InputError, match=reason):
        model.fit(X, y, Xt).adapt(Xt)
