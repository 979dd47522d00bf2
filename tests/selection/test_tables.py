"""The default method on tables: it starts from a strong source model, and does no harm."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from dkalign import KOT, AlignedClassifier, AlignedRegressor, AlignmentWarning, InputError
from dkalign.jobs.fit import fit
from dkalign.selection import Auto
from dkalign.selection.candidates import CANDIDATES

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


def blobs(seed, count=300, shares=(0.5, 0.5), gap=3.0):
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), count, p=shares)
    return random.normal(size=(count, 5)) + gap * np.eye(5)[y], y


def frame(X, **more):
    return pd.DataFrame(X, columns=list("abcde")).assign(**more)


(X, y), (Xt, truth) = blobs(0), blobs(1)


@pytest.fixture(scope="module")
def plain():
    return AlignedClassifier().fit(X, y, Xt)


def test_each_columns_unit_is_immaterial(plain):
    units = np.array([1e6, 1, 1e-3, 40, 1])
    model = AlignedClassifier().fit(X * units + 7, y, Xt * units + 7)
    np.testing.assert_allclose(
        model.predict_proba(Xt * units + 7), plain.predict_proba(Xt), atol=5e-3
    )


def test_the_command_line_gives_the_model_of_the_data_frame(tmp_path):
    from dkalign import load

    paths = [str(tmp_path / name) for name in ("s.csv", "t.csv", "m.zarr")]
    source, target = frame(X.round(4) * [1, 100, 1, 1, 1]), frame(Xt.round(4) * [1, 100, 1, 1, 1])
    source.assign(label=y).to_csv(paths[0], index=False)
    target.to_csv(paths[1], index=False)
    fit(*paths)
    expected = AlignedClassifier().fit(source, y, target).predict_proba(target)
    np.testing.assert_allclose(load(paths[2]).predict_proba(target), expected, atol=1e-6)


def test_thresholds_among_noise_are_learnt_as_trees_learn_them():
    rows = np.random.default_rng(0).random((2400, 10))
    labels = (rows[:, 0] > 0.3) & ((rows[:, 1] * 4).astype(int) % 2 == 0)
    source, target = (rows[:1200], labels[:1200]), (rows[1200:], labels[1200:])
    model = AlignedClassifier().fit(*source, target[0])
    peer = HistGradientBoostingClassifier(max_iter=40).fit(*source)
    assert model.score(*target) > peer.score(*target) - 0.015
    assert max(model.verdict_["learners"], key=model.verdict_["learners"].get) == "trees"


@pytest.mark.parametrize("where", ["source", "target", "later"])
def test_a_wild_cell_harms_only_its_row(where, plain):
    rows = {"source": X.copy(), "target": Xt.copy(), "later": Xt.copy()}
    rows[where][0, :2] = 1e12, -99999
    found = AlignedClassifier().fit(rows["source"], y, rows["target"]).predict_proba(rows["later"])
    assert np.isfinite(found).all()
    assert np.mean(found.argmax(axis=1) == truth) > plain.score(Xt, truth) - 0.015


@pytest.mark.parametrize("constant", ["source", "target"])
def test_a_column_that_is_constant_in_one_domain(constant):
    rows = {"source": X.copy(), "target": Xt.copy()}
    rows[constant][:, 4] = 0.25
    assert AlignedClassifier().fit(rows["source"], y, rows["target"]).score(Xt, truth) > 0.96


@pytest.mark.parametrize("kind", ["period", "timestamp", "row number of sorted classes"])
def test_a_column_wholly_outside_the_source_is_neutralised_and_named(kind):
    order, ticks = np.argsort(y), np.arange(300.0)
    first, second, later = (5, 6, 7) if kind == "period" else (ticks, ticks + 300, ticks + 9000)
    rows = order if "sorted" in kind else slice(None)
    with pytest.warns(AlignmentWarning, match="ignores 'when'"):
        model = AlignedClassifier().fit(frame(X[rows], when=first), y[rows], frame(Xt, when=second))
    np.testing.assert_array_equal(*(model.predict(frame(Xt, when=t)) for t in (second, later)))
    assert model.score(frame(Xt, when=later), truth) > 0.96


def test_a_real_quantity_outside_the_source_is_kept_within_the_targets_range():
    random = np.random.default_rng(0)
    size = random.normal(size=800)
    rows = np.c_[size, size[:, None] + 2 * random.normal(size=(800, 4))]
    outputs, small = 3 * size + 0.1 * random.normal(size=800), size < 0
    with pytest.warns(AlignmentWarning, match="extrapolates along 'a'"):
        model = AlignedRegressor().fit(frame(rows[small]), outputs[small], frame(rows[~small]))
    assert model.score(frame(rows[~small]), outputs[~small]) > 0.95
    assert model.predict(frame([[1000, 0, 0, 0, 0]]))[0] < outputs.max() + 1


def test_a_target_of_three_rows_does_not_set_the_scaling():
    assert AlignedClassifier().fit(X, y, Xt[:3]).score(Xt, truth) > 0.96


@pytest.mark.parametrize("shares", [(0.9, 0.05, 0.05), (0.5, 0.5, 0), (1, 0, 0)])
@pytest.mark.parametrize("scale, offset", [(1, 0), (1, 0.7), (1.3, 1)])
def test_other_class_shares_do_no_harm_even_on_a_shifted_target(shares, scale, offset):
    source, (rows, labels) = blobs(0, shares=[1 / 3] * 3), blobs(1, shares=shares)
    rows = scale * rows + offset
    if scale != 1 and shares[0] < 1:
        rows = (rows - offset) / scale + [0, 0, 0, 2, 2]
    found = AlignedClassifier().fit(*source, rows).score(rows, labels)
    assert found > LogisticRegression().fit(*source).score(rows, labels) - 0.03


@pytest.mark.parametrize("name", ["scaling"])
def test_each_aligning_candidate_undoes_a_change_of_units_on_its_own(name):
    alone = Auto(without=(*(other for other in CANDIDATES if other != name), "self-training"))
    model = AlignedClassifier(alone).fit(X, y, 3 * Xt + 20)
    assert model.verdict_["chosen"] == name
    assert model.score(3 * Xt + 20, truth) > 0.93
    source, target = model.transform(X, domain="source"), model.transform(3 * Xt + 20)
    assert LogisticRegression().fit(source[:, :-2], y).score(target[:, :-2], truth) > 0.9


@pytest.mark.parametrize("columns, offset", [(1, 1), (1, 3), (5, 2)])
def test_a_regression_follows_a_real_move_of_its_columns(columns, offset):
    random = np.random.default_rng(0)
    source, target = random.normal(size=(2, 300, 5))
    target[:, :columns] += offset
    known, wanted = (
        2 * A[:, 0] + A[:, 1] + 0.1 * random.normal(size=300) for A in (source, target)
    )
    assert AlignedRegressor().fit(source, known, target).score(target, wanted) > 0.98


def test_each_output_has_its_own_penalty():
    clean, wanted = (np.sin(2 * A[:, 2]) + A[:, 3] for A in (X, Xt))
    noisy = 3 * np.random.default_rng(0).normal(size=300)
    model = AlignedRegressor().fit(X, np.c_[clean, noisy], Xt)
    alone = AlignedRegressor().fit(X, clean, Xt).score(Xt, wanted)
    assert r2_score(wanted, model.predict(Xt)[:, 0]) > alone - 0.005
    assert model.summary()["penalty"][0] < model.summary()["penalty"][1]


@pytest.mark.parametrize("aligner", ["auto", KOT(kernel="linear"), KOT()], ids=repr)
def test_float32_features_do_not_round_large_outputs(aligner):
    source, target = X.astype("f4"), Xt.astype("f4")
    small = AlignedRegressor(aligner).fit(source, X[:, 0], target).predict(target)
    large = AlignedRegressor(aligner).fit(source, 1.7e9 + X[:, 0], target).predict(target)
    np.testing.assert_allclose(large - 1.7e9, small, atol=0.02)


def test_repeated_rows_change_nothing():
    (source, labels), (target, wanted) = blobs(0, 150, gap=1.2), blobs(1, gap=1.2)
    once, thrice = (
        AlignedClassifier().fit(np.repeat(source, k, 0), np.repeat(labels, k), target)
        for k in (1, 3)
    )
    assert thrice.verdict_["source_score"] == pytest.approx(once.verdict_["source_score"])
    losses = [log_loss(wanted, model.predict_proba(target)) for model in (once, thrice)]
    assert losses[1] == pytest.approx(losses[0], abs=1e-3)


def test_repeats_among_a_few_categories_are_real_observations():
    random = np.random.default_rng(0)
    rows = random.integers(2, size=(900, 3)).astype(float)
    labels = (rows[:, 0] != rows[:, 1]) ^ (random.random(900) < 0.05)
    model = AlignedClassifier().fit(rows[:600], labels[:600], rows[600:])
    assert model.score(rows[600:], labels[600:]) > 0.9
    assert model.verdict_["source_score"] > 0.9


@pytest.mark.parametrize("aligner", ["auto", KOT(4), None], ids=repr)
@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier()], ids=repr)
def test_weights_decide_between_rows_that_disagree(aligner, estimator):
    rows, labels = np.r_[X, X + 0.01], np.r_[y, 1 - y]
    weights = np.repeat([1e-3, 5.0], 300)
    model = AlignedClassifier(aligner, estimator=estimator)
    assert model.fit(rows, labels, Xt, sample_weight=weights).score(Xt, 1 - truth) > 0.94


def test_the_scale_of_the_weights_is_immaterial(plain):
    model = AlignedClassifier().fit(X, y, Xt, sample_weight=np.full(300, 1e5))
    np.testing.assert_allclose(model.predict_proba(Xt), plain.predict_proba(Xt), atol=1e-3)


@pytest.mark.parametrize(
    "weights, message",
    [
        (np.r_[np.ones(299), -1], "row 299"),
        (np.r_[np.nan, np.ones(299)], "row 0"),
        (np.zeros(300), "zero"),
        (y, "1 class"),
        (np.ones(7), "300 rows"),
        (["heavy"] * 300, "numbers"),
    ],
)
def test_unusable_weights(weights, message):
    with pytest.raises(InputError, match=message):
        AlignedClassifier().fit(X, y, Xt, sample_weight=weights)


def test_class_weights_raise_the_recall_of_a_rare_class():
    source, (target, labels) = (blobs(seed, 600, (0.92, 0.08), 1.2) for seed in (0, 1))
    usual, balanced = (
        AlignedClassifier(class_weight=weight).fit(*source, target).predict(target)[labels == 1]
        for weight in (None, "balanced")
    )
    assert balanced.mean() > usual.mean() + 0.25


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()], ids=repr)
def test_an_estimator_is_one_more_learner(estimator, tmp_path):
    target, labels = blobs(1, shares=(0.97, 0.03))
    names = np.array(["no", "yes"])
    model = AlignedClassifier(estimator=estimator).fit(X, names[y], target)
    assert model.method_ == "auto" and "own" in model.verdict_["learners"]
    assert model.estimator_.classes_.tolist() == ["no", "yes"]
    assert model.adapt(target).score(target, names[labels]) > 0.98
    with pytest.raises(InputError, match="joblib"):
        model.save(tmp_path / "model.zarr")


def test_an_estimator_that_knows_better_carries_the_model():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    rows, target = np.random.default_rng(0).choice([-1, 1], (2, 300, 5)) * (2 + np.abs(X))
    expert = make_pipeline(
        FunctionTransformer(np.sign),
        FunctionTransformer(lambda A: A.prod(1)[:, None]),
        LogisticRegression(),
    )
    model = AlignedClassifier(estimator=expert).fit(rows, rows.prod(axis=1) > 0, target)
    assert model.verdict_["learners"]["own"] > 0.9
    assert model.score(target, target.prod(axis=1) > 0) > 0.99


def test_a_regression_takes_an_estimator_too():
    from sklearn.ensemble import RandomForestRegressor

    model = AlignedRegressor(estimator=RandomForestRegressor(10)).fit(X, X[:, 0] + 50, Xt)
    assert model.estimator_.n_estimators == 10 and model.score(Xt, Xt[:, 0] + 50) > 0.99
