"""The estimate without labels, on populations whose accuracy is known."""

import numpy as np
import pandas as pd
import pytest

from dkalign import KOT, AlignedClassifier, AlignedRegressor, AlignmentWarning, read_domains
from dkalign.diagnostics.expected import estimate_for

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


def blobs(seed, gap, count=600):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    return random.normal(size=(count, 4)) + gap * np.eye(4)[y], y


@pytest.mark.parametrize("gap, sureness", [(1, "medium"), (3, "high")])
def test_without_a_shift_it_is_near_and_its_range_holds(gap, sureness):
    (Xt, truth), batch = blobs(1, gap), blobs(2, gap)[0]
    model = AlignedClassifier().fit(*blobs(0, gap), Xt)
    verdict, accuracy = model.verdict_, model.score(Xt, truth)
    assert verdict["expected_accuracy"] == pytest.approx(accuracy, abs=0.04)
    assert verdict["expected_range"][0] < accuracy < verdict["expected_range"][1]
    assert verdict["sureness"] == sureness
    assert estimate_for(model.state_, batch)["expected_accuracy"] == pytest.approx(
        accuracy, abs=0.05
    )


def test_it_falls_when_rows_come_nearer_to_the_boundary():
    Xt = blobs(1, 0.8)[0]
    model = AlignedClassifier().fit(*blobs(0, 3), Xt + np.array([1.1, 1.1, 0, 0]))
    assert model.verdict_["expected_accuracy"] < model.verdict_["source_score"] - 0.02


def test_a_regression_expects_its_noise_and_more_outside_the_source():
    X, Xt = np.random.default_rng(0).normal(size=(2, 500, 3))
    y = 10 * X[:, 0] + np.random.default_rng(1).normal(size=500)
    near, far = (AlignedRegressor().fit(X, y, Xt + shift).verdict_ for shift in (0, 2))
    assert near["expected_error"] == pytest.approx(np.sqrt(2 / np.pi), rel=0.15)
    assert far["expected_error"] > 1.3 * near["expected_error"]
    assert (near["sureness"], far["sureness"]) == ("high", "low")


def test_a_target_far_from_the_source_gets_a_wide_range_and_advice():
    random, (X, y) = np.random.default_rng(0), blobs(0, 5)
    Xt = random.normal(size=(8, 4))[random.integers(8, size=600)] * 9 + random.normal(size=(600, 4))
    with pytest.warns(AlignmentWarning, match="far from the source.*`suggest`"):
        verdict = AlignedClassifier().fit(X / [1, 1, 20, 20], y, Xt @ Xt[:4]).verdict_
    assert verdict["sureness"] == "low" and np.ptp(verdict["expected_range"]) > 0.25


@pytest.mark.parametrize("aligner", ["auto", KOT(3, kernel="linear")], ids=repr)
def test_intervals_cover_and_follow_target_labels(aligner):
    random = np.random.default_rng(0)
    (X, Xt), noise = random.normal(size=(2, 800, 3)), random.normal(size=(2, 800))
    y, truth = 3 * X[:, 0] + noise[0], 3 * Xt[:, 0] + noise[1]
    lower, upper = AlignedRegressor(aligner).fit(X, y, Xt).predict_interval(Xt, 0.9).T
    assert np.mean(upper - lower) == pytest.approx(2 * 1.645, rel=0.2)
    assert 0.86 < np.mean((lower < truth) & (truth < upper)) < 0.96

    truth += 3 * noise[1]  # Nothing in the rows shows this.
    model = AlignedRegressor(aligner).fit(X, y, Xt, np.where(np.arange(800) < 40, truth, np.nan))
    lower, upper = model.predict_interval(Xt, 0.9).T
    assert 0.8 < np.mean((lower < truth) & (truth < upper)) < 0.98


@pytest.mark.parametrize("seed", range(4))
def test_a_persons_many_rows_do_not_flatter_it(seed):
    """Any classes at all cut cleanly between such clumps."""
    people, ill = blobs(seed, 0.5, 120)
    person = np.repeat(np.arange(120), 15)
    X, y = np.random.default_rng(seed).normal(people[person], 0.05), ill[person]
    known = person < 60
    model = AlignedClassifier().fit(X[known], y[known], X[~known], sample_domain=person[known])
    accuracy = model.score(X[~known], y[~known])
    assert model.verdict_["expected_accuracy"] == pytest.approx(accuracy, abs=0.15)


def test_two_source_rows_promise_nothing():
    verdict = AlignedClassifier().fit(np.eye(4)[:2], [0, 1], blobs(1, 1)[0]).verdict_
    assert verdict["sureness"] == "low" and verdict["expected_range"][0] <= 0.5


def test_targets_too_small_to_study_are_moved_as_their_pool_suggests():
    (Xt, truth), people = blobs(1, 5), np.arange(600) // 15
    Xt[:, 0] += 12
    model = AlignedClassifier().fit(*blobs(0, 5), Xt, target_domain=people)
    accuracy, (low, high) = (
        model.score(Xt, truth, sample_domain=people),
        model.verdict_["expected_range"],
    )
    assert accuracy > 0.95 and low <= accuracy <= high


def test_many_rows_of_one_id_are_held_out_together():
    random = np.random.default_rng(0)
    ids = np.arange(1500) % 150
    rows = random.normal(size=(150, 5))[ids] + random.normal(0, 0.02, (1500, 5))
    source = pd.DataFrame(rows, columns=list("abcde")).assign(id=ids, label=ids % 2)
    with read_domains(source, source.drop(columns="label") + 1e-3, id="id") as domains:
        model = domains.fit(AlignedClassifier())
    assert model.verdict_["source_score"] < 0.65  # The labels are unrelated to the rows.


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_with_many_classes_it_holds_and_is_never_below_chance():
    random = np.random.default_rng(0)
    means, y = random.normal(size=(200, 16)), np.arange(1600) % 200
    X, Xt = means[y] + 0.9 * random.normal(size=(2, 1600, 16))
    model = AlignedClassifier().fit(X, y, Xt[:400])
    low, high = model.verdict_["expected_range"]
    assert low <= model.score(Xt, y) <= high
    assert model.verdict_["expected_accuracy"] == pytest.approx(model.score(Xt, y), abs=0.15)


def test_intervals_are_wider_for_the_harder_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    y = (hard := X[:, 0] > 0.8) * (5 + 3 * random.normal(size=3000))
    model = AlignedRegressor().fit(X[:1500], y[:1500], X[1500:])
    lower, upper = model.predict_interval(X[1500:], 0.9).T
    inside, hard = (lower <= y[1500:]) & (y[1500:] <= upper), hard[1500:]
    assert inside[hard].mean() > 0.8
    assert np.median((upper - lower)[~hard]) < np.median((upper - lower)[hard]) / 3
