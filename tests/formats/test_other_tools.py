"""Files and frames as other tools write them."""

import sys
from decimal import Decimal

import arff
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sample_files import articles, command, dense, held, parsed_frame, plants, quietly

from dkalign import CORAL, AlignedClassifier, AlignmentWarning, InputError, read_batch, read_domains

SOURCE, TARGET = plants(), plants(60, shift=3, seed=1)


def to_arff(frame, path):
    kinds = {"id": "STRING", "site": sorted(set(frame.site)), "label": sorted(set(frame.label))}
    attributes = [(name, kinds.get(name, "REAL")) for name in frame]
    content = {"relation": "plants", "attributes": attributes, "data": frame.values.tolist()}
    path.write_text(arff.dumps(content), "utf-8")


def to_arrow_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 20)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "ods": lambda frame, path: frame.to_excel(path, index=False),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=20),
    "arrow": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "arrows": to_arrow_stream,
    "arff": to_arff,
}


def probabilities(source, target):
    with read_domains(source, target) as domains:
        model = domains.fit(AlignedClassifier(CORAL(), normalize="zscore"))
    with read_batch(target, model) as batch:
        return list(held(batch.ids)), np.asarray(model.predict_proba(batch.X))


@pytest.fixture(scope="module")
def expected():
    return probabilities(SOURCE, TARGET)[1]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_gives_the_same_predictions_in_every_format(suffix, expected, tmp_path, either_way):
    paths = tmp_path / f"s.{suffix}", tmp_path / f"t.{suffix}"
    WRITERS[suffix](SOURCE, paths[0])
    WRITERS[suffix](TARGET.iloc[:, ::-1], paths[1])
    ids, found = probabilities(*paths)
    assert ids == list(TARGET.id)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "feather", "arff"])
def test_a_truncated_file_is_refused(suffix, tmp_path):
    WRITERS[suffix](SOURCE, path := tmp_path / f"s.{suffix}")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=rf"s\.{suffix} is.*truncated"):
        parsed_frame(path)


@pytest.mark.parametrize("wrap", [pa.table, pl.from_pandas, lambda t: pl.from_pandas(t).lazy()])
def test_any_frame_is_matched_by_name(wrap, expected):
    found = probabilities(wrap(SOURCE), wrap(TARGET.iloc[:, ::-1]))[1]
    np.testing.assert_allclose(found, expected)
    source, target = SOURCE[["leaf length", "mass"]], TARGET[["mass", "leaf length"]]
    model = AlignedClassifier(CORAL()).fit(wrap(source), SOURCE.label, wrap(target))
    assert list(model.predict(wrap(target))) == list(model.predict(target.values[:, ::-1]))


def test_numbers_that_name_a_frames_columns_are_names():
    source = SOURCE[["leaf length", "mass"]].set_axis([400, 410], axis=1)
    model = AlignedClassifier(CORAL()).fit(source, SOURCE.label, source)
    assert list(model.predict(source[[410, 400]])) == list(model.predict(source.values))
    assert list(model.predict(iter(source.values))) == list(model.predict(source.values))


def test_a_missing_reader_gives_the_install_command(tmp_path, monkeypatch):
    SOURCE.to_excel(tmp_path / "s.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install '\.\[excel\]'"):
        parsed_frame(tmp_path / "s.xlsx")


def test_a_sheet_is_chosen_by_name_and_remembered(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        TARGET[["site"]][:2].to_excel(book, sheet_name="Notes", index=False)
        TARGET.to_excel(book, sheet_name="Draft", index=False)
        SOURCE.to_excel(book, sheet_name="Final", index=False)
    with pytest.warns(AlignmentWarning, match="read the sheet 'Draft'.*`sheet=`"):
        assert len(parsed_frame(path)) == 60
    with pytest.raises(InputError, match=r"no sheet 'Finale'\. Did you mean 'Final'"):
        parsed_frame(path, sheet="Finale")
    with read_domains(path, TARGET, sheet="final") as domains:
        model = domains.fit(AlignedClassifier(CORAL()))
    with read_batch(path, model) as batch:
        assert len(batch) == 90


HEADERLESS = {
    "words.csv": ("{site},{site},{size:.2f},{label}", "column 4"),
    "aligned.data": ("{size:9.3f}{size:12.1f}  {label}", "column 3"),
    "sentences.txt": ("Tree {at} is, we think, {label} or so.\t{label}", "column 2"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADERLESS)
def test_no_header_is_asked_for_and_remembered(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    form, label = HEADERLESS[name]
    rows = enumerate(zip(SOURCE["leaf length"], SOURCE.label, strict=True))
    lines = [form.format(at=at, site="NS"[at % 2], size=x, label=y) for at, (x, y) in rows]
    (tmp_path / name).write_text("\n".join(lines), "utf-8")
    assert "--no-header" in command("fit", name, name, "-o", "m.zarr", code=2).stderr
    command("fit", name, name, "--no-header", "--label", label, "--method", "none", "-o", "m.zarr")
    command("predict", "m.zarr", name, "-o", "p.csv")
    assert np.mean(pd.read_csv("p.csv").prediction == SOURCE.label) > 0.9


def test_parts_come_in_natural_order_without_dasks_index(tmp_path):
    frame = dd.from_pandas(SOURCE.drop(columns="id"), npartitions=12)
    frame[frame.mass > 1800].to_parquet(tmp_path / "parquet")
    frame[frame.mass > 1800].to_csv(tmp_path / "csv", index=False)
    for name in ("parquet", "csv"):
        (tmp_path / name / "_committed_1").write_text('{"added": []}')
        found = parsed_frame(tmp_path / name)
        assert list(found) == ["leaf length", "mass", "site", "label"]
        assert list(found.mass) == list(SOURCE.mass[SOURCE.mass > 1800])


def test_hives_files_are_recognised_and_a_delta_table_is_named(tmp_path):
    SOURCE.to_parquet(tmp_path / "000000_0")
    assert len(parsed_frame(tmp_path)) == len(parsed_frame(tmp_path / "000000_0")) == 90
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="is a Delta table"):
        parsed_frame(tmp_path)


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 185, 2), pd.Index(np.arange(90) ** 2)])
def test_a_named_index_is_the_id(index, tmp_path, either_way):
    frame = SOURCE.drop(columns="id").set_axis(index.rename("specimen"))
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=30)
    for data in (tmp_path / "t.parquet", frame):
        found = parsed_frame(data)
        assert "specimen" not in found and list(found.id) == list(index)


@pytest.mark.parametrize("tensor", [False, True])
def test_a_null_embedding_is_filled(tensor, tmp_path):
    vectors = pa.array([[1.0, 2.0], None, [3.0, 6.0]], pa.list_(pa.float32(), 2))
    if tensor:
        vectors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [2]), vectors)
    pq.write_table(pa.table({"v": vectors, "label": list("aab")}), path := tmp_path / "t.parquet")
    with quietly(), read_domains(path, path) as domains:
        assert dense(domains.X)[[0, 2]].tolist() == [[1, 2], [3, 6]]
        assert np.isfinite(dense(domains.X)[1]).all()


def test_pandas_types_keep_their_meaning(tmp_path):
    frame = pd.DataFrame(
        {
            "user_id": 1e14 + 7 * np.arange(90),
            "zone": pd.Categorical([7, 9] * 45),
            "band": pd.interval_range(0, 2)[[0, 1] * 45],
            "month": pd.period_range("2020-01", periods=90, freq="M"),
            "label": [Decimal("1.50"), Decimal("2.25")] * 45,
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame.assign(band=frame.band.astype("category")), tmp_path / "t.parquet"):
        with pytest.warns(AlignmentWarning, match="left out 'month'.*dates"):
            found = parsed_frame(data)
        row = {"zone": "9", "band": "(1, 2]", "label": "2.25", "id": "100000000000007"}
        assert found.iloc[1].to_dict() == row and found.label[0] == "1.50"


def test_a_map_with_a_key_a_row_makes_no_columns(tmp_path):
    frame = plants(600).assign(seen=[{"all": at % 7, f"user{at}": 1} for at in range(600)])
    frame.to_json(path := tmp_path / "t.jsonl", orient="records", lines=True)
    with pytest.warns(AlignmentWarning, match=r"left out keys seen\.\*"):
        assert list(parsed_frame(path))[:4] == ["leaf length", "mass", "seen.all", "site"]
    with quietly():
        assert parsed_frame(path, numeric=("seen.user7",))["seen.user7"].sum() == 1


def test_a_partition_may_have_any_name(tmp_path):
    table = pa.table({"x": [1.5, 2.5], "a/b c": ["d=e", "f/g"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["a/b c"])
    assert parsed_frame(tmp_path, categorical="a/b c").to_dict("list") == table.to_pydict()


def test_a_record_batch_is_a_table():
    assert parsed_frame(pa.record_batch(SOURCE)).equals(parsed_frame(SOURCE))


@pytest.mark.slow
def test_the_keys_of_a_dict_are_not_taken_for_documents():
    with read_domains(articles(), articles(seed=1)) as domains:
        model = domains.fit(AlignedClassifier(None))
    columns = {"text": ["goal match", "oven flour"]}
    with pytest.raises(InputError, match="is a dict"), read_batch(columns, model):
        pass
