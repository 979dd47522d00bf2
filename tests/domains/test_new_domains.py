"""Every row gets the map of its own domain, with nothing set."""

import copy
import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from crowds import crowd, rows_of

import dkalign
from dkalign import CORAL, AlignedClassifier, AlignedRegressor, InputError, load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


@pytest.fixture(scope="module")
def fitted():
    return AlignedClassifier().fit(*rows_of(0, 400), rows_of(1)[0])


@pytest.fixture(scope="module")
def loaded(fitted, tmp_path_factory):
    fitted.save(path := tmp_path_factory.mktemp("model") / "m.zarr")
    return load(path)


@pytest.fixture(params=["fitted", "loaded"])
def model(request):
    return copy.copy(request.getfixturevalue(request.param))


@pytest.mark.parametrize("person", [0, 1, 2], ids=["source", "target", "new"])
def test_rows_without_a_name_get_their_own_domains_map(model, person):
    before = model.state_
    assert model.score(*rows_of(person, seed=1)) > 0.95
    assert model.state_ is before


def test_a_new_domain_gets_the_same_map_before_and_after_saving(fitted, loaded):
    rows = rows_of(2)[0]
    np.testing.assert_allclose(loaded.predict_proba(rows), fitted.predict_proba(rows), atol=1e-6)
    adapted = copy.copy(loaded).adapt(rows, sample_domain="new")
    expected = adapted.transform(rows, domain="new")
    np.testing.assert_allclose(loaded.transform(rows, sample_domain="new"), expected, atol=1e-6)


def test_one_class_alone_is_no_new_domain(model):
    for person in (0, 1):
        X, y = rows_of(person, seed=2)
        assert all(np.mean(model.predict(X[y == each]) == each) > 0.9 for each in range(4))


def test_a_mixture_of_fitted_domains_is_told_apart_row_by_row(model):
    X, y, _ = crowd([0, 1], 150, seed=3)
    assert model.score(X, y) > 0.95


def test_new_names_get_maps_and_known_ones_keep_theirs():
    X, y, names = crowd([1, 2], 200)
    model = AlignedClassifier().fit(*rows_of(0), X, target_domain=names)
    X, y, names = crowd([1, 3, 4], 200, seed=1)
    found = model.predict_proba(X, sample_domain=names)
    assert np.mean(found.argmax(axis=1) == y) > 0.95
    known = names == "p1"
    np.testing.assert_allclose(found[known], model.predict_proba(X[known], domain="p1"), atol=1e-6)


def test_without_adapting_a_row_never_depends_on_its_batch(model):
    X = rows_of(2)[0]
    alone = np.vstack([model.predict_proba(row[None]) for row in X[:5]])
    np.testing.assert_allclose(model.predict_proba(X, adapt=False)[:5], alone, atol=1e-6)


def test_a_call_decides_once_however_its_rows_are_chunked(fitted):
    X, y = rows_of(2, 600)
    X = X[np.argsort(y)]  # Each chunk is of one class.
    found = fitted.predict_proba(da.from_array(X, chunks=(50, 8))).compute()
    np.testing.assert_allclose(found, fitted.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("aligner", ["auto", CORAL()])
def test_a_model_of_the_source_alone_meets_its_targets_later(aligner, tmp_path):
    AlignedClassifier(aligner).fit(*rows_of(0)).save(tmp_path / "m.zarr")
    model = load(tmp_path / "m.zarr")
    X, y = rows_of(0, seed=1)
    assert min(model.score(X, y), model.score(2 * X + 30, y)) > 0.95
    assert model.adapt(2 * X + 30).score(2 * X + 30, y, adapt=False) > 0.95


def test_a_regression_gets_a_new_instruments_map():
    X, later = rows_of(0)[0], rows_of(0, seed=1)[0]
    model = AlignedRegressor(shift="instrument").fit(X, X[:, 0] - X[:, 1], X + 0.1)
    assert model.score(3 * later - 50, later[:, 0] - later[:, 1]) > 0.95


def test_no_alignment_adapts_nothing():
    X, y = rows_of(0)
    model, later = AlignedClassifier(None).fit(X, y, X + 0.1), rows_of(2)[0]
    expected = model.decision_function(later, domain="source")
    np.testing.assert_allclose(model.decision_function(later), expected)
    np.testing.assert_allclose(model.decision_function(later, sample_domain="new"), expected)


def test_a_person_who_makes_one_gesture_after_another_gets_their_map(model, tmp_path):
    X, y = rows_of(2, 480)
    for gesture in range(4):
        model.adapt(X[y == gesture], sample_domain="new")
        if gesture == 1:
            model.save(tmp_path / "m.zarr")
            model = load(tmp_path / "m.zarr")
    assert model.score(X, y, sample_domain="new") > 0.95


@pytest.mark.parametrize(
    "scheduler", ["threads", pytest.param("client", marks=pytest.mark.processes)]
)
def test_each_of_many_domains_is_decided_and_its_labels_count(scheduler, request):
    if scheduler == "client":
        request.getfixturevalue("client")
    X, y, names = crowd(range(1, 71), 40)
    swapped = np.where(names == "p70", y ^ 1, y)
    labels = np.where(names == "p70", swapped, np.nan)
    rows = da.from_array(X, chunks=(500, 8))
    model = AlignedClassifier().fit(*rows_of(0), rows, labels, target_domain=names)
    right = pd.Series(model.predict(X, sample_domain=names) == swapped).groupby(names).mean()
    assert right.min() > 0.85
    assert "40 target labels" in model.verdict_["domains"]["p70"]["statement"]


def test_a_small_domain_is_promised_no_more_than_a_guess():
    (X, _, names), few = crowd([1, 2], 200), rows_of(3, 8)[0]
    model = AlignedClassifier().fit(
        *rows_of(0), np.r_[X, few], target_domain=[*names, *["few"] * 8]
    )
    verdicts = model.verdict_["domains"]
    assert verdicts["few"]["expected_range"][0] <= 0.25 < 0.7 < verdicts["p1"]["expected_range"][0]


def test_labels_outlast_saving_and_further_rows(tmp_path):
    X, y = rows_of(1)
    swapped = np.where(y < 2, y ^ 1, y)
    labels = np.where(np.arange(len(y)) < 90, swapped, np.nan)
    AlignedClassifier().fit(*rows_of(0), X, labels).save(tmp_path / "m.zarr")
    X, y = rows_of(1, seed=1)
    assert load(tmp_path / "m.zarr").adapt(X).score(X, np.where(y < 2, y ^ 1, y)) > 0.9


def correlated(seed, count=400):
    random, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(3, 20))
    causes = random.normal(size=(count, 3))
    return causes @ mixing + 0.5 * random.normal(size=(count, 20)), causes[:, 0] > 0


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda X: np.random.default_rng(0).normal(0, 2, X.shape), "independently, as noise"),
        (lambda X: np.roll(X, 1, axis=1), "in another order"),
        (lambda X: X * (np.arange(20) < 2) + 9, "are constant here"),
    ],
)
def test_what_cannot_be_the_same_measurement_is_refused(spoil, message):
    model, (X, y) = AlignedClassifier().fit(*correlated(0), correlated(1)[0]), correlated(2)
    with pytest.raises(InputError, match=message):
        model.predict(spoil(X))
    assert len(model.predict(spoil(X), adapt=False)) == len(X)
    noisy = 5 * (X + np.random.default_rng(0).normal(size=X.shape)) + 40
    assert model.score(noisy, y) > 0.8


@pytest.mark.parametrize("adapt", [None, True, False])
def test_a_stream_gives_a_new_name_its_map_unless_it_is_frozen(adapt, tmp_path):
    def table(people, seed):
        X, y, names = crowd(people, 200, seed)
        return pd.DataFrame(X).add_prefix("x").assign(person=names, label=y)

    model = AlignedClassifier().fit(table([0], 0), "label", table([1], 0), sample_domain="person")
    batches = [table([1, 2], seed) for seed in (1, 2)]
    bare = enumerate(each.drop(columns="label") for each in batches)
    last = dkalign.stream(model, bare, tmp_path, adapt=adapt)
    right = (pd.read_csv(tmp_path / "1.csv").prediction == batches[1].label).groupby(
        batches[1].person
    )
    assert right.mean()["p1"] > 0.95 and (right.mean()["p2"] > 0.95) == (adapt is not False)
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert log[0]["adapted"] == (adapt is not False)
    rows, earlier = batches[1][batches[1].person == "p1"], model.predict_proba
    assert np.allclose(last.predict_proba(rows), earlier(rows), atol=1e-7) or adapt
