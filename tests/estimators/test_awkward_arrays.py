"""Awkward arrays, for every kind of model."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import shifted_domains
from sklearn.base import clone

from dkalign import KOT, KWC, AlignedClassifier, AlignedRegressor, AlignmentWarning, InputError

X, y, Xt = shifted_domains(120, 100)
ALIGNERS = [
    "auto",
    None,
    KOT(),
    KWC(),
    KOT(solver="landmarks"),
    KWC(solver="landmarks"),
    KOT(kernel="linear"),
]


@pytest.fixture(params=ALIGNERS, ids=repr)
def model(request):
    return clone(AlignedClassifier(request.param))


def scores(model, source, target):
    found = model.fit(
        source, y[: len(source)] if len(source) < len(y) else y, target
    ).predict_proba(target)
    assert found.dtype.kind == "f" and np.isfinite(found).all()
    return found


def test_more_features_than_rows_and_smooth_spectra(model):
    random = np.random.default_rng(0)
    assert scores(model, random.random((20, 60)), random.random((20, 60))).shape == (20, 3)
    spectra = np.exp(-((np.linspace(0, 1, 500) - random.uniform(0.4, 0.6, (80, 1))) ** 2) / 0.1)
    assert scores(model, spectra[:40], spectra[40:] * 1.1).shape == (40, 3)


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [None, "l2", "zscore"])
def test_a_zero_row_and_a_constant_column(model, normalize):
    source, target = np.c_[X, np.zeros(120)], np.c_[Xt, np.full(100, 0.1)]
    source[3] = target[5] = 0
    assert scores(model.set_params(normalize=normalize), source, target).shape == (100, 3)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_constant_domain_is_an_error(storage):
    with pytest.raises(InputError, match="Every row of the target is the same"):
        KOT().fit(X, Xt=storage(np.full_like(Xt, 0.1)))


@pytest.mark.parametrize(
    "params", [{}, {"solver": "landmarks"}, {"kernel": "linear"}, {"kernel": "poly"}]
)
@pytest.mark.parametrize("make", [KOT, KWC])
def test_components_above_the_rank_are_dropped_alike_in_both_precisions(make, params):
    mixing = np.random.default_rng(0).standard_normal((2, 9))
    counts = []
    for dtype in ("f4", "f8"):
        with pytest.warns(AlignmentWarning, match="n_components=500"):
            aligner = make(500, **params).fit(
                (X[:, :2] @ mixing).astype(dtype), Xt=(Xt[:, :2] @ mixing).astype(dtype)
            )
        counts.append(aligner.n_components_)
    assert (
        counts[0]
        == counts[1]
        == {"linear": 2, "poly": 9}.get(params.get("kernel"), counts[0])
        < 100
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_do_not_matter(model, factor, dtype):
    expected = scores(model, X, Xt)
    found = scores(model, (X * factor).astype(dtype), (Xt * factor).astype(dtype))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_a_large_common_offset_in_float32(kernel, solver):
    source, target = (X + 1e4).astype("f4"), (Xt + 1e4).astype("f4")
    model = AlignedClassifier(KOT(4, kernel=kernel, solver=solver))
    expected = scores(model, source.astype("f8") - 1e4, target.astype("f8") - 1e4)
    np.testing.assert_allclose(scores(model, source, target), expected, atol=5e-3)


@pytest.mark.parametrize("make", [KOT, KWC])
def test_the_linear_kernel_removes_a_shift(make):
    aligner = make(kernel="linear", reg=1e-9).fit(X, Xt=X + 50)
    np.testing.assert_allclose(
        aligner.transform(X, domain="source"), aligner.transform(X + 50), atol=1e-6
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("distance", [6, 1000])
@pytest.mark.parametrize(
    "aligner", [KOT(), KWC(), KWC(covariance="cee"), KOT(solver="landmarks")], ids=repr
)
def test_a_target_out_of_the_kernels_reach_warns(aligner, distance, dtype):
    with pytest.warns(AlignmentWarning, match="underflows.*normalize="):
        scores(AlignedClassifier(aligner), X.astype(dtype), (Xt + distance).astype(dtype))


@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array, lambda a: da.from_array(a, (30, 2))])
@pytest.mark.parametrize("value, word", [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_located(value, word, wrap):
    broken = Xt.copy()
    broken[99, 3] = value
    with pytest.raises(InputError, match=f"target holds {word}.* 4th column, at row 99,"):
        KOT().fit(X, Xt=wrap(broken))
    with pytest.raises(InputError, match="4th column, at row 99,"):
        np.asarray(KOT().fit(X, Xt=Xt).transform(wrap(broken)))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((X, y, Xt[:, :4]), "4 feature columns, but the source has 5"),
        ((X[:0], y[:0], Xt), "source has 0 sample"),
        ((X, y, Xt[:1]), "target has 1 sample"),
        ((X, np.zeros(120), Xt), "1 class"),
        ((X, y[:-1], Xt), "one label for each"),
        ((X, X[:, 0], Xt), "continuous"),
        ((X, np.full(120, np.nan), Xt), "label"),
        ((X, y, Xt, [-1] * 100), "not among the source's classes"),
        ((X, y, Xt, [0]), "None or NaN"),
        ((X, y, None, y), "no target"),
        ((X[:, 0], y, Xt), "2D"),
        (("source.zarr", y, Xt), "not a path"),
        (({"a": [1, 2]}, [0, 1], Xt), "is a dict"),
        (([[1, 2], [3]], [0, 1], Xt), "differ in length"),
        ((pd.DataFrame(X).assign(city="a"), y, Xt), "target holds an array, but the source"),
    ],
)
def test_unusable_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        AlignedClassifier().fit(*arguments)


@pytest.mark.parametrize(
    "aligner, message",
    [
        (KOT(0), "n_components"),
        (KOT(kernel="sigmoid"), "kernel must be one of"),
        (KOT(gamma=-1), "gamma"),
        (KOT(reg=1), "below 1"),
        (KOT(rho=10), "below the smallest kept eigenvalue"),
        (KWC(reg=0), "above 0"),
        (KOT(kernel_params={"degree": 2}), "kernel_params"),
        (KOT(solver="exact", landmarks=X), "landmarks"),
        (KOT(random_state="a"), "random_state"),
    ],
)
def test_unusable_parameters(aligner, message):
    with pytest.raises(InputError, match=message):
        aligner.fit(X, Xt=Xt)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "classes",
    [
        np.array(["b", "a", "c"]),
        np.array([True, False, True]),
        np.uint8([255, 0, 7]),
        np.array([-1, 0, 1]),
    ],
    ids=["text", "bool", "uint8", "minus one"],
)
def test_labels_come_back_as_given(classes, lazy):
    labels = da.from_array(classes[y], 50) if lazy else classes[y]
    predicted = AlignedClassifier(KOT()).fit(X, labels, X).predict(X)
    assert predicted.dtype == classes.dtype
    assert np.mean(predicted == classes[y]) > 0.85


def test_any_layout_works_and_the_callers_arrays_are_left_alone(model):
    source, target = np.round(X * 100), np.round(Xt * 100)
    expected = scores(model, source, target)
    frozen = np.asfortranarray(source.astype(int))
    frozen.flags.writeable = False
    np.testing.assert_allclose(scores(model, frozen, target.tolist()), expected, atol=1e-6)
    single = sp.csr_array(target)
    halves = np.repeat(single.data / 2, 2)  # Every entry stored twice.
    doubled = sp.csr_array(
        (halves.copy(), np.repeat(single.indices, 2), single.indptr * 2), single.shape
    )
    np.testing.assert_allclose(scores(model, source, doubled), expected, atol=1e-4)
    assert np.array_equal(doubled.data, halves)


def test_a_model_does_not_share_memory_with_the_callers_arrays(model):
    source, target = X.copy(), Xt.copy()
    expected = scores(model, source, target)
    source[:] = target[:] = 0
    assert np.array_equal(model.predict_proba(Xt), expected)


def test_source_rows_without_a_label_are_left_out():
    with pytest.warns(AlignmentWarning, match="40"):
        model = AlignedClassifier(KOT()).fit(X, np.where(np.arange(120) < 40, np.nan, y), Xt)
    expected = AlignedClassifier(KOT()).fit(X[40:], y[40:], Xt)
    np.testing.assert_allclose(model.predict_proba(Xt), expected.predict_proba(Xt), atol=1e-6)


def test_a_target_label_may_name_a_new_class():
    with pytest.warns(AlignmentWarning, match=r"classes that the source lacks: \[7\]"):
        model = AlignedClassifier().fit(X, y, Xt, [7] * 10 + [None] * 90)
    assert model.classes_.tolist() == [0, 1, 2, 7]


def test_frame_columns_are_matched_by_name():
    source, target = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, Xt))
    model = AlignedClassifier(KOT()).fit(source, pd.Series(y), target[list("edcba")])
    assert model.feature_names_in_.tolist() == list("abcde")
    np.testing.assert_allclose(
        model.predict_proba(target[list("badce")]), scores(clone(model), X, Xt)
    )
    with pytest.raises(InputError, match="no column 'e', and adds 'z'"):
        model.predict(target.rename(columns={"e": "z"}))


def test_dask_frames_stay_lazy():
    import dask.dataframe as dd

    source, target = (
        dd.from_pandas(pd.DataFrame(rows, columns=list("abcde")), 3) for rows in (X, Xt)
    )
    model = AlignedClassifier(KOT()).fit(source, dd.from_pandas(pd.Series(y), 2), target)
    lazy = model.predict_proba(target[list("edcba")])
    np.testing.assert_allclose(lazy.compute(), scores(clone(model), X, Xt), atol=1e-8)


def test_one_row_or_none(model):
    whole = scores(model.set_params(normalize="zscore"), X, Xt)
    np.testing.assert_allclose(model.predict_proba(Xt[7:8]), whole[7:8], atol=1e-7)
    assert model.predict_proba(Xt[:0]).shape == (0, 3)
    assert model.predict(da.from_array(Xt)[:0]).compute().shape == (0,)


def test_the_target_in_place_of_the_labels_is_an_error():
    for estimator in (KOT(), AlignedClassifier(), AlignedRegressor()):
        with pytest.raises(InputError, match="Xt="):
            estimator.fit(X, Xt)


@pytest.mark.filterwarnings("error")
def test_without_a_target_the_source_stands_in():
    alone = KOT(3).fit(X)
    np.testing.assert_allclose(alone.transform(Xt), KOT(3).fit(X, Xt=X).transform(Xt))


def test_an_aligner_refuses_target_labels_that_it_cannot_use():
    with pytest.raises(InputError, match="cannot use yt"):
        KOT().fit(X, y, Xt, y[:100])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype, huge", [(np.float32, 9.97e36), (np.float64, 1e300)])
def test_a_cell_whose_square_overflows_is_an_error(model, dtype, huge):
    target = Xt.astype(dtype)
    target[5, 1] = huge
    with pytest.raises(InputError, match=r"target, the 2nd column .* overflow"):
        model.fit(X.astype(dtype), y, target)


def test_frames_with_numbered_columns_are_matched_by_number():
    model = AlignedClassifier(KOT()).fit(pd.DataFrame(X), y, pd.DataFrame(Xt))
    np.testing.assert_array_equal(model.predict(pd.DataFrame(Xt).iloc[:, ::-1]), model.predict(Xt))


def test_frames_of_outputs_are_matched_by_name():
    outputs, known = (pd.DataFrame({"u": rows[:, 0], "v": -rows[:, 0]}) for rows in (X, Xt))
    straight, swapped = (
        AlignedRegressor(KOT()).fit(X, outputs, Xt, yt).predict(Xt)
        for yt in (known, known[["v", "u"]])
    )
    np.testing.assert_array_equal(swapped, straight)


@pytest.mark.parametrize("mask", [np.nan, -1, None])
def test_score_leaves_out_masks_in_a_list_of_words(mask):
    words = np.array(["a", "b", "c"])[y].tolist()
    model, ids = AlignedClassifier(KOT()).fit(X, words, Xt), np.repeat([1, -1], [120, 100])
    found = model.score(np.r_[X, Xt], words + [mask] * 100, sample_domain=ids)
    assert found == model.score(X, words, domain="source")
