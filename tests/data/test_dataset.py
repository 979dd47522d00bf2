"""Choosing rows, wherever they lie."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sample_files import dense

from dkalign.blocks.sources import as_rows
from dkalign.data.dataset import Dataset

X, NAMES = np.arange(6000.0).reshape(3000, 2), np.array(["a", "b", "c"] * 1000)
MASK = (np.arange(3000) % 3 > 0) & (np.arange(3000) > 1500)
PLACES = {
    "memory": np.asarray,
    "rows": lambda values: as_rows(values).cut(701),
    "dask": lambda values: as_rows(da.from_array(values, 333)),
}


@pytest.mark.parametrize("mask", ["memory", "rows"])
@pytest.mark.parametrize("place", PLACES)
def test_every_member_keeps_the_same_rows(place, mask):
    kept = PLACES[place]
    data = Dataset(kept(X), kept(X[:, 0]), labels=X[:, 1], sample_domain=kept(NAMES))
    found = data.select(PLACES[mask](MASK))
    assert found.is_lazy == (place != "memory" or mask != "memory") and found.weights is None
    assert_array_equal(dense(found.X), X[MASK])
    assert_array_equal(np.c_[dense(found.ids), dense(found.labels)], X[MASK])
    assert (found.domains.distinct, found.domains.counts.tolist()) == (["b", "c"], [500, 500])


def test_sparse_rows_stay_sparse():
    found = Dataset(as_rows(sp.csr_array(X))).select(as_rows(MASK))
    assert found.kind == "sparse"
    assert_array_equal(dense(found.X), X[MASK])
