"""A Dask frame stays on the workers, and its answers fit its own rows."""

import gc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import articles, plants

from dkalign import CORAL, KOT, AlignedClassifier, AlignedRegressor, InputError
from dkalign.blocks import engine
from dkalign.blocks.scratch import Scratch
from dkalign.data import dask_frames
from dkalign.storage import workspace

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]
TABLE = plants(3000).assign(mass=lambda rows: rows.mass.mask(rows.index % 7 == 0))
NUMBERS = ["leaf length", "mass"]


def fitted(source, target=None, **names):
    return AlignedClassifier(CORAL(), normalize="zscore").fit(source, "label", target, **names)


@pytest.fixture(scope="module")
def model():
    return fitted(TABLE, TABLE)


@pytest.mark.parametrize("columns", [list(TABLE), [*NUMBERS, "label"]], ids=["words", "numbers"])
@pytest.mark.parametrize("shared", [True, False], ids=["scratch", "no scratch"])
def test_some_columns_of_parquet_go_from_fit_back_to_parquet(
    columns, shared, tmp_path, monkeypatch
):
    monkeypatch.setattr(workspace, "PIECE_BYTES", 2**13)
    if not shared:
        monkeypatch.setattr(Scratch, "folder", None)
    wide = TABLE.assign(**{f"other{at}": np.sqrt(TABLE.index + at) for at in range(10)})
    dd.from_pandas(wide, 8).to_parquet(tmp_path / "in", write_index=False)
    frame = dd.read_parquet(tmp_path / "in")
    model, expected = fitted(frame[columns], frame[columns]), fitted(TABLE[columns], TABLE[columns])
    answers = model.predict(frame), model.predict_proba(frame[columns[:-1]].optimize())
    assert all(isinstance(each, da.Array) for each in answers)
    frame.assign(prediction=answers[0]).to_parquet(tmp_path / "out")
    assert_array_equal(pd.read_parquet(tmp_path / "out").prediction, expected.predict(TABLE))
    assert_allclose(answers[1], expected.predict_proba(TABLE), atol=1e-6)


@pytest.mark.parametrize("columns", [list(TABLE), NUMBERS], ids=["words", "numbers"])
def test_the_answer_fits_a_choice_of_columns_of_parquet(columns, tmp_path):
    wide = TABLE.assign(**{f"other{at}": np.sqrt(TABLE.index + at) for at in range(10)})
    dd.from_pandas(wide, 8).to_parquet(tmp_path / "in", write_index=False)
    whole, model = dd.read_parquet(tmp_path / "in"), fitted(TABLE[[*{*columns, "label"}]])
    for frame in (whole, whole[columns]):
        found = frame.assign(prediction=model.predict(whole[columns])).compute()
        assert_array_equal(found.prediction, model.predict(TABLE))


@pytest.mark.parametrize("kept", [lambda at: (at > 900) & (at % 3 > 0), lambda at: at < 0])
def test_partitions_may_be_empty(model, kept):
    frame = dd.from_pandas(TABLE.assign(kept=kept(TABLE.index)), 7)
    frame = frame[frame.kept]
    found = frame.assign(oak=model.predict_proba(frame)[:, 1]).compute()
    assert_allclose(found.oak, model.predict_proba(TABLE)[kept(TABLE.index), 1])


def merged():
    answers = TABLE[["id", "label"]].sample(frac=1, random_state=0)
    rows = dd.from_pandas(TABLE.drop(columns="label"), 6)
    return rows.merge(dd.from_pandas(answers, 5, sort=False), on="id")


def test_a_merged_frames_answers_stay_with_their_rows(model):
    frame = merged()
    found = frame.assign(guess=model.predict(frame), oak=model.predict_proba(frame)[1]).compute()
    assert_array_equal(found.guess, model.predict(found))
    assert_allclose(found.oak, model.predict_proba(found)[:, 1])
    assert model.score(frame, "label") == model.score(TABLE, "label")


def test_a_merged_frames_labels_and_weights_stay_with_their_rows():
    frame = merged()
    good = frame.id.astype(int) % 2 == 0
    y = frame["leaf length"].where(good, -frame["leaf length"])
    model = AlignedRegressor(CORAL()).fit(frame[NUMBERS[:1]], y, TABLE, sample_weight=good * 1.0)
    assert model.score(TABLE, TABLE["leaf length"]) > 0.99


@pytest.mark.parametrize("dtype", ["Int64", "category", "boolean"])
def test_labels_of_any_type_may_have_gaps(dtype, tmp_path):
    labels = (TABLE.label == "oak").astype(int).astype(dtype).mask(TABLE.index % 5 == 0)
    frame = dd.from_pandas(TABLE.assign(label=labels), 3)
    frame.assign(guess=fitted(frame, frame).predict(frame)).to_parquet(tmp_path)
    assert np.mean(pd.read_parquet(tmp_path).guess == (TABLE.label == "oak")) > 0.9


def test_text_beside_columns_stays_lazy():
    table = articles(60).assign(size=np.arange(60) % 5, who=["a", "b"] * 30)
    model = AlignedClassifier(KOT(3, kernel="linear"))
    model.fit(table, "label", table, sample_domain="who", single_words=True)
    found = model.predict_proba(dd.from_pandas(table, 3))
    assert found.numblocks == (3, 1)
    assert_allclose(found, model.predict_proba(table), atol=1e-5)


def test_a_bad_cell_is_named_by_its_row_in_the_whole_frame(model):
    table = TABLE.assign(mass=TABLE.mass.astype(str).mask(TABLE.index == 2500, "lots"))
    with pytest.raises(InputError, match="row 2,501: 'mass' holds 'lots'"):
        model.predict(dd.from_pandas(table, 4))


@pytest.mark.parametrize("persisted", [False, True])
def test_the_client_parses_only_a_few_rows(client, model, persisted, monkeypatch):
    parsed, cells = [], dask_frames.frame_cells
    monkeypatch.setattr(
        dask_frames, "frame_cells", lambda f, *a: parsed.append(len(f)) or cells(f, *a)
    )
    monkeypatch.setattr(engine, "_INLINE_BYTES", 0)  # The model travels as futures.
    frame = dd.from_pandas(TABLE, 4)
    frame = frame.persist() if persisted else frame
    found = frame.assign(guess=fitted(frame, frame).predict(frame))
    gc.collect()
    assert_array_equal(found.compute().guess, model.predict(TABLE))
    assert parsed and max(parsed) <= 100
