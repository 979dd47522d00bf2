"""A domain's map and its class shares, estimated together."""

from copy import copy

import numpy as np
import pytest

from dkalign import AlignedClassifier, AlignedRegressor
from dkalign.diagnostics.suggestion import most_telling
from dkalign.selection.shares.classes import SourceClasses
from dkalign.selection.shares.labellings import Labellings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]
MEANS = np.random.default_rng(0).normal(0, 2, (4, 8))


def person(seed, shares=(0.25,) * 4, count=200):
    random = np.random.default_rng([1, seed])
    gain, offset = random.uniform(0.8, 1.25, 8), random.normal(0, 3, 8)
    y = random.choice(4, count, p=shares)
    return (MEANS[y] + random.normal(size=(count, 8))) * gain + offset, y


def fitted(people):
    X, y = map(np.concatenate, zip(*people, strict=True))
    names = np.repeat(np.arange(len(people)) + 1, [len(each[1]) for each in people])
    return AlignedClassifier().fit(X, y, sample_domain=names)


@pytest.fixture(scope="module")
def model():
    return fitted([person(seed) for seed in range(5)])


def test_the_moments_at_other_shares_are_those_of_reweighted_rows():
    X, y = person(0)
    classes = SourceClasses.of(X, y, 0 * y, 4).aligned()[0]
    shares = np.array([0.7, 0.2, 0.1, 0])
    weights = (shares / np.bincount(y))[y]
    mean, variance = classes.at(shares)
    np.testing.assert_allclose(mean, weights @ X)
    np.testing.assert_allclose(variance, weights @ (X - mean) ** 2)


def test_a_source_that_lacks_classes_is_not_moved_for_that():
    X, y = person(0, count=4000)
    source = np.where(y < 2, np.arange(len(y)) % 2, 0)
    _, offset, gain = SourceClasses.of(X + 3 * source[:, None], y, source, 4).aligned()
    np.testing.assert_allclose(gain, 1, atol=0.1)
    np.testing.assert_allclose(offset[1] - offset[0], 3, atol=0.6)


@pytest.mark.parametrize("shares", [(0.7, 0.2, 0.05, 0.05), (0, 0.1, 0.8, 0.1), (0.5, 0, 0, 0.5)])
def test_a_new_person_with_other_shares_and_another_offset(model, shares):
    Xt, truth = person(9, shares)
    assert model.score(Xt, truth) > 0.95
    assert copy(model).adapt(Xt).verdict_["target_shares"] == pytest.approx(
        np.bincount(truth, minlength=4) / len(truth), abs=0.05
    )


def test_sources_that_each_lack_a_class():
    lacking = (1 - np.eye(4)) / 3
    model = fitted([person(seed, lacking[seed % 4]) for seed in range(6)])
    assert model.score(*person(9)) > 0.95
    assert model.verdict_["source_score"] > 0.9


def test_the_most_telling_rows_split_the_likely_labellings():
    labels = np.array([[0, 0, 0, 1], [0, 1, 0, 1], [0, 1, 1, 1]])
    each = np.eye(2, dtype=np.float32)[labels].transpose(0, 2, 1)
    picks = most_telling(Labellings(each, np.array([0.5, 0.4, 0.1])), each[0].T, 2)
    assert picks.tolist() == [1, 2]


def test_suggestions_are_distinct_and_reach_each_class_of_a_skewed_person(model):
    Xt, truth = person(9, (0.7, 0.2, 0.05, 0.05))
    picks = model.suggest(Xt, 24)
    assert len({*picks}) == 24
    assert len({*truth[picks]}) == 4


def test_sources_whose_outcomes_agree_show_that_their_instruments_differ():
    random = np.random.default_rng(0)
    true = random.normal(size=(5, 200, 4))
    y = true @ [1, -1, 0.5, 0] + 0.3 * random.normal(size=(5, 200))
    X = true * random.uniform(0.7, 1.4, (5, 1, 4)) + random.normal(0, 0.5, (5, 1, 4))
    names = np.repeat(np.arange(1, 5), 200)
    model = AlignedRegressor().fit(np.vstack(X[:4]), y[:4].ravel(), X[4], sample_domain=names)
    assert np.std(model.predict(X[4]) - y[4]) < 0.4
    assert abs(np.mean(model.predict(X[4]) - y[4])) < 0.25
