"""Columns that fill late, carry units, spell categories otherwise or name domains together."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sample_files import articles, command, held, in_pieces, plants

from dkalign import (
    CORAL,
    AlignedClassifier,
    AlignmentWarning,
    InputError,
    load,
    read_batch,
    read_domains,
)
from dkalign.data import opening
from dkalign.storage import workspace

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
BASE = pd.DataFrame({"x": np.sqrt(np.arange(60)), "label": ["a", "b"] * 30})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(ours, theirs=None, **options):
    """The features that a column `c` of these cells gives in both inputs, and the domains."""
    sides = (
        BASE.assign(c=np.resize(np.array(each, object), 60)) for each in (ours, theirs or ours)
    )
    with read_domains(*sides, **options) as domains:
        return domains.X[:, 1:], domains.Xt[:, 1:], domains


@pytest.mark.parametrize("size", [2**24, 2**14], ids=["one piece", "many pieces"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_roles_are_settled_on_the_whole_input(suffix, size, monkeypatch):
    monkeypatch.setattr(opening, "_ROWS", 2400)
    at = np.arange(6000)
    table = pd.DataFrame({"no": at, "x": at % 7, "label": at % 2})
    table = table.assign(
        late=np.where(at > 5500, at % 5, np.nan), code=np.where(at > 3000, "A", "1")
    )
    if suffix == "jsonl":
        rows = ({k: v for k, v in row.items() if v == v} for row in table.to_dict("records"))
        with open("t.jsonl", "w") as file:
            file.write("\n".join(map(json.dumps, rows)))
    else:
        getattr(table, f"to_{suffix}")(f"t.{suffix}", index=False)
    with in_pieces(size), read_domains(f"t.{suffix}", f"t.{suffix}") as domains:
        assert domains.source.names == ("x", "late", "code=1", "code=a")
        assert_array_equal(held(domains.Xt)[5501:, 1], table.late[5501:])


@pytest.mark.parametrize(
    "ours, theirs, numbers",
    [
        (["120 mmHg", "95 mmHg"], ["210mmhg", "80"], [210, 80]),
        (["1 year", "3 years"], ["2 Years", "1 year"], [2, 1]),
        (["-3.5°C", "20°C"], ["1,000.5\xa0°C", "-4 °C"], [1000.5, -4]),
        (["21 kg/m²", "25.5 kg/m²", ""], ["30 kg/m²"] * 2, [30, 30]),
    ],
)
def test_a_number_with_its_unit_is_the_number(ours, theirs, numbers):
    _, found, domains = read(ours, theirs)
    assert found[:2].tolist() == [[each] for each in numbers]
    record = {"x": 0, "c": theirs[0]}
    assert domains.fit(CORAL()).transform([record])[0, 1] == numbers[0]


@pytest.mark.parametrize("cells", [["4G", "5G"], ["1st", "2nd"], ["12A", "14C"], ["2 m", "tall"]])
def test_codes_are_categories(cells):
    assert read(cells)[0].sum(axis=0).tolist() == [30, 30]


def test_other_units_are_refused():
    with pytest.raises(InputError, match="row 2: 'c' holds '7 ms', not a number"):
        read(["5 m", "6 m"], ["5 m", "7 ms"])
    with pytest.raises(InputError, match="'c' holds numbers in several units: 'kg', 'g'"):
        read([f"{at} {'g' if at % 2 else 'kg'}" for at in range(60)])
    for unit in ("kg", "g"):
        BASE.assign(c=[f"{at % 9} {unit}" for at in range(60)]).to_csv(f"{unit}.csv", index=False)
    command("convert", "g.csv", "-o", "g.zarr")
    with pytest.raises(InputError, match="'c' in g, not kg"), read_domains("kg.csv", "g.zarr"):
        pass


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (["self-employed", "no job"], ["Self Employed", "no_job"]),
        (["10-20", "type 2"], ["10 - 20", "type-2"]),
        (["New\xa0York", "Oslo"], ["NewYork", "oslo "]),
        (["A-", "A", "A+", "1 10", "11 0"], ["a-", "a", "a +", "1 10", "11 0"]),
        (["Male", "Female"], ["M", "F"]),
        (["m", "f"], ["male", "female"]),
    ],
)
def test_a_category_is_the_same_however_it_is_spelled(ours, theirs):
    first, second, domains = read(ours, theirs)
    assert first.shape[1] == len(ours) and first.tolist() == second.tolist()
    assert ["differ" in note for note in domains.notes] == [True] * (len(ours[0]) in (1, 4))


def test_a_later_inputs_other_values_are_told_without_advice_on_domains():
    aligner = read(["Male", "Female"])[2].fit(CORAL())
    with pytest.warns(AlignmentWarning, match="'f', 'm'. The source has 'female', 'male'") as said:
        aligner.transform(BASE.assign(c=["M", "F"] * 30))
    assert "by" not in str(said[0].message)


def test_a_saved_model_names_no_value_of_a_few_rows():
    first, _, domains = read(["Zebulon", *["usual"] * 59], ["Zebulon", "Quixote", *["usual"] * 58])
    domains.fit(CORAL()).save("m.zarr")
    kept = repr((model := load("m.zarr")).encoding_) + repr(model.state_.schema)
    assert "usual" in kept and "zebulon" not in kept and "quixote" not in kept
    assert "quixote" in domains.notes[0] and first[0].tolist() == [0, 1]
    assert model.transform([{"x": 0, "c": "ZEBULON"}]).tolist() == [[0, 0, 1]]
    texts = articles(40)
    texts.loc[0, "text"] += " zebulon" * 50
    with read_domains(texts, texts, single_words=True) as domains:
        assert "garlic" in domains.vocabulary and "zebulon" not in domains.vocabulary


@pytest.mark.parametrize(
    "tags", [[["a"], ["a", "b"]], [[1], [1, 2]], [[1, 0], [0, 1]], [{"a"}, {"b"}]]
)
def test_lists_are_no_labels(tags):
    table = BASE.assign(label=tags * 30)
    with pytest.raises(InputError, match="holds lists"), read_domains(table, table):
        pass
    with pytest.raises(InputError, match="holds lists"):
        AlignedClassifier().fit(table, "label")


def test_lists_that_became_text_are_no_labels_but_intervals_are():
    BASE.assign(label=[["a"], ["a", "b"]] * 30).to_csv("s.csv", index=False)
    assert "holds lists" in command("fit", "s.csv", "-o", "m.zarr", code=2).stderr
    model = AlignedClassifier(CORAL()).fit(BASE[["x"]], ["[0, 5]", "(5, 9]"] * 30)
    assert model.classes_.tolist() == ["(5, 9]", "[0, 5]"]


PEOPLE = plants(120).assign(donor=["Ann\xa0Lee", "bob"] * 60, lane=[1, 1, 2, 2] * 30)
NAMES = ["Ann Lee/1", "bob/1", "Ann Lee/2", "bob/2"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "npz", "zarr"])
@pytest.mark.parametrize("small", [0, 2**24], ids=["in pieces", "in memory"])
def test_a_domain_is_each_combination_of_its_columns(suffix, small, monkeypatch):
    monkeypatch.setattr(workspace, "SMALL_BYTES", small)
    PEOPLE.to_csv("d.csv", index=False)
    arrays = {"X": PEOPLE[["mass", "leaf length"]], "y": PEOPLE.label.to_numpy(str)}
    np.savez("d.npz", **arrays, donor=PEOPLE.donor.to_numpy(str), lane=PEOPLE.lane)
    flags, name = ("--by", "donor", "--by", "lane"), f"d.{suffix}"
    command("convert", "d.csv", *flags, "-o", "d.zarr")
    command("fit", name, name, *flags, "--method", "coral", "-o", "m.zarr")
    with read_batch(name, model := load("m.zarr")) as batch:
        assert held(batch.sample_domain).tolist() == NAMES * 30
    assert model.summary()["target_ids"] == sorted(NAMES)


def test_python_combines_columns_too_and_half_a_name_is_refused():
    aligner = CORAL().fit(PEOPLE, "label", PEOPLE, sample_domain=["donor", "lane"])
    assert aligner.summary()["source_ids"] == sorted(NAMES)
    expected = aligner.transform(PEOPLE[:4], sample_domain=NAMES)
    assert_array_equal(aligner.transform(PEOPLE[:4].to_dict("records")), expected)
    with (
        pytest.raises(InputError, match="no column 'lane'"),
        read_domains(PEOPLE, PEOPLE.drop(columns="lane"), by=["donor", "lane"]),
    ):
        pass


@pytest.mark.filterwarnings("error")
def test_a_no_break_space_makes_no_other_domain():
    rows, names = PEOPLE[["mass", "leaf length"]], ["Ann\xa0Lee", "Ann Lee", "bob", "bob "] * 30
    aligner = CORAL().fit(rows, Xt=rows, target_domain=names)
    assert aligner.summary()["target_ids"] == ["Ann Lee", "bob"]
    expected = aligner.transform(rows, domain="Ann Lee")
    assert_array_equal(aligner.transform(rows, sample_domain="Ann\u202fLee"), expected)
