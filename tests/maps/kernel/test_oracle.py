import numpy as np
import pytest
import scipy.sparse as sp
from oracle import (
    VARIANTS,
    Oracle,
    assert_same_features,
    features_of_kernel,
    quadratic_features,
    rbf,
    shifted_domains,
)
from scipy.spatial.distance import cdist

from dkalign import KOT, KWC

ALIGNERS = {"kot": KOT, "kwc": KWC}
QUADRATIC = {"kernel": "poly", "gamma": 0.5, "kernel_params": {"degree": 2}}


def check(name, covariance, rows, features, n_source, n_target, count, reg=0.3, **params):
    """`rows` are the source, the target, then new rows, which go down both paths."""
    source, target = slice(n_source), slice(n_source, n_source + n_target)
    oracle = Oracle(features[source], features[target], name, covariance, count, reg)
    aligner = ALIGNERS[name](count, covariance=covariance, reg=reg, tol=1e-10, **params)
    aligner.fit(rows[source], Xt=rows[target])
    found = np.vstack([aligner.transform(rows, domain="source"), aligner.transform(rows)])
    assert_same_features(found, np.vstack([oracle.source(features), oracle.target(features)]), 1e-6)
    np.testing.assert_allclose(aligner.target_eigenvalues_, oracle.target_values, rtol=1e-6)
    assert aligner.rho_ == pytest.approx(oracle.rho, rel=1e-6)
    if covariance == "cee":
        np.testing.assert_allclose(aligner.source_eigenvalues_, oracle.source_values, rtol=1e-6)
    return aligner


def every(solver, rows):
    """With every row as a landmark."""
    return {"solver": solver, "landmarks": rows if solver == "landmarks" else None}


def stacked(n_source, n_target, n_features=5):
    X, _, Xt = shifted_domains(n_source, n_target + 9, n_features)
    return np.vstack([X, Xt])


@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("name, covariance", VARIANTS)
class TestEveryVariant:
    def test_quadratic_kernel(self, name, covariance, solver):
        rows = stacked(1300, 1100)
        features = quadratic_features(rows)
        check(name, covariance, rows, features, 1300, 1100, 6, solver=solver, **QUADRATIC)

    def test_linear_kernel(self, name, covariance, solver):
        rows = stacked(90, 70)
        check(name, covariance, rows, rows, 90, 70, 3, solver=solver, kernel="linear")

    def test_rbf_kernel_with_every_row_a_landmark(self, name, covariance, solver):
        rows = stacked(90, 70)
        features = features_of_kernel(rbf(rows, rows, 0.4))
        aligner = check(
            name, covariance, rows, features, 90, 70, 8, gamma=0.4, **every(solver, rows)
        )
        assert aligner.solver_ == solver


@pytest.mark.slow
@pytest.mark.parametrize("name, covariance", VARIANTS)
def test_krylov_iteration_reaches_the_oracle_from_a_rough_start(name, covariance):
    rows = np.random.default_rng(0).standard_normal((809, 30)) * 0.95 ** np.arange(30)
    rows[200:] += 0.2
    features = features_of_kernel(rbf(rows, rows, 0.2))
    aligner = check(name, covariance, rows, features, 200, 600, 5, solver="exact", gamma=0.2)
    assert aligner.passes_["target"] > 2


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-30, 0), (1, 1e9)])
def test_single_precision_passes_keep_the_default_tolerance(monkeypatch, unit, origin):
    monkeypatch.setattr("dkalign.maps.kernel.exact._SINGLE_ROWS", 0)
    rows = stacked(700, 691)
    features = features_of_kernel(rbf(rows, rows, 0.4))
    oracle = Oracle(features[:700], features[700:], "kot", "cee", 5, 0.1)
    rows = rows * unit + origin
    aligner = KOT(5, solver="exact", gamma=0.4 / unit**2).fit(rows[:700], Xt=rows[700:])
    found = aligner.transform(rows)
    assert found.dtype == np.float64
    assert_same_features(found, oracle.target(features), 1e-2)
    np.testing.assert_allclose(aligner.target_eigenvalues_, oracle.target_values, rtol=1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name, covariance", VARIANTS)
def test_linear_kernel_on_many_columns(name, covariance, storage):
    narrow = stacked(60, 50, 40)
    rows = np.zeros((len(narrow), 1500))
    rows[:, 7::37][:, :40] = narrow
    check(name, covariance, storage(rows), narrow, 60, 50, 4, kernel="linear")


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "cosine", "poly"])
def test_named_kernels_and_their_automatic_gamma(kernel, solver, storage):
    random = np.random.default_rng(1)
    rows = random.random((129, 200)) * (random.random((129, 200)) < 0.5 / np.arange(1, 201) ** 0.6)
    rows[:, 0] += 0.1
    X = rows[:70]
    gamma, K = {
        "rbf": (g := 1 / cdist(X, X, "sqeuclidean").mean(), rbf(rows, rows, g)),
        "laplacian": (
            g := 1 / cdist(X, X, "cityblock").mean(),
            np.exp(-g * cdist(rows, rows, "cityblock")),
        ),
        "cosine": (None, 1 - cdist(rows, rows, "cosine")),
        "poly": (g := 1 / np.mean(np.sum(X**2, 1)), (g * rows @ rows.T + 1) ** 3),
    }[kernel]
    features = features_of_kernel(K)
    aligner = check(
        "kot",
        "cee",
        storage(rows),
        features,
        70,
        50,
        5,
        kernel=kernel,
        **every(solver, storage(rows)),
    )
    assert aligner.gamma_ == pytest.approx(gamma)


@pytest.mark.parametrize("name, covariance", VARIANTS)
def test_kernel_blocks_are_the_inner_products_of_the_mapped_rows(name, covariance):
    X, _, Xt = shifted_domains()
    source, target = quadratic_features(X), quadratic_features(Xt)
    oracle = Oracle(source, target, name, covariance, 4, 0.3)
    aligner = ALIGNERS[name](4, covariance=covariance, reg=0.3, tol=1e-10, **QUADRATIC).fit(
        X, Xt=Xt
    )
    k_ss, k_ts, k_tt = (block.compute() for block in aligner.kernel_blocks(X, Xt))
    moved, centred = (source - source.mean(0)) @ oracle.map.T, target - target.mean(0)
    np.testing.assert_allclose(k_ss, moved @ moved.T, atol=1e-6)
    np.testing.assert_allclose(k_ts, centred @ moved.T, atol=1e-6)
    np.testing.assert_allclose(k_tt, centred @ centred.T, atol=1e-9)


def test_full_rank_kwc_colours_with_the_whole_target_covariance():
    X, _, Xt = shifted_domains()
    source, target = quadratic_features(X), quadratic_features(Xt)
    whole = Oracle(source, target, "kwc", "mle", 20, 1.0)
    aligner = KWC(3, rho=whole.rho, **QUADRATIC).fit(X, Xt=Xt)
    moved = whole.source(source)
    k_ss = aligner.kernel_blocks(X, Xt, full_rank=True)[0].compute()
    np.testing.assert_allclose(k_ss, moved @ moved.T, atol=1e-6)
