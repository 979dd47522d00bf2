"""AnnData objects as arguments, in memory and backed, with genes matched by name."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from cell_files import plain_strings
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from dkalign import (
    CORAL,
    AlignedClassifier,
    AlignmentWarning,
    InputError,
    crossval,
    load,
    read_batch,
)

GENES = [f"G{at}" for at in range(60)]
TYPES = np.array(["B", "NK", "T"], object)
MODEL = AlignedClassifier(CORAL())


def cells(count, seed, genes=GENES, layout=sp.csr_matrix):
    kinds = np.arange(count) % 3
    rates = np.random.default_rng(0).gamma(1, 2, (3, len(genes)))
    counts = np.random.default_rng(seed).poisson(rates[kinds]).astype(float)
    with plain_strings():
        columns = {"kind": TYPES[kinds], "donor": np.where(np.arange(count) % 2, "p", "q")}
        obs = pd.DataFrame(columns, [f"c{at}" for at in range(count)]).astype("category")
        return anndata.AnnData(layout(counts), obs, pd.DataFrame(index=genes))


def backed(data, path):
    with plain_strings():
        data.write_h5ad(path)
        return anndata.read_h5ad(path, backed="r")


def plain(reference, query, **names):
    """The same fit on bare matrices."""
    return clone(MODEL).fit(reference.X, reference.obs.kind.to_numpy(), query.X, **names)


REFERENCE, QUERY = cells(150, 1), cells(120, 2)


def test_names_of_obs_stand_for_its_columns_and_the_model_remembers_the_domains(tmp_path):
    names = {"sample_domain": REFERENCE.obs.donor, "target_domain": QUERY.obs.donor}
    expected = plain(REFERENCE, QUERY, **names)
    expected = expected.predict_proba(QUERY.X, sample_domain=QUERY.obs.donor)
    model = clone(MODEL).fit(REFERENCE, "kind", QUERY, sample_domain="donor", target_domain="donor")
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert_allclose(each.predict_proba(QUERY[:, ::-1]), expected, atol=1e-9)
        assert each.score(QUERY, "kind") == 1
        assert each.feature_names_in_.tolist() == GENES


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_backed_objects_and_their_views_give_what_memory_gives(layout, tmp_path):
    reference = backed(cells(150, 1, layout=layout), tmp_path / "reference.h5ad")
    query = backed(cells(120, 2, layout=layout), tmp_path / "query.h5ad")
    expected = plain(REFERENCE, QUERY).predict_proba(QUERY.X)
    model = clone(MODEL).fit(reference, "kind", query)
    found = model.predict_proba(query)
    assert isinstance(found, np.ndarray)
    assert_allclose(found, expected, atol=1e-6)
    assert_allclose(model.predict_proba(query[[90, 3, 41], ::-1]), expected[[90, 3, 41]], atol=1e-6)


def test_workers_read_a_backed_file_themselves(tmp_path, client):
    query = backed(cells(120, 2), tmp_path / "query.h5ad")
    assert clone(MODEL).fit(REFERENCE, "kind", query).score(query, "kind") == 1


def test_the_fit_uses_the_shared_genes_and_counts_them():
    with pytest.warns(AlignmentWarning, match="45 genes that are shared, of 55 .* and 50 "):
        model = clone(MODEL).fit(REFERENCE[:, :55], "kind", QUERY[:, :9:-1])
    expected = plain(REFERENCE[:, 10:55], QUERY[:, 10:55]).predict_proba(QUERY.X[:, 10:55])
    assert_allclose(model.predict_proba(QUERY), expected, atol=1e-9)
    counts = {"shared": 45, "source": 55, "target": 50, "repeated": 0, "interpolated": 0}
    assert model.summary()["features"] == counts


def test_a_repeated_gene_is_left_out_and_the_others_still_go_by_name():
    query = cells(120, 2, ["G1", *GENES[1:]])
    query = anndata.AnnData(query.X[:, ::-1], query.obs, query.var[::-1])
    with pytest.warns(AlignmentWarning) as caught:
        model = clone(MODEL).fit(REFERENCE, "kind", query)
    assert any("several columns: 'G1'" in str(each.message) for each in caught)
    expected = plain(REFERENCE[:, 2:], QUERY[:, 2:]).predict_proba(QUERY.X[:, 2:])
    assert_allclose(model.predict_proba(query), expected, atol=1e-9)
    assert model.summary()["features"]["repeated"] == 1


def test_genes_that_a_later_query_lacks_come_from_cells_of_its_type():
    aligner = CORAL().fit(REFERENCE, Xt=QUERY)  # The target's map leaves rows as they are.
    later = cells(600, 3)
    with pytest.warns(AlignmentWarning, match="20 of the model's 60 genes: 'G40'"):
        filled = aligner.transform(later[:, :40])
    assert_array_equal(filled[:, :40], later.X[:, :40].toarray())
    found, true = (each[:, 40:].reshape(-1, 3, 20).mean(0) for each in (filled, later.X.toarray()))
    assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.95
    assert found.sum() == pytest.approx(true.sum(), rel=0.1)


def test_too_few_shared_genes_are_refused_with_examples_of_each_side():
    lower = cells(120, 2, [name.lower() for name in GENES])
    with pytest.raises(InputError, match=r"Only 0 genes.*source has 'G0'.*target has 'g0'"):
        clone(MODEL).fit(REFERENCE, "kind", lower)
    with pytest.raises(InputError, match=r"Only 5 genes.*model has 'G5'"):
        clone(MODEL).fit(REFERENCE, "kind", QUERY).predict(QUERY[:, :5])


def test_cells_without_a_label_are_left_out():
    reference = REFERENCE.copy()
    reference.obs.loc[reference.obs_names[:30], "kind"] = np.nan
    with pytest.warns(AlignmentWarning, match="30"):
        found = clone(MODEL).fit(reference, "kind", QUERY).predict_proba(QUERY)
    assert_allclose(found, plain(REFERENCE[30:], QUERY).predict_proba(QUERY.X), atol=1e-9)


def test_slips_in_the_arguments_are_named():
    with pytest.raises(InputError, match=r"obs of X has no such column. Did you mean 'kind'\?"):
        clone(MODEL).fit(REFERENCE, "kinds", QUERY)
    with pytest.raises(InputError, match="pass it as Xt="):
        clone(MODEL).fit(REFERENCE, QUERY)


def zero_filled(data):
    return anndata.AnnData(sp.csr_matrix(data.X.multiply(np.arange(60) < 40)), data.obs, data.var)


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_genes_that_a_join_filled_with_zeros_are_absent(tmp_path):
    aligner, later = CORAL().fit(REFERENCE, Xt=QUERY), cells(90, 3)
    expected = aligner.transform(later[:, :40])
    for data in (zero_filled(later), backed(zero_filled(later), tmp_path / "later.h5ad")):
        assert_allclose(aligner.transform(data), expected)
    for sides in ((zero_filled(REFERENCE), QUERY), (REFERENCE, zero_filled(QUERY))):
        assert CORAL().fit(sides[0], Xt=sides[1]).feature_names_in_.tolist() == GENES[:40]


@pytest.mark.filterwarnings("error::dkalign.AlignmentWarning")
def test_a_few_cells_or_one_type_keep_their_zeros():
    aligner = CORAL().fit(REFERENCE, Xt=QUERY)
    for some in (QUERY[:1], QUERY[:4], QUERY[::3]):
        assert_array_equal(aligner.transform(some), some.X.toarray())


def test_donors_are_means_of_five_cells_even_if_no_rows_are_kept():
    marked = REFERENCE.copy()  # Each cell has a gene of its own.
    marked = anndata.AnnData(sp.hstack([marked.X, sp.eye(150)], "csr"), marked.obs)
    marked.var_names = [f"G{at}" for at in range(210)]
    model = AlignedClassifier(CORAL(), keep_rows=0).fit(marked[np.r_[:150, :150]], "kind")
    members = model.encoding_.panel.donors[:, 60:].toarray() > 0
    assert members.sum(axis=1).min() >= 5 and members.sum(axis=0).max() == 1
    assert np.mean([len(set(marked.obs.kind[each])) == 1 for each in members]) > 0.9


def test_crossval_takes_names_of_obs():
    result = crossval(MODEL, REFERENCE, "kind", "donor")
    assert [(each["name"], each["score"]) for each in result["domains"]] == [("p", 1), ("q", 1)]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_querys_genes_go_by_their_ids_if_the_references_do(as_file, tmp_path):
    X, ids = np.random.default_rng(0).normal(size=(60, 30)), [f"ENSG{at}" for at in range(30)]
    with plain_strings():
        reference = anndata.AnnData(X, var=pd.DataFrame(index=ids))
        var = pd.DataFrame({"gene_ids": ids[::-1]}, [f"G{at}" for at in range(30)])
        (query := anndata.AnnData(X[:, ::-1].copy(), var=var)).write_h5ad(tmp_path / "q.h5ad")
    model = CORAL().fit(reference, Xt=reference)
    with read_batch(tmp_path / "q.h5ad", model) as batch:
        assert_allclose(model.transform(batch.X if as_file else query), model.transform(X))
