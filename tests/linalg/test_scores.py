import numpy as np
import pytest

from dkalign.linalg.scores import balanced, confidence, sharpness_for

Z = np.random.default_rng(0).normal(size=(60, 7))


def test_balancing_moves_doubtful_labels_and_not_sure_ones():
    shares = np.array([0.5, 0.5])
    doubtful = balanced(np.tile([0.8, 0.2], (100, 1)), shares, 0.7)
    assert 0.5 < doubtful[:, 0].mean() < 0.65
    sure = np.eye(2)[np.repeat([0, 1], [80, 20])]
    np.testing.assert_allclose(balanced(sure, shares, 0.7), sure)


def test_sharpness_gives_the_wanted_confidence():
    assert confidence(Z, sharpness_for(Z, 0.8)) == pytest.approx(0.8)
