import numpy as np
import pytest
import zarr
from oracle import rbf, shifted_domains
from scipy.spatial.distance import cdist

from dkalign import KOT, KWC, AlignedClassifier, InputError

X, y, target = shifted_domains(150, 130)
Xt, new = target[:120], target[120:]
FITTED = np.vstack([X, Xt])


class Point:
    def __init__(self, coordinates):
        self.coordinates = coordinates


def on_points(first, second, gamma):
    assert isinstance(first, list) and isinstance(second, list)
    return rbf([p.coordinates for p in first], [p.coordinates for p in second], gamma)


FORMS = {
    "callable": (lambda rows: rows, {"kernel": rbf, "kernel_params": {"gamma": 0.3}}),
    "objects": (
        lambda rows: [*map(Point, rows)],
        {"kernel": on_points, "kernel_params": {"gamma": 0.3}},
    ),
    "precomputed": (lambda rows: rbf(rows, FITTED, 0.3), {"kernel": "precomputed"}),
}


@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("make", [KOT, KWC])
@pytest.mark.parametrize("form", FORMS)
def test_a_kernel_that_equals_a_named_one_gives_its_result(form, make, solver):
    convert, params = FORMS[form]
    # Objects and precomputed rows have no means, and here are all landmarks themselves.
    own = {"landmarks": FITTED} if solver == "landmarks" and form != "callable" else {}
    named = make(5, gamma=0.3, solver=solver, tol=1e-9, **own).fit(X, Xt=Xt)
    custom = make(5, solver=solver, tol=1e-9, **params).fit(convert(X), Xt=convert(Xt))
    for domain in ("source", "target"):
        expected = named.transform(new, domain=domain)
        np.testing.assert_allclose(
            custom.transform(convert(new), domain=domain), expected, atol=1e-6
        )


def test_a_callable_gets_the_same_landmarks_too():
    convert, params = FORMS["callable"]
    named = AlignedClassifier(KOT(5, gamma=0.3, n_landmarks=24)).fit(X, y, Xt)
    custom = AlignedClassifier(KOT(5, n_landmarks=24, **params)).fit(convert(X), y, convert(Xt))
    np.testing.assert_allclose(
        custom.decision_function(convert(new)), named.decision_function(new), atol=1e-6
    )
    assert custom.aligner_.coverage_ == pytest.approx(named.aligner_.coverage_)


def test_a_precomputed_kernel_is_read_from_zarr_on_a_cluster(client, tmp_path):
    source, target = (
        zarr.create_array(tmp_path / name, data=rbf(rows, FITTED, 0.3), chunks=(40, 100))
        for name, rows in (("source", X), ("target", Xt))
    )
    found = (
        KOT(5, kernel="precomputed", tol=1e-9).fit(source, Xt=target).transform(target).compute()
    )
    np.testing.assert_allclose(
        found, KOT(5, gamma=0.3, tol=1e-9).fit(X, Xt=Xt).transform(Xt), atol=1e-6
    )


def test_a_precomputed_kernel_refuses_what_it_cannot_do():
    source, target = rbf(X, FITTED, 0.3), rbf(Xt, FITTED, 0.3)
    aligner = KOT(5, kernel="precomputed")
    with pytest.raises(InputError, match="270 in all"):
        aligner.fit(source[:, :150], Xt=target[:, :150])
    with pytest.raises(InputError, match="not symmetric"):
        aligner.fit(source[:, ::-1], Xt=target[:, ::-1])
    with pytest.raises(InputError, match="normalize"):
        AlignedClassifier(aligner, normalize="l2").fit(source, y, target)
    with pytest.raises(InputError, match="precomputed"):
        AlignedClassifier(aligner).fit(source, y, target).adapt(target)


@pytest.mark.parametrize("solver", ["exact", "landmarks"])
@pytest.mark.parametrize("make", [KOT, KWC])
def test_round_off_is_clipped_but_a_negative_spectrum_is_an_error(make, solver):
    rounded = make(4, kernel=lambda a, b: np.float32(a @ b.T), solver=solver).fit(X, Xt=Xt)
    expected = make(4, kernel="linear").fit(X, Xt=Xt).transform(new, domain="source")
    np.testing.assert_allclose(rounded.transform(new, domain="source"), expected, atol=1e-3)
    with pytest.raises(InputError, match="indefinite"):
        make(4, kernel=cdist, solver=solver).fit(X, Xt=Xt)


@pytest.mark.parametrize(
    "kernel, message",
    [(lambda a, b: 1.0, "every pair"), (lambda a, b: np.full((len(a), len(b)), np.nan), "NaN")],
)
def test_a_broken_kernel_function_is_named(kernel, message):
    with pytest.raises(InputError, match=message):
        KOT(3, kernel=kernel).fit(X, Xt=Xt)


def test_a_model_on_strings_adapts():
    def shared_letters(first, second):
        return np.array([[len({*a} & {*b}) for b in second] for a in first])

    source, labels = ["abc", "abd", "acd", "xyz", "xyw", "xzw"], [0, 0, 0, 1, 1, 1]
    model = AlignedClassifier(KOT(2, kernel=shared_letters, solver="landmarks"))
    model.fit(source, labels, ["abq", "acq", "xyq", "xzq"]).adapt(["adq", "xwq"])
    assert model.predict(["abcq", "xyzq"]).tolist() == [0, 1]
    assert model.predict([]).shape == (0,)
