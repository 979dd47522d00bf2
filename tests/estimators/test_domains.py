"""`sample_domain`: one array for all rows, and several sources."""

import dask.array as da
import numpy as np
import pytest
from oracle import assert_same_features, shifted_domains

from dkalign import KOT, KWC, AlignedClassifier, AlignedRegressor, InputError

X, y, Xt = shifted_domains()
ORDER = np.random.default_rng(0).permutation(160)
ROWS, IDS = np.vstack([X, Xt])[ORDER], np.r_[np.full(90, 3), np.full(70, -2)][ORDER]
MASKED = np.r_[y, np.full(70, -1)][ORDER]


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 37)])
def test_it_is_the_same_fit_and_rows_keep_their_order(wrap):
    separate = KOT(4, tol=1e-9).fit(X, Xt=Xt)
    expected = np.vstack([separate.transform(X, domain="source"), separate.transform(Xt)])[ORDER]
    found = KOT(4, tol=1e-9).fit_transform(wrap(ROWS), sample_domain=wrap(IDS))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 37)])
def test_target_entries_of_y_are_ignored(wrap):
    expected = AlignedClassifier(KOT(4, tol=1e-9)).fit(X, y, Xt).decision_function(Xt)
    model = AlignedClassifier(KOT(4, tol=1e-9)).fit(
        wrap(ROWS), wrap(np.where(IDS < 0, 99, MASKED)), sample_domain=IDS
    )
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.decision_function(Xt), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [np.arange(3), np.arange(3) - 1])
def test_score_drops_masked_target_rows(classes):
    labels = np.where(IDS < 0, -1, classes[MASKED])
    model = AlignedClassifier(KOT(4)).fit(ROWS, labels, sample_domain=IDS)
    assert model.score(ROWS, labels, sample_domain=IDS) == model.score(X, classes[y], domain=3)


def test_a_regressors_score_drops_them_too():
    outputs = np.where(IDS < 0, np.nan, ROWS[:, 0])
    model = AlignedRegressor(KOT(4)).fit(ROWS, outputs, sample_domain=IDS)
    assert model.score(ROWS, outputs, sample_domain=IDS) == pytest.approx(
        model.score(X, X[:, 0], domain="source")
    )


@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("make", [KOT, KWC])
def test_each_source_is_aligned_on_its_own(make, solver):
    sources = {1: X, 5: 0.7 * X[::2] - 0.5}
    ids = np.r_[np.full(90, 1), np.full(45, 5), np.full(70, -1)]
    params = {"gamma": 0.3, "rho": 1e-3, "solver": solver}
    params["landmarks"] = np.vstack([*sources.values(), Xt]) if solver == "landmarks" else None
    both = make(4, **params, tol=1e-9).fit(np.vstack([*sources.values(), Xt]), sample_domain=ids)
    for id, rows in sources.items():
        alone = make(4, **params, tol=1e-9).fit(rows, Xt=Xt)
        assert_same_features(
            both.transform(rows, domain=id), alone.transform(rows, domain="source"), 1e-6
        )
    with pytest.raises(InputError, match=r"several sources.*\[1, 5\]"):
        both.transform(X, domain="source")
    with pytest.raises(InputError, match="Source 2 was not seen"):
        both.transform(X, domain=2)


def test_the_two_styles_do_not_mix():
    with pytest.raises(InputError, match="not both"):
        KOT().fit(ROWS, Xt=Xt, sample_domain=IDS)
    with pytest.raises(InputError, match="one name or number for each"):
        KOT().fit(ROWS, sample_domain=IDS[1:])
