"""What the default method makes of shifts whose cause is known."""

import json

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, make_moons
from sklearn.preprocessing import OneHotEncoder, normalize

from dkalign import AlignedClassifier, AlignedRegressor, AlignmentWarning, load

pytestmark = pytest.mark.slow


def blobs(seed, count=450, shares=(1 / 3, 1 / 3, 1 / 3)):
    random = np.random.default_rng(seed)
    y = random.choice(3, count, p=shares)
    return random.normal(size=(count, 6)) + 4 * np.eye(6)[y], y


def curve(seed, count=400):
    X = np.random.default_rng(seed).normal(size=(count, 3))
    return X, np.sin(X[:, 0]) + X[:, 1]


@pytest.mark.filterwarnings("error")
def test_without_a_shift_it_keeps_the_sources_model():
    (X, y), (Xt, truth) = blobs(0), blobs(1)
    model = AlignedClassifier().fit(X, y, Xt)
    assert model.score(Xt, truth) > 0.98
    assert (model.verdict_["chosen"], model.verdict_["sureness"]) == ("unadapted", "high")
    assert json.loads(json.dumps(model.summary()))["verdict"]["statement"].startswith("Kept")


@pytest.mark.parametrize("scale, offset", [(1, 30), (2.5, -4), (100, 0)])
def test_a_displaced_target_is_brought_back(scale, offset):
    (X, y), (Xt, truth) = blobs(0), blobs(1, 900)
    Xt = scale * Xt + offset
    model = AlignedClassifier().fit(X, y, Xt[:450])
    assert model.score(Xt[450:], truth[450:]) > 0.95
    assert model.score(X, y, domain="source") > 0.98


def test_changed_class_shares_are_not_aligned_away():
    (X, y), (Xt, truth) = blobs(0), blobs(1, shares=(0.9, 0.05, 0.05))
    with pytest.warns(AlignmentWarning, match="expected to hurt.*class proportions"):
        model = AlignedClassifier().fit(X, y, Xt)
    assert model.score(Xt, truth) > 0.98
    assert model.verdict_["label_shift"] > 0.9
    np.testing.assert_allclose(model.verdict_["target_shares"], [0.9, 0.05, 0.05], atol=0.04)


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
@pytest.mark.parametrize("digit", [3, 8])
def test_a_target_of_one_class_is_left_as_that_class(digit):
    digits, labels = load_digits(return_X_y=True)
    Xt = digits[1::2][labels[1::2] == digit]
    model = AlignedClassifier().fit(digits[:900:2], labels[:900:2], Xt)
    assert np.mean(model.predict(Xt) == digit) > 0.95


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_other_class_shares_are_not_taken_for_other_units():
    (X, y), (Xt, truth) = blobs(0, shares=(0.94, 0.03, 0.03)), blobs(1)
    X, Xt = X + 8 * np.eye(6)[y], Xt + 8 * np.eye(6)[truth]
    assert AlignedClassifier().fit(X, y, Xt).score(Xt, truth) > 0.98


def test_one_wild_cell_does_not_set_the_bandwidth():
    (X, y), (Xt, truth) = blobs(0), blobs(1)
    X[0, 0] = 99999
    assert AlignedClassifier().fit(X, y, Xt).score(Xt, truth) > 0.98


@pytest.mark.parametrize("domain", [0, 1], ids=["source", "target"])
def test_a_wild_cell_in_wide_sparse_rows_harms_only_its_row(domain):
    y = np.arange(400) % 2
    rows = sp.random_array((400, 2000), density=0.015, format="lil", rng=0, dtype="f4")
    rows[np.arange(400), y] = 1
    clean = normalize(sp.csr_array(rows))
    parts = [clean[:200], clean[200:]]
    parts[domain].data[30] = 1e6
    assert AlignedClassifier().fit(parts[0], y[:200], parts[1]).score(clean[200:], y[200:]) > 0.98
    assert AlignedRegressor().fit(parts[0], y[:200], parts[1]).score(clean[200:], y[200:]) > 0.8


@pytest.mark.parametrize("scale", [1, 0.5], ids=["ones", "unit rows"])
def test_one_hot_categories_may_interact(scale):
    codes = np.random.default_rng(0).integers([6, 6, 3000, 3000], size=(1000, 4))
    X, y = scale * OneHotEncoder().fit_transform(codes), codes[:, :2].sum(axis=1) % 2
    assert AlignedClassifier().fit(X[:700], y[:700], X[700:]).score(X[700:], y[700:]) > 0.95


def test_the_targets_own_clusters_correct_a_turn():
    (X, y), (Xt, truth) = (make_moons(500, noise=0.07, random_state=seed) for seed in (0, 1))
    cosine, sine = np.cos(np.radians(35)), np.sin(np.radians(35))
    Xt = (Xt - [0.5, 0.25]) @ [[cosine, sine], [-sine, cosine]] + [0.5, 0.25]
    auto, unadapted = (AlignedClassifier(a).fit(X, y, Xt).score(Xt, truth) for a in ("auto", None))
    assert auto > unadapted + 0.1


def test_a_noisy_target_is_not_smoothed_into_errors():
    digits, labels = load_digits(return_X_y=True)
    Xt = digits[1::2] + np.random.default_rng(0).normal(0, 5.5, digits[1::2].shape)
    auto, unadapted = (
        AlignedClassifier(aligner).fit(digits[::2], labels[::2], Xt).score(Xt, labels[1::2])
        for aligner in ("auto", None)
    )
    assert auto > unadapted - 0.02


def test_a_few_target_labels_overrule_the_source():
    (X, y), (Xt, truth) = blobs(0), blobs(1)
    truth = np.array([1, 0, 2])[truth]
    yt = np.where(np.arange(len(truth)) < 30, truth, np.nan)
    assert AlignedClassifier().fit(X, y, Xt, yt).score(Xt, truth) > 0.95


def test_too_few_target_rows_are_not_aligned():
    (X, y), (Xt, _) = blobs(0), blobs(1, 8)
    verdict = AlignedClassifier().fit(X, y, Xt).verdict_
    assert verdict["weights"] == {"unadapted": 1.0} and "too few" in verdict["statement"]


@pytest.mark.parametrize("offset, chosen", [(0, "unadapted"), (8, "scaling")])
def test_the_regressor_aligns_only_when_it_would_extrapolate(offset, chosen):
    (X, y), (Xt, truth) = curve(0), curve(1)
    model = AlignedRegressor().fit(X, y, Xt + offset)
    assert model.verdict_["chosen"] == chosen
    assert model.score(Xt + offset, truth) > 0.95


def test_chunks_workers_and_saving_do_not_change_the_model(client, tmp_path):
    (X, y), (Xt, _) = blobs(0, 3000), blobs(1, 1500)
    Xt = 1.3 * Xt + 1
    chunked = da.from_array(X, (700, 2)), da.from_array(y, 1000), da.from_array(Xt, (400, 6))
    AlignedClassifier().fit(*chunked).save(tmp_path / "model")
    with dask.config.set(scheduler="threads"):
        expected = AlignedClassifier().fit(X, y, Xt).predict_proba(Xt)
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(Xt), expected, atol=1e-3)


def test_adapting_follows_a_target_that_moves_away():
    (X, y), (Xt, _) = blobs(0), blobs(1)
    model = AlignedClassifier().fit(X, y, Xt)
    batch, truth = blobs(9)
    shift = np.array([8, 0, 0, 8, 0, 0])
    assert model.score(batch + shift, truth, adapt=False) < 0.7
    for seed in range(2, 5):
        model.adapt(blobs(seed, 300)[0] + shift, half_life=50)
    assert model.score(batch + shift, truth) > 0.95


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_one_distinct_row_a_class_is_enough():
    y = np.random.default_rng(0).integers(3, size=200)

    def documents(topic):
        columns = np.c_[2 * y, 2 * y + 1, np.full(200, topic)].ravel()
        return sp.csr_array((np.ones(600), (np.arange(600) // 3, columns)), shape=(200, 2**18))

    assert AlignedClassifier().fit(documents(6), y, documents(7)).score(documents(7), y) == 1
