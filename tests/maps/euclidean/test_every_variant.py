"""Awkward arrays, storage and clusters of workers, for each of the Euclidean methods."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from dkalign import CORAL, GMCV, AlignedClassifier, InputError, load

VARIANTS = [CORAL(), GMCV(), GMCV(4), GMCV(4, rotate=False), GMCV("classes")]
pytestmark = pytest.mark.parametrize("aligner", VARIANTS, ids=repr)


def task(count=240, width=5):
    random = np.random.default_rng(0)
    y = np.arange(count) % 3
    X, Xt = random.normal(size=(2, count, width)) + 6 * random.normal(size=(3, width))[y]
    return X, y, 1.5 * Xt + 2


def labels_for(aligner, y):
    return y if getattr(aligner, "clusters", None) == "classes" else None


def fitted(aligner, X, y, Xt):
    return clone(aligner).fit(X, y, Xt, labels_for(aligner, y))


def moved(aligner, X, y, Xt):
    return np.asarray(fitted(aligner, X, y, Xt).transform(X, domain="source"))


def classifier(aligner, X, y, Xt):
    return AlignedClassifier(aligner).fit(X, y, Xt, labels_for(aligner, y))


@pytest.mark.slow
@pytest.mark.parametrize("reg", ["auto", 0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_singular_covariances_give_bounded_output(aligner, reg, dtype):
    X, y, Xt = task()
    X[3], X[:, 1], Xt[:, 2] = 0, 0.1, 0.7
    peaks = np.random.default_rng(0).uniform(0.3, 0.7, (2, 40, 1))
    spectra = np.exp(-((np.linspace(0, 1, 500) - peaks) ** 2) / 0.02)
    for source, labels, target in (X, y, Xt), task(20, 60), (spectra[0], y[:40], spectra[1] + 1):
        model = clone(aligner).set_params(reg=reg)
        result = moved(model, source.astype(dtype), labels, target.astype(dtype))
        assert result.dtype == dtype
        assert np.abs(result).max() < 10 * np.abs(target).max()


def test_a_constant_shift_is_removed(aligner):
    X, y, _ = task()
    # Clusters are drawn by another rule in each domain, so their borders may differ a little.
    clustered = getattr(aligner, "clusters", None)
    error = np.abs(moved(aligner, X, y, X + 50) - (X + 50)).mean()
    assert error < (0.2 if clustered else 1e-10)


@pytest.mark.parametrize(
    "change",
    [lambda X: X * 1e6, lambda X: X * 1e-6, lambda X: (X + 1e4).astype(np.float32)],
    ids=["large", "small", "float32 offset"],
)
def test_units_and_origin_do_not_change_predictions(aligner, change):
    X, y, Xt = task()
    expected = classifier(aligner, X, y, Xt).decision_function(Xt)
    scores = classifier(aligner, change(X), y, change(Xt)).decision_function(change(Xt))
    assert_allclose(scores, expected, atol=0.02)


def read_only_fortran(rows):
    rows = np.asfortranarray(rows)
    rows.flags.writeable = False
    return rows


def unknown_chunks(rows):
    lazy = da.from_array(rows, chunks=(70, -1))
    return lazy[lazy[:, 0] < np.inf]


@pytest.mark.parametrize(
    ("source_form", "target_form"),
    [
        (lambda X: X.astype(np.int64), read_only_fortran),
        (sp.csc_array, sp.coo_matrix),
        (np.asarray, sp.csr_array),
        (lambda X: da.from_array(X, chunks=((1, 0, 200, 39), (2, 3))), unknown_chunks),
    ],
    ids=["integer and read-only", "CSC and COO", "dense and sparse", "ragged and unknown chunks"],
)
def test_the_form_of_the_rows_does_not_matter(aligner, source_form, target_form):
    X, y, Xt = (np.rint(10 * each) for each in task())
    originals = X.copy(), Xt.copy()
    result = moved(aligner, source_form(X), y, target_form(Xt))
    assert_allclose(result, moved(aligner, X, y, Xt), atol=1e-8)
    assert_array_equal((X, Xt), originals)


def test_frames_are_matched_by_name(aligner):
    X, y, Xt = task()
    source, target = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, Xt))
    assert_allclose(moved(aligner, source, y, target[list("edcba")]), moved(aligner, X, y, Xt))


def test_rows_sorted_by_class_with_labels_as_given(aligner):
    X, y, Xt = task(3000)
    order = np.argsort(y)
    X, y, Xt = X[order], np.array([-1, 0, 7])[y[order]], Xt[order]
    assert classifier(aligner, X, y, Xt).score(Xt, y) > 0.99


@pytest.mark.parametrize("domain", ["source", "target"])
def test_a_row_does_not_depend_on_its_batch(aligner, domain):
    X, y, Xt = task()
    model = fitted(aligner, X, y, Xt)
    whole = model.transform(X, domain=domain)
    assert not np.shares_memory(whole, X)
    assert_allclose(model.transform(X[7:8], domain=domain), whole[7:8])
    assert model.transform(X[:0], domain=domain).shape == (0, 5)


def test_unusable_domains_are_errors(aligner):
    X, y, Xt = task()
    damaged = Xt.copy()
    damaged[239, 3] = np.nan
    for target, message in [
        (da.from_array(damaged, chunks=(50, 5)), r"target.*4th column, at row 239,"),
        (np.ones_like(Xt), "target is the same"),
        (Xt[:, :4], "4"),
        (Xt[:1], "target"),
        (Xt[:0], "target"),
    ]:
        with pytest.raises(InputError, match=message):
            clone(aligner).fit(X, y, target, labels_for(aligner, y[: len(target)]))


def test_target_labels_are_used_or_refused(aligner):
    X, y, Xt = task()
    yt = np.where(np.arange(240) < 30, (y + 1) % 3, None)
    scores = AlignedClassifier(aligner).fit(X, y, Xt, yt).decision_function(Xt)
    assert not np.allclose(scores, classifier(aligner, X, y, Xt).decision_function(Xt), atol=0.05)
    if labels_for(aligner, y) is None:
        with pytest.raises(InputError, match="yt"):
            clone(aligner).fit(X, y, Xt, yt)


def test_saved_and_pickled_models_give_the_same(aligner, tmp_path):
    X, y, Xt = task()
    for method, fit in ("transform", fitted), ("decision_function", classifier):
        model = fit(aligner, X, y, Xt)
        model.save(tmp_path / method)
        for copy in load(tmp_path / method), pickle.loads(pickle.dumps(model)):
            assert json.dumps(copy.summary()) == json.dumps(model.summary())
            for domain in ("source", "target"):
                results = (getattr(each, method)(X, domain=domain) for each in (copy, model))
                assert_array_equal(*results)


@pytest.mark.slow
def test_workers_give_the_same_as_threads(aligner, request):
    X, y, Xt = task(3000)
    expected = moved(aligner, X, y, Xt)
    request.getfixturevalue("client")
    source, target = da.from_array(X, chunks=(700, 5)), da.from_array(Xt, chunks=(1100, 5))
    assert_allclose(moved(aligner, source, y, target), expected, atol=1e-8)
