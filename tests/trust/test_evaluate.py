import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sample_files import command, in_pieces, plants
from scipy import stats
from sklearn import metrics

import dkalign
from dkalign.diagnostics.scoring import sums


def scores(*arguments):
    return json.loads(command("evaluate", *arguments, "--json").stdout)


def by_scikit_learn(labels, chances, classes):
    predicted, binary = classes[chances.argmax(axis=1)], len(classes) == 2
    return {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "auc": metrics.roc_auc_score(
            labels, chances[:, 1] if binary else chances, multi_class="ovr"
        ),
        "log_loss": metrics.log_loss(labels, chances),
    }


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
def test_a_classifiers_scores_are_scikit_learns(plant_model, field, way):
    field.to_csv("field.csv", index=False)
    with way():
        found = scores(plant_model, "field.csv")
    model = dkalign.load(plant_model)
    ours, plain = (
        by_scikit_learn(field.label, model.predict_proba(field, domain=domain), model.classes_)
        for domain in ("target", "source")
    )
    for name, value in ours.items():
        parts = found[name], found[name]["unadapted"], found[name]["difference"]
        values = [part["value"] for part in parts]
        assert values == pytest.approx([value, plain[name], value - plain[name]], abs=1e-6)
        assert all(p["interval"][0] <= p["value"] <= p["interval"][1] for p in parts)
    predicted = model.predict(field)
    assert found["confusion_matrix"] == metrics.confusion_matrix(field.label, predicted).tolist()
    figures = [
        [each[k] for each in found["classes"]] for k in ("precision", "recall", "f1", "rows")
    ]
    assert np.allclose(figures, metrics.precision_recall_fscore_support(field.label, predicted))
    assert found["warnings"] == []


@pytest.mark.parametrize("bounded", [False, True])
def test_two_classes_with_ties_in_an_array_file(bounded, monkeypatch):
    random = np.random.default_rng(0)
    X, Xt = random.integers(4, size=(2, 1500, 2)).astype(float)
    y, yt = (rows[:, 0] + random.normal(size=1500) > 2 for rows in (X, Xt))
    model = dkalign.AlignedClassifier(dkalign.CORAL()).fit(X[:200], y[:200], Xt[:200])
    model.save("m.zarr")
    np.savez("t.npz", X=Xt, y=yt)
    monkeypatch.setattr(sums, "SAMPLE_CELLS", 8000 if bounded else sums.SAMPLE_CELLS)
    found = scores("m.zarr", "t.npz")
    for name, value in by_scikit_learn(yt, model.predict_proba(Xt), model.classes_).items():
        assert found[name]["value"] == pytest.approx(
            value, abs=0.04 if bounded and name == "auc" else 1e-9
        )
    assert found["warnings"] == []  # These rows repeat the source's by chance.


def test_sums_do_not_depend_on_the_blocks(monkeypatch):
    monkeypatch.setattr(sums, "SAMPLE_CELLS", 600)
    own, plain, labels = 1e9 + np.random.default_rng(0).normal(size=(3, 500))
    parts = [
        sums.quantity_sums(a, own[a:b], plain[a:b], labels[a:b])
        for a, b in ((0, 0), (0, 70), (70, 500))
    ]
    merged, whole = parts[0] + parts[1] + parts[2], sums.quantity_sums(0, own, plain, labels)
    assert merged.sample["position"].tolist() == whole.sample["position"].tolist()
    assert len(merged.sample["position"]) == 600 // 5
    assert merged.labelled.scatter["label"].item() == pytest.approx(500 * labels.var())


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_a_regressors_scores_are_scikit_learns(outputs):
    random = np.random.default_rng(0)
    X, Xt = random.normal(size=(2, 120, 3))
    weights = random.normal(size=(3, *outputs))
    y, yt = (1e6 + rows @ weights + random.normal(size=(120, *outputs)) for rows in (X, Xt))
    model = dkalign.AlignedRegressor().fit(X, y, Xt)
    model.save("m.zarr")
    yt[80:] = np.nan
    np.savez("t.npz", X=Xt, y=yt)
    found, predicted = scores("m.zarr", "t.npz"), model.predict(Xt[:80])
    assert found["r2"]["value"] == pytest.approx(metrics.r2_score(yt[:80], predicted))
    assert found["mae"]["value"] == pytest.approx(metrics.mean_absolute_error(yt[:80], predicted))
    rmse = metrics.root_mean_squared_error(yt[:80], predicted)
    lines = map(stats.linregress, predicted.reshape(80, -1).T, yt[:80].reshape(80, -1).T)
    expected = [rmse, np.mean(predicted - yt[:80]), np.mean([line.slope for line in lines])]
    assert [found[key]["value"] for key in ("rmse", "bias", "slope")] == pytest.approx(expected)
    assert (found["rows"], found["labelled_rows"], found["used_unlabelled"]) == (120, 80, True)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("regression", [False, True])
def test_a_row_or_two_give_no_interval_of_zero_width(regression, count):
    X, Xt = np.random.default_rng(0).normal(size=(2, 80, 3))
    y = np.sin(X[:, 0]) if regression else X[:, 0] > 0
    model = (dkalign.AlignedRegressor if regression else dkalign.AlignedClassifier)(dkalign.CORAL())
    model.fit(X, y, Xt + 1).save("m.zarr")
    np.savez("t.npz", X=Xt[:count] + 1, y=y[:count])
    found = scores("m.zarr", "t.npz")
    scored = {key: each for key, each in found.items() if isinstance(each, dict)}
    assert {"mae", "rmse", "bias"} <= set(scored) if regression else "accuracy" in scored
    for key, score in scored.items():
        for part in (score, score["unadapted"], score["difference"]):
            if regression and (count == 1 or key == "slope"):
                assert part["interval"] is None
            else:
                assert part["interval"][1] - part["interval"][0] > 1e-3
    assert ("(no interval)" in command("evaluate", "m.zarr", "t.npz").stdout) == regression


@pytest.mark.parametrize("name", ["exprt", ""])
@pytest.mark.parametrize(
    "words",
    [
        "evaluate MODEL field.csv",
        "evaluate MODEL field.csv --labels field.csv",
        "transform MODEL field.csv -o out.zarr",
        "convert field.csv -o out.zarr",
        "fit field.csv field.csv -o out.zarr",
    ],
)
def test_a_mistyped_label_never_falls_back(plant_model, field, words, name):
    field.assign(expert=field.label).to_csv("field.csv", index=False)
    arguments = [plant_model if word == "MODEL" else word for word in words.split()]
    message = command(*arguments, "--label", name, code=2).stderr
    assert "no column 'exprt'. Did you mean 'expert'?" in message or not name


@pytest.mark.processes
def test_a_file_of_labels_is_a_partly_filled_column(plant_model, field, cluster):
    partly = field.assign(label=field.label.where(field.index % 4 == 0))
    partly.to_csv("partly.csv", index=False)
    field.drop(columns="label").to_csv("bare.csv", index=False)
    partly.dropna()[["label", "id"]][::-1].to_csv("labels.csv", index=False)
    expected = scores(plant_model, "partly.csv")
    assert (expected["labelled_rows"], expected["warnings"]) == (40, [])
    with in_pieces(2048):
        there = ("--scheduler", cluster.scheduler_address)
        found = scores(plant_model, "bare.csv", "--labels", "labels.csv", *there)
    assert found["accuracy"]["interval"] == pytest.approx(expected["accuracy"]["interval"])
    assert found["confusion_matrix"] == expected["confusion_matrix"]


def test_a_new_class_counts_as_a_mistake_and_its_name_stays_text(plant_model, field):
    field.assign(label=field.label.replace("oak", "elm\x1b[2J")).to_csv("f.csv", index=False)
    found, predicted = scores(plant_model, "f.csv"), dkalign.load(plant_model).predict(field)
    assert found["accuracy"]["value"] == np.mean((predicted == field.label) & (predicted != "oak"))
    assert found["log_loss"] is None
    text = command("evaluate", plant_model, "f.csv").output
    assert "no class 'elm" in text
    assert "\x1b" not in text


def test_one_labelled_row(plant_model, field):
    field[:1].to_csv("one.csv", index=False)
    found = scores(plant_model, "one.csv")
    assert found["auc"] is None
    assert np.ptp(found["accuracy"]["interval"]) > 0.7


def test_a_model_that_keeps_no_rows_is_compared_with_the_unadapted_one(field):
    with dkalign.read_domains(plants(), field) as domains:
        domains.fit(dkalign.AlignedClassifier(dkalign.CORAL())).save("m.zarr")
    field.to_csv("f.csv", index=False)
    assert scores("m.zarr", "f.csv")["accuracy"]["unadapted"]["value"] > 0.5


@pytest.mark.slow
def test_biased_labels_are_named(plant_model, lab, field):
    assert "rows of the source" in scores(plant_model, lab)["warnings"][0]
    chosen = field.index.isin(dkalign.load(plant_model).suggest(field, 30))
    field.assign(label=field.label.where(chosen)).to_csv("hard.csv", index=False)
    found = scores(plant_model, "hard.csv")
    assert "were suggested" in found["warnings"][0]
    assert not found["used_unlabelled"]
    command("fit", lab, "hard.csv", "--target-label", "label", "-o", "m.zarr")
    field.to_csv("all.csv", index=False)
    assert "trained on 30 of these 160" in command("evaluate", "m.zarr", "all.csv").stderr
    command("suggest", "m.zarr", "all.csv", "--random", "-n", 150, "-o", "check.csv")
    assert sorted(pd.read_csv("check.csv").row - 1) == field.index[~chosen].tolist()


def test_rows_that_are_alike_by_chance_were_not_trained_on():
    X, Xt = np.random.default_rng(0).integers(3, size=(2, 200, 2)).astype(float)
    known = np.where(np.arange(200) < 20, Xt[:, 0] > 0, None)
    dkalign.AlignedClassifier(dkalign.CORAL()).fit(X, X[:, 0] > 0, Xt, known).save("m.zarr")
    np.savez("t.npz", X=Xt, y=Xt[:, 0] > 0)
    assert "trained on 20 of these 200" in scores("m.zarr", "t.npz")["warnings"][0]


@pytest.mark.parametrize(
    "change, flags, message",
    [
        (lambda t: t.drop(columns="label"), (), "no column of labels"),
        (lambda t: t, ("--label", "kind"), "no column 'kind'"),
        (lambda t: t.assign(label=None), (), "No row of"),
        (lambda t: t[:0], (), "no rows"),
        (lambda t: t, ("--labels", "nowhere.csv"), "does not exist"),
    ],
)
def test_nothing_to_score(plant_model, field, change, flags, message):
    change(field).to_csv("f.csv", index=False)
    assert message in command("evaluate", plant_model, "f.csv", *flags, code=2).output
