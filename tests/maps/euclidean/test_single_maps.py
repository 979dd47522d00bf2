"""CORAL and one-map GMCV against dense formulas."""

import numpy as np
import ot
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import cholesky, inv, sqrtm

from dkalign import CORAL, GMCV, AlignedClassifier, InputError

both = pytest.mark.parametrize("aligner", [CORAL, GMCV])


def domains(rows=(300, 200), width=6, seed=0):
    random = np.random.default_rng(seed)
    mixings = np.eye(width) + random.normal(size=(2, width, width)) / np.sqrt(4 * width)
    return [
        random.normal(size=(count, width)) @ mixing + random.normal(size=width)
        for count, mixing in zip(rows, mixings, strict=True)
    ]


def covariance(rows, reg=0.0):
    matrix = np.cov(rows.T, bias=True)
    return matrix + reg * np.mean(np.diag(matrix)) * np.eye(len(matrix))


def whitening_colouring(source, target):
    return sqrtm(target) @ inv(sqrtm(source))


def cholesky_form(source, target):
    """Equation 2 of Samanta and Das."""
    upper = cholesky(source)
    return inv(upper) @ sqrtm(upper @ target @ upper.T) @ inv(upper).T


@pytest.mark.parametrize(
    ("aligner", "oracle"), [(CORAL, whitening_colouring), (GMCV, cholesky_form)]
)
@pytest.mark.parametrize(
    ("rows", "width", "reg"), [((300, 200), 6, 0), ((300, 200), 6, 0.3), ((12, 9), 60, 0.3)]
)
def test_matches_the_textbook_map_on_new_rows(aligner, oracle, rows, width, reg):
    X, Xt = domains(rows, width)
    new = domains(width=width, seed=1)[0]
    matrix = oracle(covariance(X, reg), covariance(Xt, reg))
    model = aligner(reg=reg).fit(X, Xt=Xt)
    expected = (new - X.mean(axis=0)) @ matrix.T + Xt.mean(axis=0)
    assert_allclose(model.transform(new, domain="source"), expected, rtol=0, atol=1e-8)
    assert_array_equal(model.transform(new), new)


def test_gmcv_matches_pot():
    X, Xt = domains()
    matrix, offset = ot.gaussian.empirical_bures_wasserstein_mapping(X, Xt, reg=0)
    assert_allclose(GMCV(reg=0).fit_transform(X, Xt=Xt), X @ matrix + offset, rtol=0, atol=1e-8)


def in_subspace(basis, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(200, len(basis))) @ basis + 3


@both
@pytest.mark.parametrize("width", [6, 40])
def test_theorem_1_target_range_inside_the_sources(aligner, width):
    basis = np.random.default_rng(0).normal(size=(4, width))
    X, Xt = in_subspace(basis, 1), in_subspace(2 * basis[:2], 2)
    assert_allclose(covariance(aligner(reg=0).fit_transform(X, Xt=Xt)), covariance(Xt), atol=1e-8)


@pytest.mark.parametrize("width", [6, 40])
def test_theorem_2_transport_needs_only_an_overlap(width):
    bases = np.random.default_rng(0).normal(size=(2, 3, width))
    X, Xt = in_subspace(bases[0], 1), in_subspace(bases[1], 2)
    assert_allclose(covariance(GMCV(reg=0).fit_transform(X, Xt=Xt)), covariance(Xt), atol=1e-8)
    assert not np.allclose(
        covariance(CORAL(reg=0).fit_transform(X, Xt=Xt)), covariance(Xt), atol=0.1
    )


@both
def test_no_variance_is_made_where_the_source_has_none(aligner):
    axes = np.eye(4)
    moved = aligner(reg=0).fit_transform(in_subspace(axes[:2], 1), Xt=in_subspace(axes[2:], 2))
    assert_allclose(covariance(moved), 0, atol=1e-12)


@both
def test_float32_keeps_columns_of_very_different_scale(aligner):
    scales = np.logspace(0, -4, 6)
    X, Xt = ((rows * scales).astype(np.float32) for rows in domains())
    moved = aligner(reg=0).fit_transform(X, Xt=Xt)
    assert moved.dtype == np.float32
    assert_allclose(moved.std(axis=0), Xt.std(axis=0), rtol=1e-3)


@both
def test_each_source_has_its_own_map(aligner):
    (first, Xt), (second, _) = domains(), domains(seed=1)
    ids = np.repeat([4, 7, -1], [300, 300, 200])
    moved = aligner(reg=0).fit_transform(np.vstack([first, second, Xt]), sample_domain=ids)
    for id in (4, 7):
        assert_allclose(covariance(moved[ids == id]), covariance(Xt), atol=1e-8)


@both
def test_adapting_equals_fitting_on_all_rows(aligner):
    X, Xt = domains()
    adapted = aligner().fit(X, Xt=Xt[:50]).adapt(Xt[50:51]).adapt(Xt[51:])
    expected = aligner().fit_transform(X, Xt=Xt)
    assert_allclose(adapted.transform(X, domain="source"), expected, atol=1e-10)


@both
def test_a_half_life_halves_the_weight_of_earlier_rows(aligner):
    (X, old), (_, new) = domains(), domains(seed=1)
    adapted = aligner(reg=0).fit(X, Xt=old).adapt(new, half_life=len(new))
    expected = aligner(reg=0).fit_transform(X, Xt=np.vstack([old, new, new]))
    assert_allclose(adapted.transform(X, domain="source"), expected, atol=1e-10)


def test_forgetting_the_whole_covariance_is_refused_and_nothing_is_lost():
    X, Xt = domains()
    model = GMCV().fit(X, Xt=Xt)
    before = model.state_
    with pytest.raises(InputError, match="half_life"):
        model.adapt(Xt[:1], half_life=1e-6)
    assert model.state_ is before


@both
@pytest.mark.parametrize("normalize", [None, "zscore"])
def test_a_classifier_follows_a_drifting_target(aligner, normalize):
    X, y = domains()[0], np.arange(300) % 2
    X[:, 0] += 8 * y
    drifted = 2 * X + 30
    model = AlignedClassifier(aligner(), normalize=normalize).fit(X, y, X + 1)
    assert model.score(drifted, y, adapt=False) < 0.7
    assert model.adapt(drifted, half_life=15).score(drifted, y) > 0.97


@both
def test_very_wide_rows_are_sent_to_the_linear_kernel(aligner):
    X = sp.random_array((30, 2**20), density=1e-5, rng=0, format="csr")
    with pytest.raises(InputError, match="kernel='linear'"):
        aligner().fit(X, Xt=2 * X)


@pytest.mark.parametrize(
    "parameters",
    [{"reg": -1}, {"reg": np.nan}, {"rotate": "no"}]
    + [{"clusters": value} for value in (0, 2.5, True, "class")],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    X, Xt = domains()
    with pytest.raises(InputError, match=next(iter(parameters))):
        GMCV(**parameters).fit(X, Xt=Xt)
