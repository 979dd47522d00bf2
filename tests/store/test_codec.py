import json
import re
import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dkalign
from dkalign import InputError
from dkalign.linalg.moments import Moments
from dkalign.store import bundles
from dkalign.store.bundles import read_bundle, write_bundle
from dkalign.store.codec import Decoder, Encoder, UnstorableError
from dkalign.store.tags import MODULES

PACKAGE = Path(dkalign.__file__).parent
dtypes = (
    arrays.integer_dtypes()
    | arrays.unsigned_integer_dtypes()
    | arrays.floating_dtypes()
    | arrays.boolean_dtypes()
    | arrays.unicode_string_dtypes()
    | arrays.byte_string_dtypes()
    | arrays.datetime64_dtypes()
)
keys = st.none() | st.booleans() | st.integers() | st.text() | st.binary()
some_arrays = arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
values = st.recursive(
    keys | st.floats() | dtypes.flatmap(arrays.from_dtype) | some_arrays,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


def round_trip(value, folder):
    encoder = Encoder()
    write_bundle(str(folder), encoder.document(value), encoder.arrays)
    document, stored = read_bundle(str(folder))
    return Decoder(stored).document(document)


@pytest.mark.slow
@given(value=st.lists(values, min_size=5, max_size=5))
def test_plain_data_comes_back_as_it_was(tmp_path_factory, value):
    result = round_trip(value, tmp_path_factory.mktemp("bundle"))
    np.testing.assert_equal(result, value)
    assert repr(result) == repr(value)


def test_labels_of_any_kind_and_sparse_rows(tmp_path):
    labels = np.array([None, "007", 7, (1, 2), float("inf")], object)
    texts = np.array(["é", ""], "T")
    rows = sp.random_array((5, 9), density=0.3, format="csr", dtype=np.float32, rng=0)
    result = round_trip([labels, texts, np.dtype("float32"), rows], tmp_path)
    assert repr(result[:3]) == repr([labels, texts, np.dtype("float32")])
    assert result[3].dtype == np.float32 and (result[3] != rows).nnz == 0


def test_a_shared_array_is_stored_once_and_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "_CHUNK_BYTES", 2**19)
    large = np.asfortranarray(np.random.default_rng(0).normal(size=(501, 401)))
    first, second = round_trip([large, large], tmp_path)
    assert first is second and np.isfortran(first)
    np.testing.assert_array_equal(first, large)
    stored = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    assert stored < 1.01 * large.nbytes


@pytest.mark.parametrize(
    "value", [print, object(), namedtuple("Pair", "a b")(1, 2), np.array([{1j}])]
)
def test_other_objects_are_refused(value):
    with pytest.raises(UnstorableError, match="not plain data"):
        Encoder().document([value])


@pytest.mark.parametrize(
    "node",
    [{"record": "os.system", "fields": {}}, {"record": Moments.record_tag, "fields": {"new": 1}}],
)
def test_an_unknown_record_or_field_asks_for_an_upgrade(node):
    with pytest.raises(InputError, match="Upgrade"):
        Decoder([]).document({"root": {"object": 0}, "objects": [node]})


def test_sparse_indices_out_of_bounds_are_refused():
    encoder = Encoder()
    document = json.loads(json.dumps(encoder.document(sp.eye_array(3, format="csr"))))
    data, indices, pointers = encoder.arrays
    with pytest.raises(ValueError, match="indices"):
        Decoder([data, indices + 1, pointers]).document(document)


def test_the_table_has_every_tag_and_no_other():
    declared = {
        (tag, ".".join(path.relative_to(PACKAGE).with_suffix("").parts))
        for path in PACKAGE.rglob("*.py")
        for tag in re.findall(r'@record\("(.+?)"\)', path.read_text("utf-8"))
    }
    edits = [f'add:    "{tag}": "{module}",' for tag, module in declared - MODULES.items()]
    edits += [f'remove: "{tag}": "{module}",' for tag, module in MODULES.items() - declared]
    assert not edits, "\n".join(["In dkalign/store/tags.py,", *sorted(edits)])


@pytest.mark.processes
def test_a_zipped_package_loads_a_model_and_predicts(tmp_path):
    X, Xt = (np.random.default_rng(0).normal(mean, size=(200, 3)) for mean in (0, 5))
    (model := dkalign.AlignedClassifier().fit(X, X[:, 0] > 0)).save(tmp_path / "model.zarr")
    np.save(tmp_path / "rows.npy", Xt)
    with ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in (*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.toml")):
            archive.write(path, path.relative_to(PACKAGE.parent))
    code = (
        "import sys; sys.path.insert(0, 'package.zip'); import dkalign, numpy as np; "
        "assert 'package.zip' in dkalign.__file__; "
        "np.save('found.npy', dkalign.load('model.zarr').predict_proba(np.load('rows.npy')))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), model.predict_proba(Xt), atol=1e-9)
