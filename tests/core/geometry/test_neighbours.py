import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import pairwise_distances

from dkalign.core.geometry.neighbours import Graph, share_outside

Z, NEIGHBOURS = np.random.default_rng(0).normal(size=(60, 7)) + 3, 4


@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array])
def test_the_graph_joins_the_nearest_rows_after_local_scaling(stored):
    distances = pairwise_distances(Z) ** 2 + np.diag(np.full(60, np.inf))
    scales = np.sort(distances, axis=1)[:, :10].mean(axis=1)
    ranks = np.argsort(np.argsort(distances / np.sqrt(np.outer(scales, scales)), axis=1), axis=1)
    edges = 1.0 * (ranks < NEIGHBOURS) + (ranks < NEIGHBOURS).T
    walk = Graph.of(stored(Z), NEIGHBOURS).walk.toarray()
    np.testing.assert_allclose(walk, edges / edges.sum(axis=1, keepdims=True))


def test_agreement_is_one_for_clusters_and_near_zero_for_chance():
    codes = np.arange(600) % 3
    graph = Graph.of(np.random.default_rng(1).normal(size=(600, 2)) + 20 * codes[:, None], 4)
    assert graph.agreement(np.eye(3)[codes]) == pytest.approx(1)
    assert abs(graph.agreement(np.eye(3)[np.sort(codes)])) < 0.1
    assert graph.agreement(np.eye(3)[np.zeros(600, int)]) == 0


def test_a_twentieth_of_like_rows_is_outside_and_all_of_far_ones():
    known, rows = np.random.default_rng(0).normal(size=(2, 500, 3))
    assert share_outside(known, rows) == pytest.approx(0.05, abs=0.03)
    assert share_outside(known, rows + 9) == 1
