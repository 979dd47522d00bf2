"""Any table goes straight to every method, with the command line's result."""

import json
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import articles, command, held, plants
from sklearn.base import clone

import dkalign
from dkalign import (
    CORAL,
    GMCV,
    KOT,
    KWC,
    AlignedClassifier,
    AlignedRegressor,
    AlignmentWarning,
    InputError,
    load,
    read_batch,
)
from dkalign.estimators import tables

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


def messy(n, shift, seed):
    frame = plants(n, shift, seed).rename(columns={"site": "soil"})
    return frame.assign(mass=frame.mass.mask(frame.index % 9 == 4), who=["ann", "bob"] * (n // 2))


SOURCE, TARGET = messy(90, 0, 0), messy(60, 1, 1)
NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
    "dask": lambda frame: dd.from_pandas(frame, 3),
    "records": lambda frame: frame.to_dict("records"),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
LINEAR = AlignedClassifier(CORAL(), normalize="zscore")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for name, frame in {"s.csv": SOURCE, "t.csv": TARGET}.items():
        frame.to_csv(folder / name, index=False)
    for method in ("auto", "coral"):
        flags = ("--by", "who", "--method", method, "-o", folder / method)
        command("fit", folder / "s.csv", folder / "t.csv", *flags)
    return folder


def from_the_file(files, method, model=None):
    model = model or load(files / "coral")
    with read_batch(files / "t.csv", model) as batch:
        return getattr(model, method)(batch.X, sample_domain=batch.sample_domain)


@pytest.mark.slow
@every_form
def test_every_method_gives_the_command_lines_result(files, form):
    model = clone(LINEAR).fit(form(SOURCE), "label", form(TARGET), sample_domain="who")
    assert model.feature_names_in_.tolist() == ["leaf length", "mass", "soil"]
    for method in ("predict_proba", "decision_function", "transform", "novelty"):
        found = getattr(model, method)(form(TARGET))
        assert_allclose(found, from_the_file(files, method), atol=1e-5)
    assert_array_equal(model.predict(form(TARGET)), predicted := from_the_file(files, "predict"))
    assert model.score(form(TARGET), "label") == np.mean(predicted == TARGET.label)
    assert_array_equal(model.suggest(form(TARGET), 5), model.suggest(TARGET, 5))
    model = pickle.loads(pickle.dumps(model))  # Without its rows, as theirs is.
    theirs, later = load(files / "coral"), messy(40, 3, 2).assign(who="cy")
    with read_batch(later, theirs, target_label="label") as batch:
        assert model.drift(form(later)).score == pytest.approx(theirs.drift(batch.X).score)
        theirs.adapt(batch.X, batch.labels, sample_domain=batch.sample_domain)
    found = model.adapt(form(later), "label").predict_proba(later)
    assert_allclose(found, theirs.predict_proba(later), atol=1e-5)


def test_the_default_gives_the_command_lines_result_and_finds_the_label_among_the_columns(files):
    model = AlignedClassifier().fit(SOURCE, SOURCE.label, TARGET, sample_domain="who")
    expected = from_the_file(files, "predict_proba", load(files / "auto"))
    assert_allclose(model.predict_proba(TARGET), expected, atol=1e-9)


@pytest.mark.parametrize("y", [None, SOURCE.label.to_numpy(), SOURCE.label.tolist()])
def test_the_column_of_labels_is_never_a_feature(y):
    assert "label" not in CORAL().fit(SOURCE, y, TARGET).feature_names_in_
    numbers = NUMBERS.assign(label=NUMBERS.a > 0)
    assert clone(LINEAR).fit(numbers, numbers.label, numbers).n_features_in_ == 2


@pytest.mark.parametrize("aligner", [KOT(3), KWC(3), CORAL(), GMCV()], ids=str)
def test_aligners_take_tables_and_reading_options(aligner):
    options = {"ignore": ["who", "leaf length"]}
    with dkalign.read_domains(SOURCE, TARGET, **options) as domains:
        expected = clone(aligner).fit_transform(domains.X, Xt=domains.Xt)
    assert_allclose(clone(aligner).fit_transform(SOURCE, "label", TARGET, **options), expected)


def test_a_regression_takes_names_for_weights_and_pairs():
    source, target = SOURCE.assign(w=np.arange(90) % 3), TARGET.drop(columns="leaf length")
    roles = {"label": "leaf length", "weight": "w", "pairs": "id", "id": "id"}
    with dkalign.read_domains(source, target, regression=True, **roles) as domains:
        expected = domains.fit(AlignedRegressor()).predict_interval(target)
    model = AlignedRegressor().fit(
        source, "leaf length", target, sample_weight="w", pairs="id", id="id"
    )
    assert_allclose(model.predict_interval(dd.from_pandas(target, 2)), expected)


@pytest.mark.parametrize("form", [list, pd.Series, lambda texts: dd.from_pandas(texts, 2)])
def test_documents_need_no_frame(form):
    source, target = articles(40), articles(30, "so it", 1)
    model = AlignedClassifier(KOT(3, kernel="linear"))
    model.fit(form(source.text), source.label.to_numpy(), form(target.text), single_words=True)
    assert_array_equal(model.predict(form(target.text)), target.label)


@pytest.mark.parametrize("form", ["pandas", "dask"])
def test_crossval_takes_names_of_columns(files, form, monkeypatch):
    monkeypatch.setattr("dkalign.jobs.crossval.folds._unadapted", lambda *_: None)
    flags = ("--by", "who", "--method", "coral", "--ignore", "mass", "--json")
    expected = json.loads(command("crossval", files / "s.csv", *flags).stdout)
    found = dkalign.crossval(LINEAR, FORMS[form](SOURCE), "label", "who", ignore="mass")
    assert found["domains"] == expected["domains"] and found["mean"]["score"] > 0.7


def test_a_frame_of_numbers_is_its_array_even_if_a_column_counts():
    frame = NUMBERS.assign(step=np.arange(60), flag=NUMBERS.a > 0)
    rows, aligner = frame.to_numpy(float), CORAL().fit(frame, Xt=frame * 2)
    assert aligner.feature_names_in_.tolist() == ["a", "b", "step", "flag"]
    expected = CORAL().fit(rows, Xt=2 * rows).transform(rows, domain="source")
    assert_array_equal(aligner.transform(frame, domain="source"), expected)
    assert aligner.transform(frame.astype("f4")).dtype == np.float32


def test_a_later_gap_among_numbers_takes_the_sources_mean():
    aligner = CORAL().fit(NUMBERS, Xt=NUMBERS + 5)  # The target's map leaves rows as they are.
    with pytest.warns(AlignmentWarning, match=r"filled 1 empty cell\(s\) in 'b'"):
        found = aligner.transform(pd.DataFrame({"b": [np.nan], "a": [7.0]}))
    assert_allclose(found, [[7, NUMBERS.b.mean()]], atol=0.02)


@pytest.mark.parametrize("form", ["pandas", "dask"])
@pytest.mark.parametrize("indexed", [False, True])
def test_ids_are_no_feature_and_reach_the_tables(form, indexed, monkeypatch):
    seen, table_of = [], tables.table_of

    def recording(data, *rest):
        seen.append(held(data.ids))
        return table_of(data, *rest)

    monkeypatch.setattr(tables, "table_of", recording)
    frame = NUMBERS.assign(user_id=np.arange(60) * 3)
    frame = FORMS[form](frame.set_index("user_id") if indexed else frame)
    assert CORAL().fit(frame, Xt=frame).adapt(frame).n_features_in_ == 2
    assert_array_equal(seen, [np.arange(60) * 3] * 3)


def test_a_record_gets_the_answer_that_it_gets_in_a_batch(files):
    model = load(files / "coral")
    records = TARGET[:20].assign(soil=TARGET.soil[:20].str.upper()).to_dict("records")
    del records[0]["mass"]
    records[1] |= {"mass": "2,100.5"}
    records[2] |= {"soil": "clay"}
    records[3] |= {"mass": None, "soil": None}
    together = model.predict_proba(records)
    assert_allclose([model.predict_proba([each])[0] for each in records], together)
    assert_allclose(together[5:], model.predict_proba(TARGET)[5:20])
    assert_allclose(model.predict_proba(TARGET[4:7]), together[4:7])
    with pytest.raises(InputError, match="no column 'leaf length'"):
        model.predict([{"colour": "red"}])
    with pytest.raises(InputError, match="'mass' is infinite"):
        model.predict([records[5] | {"mass": np.inf}])


def test_what_reading_did_is_said_once_and_saved(files, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as said:
        model = clone(LINEAR).fit(SOURCE.assign(spare=np.nan), "label", TARGET)
    notes = model.summary()["notes"]
    assert [str(each.message) for each in said] == ["\n".join(notes)]
    assert [note.split()[1] for note in notes] == ["left", "filled", "filled"]
    result = command("fit", files / "s.csv", files / "t.csv", "--method=gmcv", "-o", tmp_path / "m")
    assert "Warning" not in result.stderr and result.stdout.count("filled 10 empty") == 1
    assert "filled 10 empty" in load(tmp_path / "m").encoding_.summary()["notes"][0]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_labelled_rows_alone_are_a_model_of_the_sources(tmp_path):
    source = SOURCE.dropna()
    source.to_csv(tmp_path / "s.csv", index=False)
    result = command("fit", tmp_path / "s.csv", "--by", "who", "-o", tmp_path / "m")
    assert "on 80 source rows" in result.stdout and "Warning" not in result.stderr
    model = AlignedClassifier().fit(source, "label", sample_domain="who")
    assert_allclose(load(tmp_path / "m").predict_proba(source), model.predict_proba(source))


@pytest.mark.parametrize("flags", [(), ("--by", "who"), ("--target-label", "label")])
def test_no_method_scales_every_row_by_the_source(files, tmp_path, flags):
    far = TARGET.assign(**{"leaf length": 3 * TARGET["leaf length"] + 2})
    far.to_csv(tmp_path / "t.csv", index=False)
    command(
        "fit", files / "s.csv", tmp_path / "t.csv", "--method=none", *flags, "-o", tmp_path / "m"
    )
    model = load(tmp_path / "m")
    with read_batch(SOURCE, model) as ours, read_batch(far, model) as theirs:
        scaled = [(each.X - ours.X.mean(0)) / ours.X.std(0) for each in (ours, theirs)]
    labels = far.label if "--target-label" in flags else None
    expected = AlignedClassifier(None).fit(scaled[0], SOURCE.label, scaled[1], labels)
    assert_allclose(model.predict_proba(far), expected.predict_proba(scaled[1]), atol=1e-4)


def test_landmarks_alone_are_the_defaults_budget(files, tmp_path):
    command("fit", files / "s.csv", files / "t.csv", "--landmarks", 40, "-o", tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.summary()["method"] == "auto" and model.aligner.landmarks == 40


def test_the_choice_of_output_is_saved_even_from_a_clone(tmp_path):
    aligner = clone(CORAL().set_output(transform="pandas")).fit(NUMBERS, Xt=NUMBERS)
    aligner.save(tmp_path / "model")
    assert list(load(tmp_path / "model").transform(NUMBERS).columns) == ["coral0", "coral1"]


@pytest.mark.parametrize("twin", ["ZOÉ", "Zoe\u0301"])
def test_classes_that_look_alike_are_named(twin):
    X = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.warns(AlignmentWarning, match="are two classes, but differ only in case"):
        AlignedClassifier(CORAL()).fit(X, ["Zoé", twin] * 20, X)


def test_domains_that_look_alike_are_named():
    X = np.random.default_rng(0).normal(size=(80, 2))
    with pytest.warns(AlignmentWarning, match="'Ann' and 'ann' are two domains"):
        CORAL().fit(X, Xt=X, sample_domain=["Ann", "ann"] * 40)
