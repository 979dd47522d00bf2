"""Every way of forming and using tiles, against whole matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

from dkalign import KWC
from dkalign.blocks.plan import Plan
from dkalign.blocks.products import KernelMatrix
from dkalign.blocks.sources import as_rows
from dkalign.linalg import inner_products, kernels, patches, tiles
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import KernelTiles

RBF = Kernel("rbf", 0.3, {})


@pytest.fixture(params=[False, True], ids=["whole", "patches"])
def either_cpu(request, monkeypatch):
    monkeypatch.setattr(kernels, "_has_fast_exp2", lambda: request.param)
    for module in (patches, tiles):
        monkeypatch.setattr(module, "patches_pay", lambda: request.param)


def documents(count, seed=0):
    """A few common columns and many rare ones."""
    random = np.random.default_rng(seed)
    shape, chances = (count, 400), 0.8 / np.arange(1, 401)
    return sp.csr_array(random.random(shape) * (random.random(shape) < chances))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-5)])
@pytest.mark.parametrize(("count", "width"), [(1, 1), (1, 640), (1100, 70), (1344, 640)])
def test_products_of_any_shape(either_cpu, dtype, tolerance, count, width):
    random = np.random.default_rng(0)
    rows, anchors, weights, targets = (
        random.normal(size=(n, 3)) for n in (count, width, width, count)
    )
    K, shares = rbf_kernel(rows, anchors, gamma=0.3), random.random(count)
    tiled = KernelTiles(RBF, anchors, dtype)
    normal = K.T @ (shares[:, None] * (K @ weights - targets))
    for found, expected in [
        (tiled.matrix(rows), K),
        (np.vstack([strip.copy() for _, strip in tiled.strips(rows)]), K),
        (tiled.product(rows, weights), K @ weights),
        (tiled.normal_product(rows, weights, shares, targets), normal),
    ]:
        assert np.abs(found - expected).max() < tolerance * np.abs(expected).max()


@pytest.mark.parametrize("columns", [1, 6, 9])
def test_a_symmetric_pass(either_cpu, columns):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(1500, 4)), random.normal(size=(1500, columns))
    found = KernelMatrix(RBF, as_rows(X), as_rows(X), X.dtype, True).product("pass", weights)
    assert np.allclose(found, rbf_kernel(X, gamma=0.3) @ weights, atol=1e-10)


def test_far_rows_give_no_subnormal_numbers(either_cpu):
    rows = np.linspace(0, 40, 2000, dtype=np.float32)[:, None]
    values = KernelTiles(RBF, rows[:5], np.float32).matrix(rows)
    assert values.min() > np.finfo(np.float32).tiny
    assert np.allclose(values, rbf_kernel(rows, rows[:5], gamma=0.3), atol=1e-6)


@pytest.mark.parametrize("dense_columns", [0, 2, 4096])
def test_sparse_rows(monkeypatch, dense_columns):
    monkeypatch.setattr(inner_products, "_MAX_DENSE_COLUMNS", dense_columns)
    rows, anchors = documents(700), documents(600, seed=1)
    found = KernelTiles(RBF, anchors, np.float64).matrix(rows)
    assert np.allclose(found, rbf_kernel(rows, anchors, gamma=0.3), atol=1e-12)


def check_kept_tiles():
    X, weights = documents(1700), np.random.default_rng(1).normal(size=(1700, 3))
    matrix = KernelMatrix(RBF, as_rows(X), as_rows(X), X.dtype, True)
    assert matrix.can_be_kept
    kept, K = matrix.kept("values", 3), rbf_kernel(X, gamma=0.3)
    for each in (weights, weights[:, :1]):
        assert np.allclose(kept.product("pass", each), K @ each, atol=1e-10)


def test_kept_tiles_on_threads():
    check_kept_tiles()


def test_kept_tiles_on_a_cluster(client):
    check_kept_tiles()


@pytest.mark.slow
def test_costly_values_are_formed_once_if_there_is_room(monkeypatch):
    random, formed = np.random.default_rng(0), []
    X, Xt = random.normal(size=(2, 1500, 3))

    def kernel(rows, others):
        formed.append(len(rows) * len(others))
        return rbf_kernel(rows, others)

    def fit(task_bytes):
        formed.clear()
        monkeypatch.setattr(Plan, "current", lambda: Plan(1, task_bytes, 2**32))
        aligner = KWC(3, kernel=kernel, solver="exact", tol=1e-6).fit(X, Xt=Xt)
        return sum(formed), aligner.transform(X[:50], domain="source")

    (once, kept), (often, fresh) = fit(2**30), fit(2**25)
    assert once < often / 2
    assert np.allclose(kept, fresh, atol=1e-5)
