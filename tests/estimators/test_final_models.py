"""The linear models on the aligned features, against scikit-learn's."""

import dask.array as da
import numpy as np
import pytest
from oracle import shifted_domains
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, LinearSVC

from dkalign import KOT, AlignedClassifier, AlignedRegressor, AlignmentWarning, InputError
from dkalign.blocks import keeping, scratch
from dkalign.blocks.plan import Plan

X, y, Xt = shifted_domains(300, 200)


def unit_features(model, source, target):
    features = model.aligner_.transform(source, domain="source")
    scale = np.linalg.norm(features, axis=1).mean()
    return features / scale, model.aligner_.transform(target) / scale


def peer_svm(C, **params):
    # A large constant feature leaves the intercept all but unpenalised, as ours is.
    return LinearSVC(C=C, dual=False, tol=1e-12, intercept_scaling=300, max_iter=100_000, **params)


@pytest.mark.parametrize("labels", [y, y == 1], ids=["three classes", "two"])
def test_the_svm_is_liblinears(labels):
    model = AlignedClassifier(KOT(6), C=3).fit(X, labels, Xt)
    source, target = unit_features(model, X, Xt)
    expected = peer_svm(3).fit(source, labels).decision_function(target)
    np.testing.assert_allclose(model.decision_function(Xt), expected, atol=2e-3)


@pytest.mark.parametrize("class_weight", [{0: 5, 2: 0.5}, "balanced"])
def test_class_weights_weigh_rows(class_weight):
    from sklearn.utils.class_weight import compute_sample_weight

    model = AlignedClassifier(KOT(6), C=1, class_weight=class_weight).fit(X, y, Xt)
    source, target = unit_features(model, X, Xt)
    peer = peer_svm(1).fit(source, y, sample_weight=compute_sample_weight(class_weight, y))
    np.testing.assert_allclose(
        model.decision_function(Xt), peer.decision_function(target), atol=2e-3
    )


@pytest.fixture(scope="module")
def large():
    source, labels, target = shifted_domains(40_000, 2000)
    noisy = np.random.default_rng(0).random(len(labels)) < 0.2
    labels[noisy] = labels[noisy][::-1]
    order = np.argsort(labels, kind="stable")
    return source[order], labels[order], target


@pytest.mark.parametrize("where", ["memory", "scratch"])
def test_the_svm_trains_on_every_row(large, where, client, tmp_path, monkeypatch):
    source, labels, target = large
    if where == "scratch":
        monkeypatch.setattr(keeping, "_FEW_BYTES", 0)
    with scratch.scratch_folder(tmp_path):
        model = AlignedClassifier(KOT(4, n_landmarks=32), C=1).fit(source, labels, target)
    features, target_features = unit_features(model, source, target)
    expected = peer_svm(1).fit(features, labels).decision_function(target_features)
    np.testing.assert_allclose(model.decision_function(target), expected, atol=3e-3)
    assert not list(tmp_path.iterdir())


def test_with_no_room_for_features_it_trains_on_a_sample_and_says_so(large, monkeypatch):
    source, labels, target = large
    expected = (
        AlignedClassifier(KOT(4, kernel="linear")).fit(source, labels, target).predict(target)
    )
    monkeypatch.setattr(keeping, "_FEW_BYTES", 0)
    monkeypatch.setattr(scratch.Scratch, "folder", None)
    monkeypatch.setattr(Plan, "current", lambda: Plan(1, 2**20, 2**30))
    with pytest.warns(AlignmentWarning, match="weighted sample of 10,000"):
        model = AlignedClassifier(KOT(4, kernel="linear")).fit(source, labels, target)
    assert np.mean(model.predict(target) == expected) > 0.95


@pytest.mark.parametrize("rows", [300, 12_000])
def test_ridge_is_scikit_learns_with_several_outputs(rows):
    source, _, target = shifted_domains(rows, 200)
    outputs = np.c_[np.sin(source[:, 0]), source[:, 1] ** 2 + 1e4]
    model = AlignedRegressor(KOT(6, n_landmarks=64), alpha=2).fit(
        source, da.from_array(outputs, 999), target
    )
    features, target_features = unit_features(model, source, target)
    expected = Ridge(2).fit(features, outputs).predict(target_features)
    np.testing.assert_allclose(model.predict(target), expected, rtol=0, atol=1e-4)
    assert AlignedRegressor(KOT(6, n_landmarks=64)).fit(source, outputs[:, 0], target).predict(
        target
    ).shape == (200,)


def test_probabilities_agree_with_predictions_and_are_calibrated():
    source, _, _ = shifted_domains(4000, 2)
    chance = 1 / (1 + np.exp(-2 * source[:, 0]))
    labels = np.random.default_rng(0).random(4000) < chance
    model = AlignedClassifier(KOT(3, kernel="linear")).fit(source, labels, source)
    proba = model.predict_proba(source, domain="source")
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert np.array_equal(
        model.classes_[proba.argmax(axis=1)], model.predict(source, domain="source")
    )
    assert np.abs(proba[:, 1] - chance).mean() < 0.03


@pytest.mark.parametrize("aligner", [KOT(), None], ids=repr)
@pytest.mark.parametrize("estimator", [None, SVC(C=100)], ids=repr)
def test_a_few_target_labels_help(aligner, estimator):
    truth = np.digitize(Xt[:, 0], [-1.0, -0.3])
    known = [label if row < 40 else None for row, label in enumerate(truth)]
    model = AlignedClassifier(aligner, estimator=estimator)
    without = model.fit(X[:60], y[:60], Xt).score(Xt[40:], truth[40:])
    assert model.fit(X[:60], y[:60], Xt, known).score(Xt[40:], truth[40:]) > without + 0.05


def test_unlabelled_target_rows_can_be_marked_in_any_usual_way():
    model = AlignedRegressor(KOT(4))
    outputs = np.where(np.arange(200)[:, None] < 5, Xt[:, :2], np.nan)
    expected = model.fit(X, X[:, :2], Xt, outputs).predict(Xt)
    for known in (
        outputs[:5].tolist() + [None] * 195,
        np.ma.masked_invalid(outputs),
        da.from_array(outputs, 64),
    ):
        np.testing.assert_allclose(model.fit(X, X[:, :2], Xt, known).predict(Xt), expected)


def test_any_estimator_is_trained_on_the_aligned_features():
    names = np.array(["a", "b", "c"])[y]
    model = AlignedClassifier(KOT(5), estimator=LogisticRegression()).fit(X, names, Xt)
    aligner = KOT(5)
    peer = LogisticRegression().fit(aligner.fit_transform(X, Xt=Xt), names)
    np.testing.assert_allclose(
        model.predict_proba(Xt), peer.predict_proba(aligner.transform(Xt)), atol=1e-8
    )
    assert np.array_equal(
        model.predict(da.from_array(Xt, 70)).compute(), peer.predict(aligner.transform(Xt))
    )
    assert not hasattr(AlignedClassifier(KOT(), estimator=LinearSVC()), "predict_proba")
    with pytest.raises(InputError, match="Set it on your estimator"):
        model.set_params(C=2).fit(X, y, Xt)


def test_an_estimator_is_told_when_the_features_cannot_fit(monkeypatch):
    monkeypatch.setattr(Plan, "current", lambda: Plan(1, 2**30, 10_000))
    with pytest.raises(InputError, match=r"SVC takes all 300 x 5 features.*kiB"):
        AlignedClassifier(KOT(kernel="linear"), estimator=SVC()).fit(X, y, Xt)


@pytest.mark.parametrize("aligner", [KOT(6), "auto"], ids=str)
def test_a_class_of_weight_zero_keeps_its_column(aligner):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    model = AlignedClassifier(aligner, estimator=LinearDiscriminantAnalysis())  # Takes no weights.
    model.fit(X, y, Xt, sample_weight=1.0 * (y != 1))
    probabilities, predicted = model.predict_proba(Xt), model.predict(Xt)
    assert probabilities.shape == (len(Xt), 3) and set(predicted) == {0, 2}
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), predicted)
    np.testing.assert_array_equal(model.decision_function(Xt).argmax(axis=1), predicted)
    if aligner != "auto":
        assert not probabilities[:, 1].any()
