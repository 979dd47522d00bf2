"""Raw counts, spectra and transfer standards."""

import lab_data
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error as rmse

from dkalign import AlignedClassifier, AlignedRegressor

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]
PROFILES = np.exp(np.random.default_rng(0).normal(0, [[1.5], [0.3], [0.3], [0.3]], (4, 600)))
PEAKS = np.exp(-np.square((np.linspace(0, 1, 120) - np.c_[[0.2, 0.45, 0.6, 0.85]]) / 0.12))


def cells(seed, depth):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=200)
    rates = PROFILES[0] * PROFILES[1 + y] * random.lognormal(np.log(depth), 0.5, (200, 1))
    return random.poisson(rates), y


def logs(counts):
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


def spectra(seed, count, richer=0.0):
    random = np.random.default_rng(seed)
    amounts = random.normal(1, 0.1, (count, 4)) + np.array([richer, 0, 0, 0])
    return amounts @ PEAKS + random.normal(0, 0.003, (count, 120)), 10 * amounts[:, 0]


def misread(rows):
    return rows + 0.05 * np.sin(np.linspace(0, 7, 120)) + 0.03


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_counts_logs_and_one_of_each_give_the_same_answer(kind):
    (X, y), (Xt, truth) = cells(0, 0.3), cells(1, 0.1)
    found = [
        AlignedClassifier().fit(kind(source), y, kind(target)).predict_proba(kind(target))
        for source, target in [(logs(X), logs(Xt)), (X, Xt), (logs(X), Xt)]
    ]
    assert np.mean(found[0].argmax(axis=1) == truth) > 0.9
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=0.02)


def test_a_few_dozen_collinear_rows_are_learnt_nearly_as_by_pls():
    (X, y), (Xt, truth) = spectra(0, 40), spectra(1, 100)
    peer = lab_data.pls(X, y).predict(Xt)
    assert rmse(truth, AlignedRegressor().fit(X, y, Xt).predict(Xt)) < 1.3 * rmse(truth, peer)


def test_standards_remove_the_instrument_and_keep_a_richer_lot_rich():
    (X, y), (Xt, truth) = spectra(0, 60), spectra(1, 60, richer=0.15)
    noise = np.random.default_rng(2).normal(0, 0.003, (10, 120))
    rows = misread(np.r_[X[:10] + noise, Xt])
    model = AlignedRegressor().fit(X, y, rows, pairs=np.c_[:10, :10])
    at_home = PLSRegression(4, scale=False).fit(X, y).predict(Xt)
    assert model.verdict_["chosen"].startswith("paired")
    assert rmse(truth, model.predict(misread(Xt))) < 1.3 * rmse(truth, at_home)


def test_a_blank_standard_and_repeated_scans_do_not_spoil_the_others():
    (X, y), (Xt, truth) = spectra(0, 60), spectra(1, 60, richer=0.15)
    scanned = np.r_[0, 0, 0, 1:6]
    scans = misread(X[scanned] + np.random.default_rng(2).normal(0, 0.003, (8, 120)))
    scans[-1] = 0
    model = AlignedRegressor().fit(X, y, np.r_[scans, misread(Xt)], pairs=np.c_[scanned, :8])
    at_home = PLSRegression(4, scale=False).fit(X, y).predict(Xt)
    assert rmse(truth, model.predict(misread(Xt))) < 2 * rmse(truth, at_home)
