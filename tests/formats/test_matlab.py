"""MATLAB files, of version 5 and of version 7.3."""

import struct
from functools import partial

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from sample_files import dense

from dkalign import AlignmentWarning, InputError, read_domains
from dkalign.formats.arrays import matlab
from dkalign.formats.discovery import find_files

pytestmark = pytest.mark.filterwarnings("error::dkalign.AlignmentWarning")
X = sp.random_array((60, 5), density=0.5, rng=0).toarray()
Y = np.arange(60) % 3 + 1
WORDS = np.array(["b", "té", "nk"])[Y - 1]
NANOMETRES = np.array([400, 400.5, 401.1, 402, 1e4], np.float32)
STRING = object()  # Stands for an array of MATLAB's class `string`.


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data.ljust(-(-len(data) // 8) * 8, b"\0")


def version_5(path, variables, **options):
    scipy.io.savemat(path, {k: v for k, v in variables.items() if v is not STRING}, **options)
    handle = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 1, 1))
    handle = element(14, handle + element(1, b"") + element(6, bytes(4)))
    with open(path, "ab") as file:
        for name in (name for name, value in variables.items() if value is STRING):
            words = b"".join(element(1, word.encode()) for word in (name, "MCOS", "string"))
            file.write(element(14, element(6, struct.pack("<II", 17, 0)) + words + handle))


def put(group, name, value):
    if value is STRING:
        node, kind = group.create_dataset(name, data=np.ones((1, 6), "u4")), "string"
    elif isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for key, field in value.items():
            put(node, key, field)
    elif sp.issparse(value):
        node, kind = group.create_group(name), "logical" if value.dtype == bool else "double"
        node.attrs["MATLAB_sparse"], node["jc"] = value.shape[0], value.indptr.astype("u8")
        if value.nnz:
            node["ir"] = value.indices.astype("u8")
            node["data"] = value.data.astype("u1" if value.dtype == bool else "f8")
    elif not np.size(value):
        node, kind = group.create_dataset(name, data=np.zeros(2, "u8")), "double"
        node.attrs["MATLAB_empty"] = 1
    elif (value := np.asarray(value)).dtype == object:
        cells = group.file.require_group("#refs#")
        references = [[put(cells, str(len(cells)), cell).ref] for cell in value]
        node, kind = group.create_dataset(name, data=references, dtype=h5py.ref_dtype), "cell"
    elif value.dtype.kind == "U":
        codes = [[ord(char) for char in row.ljust(value.itemsize // 4)] for row in value.ravel()]
        node, kind = group.create_dataset(name, data=np.array(codes, "u2").T), "char"
    else:
        node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def version_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as store:
        for name, value in variables.items():
            put(store, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(
    params=[version_5, partial(version_5, do_compression=True), version_73], ids=["5", "7", "7.3"]
)
def saved(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "d.mat", variables)
        return tmp_path / "d.mat"

    return save


def read(path, **members):
    return matlab.arrays(find_files(path).files[0], members)


@pytest.mark.parametrize(
    ("variables", "labels"),
    [
        ({"fts": X, "labels": Y[:, None].astype(float)}, Y),
        ({"fea": sp.csc_array(X), "gnd": Y.astype(np.uint8)}, Y),
        ({"spectra": X.T, "Y": WORDS.astype(object)}, WORDS),
        ({"X": X, "y": WORDS, "mean": X.mean(0)}, WORDS),
        ({"spectra": X, "x": NANOMETRES, "labels": Y}, Y),
    ],
)
def test_rows_and_labels(saved, variables, labels):
    with read_domains(path := saved(**variables), path) as domains:
        np.testing.assert_array_equal(dense(domains.X), X)
        np.testing.assert_array_equal(dense(domains.Xt), X)
        assert list(map(str, domains.y)) == list(map(str, labels))


def test_version_4(tmp_path):
    scipy.io.savemat(tmp_path / "d.mat", {"X": sp.csc_array(X), "y": Y * 1.0}, format="4")
    found = read(tmp_path / "d.mat", y=None)
    assert (dense(found["X"].source) == X).all() and list(found["y"].source) == list(Y)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X[:1]},
        {"X": X[:1], "y": 2, "mean": X.mean(0)},
        {"X": X[:1].T, "y": 2},
        {"spectrum": X[:1], "gain": 3.5},
        {"spectrum": X[:1].T, "wavelengths": NANOMETRES},
    ],
)
def test_one_sample_is_one_row(saved, variables):
    np.testing.assert_array_equal(read(saved(**variables))["X"].source, X[:1])


@pytest.mark.parametrize("name", ["wavelengths", "Wave_Number", "wl", "lambda", "axis"])
@pytest.mark.parametrize("rows", [X, X.T])
def test_wavelengths_name_the_columns(saved, name, rows):
    found = read(saved(spectra=rows, **{name: NANOMETRES}))["X"]
    np.testing.assert_array_equal(found.source, X)
    assert found.names == ("400", "400.5", "401.1", "402", "10000")


def test_a_square_matrix_stays_as_it_is(saved):
    found = read(saved(X=X[:5], y=Y[:5], wl=np.arange(5)), y=None)["X"]
    assert (found.source == X[:5]).all() and found.names == tuple("01234")


def test_an_unknown_vector_turns_the_matrix_aloud(saved):
    with pytest.warns(AlignmentWarning, match="60 columns for samples, because 'protein'"):
        assert (read(saved(X=X.T, protein=Y))["X"].source == X).all()
    assert (read(saved(X=X.T, protein=Y), y="protein")["X"].source == X).all()


def test_several_outputs_turn_with_the_matrix(saved):
    found = read(saved(spectra=X.T, Y=X.T[:2]), y=None)
    assert (found["X"].source == X).all() and (found["y"].source == X[:, :2]).all()


@pytest.mark.parametrize("count", [0, 1000])
def test_a_sparse_logical_matrix_stays_sparse(saved, count):
    at = np.arange(count)
    rows = sp.csc_array((np.ones(count, bool), (900 * at, 500 * at)), (900_000, 500_000))
    found = read(saved(X=rows))["X"]
    assert found.sparse and found.shape == rows.shape and not (found.source != rows).nnz


def test_other_variables_may_be_of_any_type(saved):
    mixed = np.empty(3, object)
    mixed[:] = "a", {"b": 1.0}, np.empty(0)
    others = {"note": STRING, "who": STRING, "data": {"a": X}, "mixed": mixed, "none": []}
    others |= {"title": "corn", "cube": np.ones((2, 3, 4)), "phase": 1j}
    found = read(saved(spectra=X, y=Y, **others), y=None)
    assert (found["X"].source == X).all() and list(found["y"].source) == list(Y)


def test_what_cannot_be_read_is_named(saved):
    with pytest.raises(InputError, match=r"'y' in .* MATLAB string.*cellstr"):
        read(saved(X=X, y=STRING), y=None)
    assert read(saved(X=X, y=STRING))["X"].shape == X.shape
    with pytest.raises(InputError, match=r"name 'X'.*'m5', 'mp5'"):
        read(path := saved(m5=X, mp5=2 * X))
    assert (read(path, layer="mp5")["X"].source == 2 * X).all()


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, kept):
    path = saved(X=X, y=Y)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read(path, y=None)
