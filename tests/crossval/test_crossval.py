import json
from typing import ClassVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, r2_score

from dkalign import (
    CORAL,
    KOT,
    AlignedClassifier,
    AlignedRegressor,
    AlignmentWarning,
    InputError,
    crossval,
)
from dkalign.blocks.passes import Observer, observed_by
from dkalign.blocks.progress import Tracker
from dkalign.jobs.crossval import cohort, folds
from dkalign.jobs.crossval.result import CrossValidation

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


def people(count=3, rows=60, offset=3.0):
    """Two overlapping classes, displaced for each person. The people's rows are interleaved."""
    random = np.random.default_rng(0)
    who, y = random.permutation(count * rows) % count, random.integers(2, size=count * rows)
    X = random.normal(size=(len(y), 3)) + 1.2 * y[:, None] + offset * who[:, None]
    return X, np.array(["no", "yes"])[y], np.array([f"p{n}" for n in range(count)])[who]


X, Y, WHO = people()


def by_hand(model, X, y, ids, left_out, **more):
    out = np.isin(ids, left_out)
    more = {key: values[~out] for key, values in more.items()}
    return clone(model).fit(
        X[~out], y[~out], X[out], sample_domain=ids[~out], target_domain=ids[out], **more
    )


def column(result, key="score"):
    return [each[key] for each in result["domains"]]


@pytest.fixture
def without_baseline(monkeypatch):
    """It takes most of the time, and these tests are not about it."""
    monkeypatch.setattr(folds, "_unadapted", lambda *_: None)


@pytest.fixture
def out_of_core(monkeypatch):
    monkeypatch.setattr(cohort, "_GATHERED_BYTES", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [AlignedClassifier(), AlignedClassifier(shift="population"), AlignedClassifier(KOT(2))],
    ids=["sources moved", "sources as they are", "KOT"],
)
def test_a_fold_is_what_fitting_it_by_hand_gives(model):
    result = crossval(model, X, Y, WHO)
    assert column(result, "name") == ["p0", "p1", "p2"] and not hasattr(model, "state_")
    found, out = result["domains"][2], WHO == "p2"
    fitted = by_hand(model, X, Y, WHO, ["p2"])
    assert found["score"] == fitted.score(X[out], Y[out])
    assert found["chosen"] == getattr(fitted, "verdict_", {}).get("chosen")
    assert found["unadapted"] == AlignedClassifier().fit(X[~out], Y[~out]).score(X[out], Y[out])
    assert result["mean"]["score"] == pytest.approx(np.mean(column(result)))
    assert json.loads(json.dumps(result, allow_nan=False)) == result


class Recording(AlignedClassifier):
    seen: ClassVar = []

    def predict(self, X, **where):
        self.seen.append(self.predict_proba(X, **where))
        return super().predict(X, **where)


@pytest.mark.slow
def test_a_left_out_domains_labels_change_none_of_its_predictions():
    X, y, who = people(2)
    out, changed, runs = who == "p0", y.astype(object), []
    changed[out] = np.random.default_rng(1).permutation(y[out])
    changed[np.flatnonzero(out)[:8]] = ["its own class"] * 5 + [None] * 3
    for labels in (y, changed):
        Recording.seen.clear()
        model = Recording(class_weight="balanced", random_state=np.random.default_rng(3))
        runs.append((crossval(model, X, labels, who), list(Recording.seen)))
    (first, before), (second, after) = runs
    for ours, theirs in zip(before[:2], after[:2], strict=True):  # The model, and the unadapted.
        np.testing.assert_array_equal(ours, theirs)
    predicted = np.array(["no", "yes"])[after[0].argmax(axis=1)]
    assert column(second)[0] == np.sum(predicted == changed[out]) / 57 < column(first)[0]
    assert "With 'p0' left out: 5 rows are of a class that the source lacks" in str(
        second["warnings"]
    )


def of_scores(scores, unadapted, metric="accuracy"):
    domains = [
        {"name": n, "fold": n + 1, "labelled_rows": 10**n % 999, "chosen": None}
        | {"score": ours, "unadapted": theirs}
        for n, (ours, theirs) in enumerate(zip(scores, unadapted, strict=True))
    ]
    return CrossValidation.of(metric, domains, [])


def test_the_interval_is_that_of_a_paired_t_test_over_domains():
    scores, unadapted = [0.9, 0.8, 0.95, 0.7, 0.85], [0.7, 0.75, 0.6, 0.72, 0.5]
    result, test = of_scores(scores, unadapted), stats.ttest_rel(scores, unadapted)
    assert result["mean"]["gain_interval"] == pytest.approx(list(test.confidence_interval()))
    low, high = 100 * np.array(test.confidence_interval())
    assert "+18.6 points" in str(result) and f"{low:+.1f} to {high:+.1f}" in str(result)
    assert of_scores([1.0, 1.0], [0.5, 0.5])["mean"]["gain_interval"] is None
    assert of_scores([1.0, 0.5], [0.1, 0.5])["mean"]["gain_interval"] == [-1, 1]


def test_the_table_and_the_plot_of_very_many_domains_are_bounded():
    result = of_scores(np.linspace(1, 0, 500), np.full(500, 0.25))
    assert len(str(result).splitlines()) < 40
    unadapted, ours = (line.get_xdata() for line in result.plot().axes[0].lines[:2])
    assert [*ours[[0, -2, -1]], *set(unadapted)] == pytest.approx([0, 100, 50, 25])


@pytest.mark.usefixtures("without_baseline")
def test_many_domains_are_left_out_in_groups_and_keep_their_own_maps():
    (X, y, who), model = people(7, 40), AlignedClassifier(CORAL())
    weights = np.linspace(0.2, 2, len(y))
    result = crossval(model, X, y, who, folds=3, sample_weight=weights)
    assert result["folds"] == 3 and sorted(np.bincount(column(result, "fold"))) == [0, 2, 2, 3]
    group = [each for each in result["domains"] if each["fold"] == 1]
    fitted = by_hand(model, X, y, who, [each["name"] for each in group], sample_weight=weights)
    for each in group:
        own = who == each["name"]
        assert each["score"] == fitted.score(X[own], y[own], domain=each["name"])
    out = np.isin(who, [each["name"] for each in group])
    assert (
        np.mean([each["score"] for each in group]) > fitted.score(X[out], y[out], adapt=False) + 0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("outputs", [0, [0, 1]])
def test_a_regression_has_r2_and_errors(outputs):
    X, _, who = people(2)
    y, model = 1e6 + X[:, outputs] ** 2, AlignedRegressor(CORAL())
    found, out = crossval(model, X, y, who)["domains"][1], who == "p1"
    fits = by_hand(model, X, y, who, ["p1"]), AlignedRegressor().fit(X[~out], y[~out])
    ours, plain = (each.predict(X[out], adapt=False) for each in fits)
    assert [found[key] for key in ("score", "error", "unadapted", "unadapted_error")] == (
        pytest.approx(
            [f(y[out], p) for p in (ours, plain) for f in (r2_score, mean_absolute_error)]
        )
    )


@pytest.mark.usefixtures("without_baseline")
def test_a_label_that_is_constant_within_domains_has_errors_only():
    age = np.select([WHO == "p0", WHO == "p1"], [20.1, 33.3], 47.7)
    result = crossval(AlignedRegressor(CORAL()), X, age, WHO)
    assert column(result) == [None] * 3 and result["mean"]["error"] > 5
    assert "none has an R²" in str(result) and result.plot().axes[0].has_data()


def lazy_frame():
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=Y, who=WHO), npartitions=3)
    return frame[["x0", "x1", "x2"]], frame["y"], frame["who"]


@pytest.mark.slow
@pytest.mark.usefixtures("without_baseline", "out_of_core")
@pytest.mark.parametrize(
    "given",
    [
        lambda: (sp.coo_matrix(X), Y.tolist(), WHO.tolist()),
        lambda: (pd.DataFrame(X, np.arange(180)[::-1]), pd.Series(Y), pd.Categorical(WHO)),
        lambda: (X, da.from_array(Y, 50), np.unique(WHO, return_inverse=True)[1] - 2),
        lambda: (da.from_array(X, (70, 2)), da.from_array(Y, 50), da.from_array(WHO, 33)),
        lambda: (da.from_array(X, (70, 3)).map_blocks(sp.csr_array), Y, WHO),
        lazy_frame,
    ],
    ids=["sparse", "frame", "negative ids", "Dask", "sparse Dask", "Dask frame"],
)
def test_every_form_of_rows_gives_the_same(given):
    model = AlignedClassifier(CORAL())
    expected = column(crossval(model, X, Y, WHO))
    assert column(crossval(model, *given())) == pytest.approx(expected, abs=0.02)


@pytest.mark.usefixtures("without_baseline")
@pytest.mark.parametrize("gathered", [0, 2**20])
def test_lazy_rows_are_computed_once(gathered, monkeypatch):
    monkeypatch.setattr(cohort, "_GATHERED_BYTES", gathered)
    reads = []

    @dask.delayed
    def read(start):
        reads.append(start)
        return X[start : start + 90]

    rows = da.concatenate([da.from_delayed(read(start), (90, 3), float) for start in (0, 90)])
    crossval(AlignedClassifier(CORAL()), rows, Y, WHO)
    assert sorted(reads) == [0, 90]


@pytest.mark.usefixtures("without_baseline")
def test_awkward_domains_get_a_result():
    y, who, model = Y.astype(object), WHO.astype(object), AlignedClassifier(CORAL())
    who[:11], y[:11] = ["one"] + ["few"] * 3 + ["blank"] * 7, ["no"] * 4 + [None] * 7
    y[-20:] = None
    with pytest.warns(AlignmentWarning, match="want of labels: 'blank'"):
        result = crossval(model, X, y, who)
    assert column(result, "name") == ["few", "p0", "p1", "p2"]
    assert "too few for a target: 'one'" in str(result["warnings"])
    found, scored = result["domains"][1], (who == "p0") & pd.notna(y)
    assert (found["rows"], found["labelled_rows"]) == (np.sum(who == "p0"), scored.sum())
    assert found["score"] == by_hand(model, X, y, who, ["p0"]).score(X[scored], y[scored])


def test_objects_have_no_unadapted_model():
    def shared_letters(some, others):
        return np.array([[len({*a} & {*b}) for b in others] for a in some])

    model, words = AlignedClassifier(KOT(1, kernel=shared_letters)), ["ab", "cd", "abe", "cde"] * 2
    result = crossval(model, words, [0, 1] * 4, [0] * 4 + [1] * 4)
    assert column(result) == [1, 1] and result["mean"]["unadapted"] is None
    assert "no unadapted model" in str(result)


def spoilt(values, row, value):
    values = values.astype(object if isinstance(value, str) else float)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample_domain": "p0"}, "All rows are of one domain, 'p0'"),
        ({"sample_domain": np.arange(180)}, "ids of rows"),
        ({"sample_domain": None}, "needs sample_domain"),
        ({"sample_domain": Y}, "With 'no' left out: The label holds 1 class only"),
        ({"y": np.where(WHO == "p0", Y, None)}, "Only 1 of the 3 domains has labels"),
        ({"y": Y[1:]}, "one label for each"),
        ({"X": spoilt(X, 170, np.nan)}, "^The input X holds NaN .* row 170"),
        ({"model": AlignedRegressor(), "y": spoilt(X[:, 0], 170, np.inf)}, "^The label .* row 170"),
        ({"model": AlignedRegressor(), "y": spoilt(X[:, 0], 170, "high")}, "must hold numbers"),
        ({"model": CORAL()}, "takes an AlignedClassifier"),
        ({"model": AlignedClassifier(KOT(kernel="precomputed"))}, "precomputed"),
        ({"folds": 1}, "2 or more"),
    ],
)
def test_refusals(changes, message):
    given = {"model": AlignedClassifier(), "X": X, "y": Y, "sample_domain": WHO}
    with pytest.raises(InputError, match=message):
        crossval(**given | changes)


class Stages(Observer):
    def __init__(self):
        self.advanced = {}

    def around(self, stage, compute):
        self.advanced[stage.name] = 0
        return compute()

    def advance(self, stage):
        self.advanced[stage.name] += 1


@pytest.mark.processes
@pytest.mark.usefixtures("out_of_core")
@pytest.mark.parametrize("lazy", [False, True], ids=["a fold to a worker", "across the cluster"])
def test_on_a_cluster(lazy, request):
    model, y = AlignedClassifier(), spoilt(Y, 5, "rare")
    expected = crossval(model, X, y, WHO)
    request.getfixturevalue("client")
    with observed_by(stages := Stages()):
        result = crossval(model, da.from_array(X, (50, 3)) if lazy else X, y, WHO)
    assert ("survey" in stages.advanced) == ("starting fold 3 of 3" in stages.advanced) == lazy
    assert stages.advanced.get("fitting the folds") == (None if lazy else 3)
    for key in ("score", "unadapted"):
        assert column(result, key) == pytest.approx(column(expected, key), abs=0.02)
    assert "count as wrong" in str(result["warnings"])


@pytest.mark.processes
@pytest.mark.usefixtures("client")
def test_a_workers_refusal_names_its_fold():
    with pytest.raises(InputError, match="With 'no' left out: The label holds 1 class only"):
        crossval(AlignedClassifier(), X, Y, Y)


@pytest.mark.slow
def test_progress_counts_on_the_folds_to_come():
    class Shares(Observer):
        def around(self, stage, compute):
            tracker.begin(stage)
            if stage.name.startswith("starting fold"):
                shares.append([])
            shares[-1].append(tracker.position().share_done)
            return compute()

    tracker, shares = Tracker(), [[]]
    with observed_by(Shares()):
        crossval(AlignedClassifier(), X, Y, WHO)
    assert [fold[-1] for fold in shares[1:]] == pytest.approx([1 / 3, 2 / 3, 1], abs=0.1)
