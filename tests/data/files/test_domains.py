"""Domains by a column, rows without a label, pairs and layers, as `read_domains` gives them."""

import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sample_files import articles, command, held, in_pieces, plants, quietly

import dkalign
from dkalign import CORAL, AlignedClassifier, InputError, read_batch, read_domains
from dkalign.blocks.passes import Observer, observed_by
from dkalign.data.features import row_names

SOURCE = plants().rename(columns={"site": "soil"})
TARGET = plants(60, shift=1, seed=1).rename(columns={"site": "soil"}).drop(columns="label")
PARTS = ("X", "y", "Xt", "yt", "sample_weight", "sample_domain", "target_domain", "pairs")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(data, name):
    """A frame as CSV, and a dict of arrays as .npz."""
    if isinstance(data, dict):
        np.savez(name := f"{name}.npz", **data)
    elif isinstance(data, pd.DataFrame):
        data.to_csv(name := f"{name}.csv", index=False)
    else:
        return data
    return name


def read(source, target=None, **options):
    """`Domains` in memory, with the warnings."""
    paths = written(source, "s"), written(target, "t")
    with warnings.catch_warnings(record=True, action="always") as caught:  # noqa: SIM117
        with read_domains(*paths, **options) as domains:
            parts = {name: held(getattr(domains, name)) for name in PARTS}
    told = " ".join(str(each.message) for each in caught)
    return SimpleNamespace(**parts, encoding=domains.encoding, told=told)


def assert_same(found, expected):
    for name in PARTS:
        ours, theirs = getattr(found, name), getattr(expected, name)
        if sp.issparse(ours):
            assert abs(ours - theirs).max() < 1e-6
        elif name in ("X", "Xt"):
            np.testing.assert_allclose(ours, theirs)
        else:
            assert repr(None if ours is None else ours.tolist()) == repr(
                None if theirs is None else theirs.tolist()
            )
    assert found.encoding.feature_names == expected.encoding.feature_names


def saved_model(found):
    model = AlignedClassifier(CORAL()).fit(found.X, found.y, found.Xt)
    model.encoding_ = found.encoding
    model.save("m.zarr", overwrite=True)
    return dkalign.load("m.zarr")


def test_domains_are_named_as_typed_and_are_no_feature(either_way):
    typed, names = (
        ["007", "7", "7.0", " Ann ", "1.50", "NA"],
        ["007", "7", "7", "Ann", "1.50", "NA"],
    )
    TARGET.assign(Person=[7.0, 8.5] * 30).to_parquet("t.parquet")
    found = read(SOURCE.assign(person=typed * 15), "t.parquet", by="person")
    assert found.sample_domain.tolist() == names * 15
    assert found.target_domain.tolist() == ["7", "8.5"] * 30
    np.testing.assert_array_equal(found.X, read(SOURCE, TARGET).X)
    assert found.told == "s.csv: read 'NA' in 'person' as a domain's name."


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("side", [0, 1])
def test_one_side_may_lack_the_column_and_so_may_a_later_file(side, arrays, either_way):
    sides = [SOURCE.drop(columns="soil"), TARGET.drop(columns="soil")]
    if arrays:
        sides = [{"X": each[["leaf length", "mass"]].to_numpy()} for each in sides]
        sides[0]["y"] = SOURCE.label.to_numpy(str)
    plain, count = sides[side].copy(), (90, 60)[side]
    sides[side]["who"] = np.arange(count) % 3.0
    found = read(*sides, by="who")
    ours, others = (found.sample_domain, found.target_domain)[:: 1 - 2 * side]
    assert ours.tolist() == ["0", "1", "2"] * (count // 3) and others is None
    model = saved_model(found)
    with read_batch(written(sides[side], "n"), model) as batch:
        assert held(batch.sample_domain).tolist() == ours.tolist() and batch.X.shape[1] == 2
    with read_batch(written(plain, "n"), model) as batch:
        assert batch.sample_domain is None


def test_a_table_beside_unnamed_arrays_keeps_the_column_out_of_its_features():
    X = np.random.default_rng(0).normal(size=(20, 2))
    table = pd.DataFrame({"a": X[:, 0], "subject_id": [1, 2] * 10, "b": X[:, 1]})
    found = read({"X": X, "y": np.arange(20) % 2}, table, by="subject_id")
    np.testing.assert_allclose(found.Xt, X)
    model = saved_model(found)
    assert model.predict(table).tolist() == model.predict(X).tolist()
    with read_batch(table, model) as batch:
        assert batch.ids is None and batch.sample_domain.tolist() == ["1", "2"] * 10


ROWS = {"X": np.eye(4), "y": np.arange(4) % 2}


@pytest.mark.parametrize(
    "source, target, message",
    [
        (SOURCE.assign(persno="a"), TARGET, "s.csv has no .* Did you mean 'persno'. t.csv has no"),
        (ROWS | {"persno": np.ones(4)}, {"X": np.eye(4)}, "Did you mean 'persno'. t.npz has no"),
        (SOURCE, TARGET.assign(person=["a"] * 57 + [" ", "", "b"]), "t.csv, data row 58: 'person'"),
        (ROWS | {"person": [1, 2, np.nan, 1]}, ROWS, "s.npz, row 3: 'person' is empty"),
        (ROWS | {"person": np.eye(4)}, ROWS, "Give one name a row"),
    ],
)
def test_faults_of_the_column_are_named(source, target, message, either_way):
    with pytest.raises(InputError, match=message):
        read(source, target, by="person")


def test_converted_data_keeps_domains_pairs_and_gaps(either_way):
    source = SOURCE.assign(who=["01", "b"] * 45, label=["?!", "?!", *SOURCE.label[2:]])
    sides = source.assign(tube=SOURCE.id), TARGET.assign(who="c", tube=["001", *[""] * 59])
    options = {"by": "who", "pairs": "tube", "unlabelled": "?!"}
    expected = read(*sides, **options)
    for name in "st":
        flags = (f"--{key}={value}" for key, value in options.items())
        command("convert", f"{name}.csv", *flags, "-o", f"{name}.zarr")
    assert expected.pairs.tolist() == [[0, 0]] and expected.y[0] is None
    assert_same(read("s.zarr", "t.zarr"), expected)
    assert_same(read("s.zarr", "t.csv", **options), expected)
    command("convert", "t.csv", "-o", "plain.zarr")
    with pytest.raises(InputError, match="not made by `dkalign convert --by who`"):
        read("s.zarr", "plain.zarr")
    assert "Did you mean 'who'" in command("convert", "s.csv", "--by=whoo", "-ox", code=2).stderr


@pytest.mark.parametrize(
    "name, ours, theirs, options, hinted",
    [
        ("Subject No", [1, 2], [3, 4], {}, True),
        ("batch", ["a", "b"], ["a", "b"], {}, True),
        ("lab", ["a", "b"], ["c", "d"], {}, True),
        ("lab", ["a", "b"], ["a", "d"], {}, False),
        ("batch_size", [1, 2], [3, 4], {}, False),
        ("batch", ["a", "b"], ["c", "d"], {"categorical": "batch"}, False),
        ("batch", ["a", "b"], ["a", "b"], {"by": "soil"}, False),
    ],
)
def test_a_column_like_a_person_gets_a_hint(name, ours, theirs, options, hinted):
    found = read(
        SOURCE.assign(**{name: ours * 45}), TARGET.assign(**{name: theirs * 30}), **options
    )
    assert (f"pass `by={name!r}`" in found.told) == ("by=" in found.told) == hinted


def mixed(source, target, blank=""):
    """The rows of both, interleaved, with a placeholder for the target's labels."""
    both = pd.concat([source.astype({"label": object}), target.assign(label=blank)])
    return both.sort_index(kind="stable")


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels, blank, options",
    [
        (SOURCE.label, "", {}),
        (SOURCE.label, "unknown", {"unlabelled": ["n/k", "Unknown"]}),
        ([1, 2, 3] * 30, "NA", {}),
        ([1, 2, 3] * 30, "Unknown", {"unlabelled": "Unknown"}),
        ([1, 2, 3] * 30, "-1.0", {"unlabelled": -1}),
        (["true", "false"] * 45, "", {}),
        (SOURCE.mass / 7, "tbd", {"unlabelled": "tbd", "regression": True}),
    ],
)
def test_one_file_gives_what_two_would(labels, blank, options, either_way):
    source = SOURCE.assign(label=labels, who=["a", "b"] * 45, w=np.arange(90) % 4)
    target = TARGET.assign(who="c", soil=["clay", *TARGET.soil[1:]], mass=[None, *TARGET.mass[1:]])
    options = options | {"by": "who", "weight": "w"}
    found = read(mixed(source, target, blank), **options)
    assert_same(found, read(source, target, **options))
    assert "filled 1 empty cell(s) in 'mass'" in found.told and "lacks: 'clay'" in found.told
    partly = read(mixed(source, target, blank), target, **options)
    assert_same(partly, found)
    assert "left out 60 of 150 rows, which have no label. The first is row 2 " in partly.told


def test_one_file_of_text_is_parsed_once(client):
    source, target = (articles(n, seed=n).assign(size=np.arange(n) % 5) for n in (80, 40))
    expected, names = read(source, target.drop(columns="label"), numeric="size"), []

    class Names(Observer):
        def around(self, stage, compute):
            names.append(stage.name)
            return compute()

    with in_pieces(2048), observed_by(Names()):
        assert_same(read(mixed(source, target), numeric="size"), expected)
    assert names.count("parsing") == 1


@pytest.mark.parametrize(
    "labels, options, kept",
    [
        ([1.0, np.nan, 2, np.nan], {}, [1, 2]),
        (["a", "", "b", ""], {}, ["a", "b"]),
        ([5, -1, 0, -1], {"unlabelled": "-1"}, [5, 0]),
        (["a", "Unknown", "b", "unknown"], {"unlabelled": "Unknown"}, ["a", "b"]),
        (
            [[1, 2], [np.nan] * 2, [3, 4], [np.nan] * 2],
            {"regression": True},
            [[1.0, 2.0], [3.0, 4.0]],
        ),
    ],
)
@pytest.mark.parametrize("suffix", ["npz", "zarr"])
def test_arrays_lose_their_unlabelled_rows_too(labels, options, kept, suffix, either_way):
    np.savez("d.npz", X=(X := np.arange(8.0).reshape(4, 2)), y=labels)
    command("convert", "d.npz", "-o", "d.zarr")
    one, two = read(f"d.{suffix}", **options), read(f"d.{suffix}", {"X": X[1::2]}, **options)
    assert_same(one, two)
    assert repr(one.y.tolist()) == repr(kept) and "left out 2 of 4 rows" in two.told
    assert (one.X.tolist(), one.Xt.tolist()) == (X[::2].tolist(), X[1::2].tolist())


@pytest.mark.parametrize(
    "labels, options, message",
    [
        ("oak", {"pairs": "id"}, "Every row of s.csv has a label.*`unlabelled=`"),
        ("", {}, "No row of s.csv has a label"),
        ("x", {"unlabelled": "x"}, "No row of s.csv has a label"),
        (["", "oak"] * 45, {"target_label": "soil"}, "Leave out `target_label=`"),
    ],
)
def test_one_file_needs_rows_of_both_kinds(labels, options, message):
    with pytest.raises(InputError, match=message):
        read(SOURCE.assign(label=labels), **options)


def test_placeholders_hold_for_the_target_and_for_later_files(either_way):
    target = TARGET.assign(label=["oak", "Unknown", *[""] * 58])
    answers = pd.DataFrame({"id": ["002", "003"], "label": ["pine", "UNKNOWN"]})
    found = read(SOURCE, target, target_label="label", labels=answers, unlabelled="Unknown")
    assert found.yt[:5].tolist() == ["oak", None, "pine", None, None]
    with read_batch("t.csv", saved_model(found), target_label=True) as batch:
        assert held(batch.labels)[:2].tolist() == ["oak", None]
    words = {"X": np.eye(4), "y": ["a", "b", "a", "b"]}
    found = read(words, words | {"y": ["a", "x", "", "b"]}, target_label="y", unlabelled="x")
    assert found.yt.tolist() == ["a", None, None, "b"]


def test_the_command_takes_one_file_and_its_sheet(either_way):
    mixed(SOURCE, TARGET).to_csv("all.csv", index=False)
    result = command("fit", "all.csv", "--method", "coral", "-o", "m.zarr")
    assert "on 90 source and 60 target rows" in result.stdout
    Path("ask.csv").write_text("row,label\n1,oak\n4,pine\n")
    found = read("all.csv", labels="ask.csv")
    assert found.yt[:3].tolist() == [None, "pine", None] and "Left out 1 given" in found.told


def test_a_submitted_fit_takes_one_file(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    mixed(SOURCE, TARGET, "?!").to_csv("all.csv", index=False)
    words = "submit fit all.csv --unlabelled ?! --method coral -o m.zarr --scheduler"
    job = command(*words.split(), cluster.scheduler_address).stdout.strip()
    result = json.loads(command("wait", job, "--json", "-q").stdout)["result"]
    assert (result["source_rows"], result["target_rows"]) == (90, 60)


@pytest.mark.parametrize("regression", [False, True])
def test_paired_rows_stay_without_a_label(regression, either_way):
    source = SOURCE.assign(
        label=["", "", "", *[1, 2, 3] * 29], tube=["x", "", "7.0", "NA", "b", *[""] * 85]
    )
    target = TARGET.assign(tube=["b", "7", "NA", "7", "y", *[""] * 55])
    found = read(source, target, pairs="tube", regression=regression)
    assert found.pairs.tolist() == [[0, 1], [0, 3], [2, 0]] and found.pairs.dtype == np.int64
    assert repr(found.y[:3].tolist()) == ("[nan, 1.0, 2.0]" if regression else "[None, 1, 2]")
    np.testing.assert_array_equal(found.X, read(SOURCE[2:], TARGET).X)
    assert "left out 2 of 90 rows" in found.told


def test_pairs_may_be_the_ids_or_a_member_or_in_one_file():
    for options in ({}, {"id": "id"}):
        found = read(SOURCE, TARGET[::-20], pairs="id", **options)
        assert found.pairs.tolist() == [[19, 2], [39, 1], [59, 0]]
    assert read(mixed(SOURCE, TARGET[5:7]), pairs="id").pairs.tolist() == [[5, 0], [6, 1]]
    sides = ROWS | {"tube": [1, 2, np.nan, 4]}, {"X": np.eye(4), "tube": ["4", "", "9", "1"]}
    assert read(*sides, pairs="tube").pairs.tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    "theirs, message",
    [
        ({"tube": ["S-1", "S-2"] * 30}, "s.csv has 's1', 's2', and t.csv has 'S-1', 'S-2'"),
        ({"tube": ""}, "t.csv has none"),
        ({"tub": "s1"}, "t.csv has no column 'tube'. Did you mean 'tub'"),
        ({"tube": "s1"}, "over 1,000 pairs"),
    ],
)
def test_faults_of_pairs_are_named(theirs, message, monkeypatch):
    monkeypatch.setattr(row_names, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match=message):
        read(SOURCE.assign(tube=["s1", "s2"] * 45), TARGET.assign(**theirs), pairs="tube")


def test_cells_give_their_layer_domains_and_gaps_and_the_model_remembers(either_way):
    anndata = pytest.importorskip("anndata")
    counts = np.random.default_rng(0).poisson(3, (12, 3)).astype("f4")
    obs = {"label": ["T", "B", None] * 4, "donor": [1, 2] * 6}
    with pd.option_context("future.infer_string", False):  # Older anndata cannot write those.
        cells = anndata.AnnData(np.log1p(counts), obs, layers={"counts": sp.csr_matrix(counts)})
        cells.write_h5ad("c.h5ad")
    command("convert", "c.h5ad", "--layer", "counts", "--by", "donor", "-o", "c.zarr")
    found = read("c.h5ad", layer="counts", by="donor")
    assert_same(read("c.zarr"), found)
    assert (found.y.tolist(), found.target_domain.tolist()) == (["T", "B"] * 4, ["1", "2"] * 2)
    np.testing.assert_array_equal(found.Xt.toarray(), counts[2::3])
    model = saved_model(found)
    for data in ("c.h5ad", "c.zarr"):
        with read_batch(data, model) as batch:
            np.testing.assert_array_equal(held(batch.X).toarray(), counts)
    with read_batch("c.h5ad", model, layer="X") as batch:
        np.testing.assert_array_equal(held(batch.X), cells.X)
    with quietly(), read_batch(pd.DataFrame(counts, columns=list("xyz")), model) as batch:
        np.testing.assert_array_equal(batch.X, counts)


def test_a_table_has_no_layers():
    with pytest.raises(InputError, match=r"s\.csv is a table.*Leave out `layer=`"):
        read(SOURCE, TARGET, layer="counts")
