"""Two sources and three targets: every domain's map, against dense formulas."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    VARIANTS,
    Oracle,
    assert_same_features,
    features_of_kernel,
    quadratic_features,
    rbf,
)
from scipy.linalg import inv, sqrtm

from dkalign import CORAL, GMCV, KOT, KWC

SOURCES, TARGETS, COUNT, RHO = ("ann", "bo"), ("cy", "di", "ed"), 4, 1e-3
SIZES = {"ann": 70, "bo": 50, "cy": 60, "di": 45, "ed": 35, "new": 40}
NAMES = np.random.default_rng(0).permutation(np.repeat(list(SIZES), list(SIZES.values())))
IS_SOURCE, IS_TARGET = np.isin(NAMES, SOURCES), np.isin(NAMES, TARGETS)


def measured():
    random = np.random.default_rng(1)
    rows = random.standard_normal((len(NAMES), 5)) * 0.7 ** np.arange(5)
    for name in SIZES:
        turn = np.eye(5) + 0.15 * random.standard_normal((5, 5))
        rows[name == NAMES] = rows[name == NAMES] @ turn + 0.3 * random.standard_normal(5)
    return rows


ROWS = measured()
KERNELS = {
    "linear": ({}, ROWS),
    "poly": ({"gamma": 0.5, "kernel_params": {"degree": 2}}, quadratic_features(ROWS)),
    "rbf": ({"gamma": 0.2}, features_of_kernel(rbf(ROWS, ROWS, 0.2))),
}


def transport(own, frame):
    root = sqrtm(own)
    return inv(root) @ sqrtm(root @ frame @ root) @ inv(root)


def colouring(own, frame):
    return inv(sqrtm(own)) @ sqrtm(frame)


def moved(features, name, formula, ridge):
    """All rows, by the map that gives the domain `name` the pooled targets' moments."""
    own, frame = features[name == NAMES], features[IS_TARGET]
    covariances = (np.cov(each.T, bias=True) for each in (own, frame))
    matrix = formula(*(each + ridge(each) * np.eye(len(each)) for each in covariances))
    return (features - own.mean(axis=0)) @ matrix + frame.mean(axis=0)


def fitted(aligner, wrap=np.asarray):
    names = {"sample_domain": wrap(NAMES[IS_SOURCE]), "target_domain": wrap(NAMES[IS_TARGET])}
    return aligner.fit(wrap(ROWS[IS_SOURCE]), Xt=wrap(ROWS[IS_TARGET]), **names)


def by_every_map(aligner):
    """The last domain is one that `adapt` meets, which must leave the others' maps alone."""
    aligner.adapt(ROWS[NAMES == "new"], sample_domain="new")
    return np.vstack([aligner.transform(ROWS, domain=name) for name in SIZES])


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 37)])
@pytest.mark.parametrize("reg", [0, 0.2])
@pytest.mark.parametrize("make, formula", [(CORAL, colouring), (GMCV, transport)])
def test_coral_and_gmcv(make, formula, reg, wrap):
    expected = [moved(ROWS, name, formula, lambda c: reg * c.trace() / len(c)) for name in SIZES]
    assert_allclose(by_every_map(fitted(make(reg=reg), wrap)), np.vstack(expected), atol=1e-8)


@pytest.mark.parametrize(
    "kernel, solver", [("linear", "exact"), ("poly", "landmarks"), ("rbf", "exact")]
)
@pytest.mark.parametrize("method, covariance", VARIANTS)
def test_kot_and_kwc(method, covariance, kernel, solver):
    make, formula = {"kot": (KOT, transport), "kwc": (KWC, colouring)}[method]
    params, features = KERNELS[kernel]
    oracles = [
        Oracle(features[name == NAMES], features[IS_TARGET], method, covariance, COUNT, rho=RHO)
        for name in SOURCES
    ]
    frame = oracles[0].target(features)
    expected = [each.source(features) for each in oracles]
    expected += [moved(frame, name, formula, lambda _: RHO) for name in (*TARGETS, "new")]
    aligner = make(
        COUNT, kernel=kernel, solver=solver, covariance=covariance, rho=RHO, tol=1e-10, **params
    )
    assert_same_features(by_every_map(fitted(aligner)), np.vstack(expected), 1e-6)


@pytest.mark.parametrize("make", [KOT, KWC, CORAL, GMCV])
def test_each_row_of_a_mixed_batch_takes_its_own_map(make):
    aligner, known = fitted(make()), IS_SOURCE | IS_TARGET
    found = aligner.transform(ROWS[known], sample_domain=NAMES[known])
    for name in (*SOURCES, *TARGETS):
        alone = aligner.transform(ROWS[name == NAMES], domain=name)
        assert_allclose(found[NAMES[known] == name], alone, atol=1e-10)
