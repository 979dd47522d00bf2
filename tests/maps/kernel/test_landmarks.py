import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import VARIANTS, assert_same_features, rbf, shifted_domains
from sklearn.datasets import make_moons

from dkalign import KOT, KWC


def landmarks_of(aligner):
    return aligner.state_.alignment.target.basis.anchors


@pytest.mark.parametrize("name, covariance", VARIANTS)
def test_every_row_a_landmark_equals_the_exact_solver_signs_included(name, covariance):
    X, _, Xt = shifted_domains(400, 300)
    make = {"kot": KOT, "kwc": KWC}[name]
    exact = make(10, covariance=covariance, solver="exact", tol=1e-10).fit(X, Xt=Xt)
    landmarks = make(10, covariance=covariance, landmarks=np.r_[X, Xt], tol=1e-10).fit(X, Xt=Xt)
    for domain in ("source", "target"):
        expected = exact.transform(X[:50] + 0.1, domain=domain)
        np.testing.assert_allclose(
            landmarks.transform(X[:50] + 0.1, domain=domain), expected, atol=1e-6
        )


@pytest.mark.parametrize("name, covariance", VARIANTS)
def test_the_pilot_sketch_agrees_with_the_full_scatter(name, covariance):
    X, _, Xt = (a.astype(np.float32) for a in shifted_domains(30_000, 25_000, 12))
    make = {"kot": KOT, "kwc": KWC}[name]
    sketched = make(6, covariance=covariance, n_landmarks=200).fit(X, Xt=Xt)
    full = make(6, covariance=covariance, landmarks=landmarks_of(sketched)).fit(X, Xt=Xt)
    np.testing.assert_allclose(sketched.target_eigenvalues_, full.target_eigenvalues_, rtol=2e-4)
    assert_same_features(
        *(each.transform(X[:500], domain="source") for each in (sketched, full)), 5e-3
    )


def test_landmarks_come_from_all_of_both_domains():
    X = np.random.default_rng(0).standard_normal((30_000, 20))
    X[:, 0] = np.linspace(0, 50, len(X))
    Xt = X + 50 * np.eye(20)[0]
    places = landmarks_of(KOT(3, n_landmarks=400).fit(X, Xt=Xt))[:, 0]
    counts = np.histogram(places, bins=8, range=(0, 100))[0]
    assert counts[:4].sum() == counts[4:].sum() == 200 and counts.min() > 30


def test_the_seed_chooses_the_landmarks():
    X, _, Xt = shifted_domains(500, 500)
    first, again, other = (
        landmarks_of(KOT(3, n_landmarks=30, random_state=s).fit(X, Xt=Xt)) for s in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_size_of_the_model_does_not_depend_on_the_rows():
    sizes = []
    for rows in (1000, 20_000):
        X, _, Xt = shifted_domains(rows, rows, 10)
        sizes.append(len(pickle.dumps(KOT(5, n_landmarks=64).fit(X, Xt=Xt))))
    assert sizes[1] < 1.02 * sizes[0]


def test_coverage_is_the_variance_that_the_span_holds():
    random = np.random.default_rng(0)
    X, Xt, landmarks = (random.standard_normal((n, 10)) for n in (200, 200, 30))
    aligner = KOT(3, gamma=0.1, landmarks=landmarks).fit(X, Xt=Xt)
    across = rbf(Xt, landmarks, 0.1)
    across -= across.mean(0)
    held = np.trace(across @ np.linalg.solve(rbf(landmarks, landmarks, 0.1), across.T)) / 200
    assert aligner.coverage_["target"] == pytest.approx(held / (1 - rbf(Xt, Xt, 0.1).mean()))


@pytest.mark.parametrize("solver", ["landmarks", "exact"])
def test_float32_with_two_features_matches_float64(solver):
    X, Xt = (
        make_moons(3000, noise=0.1, random_state=0)[0],
        make_moons(3000, noise=0.2, random_state=1)[0],
    )
    double = KOT(15, solver=solver).fit(X, Xt=Xt)
    single = KOT(15, solver=solver).fit(X.astype("f4"), Xt=Xt.astype("f4"))
    np.testing.assert_allclose(single.target_eigenvalues_, double.target_eigenvalues_, rtol=1e-3)
    found = single.transform(X.astype("f4"), domain="source")
    assert found.dtype == np.float32
    assert_same_features(found, double.transform(X, domain="source"), 1e-3)


@pytest.mark.slow
def test_auto_is_exact_until_that_would_be_slow():
    X, _, Xt = shifted_domains(30_000, 30_000)
    assert KOT(3).fit(X[:500], Xt=Xt[:500]).solver_ == "exact"
    assert KOT(3).fit(X, Xt=Xt).solver_ == "landmarks"
    assert KOT(3, kernel="linear").fit(X, Xt=Xt).solver_ == "exact"


@pytest.mark.parametrize("make", [KOT, KWC])
def test_wide_sparse_rows_beyond_the_sample_reach_the_narrow_solution(make):
    X, _, Xt = shifted_domains(12_000, 11_000, 6)
    spread = sp.csr_array((np.ones(6), (np.arange(6), np.arange(6) * 1000)), shape=(6, 2**18))
    wide = make(3, kernel="linear", tol=1e-8).fit(
        sp.csr_array(X) @ spread, Xt=sp.csr_array(Xt) @ spread
    )
    narrow = make(3, kernel="linear").fit(X, Xt=Xt)
    found = wide.transform(sp.csr_array(X[:50]) @ spread, domain="source")
    np.testing.assert_allclose(found, narrow.transform(X[:50], domain="source"), atol=1e-6)
