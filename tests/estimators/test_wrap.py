"""A model that the user has trained keeps its answers without a shift, and is repaired with one."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sample_files import command
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import dkalign
from dkalign import InputError, load, wrap

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


def blobs(seed, count=300, classes=3):
    y = np.arange(count) % classes
    return np.random.default_rng(seed).normal(size=(count, 4)) + 4 * np.eye(4)[y], y


def customers(seed, count=400):
    """With gaps that tell, a wild cell, an id, codes, a flag and a category that few have."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{at}" for at in range(count)],
            "spend": random.normal(50, 10, count),
            "branch": 10 * random.integers(12, size=count),
            "member": random.random(count) < 0.4,
            "plan": random.choice(np.array(["Basic", "Gold plus", np.nan], object), count),
        }
    )
    table.loc[::7, "spend"], table.loc[3, "spend"] = np.nan, 5000.0
    table.loc[count - 3 :, "plan"] = "Founder"
    odds = table.spend.fillna(70) / 5 - 11 + 2 * table.member - 9 * (table.plan == "Founder")
    return table, np.where(odds + random.normal(size=count) > 0, "leaves", "stays")


def pipeline(last, unknown="ignore"):
    steps = (SimpleImputer(add_indicator=True), ["spend"]), ("passthrough", ["member"])
    words = OneHotEncoder(handle_unknown=unknown, sparse_output=False), ["plan", "branch"]
    return make_pipeline(make_column_transformer(*steps, words), last)


@pytest.fixture(scope="module")
def churn():
    X, y = customers(0)
    own = pipeline(LogisticRegression(C=100, max_iter=2000)).fit(X, y)
    return own, wrap(own, X[:300], y[:300])


@pytest.mark.parametrize(
    "own, form",
    [
        (HistGradientBoostingClassifier(max_iter=8), np.asarray),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.99), np.float32),
        (LinearSVC(), sp.csr_array),
        (HistGradientBoostingRegressor(max_iter=8), np.asarray),
        (Ridge(), pd.DataFrame),
    ],
)
def test_arrays_without_a_shift_get_exactly_its_own_answers(own, form):
    (X, y), (later, _) = blobs(0, classes=2), blobs(1, classes=2)
    later[0] *= 50
    model = wrap(own.fit(form(X), y), form(X))
    for each in (model, model.adapt(form(later))):
        np.testing.assert_array_equal(each.predict(form(later)), own.predict(form(later)))


def test_frames_get_its_own_probabilities_also_for_what_the_sample_lacked(churn):
    (own, model), later = churn, customers(1)[0]
    later.loc[5, "plan"], later.loc[6, "branch"] = "Unheard of", 7
    expected = own.predict_proba(later)
    np.testing.assert_allclose(model.predict_proba(later), expected, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(later[-2:].to_dict("records")), expected[-2:])


def test_trees_that_take_categories_and_gaps_themselves():
    (X, y), (later, _) = customers(0), customers(1)
    X, later = (e.drop(columns="customer_id").astype({"plan": "category"}) for e in (X, later))
    own = HistGradientBoostingClassifier(max_iter=8).fit(X, y)
    model = wrap(own, X.assign(outcome=y), "outcome")
    np.testing.assert_allclose(model.predict_proba(later), own.predict_proba(later), atol=1e-12)


def test_a_strict_encoder_is_shown_only_its_own_codes():
    (X, y), (later, truth) = customers(0), customers(1)
    own = pipeline(LogisticRegression(max_iter=2000), "error").fit(X, y)
    model, commonest = wrap(own, X, y), X.plan.mode()[0]
    unknown, known = (later.assign(plan=each) for each in ("Unheard of", commonest))
    expected = own.predict_proba(known)
    np.testing.assert_allclose(model.predict_proba(unknown, adapt=False), expected, atol=1e-12)
    moved = later.assign(spend=later.spend + 40, branch=later.branch // 20 * 20)
    assert next(iter(model.drift(moved).columns)) == "spend"
    assert model.adapt(moved).score(moved, truth) >= own.score(moved, truth)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_new_instrument_is_repaired_and_the_model_left_alone(labelled):
    (X, y), (Xt, yt) = blobs(0), blobs(1)
    own, Xt = LogisticRegression().fit(X, y), 0.5 * Xt + [4, -3, 2, 0]
    before, model = pickle.dumps(own), wrap(own, X, y if labelled else None)
    assert model.drift(Xt).flagged and own.score(Xt, yt) < 0.6
    assert model.score(Xt, yt) == model.adapt(Xt).score(Xt, yt) > 0.97
    assert model.verdict_["expected_accuracy"] > 0.9 and model.verdict_["learners"] == {"own": 1}
    assert pickle.dumps(own) == before


def test_a_regressor_has_an_estimate_only_with_labels():
    X, Xt = blobs(0)[0], blobs(1)[0]
    y = X[:, 0] + np.random.default_rng(2).normal(size=300)
    blind, model = (wrap(Ridge().fit(X, y), X, labels).adapt(Xt) for labels in (None, y))
    assert model.verdict_["expected_error"] == pytest.approx(np.sqrt(2 / np.pi), rel=0.2)
    assert "expected" not in json.dumps([blind.summary(), list(blind.verdict_)])
    with pytest.raises(InputError, match="labels y"):
        blind.predict_interval(Xt)


def test_classes_that_the_rows_lack_or_that_labels_add(tmp_path):
    (X, y), (Xt, yt) = blobs(0), blobs(1, 400, 4)
    own = LogisticRegression().fit(X, y)
    model = wrap(own, X[y < 2], y[y < 2])
    np.testing.assert_array_equal(model.predict(X, adapt=False), own.predict(X))
    model.adapt(Xt, yt).save(tmp_path / "m")
    assert load(tmp_path / "m", model=own).score(Xt, yt) > 0.9
    default = dkalign.AlignedClassifier(estimator=FrozenEstimator(own))
    assert default.fit(X[y < 2], y[y < 2]).score(Xt[yt < 2], yt[yt < 2]) > 0.97


def test_saving_leaves_the_model_and_rare_values_out(churn, tmp_path):
    (own, model), later = churn, customers(1)[0]
    model.save(path := tmp_path / "m")
    stored = b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file()).lower()
    assert b"gold plus" in stored and b"founder" not in stored and b"sklearn." not in stored
    again = load(path, model=pickle.loads(pickle.dumps(own)))
    np.testing.assert_array_equal(again.predict_proba(later), model.predict_proba(later))
    with pytest.raises(InputError, match=r"wraps a Pipeline.*model="):
        load(path)
    with pytest.raises(InputError, match="another model"):
        load(path, model=pipeline(LogisticRegression(max_iter=2000)).fit(*customers(2)))


def test_a_stream_from_the_command_line_imports_it_and_resumes(churn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (own, model), days = churn, [customers(1)[0], customers(2)[0].assign(spend=0)]
    Path("inbox").mkdir()
    Path("own.pickle").write_bytes(pickle.dumps(own))
    Path("team.py").write_text(
        "import pickle, pathlib as p\nm = pickle.loads(p.Path('own.pickle').read_bytes())"
    )
    model.save("m.zarr")
    for number, day in enumerate(days):
        day.to_csv(f"inbox/{number}.csv", index=False)
        flags = "--once", "--settle=0", "--adapt", "--wrapped=team:m"
        shown = command("stream", "m.zarr", "inbox", "-o", "out", *flags).stdout
    first = pd.read_csv("out/0.csv.csv")
    assert first.prediction.tolist() == own.predict(days[0]).tolist()
    assert first.customer_id.tolist() == days[0].customer_id.tolist()
    assert shown.splitlines()[2].split()[0] == "spend"
    command("report", "out", "-o", "r.html", "--wrapped=team:m")
    assert "<td>spend</td>" in Path("r.html").read_text()
    assert "Pipeline" in command("inspect", "m.zarr", "--wrapped=team:m").stdout


def test_what_cannot_be_wrapped_is_refused(churn):
    (X, y), (table, labels) = blobs(0), customers(0)
    table["note"] = [f"{label} n{at}" for at, label in enumerate(labels)]
    reader = make_pipeline(make_column_transformer((CountVectorizer(), "note")), LinearSVC())
    cased = table.assign(plan=np.where(labels == "stays", "gold", "Gold"))
    for message, arguments in {
        "fitted classifier": (Ridge, X),
        "not fitted": (Ridge(), X),
        "lacks 'spend'": (churn[0], table.drop(columns="spend")),
        "reads 'note'": (reader.fit(table, labels), table),
        "by case": (pipeline(LinearSVC()).fit(cased, labels), cased),
        "the model knows": (LinearSVC().fit(X, y), X, y + 1),
    }.items():
        with pytest.raises(InputError, match=message):
            wrap(*arguments)
