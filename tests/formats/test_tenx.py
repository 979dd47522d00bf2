"""The files of 10x Genomics, and bare Matrix Market."""

import gzip

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from cell_files import (
    BARCODES,
    COUNTS,
    GENE_IDS,
    GENES,
    read_members,
    write_cells,
    write_tenx,
    write_tenx_h5,
)
from sample_files import dense, in_pieces

from dkalign import AlignmentWarning, InputError, read_domains
from dkalign.blocks.rows import Rows

pytestmark = pytest.mark.filterwarnings("error::dkalign.AlignmentWarning")
BANNER = b"%%MatrixMarket matrix coordinate integer general\n"
MIXED = ("Gene Expression", "Antibody Capture") * 3


@pytest.mark.parametrize(
    "write",
    [
        write_tenx,
        lambda folder: write_tenx(folder, packed="", types=None),
        lambda folder: write_tenx(folder, "GSM1_lung."),
        lambda folder: write_tenx(folder / "hg19", types=None).parent,
        lambda folder: write_tenx(write_tenx(folder, "a_"), "b_") / "b_matrix.mtx.gz",
        lambda folder: write_tenx_h5(folder / "counts.h5"),
        lambda folder: write_tenx_h5(folder / "counts.h5", types=None),
    ],
)
def test_cells_are_rows_with_symbols_as_names_and_barcodes_as_ids(write, tmp_path, either_way):
    (tmp_path / "summary.csv").write_text("cells\n300\n")
    matrix, found = read_members(write(tmp_path), id=None, y=None, by=None, layer="counts")
    np.testing.assert_array_equal(found.pop("X"), COUNTS)
    assert matrix.names == matrix.names_like(GENES) == matrix.names_like(()) == GENES
    assert matrix.names_like(GENE_IDS[1:]) == tuple(GENE_IDS) and matrix.sparse
    assert list(found) == ["id"] and list(found["id"]) == BARCODES


@pytest.mark.parametrize("write", [write_tenx, write_tenx_h5])
def test_only_gene_expression_is_read(write, tmp_path, either_way):
    path = tmp_path / ("run" if write is write_tenx else "run.h5")
    matrix, found = read_members(write(path, types=MIXED))
    assert matrix.names_like(GENE_IDS) == tuple(GENE_IDS[::2])
    assert (found["X"] == COUNTS[:, ::2]).all() and matrix.names == GENES[::2]
    with pytest.raises(InputError, match="only 'Peaks'"):
        read_members(write(path, types=("Peaks",) * 6))


def test_a_run_is_the_target_of_an_anndata(tmp_path):
    source, target = write_cells(tmp_path / "s.h5ad"), write_tenx_h5(tmp_path / "t.h5")
    repeated = pytest.warns(AlignmentWarning, match="several columns: 'CD4'")
    with repeated, in_pieces(), read_domains(source, target, label="kind") as domains:
        assert isinstance(domains.Xt, Rows) and (dense(domains.Xt) == COUNTS[:, [1, 2, 3, 5]]).all()
    assert list(read_members(target, pairs="barcode")[1]["pairs"]) == BARCODES
    with pytest.raises(InputError, match=r"no column 'kind'.*only barcodes"):
        read_members(target, y="kind")


def test_several_runs_are_joined_only_by_a_glob(tmp_path):
    write_tenx(tmp_path / "raw"), write_tenx(tmp_path / "filtered")
    with pytest.raises(InputError, match="2 10x matrices"):
        read_members(tmp_path)
    found = read_members(tmp_path / "*/matrix.mtx.gz")[1]
    np.testing.assert_array_equal(found["X"], np.vstack([COUNTS, COUNTS]))


def test_h5_runs_are_joined_by_a_glob_and_give_way_to_other_data(tmp_path):
    write_tenx_h5(tmp_path / "sample1.h5")
    assert (read_members(tmp_path)[1]["X"] == COUNTS).all()
    write_tenx_h5(tmp_path / "sample2.h5")
    found = read_members(tmp_path / "sample*.h5")[1]
    np.testing.assert_array_equal(found["X"], np.vstack([COUNTS, COUNTS]))
    with pytest.raises(InputError, match="2 10x matrices"):
        read_members(tmp_path)
    np.save(tmp_path / "rows.npy", COUNTS[:3])
    with pytest.warns(AlignmentWarning, match="left out 2 file"):
        assert (read_members(tmp_path)[1]["X"] == COUNTS[:3]).all()


def test_lists_as_r_and_windows_write_them(tmp_path):
    write_tenx(tmp_path, packed="", types=None)
    (tmp_path / "genes.tsv").write_text("".join(f'"{gene}"\r\n' for gene in GENES), "utf-8-sig")
    scipy.io.mmwrite(tmp_path / "matrix.mtx", sp.coo_array(COUNTS))
    matrix, found = read_members(tmp_path)
    assert matrix.names == GENES and (found["X"] == COUNTS).all()
    (tmp_path / "genes.tsv").write_text("".join(f"E1,{gene},gene expression\n" for gene in GENES))
    assert read_members(tmp_path)[0].names == GENES


def test_a_barcode_that_is_not_utf8_is_still_an_id(tmp_path):
    with h5py.File(path := write_tenx_h5(tmp_path / "run.h5"), "r+") as root:
        root["matrix/barcodes"][0] = b"A\xff"
    assert list(read_members(path, id=None)[1]["id"]) == ["A\ufffd", *BARCODES[1:]]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("barcodes.tsv.gz", None, r"needs barcodes\.tsv"),
        ("features.tsv.gz", None, r"needs features\.tsv"),
        ("barcodes.tsv.gz", lambda _: gzip.compress(b"AC-1\n"), r"barcodes\.tsv\.gz has 1\b"),
        ("features.tsv.gz", lambda _: gzip.compress(b"a\tb\nc"), r"features\.tsv\.gz is damaged"),
        ("features.tsv.gz", lambda data: data[:-9], r"features\.tsv\.gz is damaged"),
        ("matrix.mtx.gz", lambda data: data[:-900], r"matrix\.mtx\.gz is damaged"),
        ("matrix.mtx.gz", lambda data: data[:-8] + bytes(8), r"matrix\.mtx\.gz is damaged"),
    ],
)
def test_a_faulty_folder_is_named(name, change, message, tmp_path):
    file = write_tenx(tmp_path) / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(InputError, match=message):
        read_members(tmp_path)


def test_other_hdf5_is_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as root:
        root["X"] = COUNTS
    with pytest.raises(InputError, match=r"Save the arrays as \.npz"):
        read_members(tmp_path / "other.h5")


@pytest.mark.parametrize("rows", [sp.coo_array(COUNTS / 3.0), COUNTS.astype(int)])
def test_a_bare_file_holds_one_sample_a_row(rows, tmp_path):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", rows)
    matrix, found = read_members(tmp_path / "matrix.mtx", id=None)
    np.testing.assert_allclose(found.pop("X"), dense(rows), rtol=1e-7)
    assert not found and not matrix.names and matrix.sparse == sp.issparse(rows)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (BANNER + b"1 2 1\n1 2 1e+05\n", 1e5),
        (BANNER + b"1 2 1\n1 2 16777217\n", 2**24 + 1),
        (BANNER + b"1 2 1\n1 2 7 ", 7),
        (b"\xef\xbb\xbf" + BANNER + b"% A remark.\r\n1 2 1\r\n1 2 7\r", 7),
        (BANNER.replace(b"integer", b"pattern") + b"1 2 1\n1 2\n", 1),
    ],
)
def test_entries_that_scipy_alone_would_misread_or_crash_on(text, value, tmp_path):
    (tmp_path / "a.mtx").write_bytes(text)
    assert read_members(tmp_path / "a.mtx")[1]["X"].tolist() == [[0, value]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"hello\n" * 9, "damaged"),
        (BANNER + b"2 2 2\n1 1 1\0\0\n2 2 1\n", "zero bytes"),
        (BANNER + b"2 2 2\n1 1 1\n", "damaged"),
        (BANNER + b"2 2 1\n1 3 1\n", "damaged"),
        (BANNER + b"900000 900000 90000000000\n", "needs about"),
    ],
)
def test_a_faulty_matrix_is_refused(text, message, tmp_path):
    (tmp_path / "a.mtx").write_bytes(text)
    with pytest.raises(InputError, match=message):
        read_members(tmp_path / "a.mtx")
