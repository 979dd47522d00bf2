import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from dkalign.blocks import keeping, scratch
from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows
from dkalign.core import projection
from dkalign.core.projection import InputBasis, KernelBasis, Projection, picked
from dkalign.linalg.kernels import Kernel

ROWS = sp.random_array((3000, 2000), density=0.01, format="csr", rng=0)


@pytest.mark.parametrize("room", [0, 2**23], ids=["through the anchors", "folded"])
@pytest.mark.parametrize("anchors", [ROWS[:40], ROWS[:40] * 0], ids=["anchors", "empty anchors"])
def test_a_linear_kernel_model_of_sparse_anchors(monkeypatch, room, anchors):
    monkeypatch.setattr(projection, "_FOLDED_WEIGHTS", room)
    anchors = sp.csr_array(anchors.toarray())
    weights, offset = np.random.default_rng(0).normal(size=(40, 3)), np.arange(3.0)
    model = Projection(KernelBasis(Kernel("linear", None, {}), anchors, "float64"), weights, offset)
    for rows in (ROWS[:200], ROWS[[7]], ROWS[:0]):
        expected = rows.toarray() @ anchors.toarray().T @ weights + offset
        np.testing.assert_allclose(model(rows), expected, atol=1e-12)


@pytest.mark.parametrize("where", ["memory", "files", "nowhere"])
def test_picked_columns_are_kept_where_there_is_room(client, tmp_path, monkeypatch, where):
    if where != "memory":
        monkeypatch.setattr(keeping, "_FEW_BYTES", 0)
    if where == "nowhere":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    columns = np.arange(5, 2000, 3)
    basis = InputBasis(2000, columns=columns)
    with scratch.scratch_folder(tmp_path), picked(as_rows(ROWS), basis) as rows:
        assert any(tmp_path.iterdir()) == (where == "files")
        assert (collect("rows", rows) != ROWS[:, columns]).nnz == 0
    assert not any(tmp_path.iterdir())
