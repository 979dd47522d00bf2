"""The sheet of `dkalign suggest`, and its way back through `--labels`."""

import csv
import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_files import articles, command, held, in_pieces, plants

import dkalign
from dkalign import InputError, read_domains

IDS = ["007", "7", "=1+1", "+x", "@a", "012", "a,b", "12345678901234567890", "é"]
TARGET = plants(len(IDS), seed=2).assign(id=IDS)


def sheet(path="ask.csv"):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def labels_from(labels, target=TARGET, **options):
    target.to_csv("target.csv", index=False)
    with read_domains(plants(), "target.csv", labels=labels, **options) as domains:
        return held(domains.yt).tolist()


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
def test_the_sheet_holds_the_models_rows_in_its_order(plant_model, field, way):
    field.assign(note="=cmd()", row="x").to_csv("field.csv", index=False)
    with way():
        command("suggest", plant_model, "field.csv", "-n", 12, "-o", "ask.csv")
    found, chosen = sheet(), dkalign.load(plant_model).suggest(field, 12)
    contents = ["leaf length", "mass", "site"]
    assert [*found] == ["id", "label", *contents, "note", "row (input)", "row", "suggested"]
    same = ["id", *contents]
    assert found[same].to_numpy().tolist() == sheet("field.csv")[same].to_numpy()[chosen].tolist()
    assert found.row.astype(int).tolist() == (chosen + 1).tolist()
    assert set(found.label) == {""}
    assert set(found.note) == {"'=cmd()"}
    assert Path("ask.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def as_a_spreadsheet_would(table):
    """Digits become numbers, the rows are sorted, one is deleted and one left blank."""
    table = table.assign(id=[str(int(id)) if id.isdecimal() else id for id in table.id])
    table.loc[table.id == "é", "label"] = ""
    return table[table.id != "a,b"].sort_values("mass")


SAVES = {
    "a.csv": lambda t, path: t.to_csv(path, index=False),
    "b.csv": lambda t, path: t.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "c.txt": lambda t, path: t.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "d.csv": lambda t, path: t.drop(columns="id").to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "e.xlsx": lambda t, path: t.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVES)
def test_the_sheet_comes_back(plant_model, name):
    TARGET.to_csv("target.csv", index=False)
    result = command("suggest", plant_model, "target.csv", "-o", "ask.csv")
    assert "Wrote 9 " in result.stdout and "No others are left" in result.stdout
    asked = sheet()
    assert {"007", "'=1+1", "'@a"} < set(asked.id)
    asked["label"] = TARGET.label.str.upper().to_numpy()[asked.row.astype(int) - 1]
    SAVES[name](as_a_spreadsheet_would(asked), name)
    assert labels_from(name) == [
        None if i in ("a,b", "é") else name for i, name in zip(IDS, TARGET.label, strict=True)
    ]


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
@pytest.mark.parametrize(
    "ids",
    [
        ["", "", "a", "a", "NA", " b ", "b", "None", "7"],
        [np.nan, 1, 1, 2, np.nan, 2.5, 3, 4, 5],
        [""] * 9,
    ],
)
@pytest.mark.parametrize("target", ["t.csv", "t.parquet"])
def test_blank_and_repeated_ids_go_by_the_row(plant_model, ids, target, way):
    table = TARGET.assign(id=ids)
    table.to_parquet(target) if "parquet" in target else table.to_csv(target, index=False)
    with way():
        command("suggest", plant_model, target, "-o", "ask.csv")
        asked = pd.read_csv("ask.csv")  # It blanks "NA" and "None".
        asked.assign(label=TARGET.label[asked.row - 1].tolist()).to_csv("ask.csv", index=False)
        with read_domains(plants(), target, labels="ask.csv") as domains:
            assert held(domains.yt).tolist() == TARGET.label.tolist()


def test_ids_in_a_column_named_label_do_not_displace_the_answers():
    names = {"id": "label", "label": "species"}
    plants().rename(columns=names).to_csv("s.csv", index=False)
    TARGET.rename(columns=names).to_csv("t.csv", index=False)
    roles = ("--label", "species", "--id", "label")
    command("fit", "s.csv", "t.csv", *roles, "--method", "coral", "-o", "m.zarr")
    command("suggest", "m.zarr", "t.csv", "-o", "ask.csv")
    asked = sheet()
    asked["label"] = TARGET.label[asked.row.astype(int) - 1].tolist()
    asked.to_csv("ask.csv", index=False)
    with read_domains("s.csv", "t.csv", label="species", id="label", labels="ask.csv") as domains:
        assert domains.yt.tolist() == TARGET.label.tolist()


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
def test_ids_alone_are_enough_and_replace_the_columns_labels(way):
    given = pd.DataFrame({"ID": ["12", "7", "=1+1"], "verdict": ["oak", "pine", "oak"]})
    own = TARGET.assign(label=["café", "café", *[None] * 7])
    with way():
        found = labels_from(given, own, target_label="label")
    assert found == ["café", "pine", "oak", None, None, "oak", None, None, None]


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
def test_quantities_with_decimal_commas(way):
    Path("labels.csv").write_text("row;mass\n3;1,5\n1;-2,25\n2;\n")
    with way():
        found = labels_from("labels.csv", label="mass", regression=True)
    np.testing.assert_array_equal(found, [-2.25, np.nan, 1.5, *[np.nan] * 6])


@pytest.mark.parametrize("saved_as", ["cp1250", "utf-8-sig"])
def test_the_inputs_encoding_is_the_sheets_unless_that_is_marked(saved_as):
    table = plants().drop(columns="site").replace({"café": "żółw"})
    table.to_csv("t.csv", index=False, encoding="cp1250")
    Path("labels.csv").write_text("id,label\n001,żółw\n", saved_as)
    with read_domains("t.csv", "t.csv", labels="labels.csv", encoding="cp1250") as domains:
        assert domains.yt[:3].tolist() == [None, "żółw", None]


def test_row_numbers_may_be_formatted_as_any_number():
    Path("labels.csv").write_text('row,label\n"2,000",oak\n3.00E+01,pine\n4.0,oak\n')
    found = labels_from("labels.csv", plants(2000))
    assert [at + 1 for at, label in enumerate(found) if label] == [4, 30, 2000]


def test_one_column_as_long_as_the_input_is_taken_in_order():
    assert labels_from(TARGET[["label"]]) == TARGET.label.tolist()


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,label\n007,oak\nzz,oak\nyy,pine", "ids that .* lacks: 'zz', 'yy'"),
        ("id,label,row\n1.23457E+19,oak,8", "1.23457E.19.* delete that column"),
        ("id,label\n012,oak\n@a,oak\n012,pine", "labels '012' more than once"),
        ("id,label\n012,oak\n12,oak", "labels '012', '12' more than once"),
        ('id,label\n"12,000",oak', "lacks: '12,000'"),
        ("id,label\n07,oak", "Several rows .* '07'"),
        ("id,label\n,oak\n@a,oak", "a label with no 'id'"),
        ("id,label,row\n,oak,10", "lacks: '10'. .* 1 to 9"),
        ("id,label,row\n,oak,2\n,pine,2", "labels '2' more than once"),
        ("id,label\n012,\n@a,", "has no labels"),
        ("row,label\n0,oak\n10,oak\n1.5,oak\n9,oak", "lacks: '0', '10', '1.5'. .* 1 to 9"),
        ("name,label\n012,oak", "does not say which rows"),
        ("label\noak\npine", "does not say which rows"),
        ("id,a,b\n012,oak,oak", "no column 'label'"),
    ],
)
def test_faults_are_named(text, message):
    Path("labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        labels_from("labels.csv")


def test_arrays_go_by_row_number():
    random = np.random.default_rng(0)
    X, Xt = random.normal(size=(2, 80, 3))
    np.savez("s.npz", X=X, y=(X[:, 0] > 0).astype(int))
    np.save("t.npy", Xt)
    command("fit", "s.npz", "t.npy", "-o", "m.zarr", "--method", "coral")
    command("suggest", "m.zarr", "t.npy", "-o", "ask.csv", "-n", 10, "--random")
    asked = pd.read_csv("ask.csv")
    assert [*asked] == ["row", "label", "column 1", "column 2", "column 3"]
    assert asked.iloc[:, 2:].to_numpy() == pytest.approx(Xt[asked.row - 1])
    asked.assign(label=1.0 * (asked["column 1"] > 0)).to_csv("ask.csv", index=False)
    command(
        "fit",
        "s.npz",
        "t.npy",
        "-o",
        "n.zarr",
        "--keep-rows",
        "--method",
        "coral",
        "--labels",
        "ask.csv",
    )
    learnt = dkalign.load("n.zarr").state_.memory.labelled_target
    assert learnt.labels.tolist() == (Xt[np.sort(asked.row - 1), 0] > 0).tolist()
    found = json.loads(
        command("evaluate", "m.zarr", "t.npy", "--labels", "ask.csv", "--json").stdout
    )
    assert (found["labelled_rows"], found["warnings"]) == (10, [])


def test_a_converted_table_shows_its_features_by_name(plant_model, field):
    field.to_csv("field.csv", index=False)
    command("convert", "field.csv", "-o", "field.zarr")
    command("suggest", plant_model, "field.zarr", "-o", "ask.csv", "-n", 5)
    asked = pd.read_csv("ask.csv")
    assert asked.mass.tolist() == pytest.approx(field.mass[asked.row - 1].tolist())


@pytest.mark.slow
def test_texts_come_whole_and_the_sheet_is_known_as_suggested():
    articles(60).to_csv("a.csv", index=False)
    (target := articles(60, seed=1)).to_json("b.jsonl", orient="records", lines=True)
    command("fit", "a.csv", "b.jsonl", "-o", "m.zarr", "--method", "none")
    command("suggest", "m.zarr", "b.jsonl", "-o", "ask.csv", "-n", 8)
    asked, rows = sheet(), target.set_index("id")
    assert asked.text.tolist() == rows.text[asked.id].tolist()
    asked.assign(label=rows.label[asked.id].tolist())[:2].to_csv("ask.csv", index=False)
    assert (
        "were suggested" in command("evaluate", "m.zarr", "b.jsonl", "--labels", "ask.csv").stderr
    )
    assert (
        "already exists" in command("suggest", "m.zarr", "b.jsonl", "-o", "ask.csv", code=2).output
    )
