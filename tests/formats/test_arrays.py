"""NumPy files, Zarr and svmlight."""

import io
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from numpy.lib import format as npy
from sample_files import dense, held, in_pieces
from sklearn.datasets import dump_svmlight_file

from dkalign import AlignedClassifier, AlignmentWarning, InputError, read_batch, read_domains
from dkalign.blocks.rows import Rows

X = sp.random_array((200, 12), density=0.4, rng=0).toarray().round(3)
Y = np.arange(200) % 3 - 1


def zarr_group(path, rows=X, labels=Y, **options):
    group = zarr.open_group(path, mode="w", **options)
    group["y"] = labels
    if not sp.issparse(rows):
        group.create_array("X", data=rows, chunks=(64, 5))
        return
    matrix = group.create_group(
        "X", attributes={"encoding-type": "csr_matrix", "shape": rows.shape}
    )
    for name in ("data", "indices", "indptr"):
        matrix.create_array(name, data=getattr(rows, name), chunks=(90,))


def sparse_npz(layout):
    def write(path):
        sp.save_npz(path, sp.csr_array(X).asformat(layout))
        np.savez(path, **np.load(path), y=Y)

    return write


WRITERS = {
    "dense.npz": lambda path: np.savez_compressed(path, X=X, y=Y),
    "csr.npz": sparse_npz("csr"),
    "csc.npz": sparse_npz("csc"),
    "coo.npz": sparse_npz("coo"),
    "bsr.npz": sparse_npz("bsr"),
    "dia.npz": sparse_npz("dia"),
    "dense.zarr": zarr_group,
    "format2.zarr": lambda path: zarr_group(path, zarr_format=2),
    "csr.zarr": lambda path: zarr_group(path, sp.csr_array(X)),
    "rows.svm": lambda path: dump_svmlight_file(X, Y, str(path)),
    "no-suffix": lambda path: dump_svmlight_file(X, Y, str(path), comment="made: today"),
}


def read(source, target=None, **options):
    with read_domains(source, target or source, **options) as domains:
        return dense(domains.X), held(domains.y), dense(domains.Xt), held(domains.yt)


@pytest.mark.filterwarnings("ignore:Constructing a DIA")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_its_rows_and_only_the_sources_labels(name, tmp_path, either_way):
    WRITERS[name](tmp_path / name)
    rows, labels, target, target_labels = read(tmp_path / name)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_array_equal(target, X)
    assert labels.tolist() == Y.tolist() and target_labels is None
    assert read(tmp_path / name, target_label="y")[3].tolist() == Y.tolist()


@pytest.mark.parametrize("order", "CF")
def test_npy_takes_its_labels_from_a_second_file(order, tmp_path, either_way):
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    np.save(tmp_path / "y.npy", Y.astype(str))
    rows, labels, *_ = read(tmp_path / "X.npy", label=str(tmp_path / "y.npy"))
    np.testing.assert_array_equal(rows, X)
    assert labels.tolist() == Y.astype(str).tolist()


def test_labels_stored_as_bytes_are_utf8(tmp_path, either_way):
    names = np.array(["café", "oak", "松"])[Y]
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", np.strings.encode(names, "utf-8"))
    assert read(tmp_path / "X.npy", label=str(tmp_path / "y.npy"))[1].tolist() == names.tolist()


def test_large_rows_and_labels_stay_lazy(tmp_path):
    zarr_group(tmp_path / "d.zarr", labels=Y.astype("T"))
    with in_pieces(), read_domains(tmp_path / "d.zarr", tmp_path / "d.zarr") as domains:
        assert all(isinstance(data, Rows) for data in (domains.X, domains.y, domains.Xt))
        assert list(domains.fit(AlignedClassifier(None)).classes_) == ["-1", "0", "1"]


def test_svmlight_files_may_differ_in_width(tmp_path):
    for name, width in {"narrow": 9, "middle": 10, "wide": 12}.items():
        dump_svmlight_file(X[:, :width], Y, str(tmp_path / f"{name}.svm"))
    with read_domains(tmp_path / "narrow.svm", tmp_path / "middle.svm") as domains:
        model = domains.fit(AlignedClassifier(None))
    with (
        pytest.warns(AlignmentWarning, match="above 9"),
        read_batch(tmp_path / "wide.svm", model) as batch,
    ):
        np.testing.assert_array_equal(batch.X.toarray(), X[:, :10])


def declared(shape):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def huge_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", declared((10**9, 10**4)))


def truncated(path):
    np.savez(path, X=X, y=Y)
    path.write_bytes(path.read_bytes()[:9000])


def damaged_chunk(path):
    zarr_group(path)
    (path / "X/c/2/1").write_bytes(b"not zstd")


def stray_index(path):
    zarr_group(path, sp.csr_array(X))
    zarr.open_array(path / "X/indices")[500] = 10**6


FAULTS = {
    "pickle.npz": (lambda path: np.savez(path, X=X.astype(object)), "pickled objects"),
    "huge.npz": (huge_npz, "needs about"),
    "huge.npy": (lambda path: path.write_bytes(declared((10**9, 10**4))), "truncated"),
    "cut.npz": (truncated, "damaged"),
    "text.npy": (lambda path: path.write_text("a,b\n1,2\n"), "damaged"),
    "names.npz": (lambda path: np.savez(path, rows=X, answers=Y), "name 'X'.*'rows'"),
    "uneven.npz": (lambda path: np.savez(path, X=X, y=Y[1:]), r"200 rows.*\(199,\)"),
    "cube.npy": (lambda path: np.save(path, X.reshape(200, 3, 2, 2)), "two-dimensional"),
    "chunk.zarr": (damaged_chunk, "damaged"),
    "index.zarr": (stray_index, "damaged"),
    "bad.svm": (lambda path: path.write_text("1 1:2\n" * 500 + "1 2:x\n1 1:2\n"), "line 501"),
    "wide.svm": (lambda path: path.write_text("1 1999999999:2\n"), "line 1.*limit"),
    "sorce.npz": (lambda path: path.with_name("source.npz").touch(), "Did you mean source.npz"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_file_is_refused(name, tmp_path, either_way):
    write, message = FAULTS[name]
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
