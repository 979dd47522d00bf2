"""AnnData, as .h5ad and as Zarr."""

import shutil
from contextlib import nullcontext
from unittest import mock

import anndata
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
    read_members,
    with_byte_attributes,
    write_cells,
)
from sample_files import dense, held, in_pieces

from dkalign import CORAL, AlignedClassifier, InputError, read_batch, read_domains
from dkalign.blocks.rows import Rows
from dkalign.formats.arrays.backed import SparseRows

LAYOUTS = [np.asarray, sp.csr_matrix, sp.csc_matrix]
NUMBERS = np.arange(300) % 4
GAPS = np.arange(300) % 7 == 0


@pytest.fixture(params=["h5ad", "zarr"])
def path(request, tmp_path):
    return tmp_path / f"cells.{request.param}"


@pytest.fixture
def h5ad(tmp_path):
    """For what is decided apart from the storage. Zarr takes ten times as long to write."""
    return tmp_path / "cells.h5ad"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_matrix_its_genes_and_its_cells(path, layout, either_way):
    matrix, found = read_members(write_cells(path, layout), y="kind", id=None)
    np.testing.assert_array_equal(found["X"], COUNTS)
    assert matrix.names == GENES and matrix.sparse == (layout is not np.asarray)
    assert list(found["y"]) == list(KINDS) and list(found["id"]) == BARCODES


def test_a_fit_takes_labels_and_weights_from_obs_and_matches_genes(h5ad, either_way):
    def reverse(cells):
        cells.X, cells.var_names = cells.X[:, ::-1], cells.var_names[::-1]

    source = write_cells(h5ad, genes="abcdef", depth=NUMBERS / 2)
    target = write_cells(h5ad.with_stem("target"), genes="abcdef", change=reverse)
    with read_domains(source, target, label="kind", weight="depth") as domains:
        np.testing.assert_array_equal(dense(domains.Xt), COUNTS)
        assert list(held(domains.sample_weight)) == list(NUMBERS / 2) and domains.yt is None
        model = domains.fit(AlignedClassifier(CORAL()))
    with read_batch(target, model, target_label="absent") as batch:
        assert list(held(batch.ids)) == BARCODES and batch.labels is None


def test_genes_that_are_only_numbered_have_no_names(h5ad):
    assert read_members(write_cells(h5ad, genes="012345"))[0].names == ()
    assert read_members(write_cells(h5ad, genes="012354"))[0].names == tuple("012354")


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_a_large_file_stays_on_disk_and_sparse(path, layout, client):
    write_cells(path, layout, genes="abcdef")
    with in_pieces(), read_domains(path, path, label="kind") as domains:
        assert isinstance(domains.y, Rows) and domains.X.kind == "sparse"
        np.testing.assert_array_equal(dense(domains.X.cut(37)), COUNTS)


def test_columns_are_read_once_and_a_few_at_a_time(h5ad):
    write_cells(h5ad, sp.csc_matrix)
    read, asked = SparseRows.__getitem__, []
    with (
        in_pieces(256),
        mock.patch.object(SparseRows, "__getitem__", lambda *a: asked.append(a[1]) or read(*a)),
    ):
        np.testing.assert_array_equal(read_members(h5ad)[1]["X"], COUNTS)
    assert len(asked) > 2 and sum(part.stop - part.start for part in asked) == len(GENES)


def with_layers(cells):
    cells.layers["counts"] = sp.csc_matrix(2 * COUNTS)
    cells.raw = anndata.AnnData(3 * COUNTS[:, :2], var=pd.DataFrame(index=["p", "q"]))


def test_layers_and_raw(path, either_way):
    write_cells(path, change=with_layers)
    for layer, rows, names in [
        ("X", COUNTS, GENES),
        ("counts", 2 * COUNTS, GENES),
        ("raw", 3 * COUNTS[:, :2], ("p", "q")),
    ]:
        matrix, found = read_members(path, layer=layer)
        assert list(found) == ["X"] and (found["X"] == rows).all() and matrix.names == names
    with pytest.raises(InputError, match=r"no layer 'count'.*'X', 'raw', 'counts'"):
        read_members(path, layer="count")


def test_a_layer_named_raw_wins_and_a_missing_matrix_is_named(path):
    def change(cells):
        with_layers(cells)
        cells.layers["raw"], cells.X = 5 * COUNTS, None

    assert (read_members(write_cells(path, change=change), layer="raw")[1]["X"] == 5 * COUNTS).all()
    with pytest.raises(InputError, match=r"no matrix X.*'raw', 'counts'"):
        read_members(path)
    with pytest.raises(InputError, match="no layer 'raw'"):
        read_members(write_cells(path), layer="raw")


def gapped(values):
    return [None if gap else value for value, gap in zip(values, GAPS, strict=True)]


@pytest.mark.slow
def test_any_column_plays_any_role_and_gaps_stay_gaps(path):
    columns = {
        "words": (KINDS, KINDS),
        "numbers": (NUMBERS, NUMBERS),
        "clusters": (pd.Categorical(NUMBERS), NUMBERS),
        "whole": (pd.array(NUMBERS, "Int64"), NUMBERS),
        "some kinds": (lambda: pd.Categorical(gapped(KINDS)), gapped(KINDS)),
        "some clusters": (pd.Categorical(gapped(NUMBERS)), gapped(NUMBERS)),
        "some numbers": (pd.array(gapped(NUMBERS), "Int64"), gapped(NUMBERS)),
        "some flags": (pd.array(gapped(NUMBERS > 1), "boolean"), gapped(NUMBERS > 1)),
        "some words": (pd.array(gapped(KINDS), "string[python]"), gapped(KINDS)),
    }
    write_cells(path, **{name: stored for name, (stored, _) in columns.items()})
    for names in (list(columns)[:5], list(columns)[-5:]):
        roles = dict(zip(("y", "id", "weight", "by", "pairs"), names, strict=True))
        for way in (nullcontext(), in_pieces(2048)):
            with way:
                found = read_members(path, **roles)[1]
            for role, name in roles.items():
                values = [None if pd.isna(value) else value for value in found[role]]
                assert values == list(columns[name][1]), name


@pytest.mark.parametrize("name", ["barcode", "index", "obs_names"])
def test_the_index_goes_by_its_name_and_by_two_others(h5ad, name):
    write_cells(h5ad, id=NUMBERS, change=lambda c: c.obs.rename_axis("barcode", inplace=True))
    found = read_members(h5ad, pairs=name, id=None, by=None)[1]
    assert list(found["pairs"]) == list(found["id"]) == BARCODES and "by" not in found


@pytest.mark.parametrize(
    ("obs", "expected"),
    [
        ({"x": NUMBERS, "y": NUMBERS, "label": KINDS}, KINDS),
        ({"x": NUMBERS, "y": NUMBERS, "Class": KINDS}, KINDS),
        ({"y": NUMBERS}, NUMBERS),
        ({"x": NUMBERS, "y": NUMBERS}, []),
    ],
)
def test_labels_have_the_usual_names_and_are_never_a_coordinate(h5ad, obs, expected):
    matrix, found = read_members(write_cells(h5ad, **obs), y=None)
    assert list(found.get("y", [])) == list(expected) and matrix.annotations == ("kind", *obs)


def test_a_mistyped_column_lists_them_all(h5ad):
    write_cells(h5ad, **{f"score {at}": NUMBERS for at in range(20)})
    with pytest.raises(InputError, match=r"Did you mean 'kind'.*'score 19', 'obs_names'"):
        read_members(h5ad, y="knd")


def test_the_layouts_of_older_anndata(tmp_path):
    with h5py.File(path := write_cells(tmp_path / "old.h5ad"), "r+") as root:
        obs = root["obs"]
        obs.move("kind", "__categories")
        obs.move("__categories/codes", "kind")
        obs["kind"].attrs["categories"] = obs["__categories/categories"].ref
        obs.attrs["encoding-version"] = "0.1.0"
    assert list(read_members(path, y="kind")[1]["y"]) == list(KINDS)
    with h5py.File(path, "r+") as root:
        del root["obs"]
        root["obs"] = np.zeros(300, [("index", "S4")])
    with pytest.raises(InputError, match=r"anndata 0\.6 or older"):
        read_members(path)


def test_attributes_may_be_bytes(tmp_path):
    path = with_byte_attributes(write_cells(tmp_path / "cells.h5ad", sp.csc_matrix))
    matrix, found = read_members(path, y="kind", id=None)
    assert matrix.names == GENES and (found["X"] == COUNTS).all()
    assert list(found["y"]) == list(KINDS) and list(found["id"]) == BARCODES


def test_genes_go_by_the_column_of_var_that_has_the_known_names(h5ad):
    def change(cells):
        cells.var["feature_name"], cells.var["note"] = pd.Categorical(GENES), list("abcdef")

    matrix = read_members(write_cells(h5ad, genes=GENE_IDS, change=change))[0]
    assert matrix.names_like(GENES[1:]) == GENES
    assert matrix.names_like([*GENES, *GENE_IDS]) == matrix.names_like("abcdef") == tuple(GENE_IDS)


@pytest.mark.timeout(60, method="thread")  # A signal would not get through to HDF5.
def test_a_zeroed_sector_in_a_heap_of_text_is_refused(tmp_path):
    data = (path := write_cells(tmp_path / "cells.h5ad")).read_bytes()
    for barcode in (BARCODES[9], BARCODES[150], BARCODES[280]):
        at = data.index(barcode.encode())
        path.write_bytes(data[:at] + bytes(512) + data[at + 512 :])
        with pytest.raises(InputError, match=r"cells\.h5ad is damaged.*heap"):
            read_members(path, id=None)


def editable(path):
    return zarr.open(path, use_consolidated=False) if path.is_dir() else h5py.File(path, "r+")


def overwritten(key, at, value):
    def damage(path):
        editable(path)[key][at] = value

    return damage


def cut(path):
    file = path if path.is_file() else next((path / "X/data").rglob("0"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def without(key):
    def damage(path):
        del editable(path)[key]

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        cut,
        overwritten("X/indices", 700, 10**6),
        overwritten("X/indptr", 100, 900),
        overwritten("X/indptr", 300, 10**6),
        overwritten("obs/kind/codes", 5, 9),
        without("X/indices"),
        without("var"),
    ],
)
def test_damage_is_named(path, damage, either_way):
    damage(write_cells(path))
    with pytest.raises(InputError, match=rf"{path.name} is damaged"):
        read_members(path, y="kind")


@pytest.mark.parametrize("key", ["X/data", "X/indices", "obs/_index", "var/_index"])
def test_a_lost_chunk_is_not_read_as_zeros(key, tmp_path):
    next((write_cells(path := tmp_path / "cells.zarr") / key).rglob("0")).unlink()
    with pytest.raises(InputError, match=f"{key} lacks a chunk"):
        read_members(path, id=None)


@pytest.mark.parametrize("damage", [cut, overwritten("X/indices", 700, -4), shutil.rmtree])
def test_damage_that_only_a_worker_meets(path, damage, client):
    write_cells(path)
    with in_pieces(), read_domains(path, path, label="kind") as domains:
        path.unlink() if damage is shutil.rmtree and path.is_file() else damage(path)
        with pytest.raises(InputError, match=path.name):
            domains.fit(AlignedClassifier(CORAL()))
