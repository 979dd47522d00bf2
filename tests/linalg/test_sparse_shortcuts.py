"""The quick ways with sparse rows, against dense arithmetic."""

from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp

from dkalign.linalg.arrays import (
    ColumnPicker,
    occupied_columns,
    row_range,
    thin_product,
    with_width,
)
from dkalign.linalg.moments import UsedMoments, column_moments
from dkalign.linalg.tiles import own_products

ROWS = sp.random_array((1300, 90), density=0.08, format="csr", rng=0)
DENSE = ROWS.toarray()


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_a_product_with_few_vectors(count):
    for matrix in (ROWS, ROWS.T, ROWS[:0], DENSE):
        vectors = np.random.default_rng(0).normal(size=(matrix.shape[1], count))
        expected = sp.csr_array(matrix).toarray() @ vectors
        np.testing.assert_allclose(thin_product(matrix, vectors), expected, atol=1e-12)


def test_columns_that_are_picked_for_products():
    columns = np.array([3, 4, 50, 89])
    picked = ColumnPicker(columns, 90).for_products(ROWS)
    np.testing.assert_allclose(picked @ np.eye(4), DENSE[:, columns])
    np.testing.assert_allclose(picked.T @ np.ones(1300), DENSE[:, columns].sum(axis=0))
    np.testing.assert_array_equal(ROWS.toarray(), DENSE)


def test_widths_and_occupied_columns():
    np.testing.assert_array_equal(with_width(7, ROWS).toarray(), DENSE[:, :7])
    np.testing.assert_array_equal(with_width(92, ROWS).toarray(), np.pad(DENSE, [(0, 0), (0, 2)]))
    np.testing.assert_array_equal(occupied_columns(ROWS[:2]), np.flatnonzero(DENSE[:2].any(0)))
    assert not len(occupied_columns(ROWS[:0]))


@pytest.mark.parametrize("rows", [ROWS, DENSE], ids=["sparse", "dense"])
def test_own_products_fill_both_halves(rows):
    np.testing.assert_allclose(own_products(rows), DENSE @ DENSE.T, atol=1e-5)


def test_the_scatter_of_full_columns_far_from_zero_does_not_cancel():
    dense = DENSE.copy()
    dense[:, 5] += 1e9
    dense[:, 6], dense[:, 7] = 0.1, 0
    found = column_moments(sp.csr_array(dense))
    np.testing.assert_allclose(found.mean, dense.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(found.scatter, 1300 * (dense - dense[0]).var(axis=0), rtol=1e-9)


def test_moments_of_the_used_columns_merge_as_those_of_all():
    wide = sp.random_array((60, 2**18), density=2e-4, format="csr", rng=0)
    parts = [UsedMoments.of(row_range(wide, *ends)) for ends in ((0, 1), (1, 1), (1, 40), (40, 60))]
    found, used = reduce(UsedMoments.merge, parts).whole, occupied_columns(wide)
    dense = wide[:, used].toarray()
    np.testing.assert_allclose(found.mean[used], dense.mean(axis=0))
    np.testing.assert_allclose(found.covariance[used], dense.var(axis=0))
    assert np.count_nonzero(found.mean) == np.count_nonzero(found.scatter) == len(used)
