"""Chunking, row order, storage and the scheduler do not change the model."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracle import VARIANTS, shifted_domains

from dkalign import KOT, KWC, AlignedClassifier

pytestmark = pytest.mark.long

N_SOURCE, N_TARGET = 80, 60
X, y, Xt = shifted_domains(N_SOURCE, N_TARGET)

aligners = st.builds(
    lambda variant, **params: {"kot": KOT, "kwc": KWC}[variant[0]](
        3, covariance=variant[1], tol=1e-9, **params
    ),
    st.sampled_from(VARIANTS),
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian", "cosine"]),
    solver=st.sampled_from(["exact", "landmarks"]),
)


def chunkings(total):
    """Ragged chunks, empty ones among them."""
    cuts = st.lists(st.integers(0, total), max_size=5)
    return cuts.map(lambda inner: tuple(np.diff([0, *sorted(inner), total]).tolist()))


def features(aligner, source, target):
    aligner.fit(source, Xt=target)
    return np.vstack([aligner.transform(X, domain="source"), aligner.transform(Xt)])


def assert_close(found, expected, tol=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tol * np.abs(expected).max())


@given(aligners, chunkings(N_SOURCE), chunkings(N_TARGET), chunkings(5))
def test_chunking(aligner, source_chunks, target_chunks, column_chunks):
    source, target = (
        da.from_array(X, (source_chunks, column_chunks)),
        da.from_array(Xt, (target_chunks, 5)),
    )
    assert_close(features(aligner, source, target), features(aligner, X, Xt))


@given(aligners, st.permutations(range(N_SOURCE)), st.permutations(range(N_TARGET)))
def test_row_order(aligner, source_order, target_order):
    assert_close(features(aligner, X[source_order], Xt[target_order]), features(aligner, X, Xt))


@given(aligners, st.sampled_from([sp.csr_array, sp.csc_matrix, sp.coo_array]), st.booleans())
def test_sparse_or_dense_storage(aligner, storage, both):
    found = features(aligner, storage(X), storage(Xt) if both else Xt)
    assert_close(found, features(aligner, X, Xt))


@given(chunkings(N_SOURCE), chunkings(N_SOURCE))
def test_rows_and_labels_chunked_differently(row_chunks, label_chunks):
    model = AlignedClassifier(KOT(4, n_landmarks=40))
    expected = model.fit(X, y, Xt).decision_function(Xt)
    model.fit(da.from_array(X, (row_chunks, 5)), da.from_array(y, (label_chunks,)), Xt)
    assert_close(model.decision_function(Xt), expected)


def test_unknown_chunks_and_sparse_chunks():
    expected = features(KOT(3), X, Xt)
    source = da.from_array(X, (30, 5))
    unknown = source[source[:, 0] < np.inf]
    sparse = da.from_array(Xt, (25, 5)).map_blocks(sp.csr_matrix)
    assert_close(features(KOT(3), unknown, sparse), expected)
    assert_close(
        KOT(3).fit(X, Xt=Xt).transform(unknown, domain="source").compute(), expected[:N_SOURCE]
    )


@pytest.mark.parametrize(
    "aligner",
    [
        KOT(4, solver="exact"),
        KWC(4, solver="exact"),
        KWC(4, n_landmarks=200),
        KOT(3, kernel="linear"),
    ],
    ids=repr,
)
def test_scheduler(aligner, client, tmp_path):
    source, labels, target = shifted_domains(2300, 1500)
    stored = zarr.create_array(tmp_path / "source.zarr", data=source, chunks=(700, 5))
    model = AlignedClassifier(aligner)
    on_cluster = model.fit(stored, labels, target).decision_function(da.from_array(target, 600))
    assert isinstance(on_cluster, da.Array)
    on_cluster = on_cluster.compute()
    for scheduler in ("threads", "sync"):
        with dask.config.set(scheduler=scheduler):
            assert_close(model.fit(source, labels, target).decision_function(target), on_cluster)


def test_a_lazy_result_on_a_cluster_can_be_fed_back(client):
    source, _, target = shifted_domains(3000, 2500)
    first = KOT(4, n_landmarks=600).fit(source, Xt=target)
    expected = KOT(2, kernel="linear").fit(first.transform(source), Xt=first.transform(target))
    lazy = KOT(2, kernel="linear").fit(
        first.transform(da.from_array(source, 1000).persist()),
        Xt=first.transform(da.from_array(target)),
    )
    assert_close(lazy.target_eigenvalues_, expected.target_eigenvalues_)


def test_a_rewritten_store_is_read_afresh(client, tmp_path):
    store = zarr.create_array(tmp_path / "target.zarr", data=Xt)
    aligner = KOT(3).fit(X, Xt=Xt)
    earlier = aligner.transform(store).persist()
    earlier.compute()
    store[:] = Xt[::-1]
    assert_close(aligner.transform(store).compute(), aligner.transform(Xt[::-1]))
