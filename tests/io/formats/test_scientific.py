"""AnnData files."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sample_files import dense, held, in_pieces

from dkalign import CORAL, AlignedClassifier, InputError, read_batch, read_domains
from dkalign.blocks.rows import Rows

X = sp.random_array((60, 5), density=0.5, rng=0).toarray()
Y = np.arange(60) % 3 + 1
WORDS = np.array(["b", "t", "nk"])[Y - 1]


def h5ad(path, layout=np.asarray, genes=range(5)):
    cells = pd.Index([f"cell{at}" for at in range(60)], dtype=object)
    kinds = pd.Categorical(WORDS, pd.Index(sorted(set(WORDS)), dtype=object))
    obs = pd.DataFrame({"kind": kinds, "depth": Y / 2}, cells)
    var = pd.DataFrame(index=pd.Index([f"gene{at}" for at in genes], dtype=object))
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(layout(X[:, list(genes)]), obs, var).write_h5ad(path)
    return path


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_h5ad_takes_labels_from_obs_and_matches_genes_by_name(layout, tmp_path, either_way):
    source = h5ad(tmp_path / "s.h5ad", layout)
    target = h5ad(tmp_path / "t.h5ad", layout, [4, 2, 0, 1, 3])
    with read_domains(source, target, label="kind", weight="depth") as domains:
        np.testing.assert_array_equal(dense(domains.X), X)
        np.testing.assert_array_equal(dense(domains.Xt), X)
        assert list(held(domains.y)) == list(WORDS) and domains.yt is None
        assert list(held(domains.sample_weight)) == list(Y / 2)
        model = domains.fit(AlignedClassifier(CORAL()))
    with read_batch(target, model) as batch:
        assert held(batch.ids)[7] == "cell7"


def test_a_large_h5ad_stays_on_disk_and_a_mistyped_label_is_named(tmp_path):
    path = h5ad(tmp_path / "s.h5ad", sp.csr_matrix)
    with in_pieces(), read_domains(path, path, label="kind") as domains:
        assert isinstance(domains.X, Rows) and domains.X.kind == "sparse"
    with (
        pytest.raises(InputError, match="Did you mean 'kind'"),
        read_domains(path, path, label="knd"),
    ):
        pass


def test_a_truncated_file_is_refused(tmp_path):
    path = h5ad(tmp_path / "d.h5ad")
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="truncated"), read_domains(path, path):
        pass
