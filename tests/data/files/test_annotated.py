"""Results written into a copy of a file of cells."""

import errno
import os
import shutil
from unittest import mock

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from cell_files import (
    BARCODES,
    COUNTS,
    GENE_IDS,
    GENES,
    KINDS,
    with_byte_attributes,
    write_cells,
    write_tenx,
    write_tenx_h5,
)

from dkalign import AlignmentWarning, InputError
from dkalign.blocks.sources import as_rows
from dkalign.data.outputs.annotated import check_annotatable, write_annotated
from dkalign.formats.arrays import h5ad_writing
from dkalign.storage.locations import filesystem

pytestmark = pytest.mark.filterwarnings(
    "ignore:Variable names are not unique", "error::anndata.OldFormatWarning"
)
CLASSES = ["NK", "T é", "B", "unseen"]
CONFIDENCE = np.linspace(0, 1, 300)
EMBEDDING = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def small_blocks():
    with mock.patch.object(h5ad_writing, "_BLOCK_BYTES", 2000):
        yield


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.h5ad"


def annotate(path, source, wrap=np.asarray, **options):
    columns = {"prediction": wrap(KINDS), "confidence": wrap(CONFIDENCE)}
    write_annotated(
        path, source, columns, wrap(EMBEDDING), categories={"prediction": CLASSES}, **options
    )


def results_taken_from(cells):
    prediction = cells.obs.pop("prediction")
    assert list(prediction) == list(KINDS) and list(prediction.cat.categories) == CLASSES
    np.testing.assert_array_equal(cells.obs.pop("confidence"), CONFIDENCE)
    np.testing.assert_array_equal(cells.obsm.pop("X_dkalign"), EMBEDDING)
    return cells


def assert_same(ours, theirs):
    if isinstance(theirs, anndata.AnnData | anndata.Raw):
        for name in ("X", "obs", "var", "layers", "raw", "obsm", "obsp", "varm", "varp", "uns"):
            assert_same(getattr(ours, name, None), getattr(theirs, name, None))
    elif isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs)
    elif hasattr(theirs, "items") and not sp.issparse(theirs):
        assert set(ours) == set(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif sp.issparse(theirs):
        assert (ours.format, ours.dtype) == (theirs.format, theirs.dtype) and not (
            ours != theirs
        ).nnz
    else:
        assert np.asarray(ours).tolist() == np.asarray(theirs).tolist()


def everything(cells):
    cells.obs["some"] = pd.array([1, None, 3] * 100, "Int64")
    cells.obs["size"] = pd.Categorical(["s", None, "l"] * 100, ["s", "l"], ordered=True)
    cells.obs["note"], cells.var["variable"] = BARCODES, [True, False] * 3
    cells.layers.update(dense=COUNTS, columns=sp.csc_matrix(COUNTS), none=sp.csr_matrix((300, 6)))
    cells.raw = anndata.AnnData(COUNTS[:, :2], var=pd.DataFrame(index=["p", "q"]))
    cells.obsm.update(X_pca=EMBEDDING, table=cells.obs[["kind"]].copy())
    cells.obsp["distances"], cells.varm["loadings"] = sp.eye(300, format="csr"), COUNTS[:6]
    cells.varp["links"] = np.eye(6)
    ranks = np.rec.fromarrays([["a", "bé"], [1.5, 2.5]], [("gene", "U2"), ("score", "f4")])
    cells.uns.update(title="é", k=15, flag=True, base=None, ranks=ranks, empty=[], nothing={})
    cells.uns["nested"] = {"colors": ["#fff", "#000"], "cube": np.ones((2, 2, 2))}


@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
@pytest.mark.parametrize("change", [None, everything])
def test_all_that_the_input_held_is_kept(name, change, out):
    source = write_cells(out.with_name(name), change=change)
    annotate(out, source)
    assert sorted(os.listdir(out.parent)) == [name, out.name]
    expected = anndata.read_h5ad(write_cells(out.with_name("same.h5ad"), change=change))
    assert_same(results_taken_from(anndata.read_h5ad(out)), expected)


@pytest.mark.parametrize("write", [write_tenx, write_tenx_h5])
def test_a_10x_run_keeps_features_of_every_type(write, out):
    types = ("Gene Expression", "Antibody Capture") * 3
    annotate(out, write(out.with_name("run" if write is write_tenx else "run.h5"), types=types))
    cells = results_taken_from(anndata.read_h5ad(out))
    assert cells.X.format == "csr" and (cells.X.toarray() == COUNTS).all()
    assert cells.X.indices.dtype == cells.X.indptr.dtype
    assert (cells.X > 0).nnz == np.count_nonzero(COUNTS)
    assert list(cells.obs_names) == BARCODES and tuple(cells.var_names) == GENES
    assert cells.var.to_dict("list") == {"gene_ids": GENE_IDS, "feature_types": list(types)}


def test_a_zarr_store_of_anndata_07_keeps_its_categories_and_raw(out):
    source = write_cells(
        out.with_name("in.zarr"), change=lambda cells: setattr(cells, "raw", cells)
    )
    root = zarr.open_group(source, mode="r+", use_consolidated=False)
    root.attrs.put({}), root["raw"].attrs.put({})
    shutil.move(source / "obs/kind", source / "obs/__categories")
    shutil.move(source / "obs/__categories/codes", source / "obs/kind")
    root["obs/__categories"].attrs.put({})
    root["obs/kind"].attrs["categories"] = "__categories/categories"
    root["obs"].attrs["encoding-version"] = "0.1.0"
    annotate(out, source)
    cells = results_taken_from(anndata.read_h5ad(out))
    assert list(cells.obs.kind) == list(KINDS) and (cells.raw.X.toarray() == COUNTS).all()


def test_columns_are_added_beside_names_that_are_bytes(out):
    source = with_byte_attributes(write_cells(out.with_name("in.h5ad"), prediction=CONFIDENCE))
    with pytest.warns(AlignmentWarning, match="is kept as"):
        annotate(out, source)
    with h5py.File(out) as root:
        names = list(root["obs"].attrs["column-order"])
    assert names == ["kind", "prediction_previous", "prediction", "confidence"]


def test_damage_in_a_part_that_is_only_copied_is_refused(out):
    with h5py.File(source := write_cells(out.with_name("in.h5ad"))) as root:
        at = h5py.h5o.get_info(root["obsm"].id).addr
    data = source.read_bytes()
    source.write_bytes(data[:at] + bytes(32) + data[at + 32 :])
    with pytest.raises(InputError, match=r"in\.h5ad is damaged"):
        annotate(out, source)


@pytest.mark.parametrize("wrap", [lambda v: as_rows(v).cut(64), lambda v: da.from_array(v, 70)])
def test_lazy_results_come_from_the_workers(wrap, out, client):
    annotate(out, write_cells(out.with_name("in.h5ad")), wrap)
    assert list(results_taken_from(anndata.read_h5ad(out)).obs) == ["kind"]


def test_an_output_may_be_anywhere(place, out):
    annotate(f"{place}/cells.h5ad", write_cells(out.with_name("in.h5ad")))
    system, path = filesystem(f"{place}/cells.h5ad")
    system.get_file(path, str(out))
    assert list(results_taken_from(anndata.read_h5ad(out)).obs) == ["kind"]


def test_columns_of_other_kinds(out):
    numbers = np.arange(300)
    columns = {"word": np.array(["b", None, "a"] * 100), "class": numbers, "y": EMBEDDING[:, :2]}
    write_annotated(out, write_tenx(out.with_name("run")), columns, categories={"class": numbers})
    obs = anndata.read_h5ad(out).obs
    assert list(obs) == ["word", "class", "y_0", "y_1"] and (obs.y_1 == EMBEDDING[:, 1]).all()
    assert list(obs.word.cat.codes[:3]) == [1, -1, 0] and list(obs.word.cat.categories) == [
        "a",
        "b",
    ]
    assert obs["class"].dtype == "category" and list(obs["class"]) == list(numbers)


def test_what_had_those_names_is_kept_and_reported(out):
    def earlier(cells):
        cells.obsm["X_dkalign"], cells.uns["prediction_colors"] = COUNTS, ["red"]
        cells.obs.index.name = "confidence"

    source = write_cells(out.with_name("in.h5ad"), change=earlier, prediction=-CONFIDENCE)
    with pytest.warns(AlignmentWarning) as caught:
        annotate(out, source)
        annotate(out, out, overwrite=True)
    assert sum("is kept as" in str(each.message) for each in caught) == 6
    cells = results_taken_from(anndata.read_h5ad(out))
    assert (cells.obs.prediction_previous == -CONFIDENCE).all()
    assert list(cells.obs.prediction_previous_2) == list(KINDS)
    assert list(cells.obs_names) == BARCODES and cells.obs_names.name == "confidence_previous"
    assert (cells.obsm["X_dkalign_previous"] == COUNTS).all()
    assert list(cells.uns) == ["prediction_previous_colors"]


def test_other_inputs_and_an_existing_output_are_refused(out, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    (tmp_path / "bare.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 0\n")
    zarr.save_array(tmp_path / "array.zarr", COUNTS)
    zarr.save_group(tmp_path / "group.zarr", X=COUNTS)
    for source in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="neither AnnData nor a 10x run"):
            check_annotatable(out, source, overwrite=False)
    write_cells(tmp_path / "a.h5ad"), write_cells(out)
    with pytest.raises(InputError, match="several files"):
        annotate(tmp_path / "new.h5ad", tmp_path / "*.h5ad")
    with pytest.raises(InputError, match="already exists"):
        check_annotatable(out, tmp_path / "a.h5ad", overwrite=False)


def test_a_failure_leaves_the_old_output_whole(out):
    def fails(message, source, wrap=np.asarray):
        with pytest.raises(InputError, match=message):
            annotate(out, source, wrap, overwrite=True)
        assert out.read_bytes() == b"old" and not list(out.parent.glob(".*"))

    out.write_bytes(b"old")
    whole, store = (write_cells(out.with_name(name)) for name in ("in.h5ad", "in.zarr"))
    fails("300 cells, but prediction has 299", whole, lambda values: values[1:])
    fails("'BB' is not among the categories", whole, lambda values: values * 2)
    with mock.patch.object(h5py.Dataset, "__setitem__", side_effect=OSError(errno.ENOSPC, "Full")):
        fails(r"disk is full.*out\.h5ad was not written", store)
    next((store / "X/data").rglob("0")).write_bytes(b"cut")
    fails(r"in\.zarr is damaged", store)
    whole.write_bytes(whole.read_bytes()[:-100])
    fails(r"in\.h5ad is damaged", whole)
