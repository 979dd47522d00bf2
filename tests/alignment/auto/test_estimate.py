"""The estimate without labels, on populations whose accuracy is known."""

import numpy as np
import pytest

from dkalign import AlignedClassifier, AlignedRegressor
from dkalign.alignment.auto.estimate import estimate_for

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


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
