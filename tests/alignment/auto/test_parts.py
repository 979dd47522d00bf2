"""The default method's linear algebra, against scikit-learn and brute force."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances
from sklearn.svm import LinearSVC

from dkalign.alignment.auto.linear import RidgePath, widest_margin
from dkalign.alignment.auto.neighbours import NEIGHBOURS, Graph
from dkalign.alignment.auto.refinement import balanced
from dkalign.alignment.auto.scores import confidence, sharpness_for
from dkalign.linalg.moments import moments_of

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(60, 7)) + 3
CODES = np.argmax(Z[:, :3] + RANDOM.normal(size=(60, 3)), axis=1)
Y = np.eye(3)[CODES]
VARIANCE = Z.var(axis=0).sum()
PATH = RidgePath.of(moments_of(np.c_[Z, Y]), 7)


@pytest.mark.parametrize("penalty", [0.01, 3.0])
def test_the_ridge_path_is_ridge_regression(penalty):
    expected = Ridge(penalty * VARIANCE).fit(Z, Y).predict(Z)
    np.testing.assert_allclose(PATH.model(penalty)(Z), expected, atol=1e-10)


def test_held_out_scores_are_those_of_a_fit_without_the_row():
    ones = np.ones(len(Z))
    penalty, scores = PATH.best_held_out(Z, Y, ones, ones, [0.5, 1e4])
    assert penalty == 0.5
    for row in range(5):
        others = np.arange(len(Z)) != row
        ridge = Ridge(penalty * VARIANCE).fit(Z[others], Y[others])
        np.testing.assert_allclose(scores[row], ridge.predict(Z[[row]])[0], atol=1e-10)


def test_the_widest_margin_is_a_squared_hinge_svm():
    svm = LinearSVC(C=1 / (2 * 0.3 * VARIANCE), intercept_scaling=1e3, tol=1e-10, dual=False)
    expected = (svm.fit(Z, CODES).decision_function(Z) + 1) / 2
    np.testing.assert_allclose(widest_margin(Z, Y, np.ones(60), 0.3)(Z), expected, atol=2e-3)


@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array])
def test_the_graph_joins_the_nearest_rows_after_local_scaling(stored):
    distances = pairwise_distances(Z) ** 2 + np.diag(np.full(60, np.inf))
    scales = np.sort(distances, axis=1)[:, :10].mean(axis=1)
    ranks = np.argsort(np.argsort(distances / np.sqrt(np.outer(scales, scales)), axis=1), axis=1)
    edges = 1.0 * (ranks < NEIGHBOURS) + (ranks < NEIGHBOURS).T
    walk = Graph.of(stored(Z)).walk.toarray()
    np.testing.assert_allclose(walk, edges / edges.sum(axis=1, keepdims=True))


def test_agreement_is_one_for_clusters_and_near_zero_for_chance():
    codes = np.arange(600) % 3
    graph = Graph.of(np.random.default_rng(1).normal(size=(600, 2)) + 20 * codes[:, None])
    assert graph.agreement(np.eye(3)[codes]) == pytest.approx(1)
    assert abs(graph.agreement(np.eye(3)[np.sort(codes)])) < 0.1
    assert graph.agreement(np.eye(3)[np.zeros(600, int)]) == 0


def test_balancing_moves_doubtful_labels_and_not_sure_ones():
    shares = np.array([0.5, 0.5])
    doubtful = balanced(np.tile([0.8, 0.2], (100, 1)), shares)
    assert 0.5 < doubtful[:, 0].mean() < 0.65
    sure = np.eye(2)[np.repeat([0, 1], [80, 20])]
    np.testing.assert_allclose(balanced(sure, shares), sure)


def test_sharpness_gives_the_wanted_confidence():
    assert confidence(Z, sharpness_for(Z, 0.8)) == pytest.approx(0.8)
