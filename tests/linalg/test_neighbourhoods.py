import numpy as np
import pytest
import scipy.sparse as sp

from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS, group_means, neighbourhoods


@pytest.mark.parametrize("seed", range(25))
def test_groups_are_large_enough_and_keep_to_their_strata(seed):
    random = np.random.default_rng(seed)
    count, width, most = random.integers(1, 300), random.integers(1, 60), random.integers(1, 80)
    rows, strata = random.normal(size=(count, width)), random.geometric(0.4, count)
    groups = neighbourhoods(sp.csr_array(rows) if seed % 2 else rows, most, seed, strata)
    sizes = np.bincount(groups[groups >= 0])
    assert len(sizes) <= most and np.all(sizes >= FEWEST_MEMBERS)
    assert np.sum(groups < 0) < FEWEST_MEMBERS
    if len(set(strata)) <= most:
        whole = np.bincount(strata)[strata] >= FEWEST_MEMBERS
        assert all(len(set(strata[groups == group])) == 1 for group in set(groups[whole]))
    means = [rows[groups == group].mean(axis=0) for group in range(len(sizes))]
    np.testing.assert_allclose(group_means(rows, groups), np.reshape(means, (-1, width)))


@pytest.mark.parametrize("width", [3, 200])
def test_groups_keep_to_clusters_in_any_units(width):
    random = np.random.default_rng(0)
    cluster = random.permutation(np.repeat(np.arange(3), [100, 40, 260]))
    rows = random.normal(size=(400, width)) + 40 * np.eye(3, width)[cluster]
    groups = neighbourhoods(rows, 80, 0)
    assert np.bincount(groups).tolist() == [5] * 80
    assert all(len(set(cluster[groups == group])) == 1 for group in range(80))
    np.testing.assert_array_equal(neighbourhoods(1e6 * rows + 1e9, 80, 0), groups)
