"""Which columns become features, and how."""

from dataclasses import replace
from itertools import permutations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sample_files import dense, held, in_pieces, parsed_frame, plants, quietly

from dkalign import (
    KOT,
    AlignedClassifier,
    AlignmentWarning,
    InputError,
    load,
    read_batch,
    read_domains,
)
from dkalign.blocks.passes import Observer, collect, observed_by
from dkalign.blocks.sources import as_rows
from dkalign.data.files.label_files import read_labels
from dkalign.formats.options import InputOptions
from dkalign.storage import workspace

pytestmark = pytest.mark.filterwarnings(
    "error::dkalign.AlignmentWarning", "ignore:.*'site' seems to name each row"
)
SOURCE, TARGET = plants(), plants(60, shift=3, seed=1)


@pytest.fixture
def read(tmp_path):
    def read(source=SOURCE, target=TARGET, **options):
        paths = tmp_path / "source.csv", tmp_path / "target.csv"
        for frame, path in zip((source, target), paths, strict=True):
            frame.to_csv(path, index=False)
        with read_domains(*paths, **options) as domains:
            return dense(domains.X), held(domains.y), dense(domains.Xt), held(domains.yt)

    return read


def one_hot(frame):
    sites = [frame.site == site for site in ("Paris, TX", "São Paulo", "Zürich")]
    return np.column_stack([frame["leaf length"], frame.mass, *sites])


def test_numbers_then_categories_and_never_the_id_or_the_targets_label(read, either_way):
    X, y, Xt, yt = read()
    np.testing.assert_array_equal(X, one_hot(SOURCE))
    np.testing.assert_array_equal(Xt, one_hot(TARGET))
    assert list(y) == list(SOURCE.label) and yt is None


def test_target_columns_are_matched_by_name(read):
    target = TARGET.assign(note="x", site=TARGET.site.str.upper()).iloc[:, ::-1]
    target = target.rename(columns={"leaf length": " Leaf_Length ", "mass": "MASS"})
    np.testing.assert_array_equal(read(target=target)[2], one_hot(TARGET))


def test_a_mistyped_or_missing_column_gets_near_matches(read):
    with pytest.raises(InputError, match=r"no column 'lable'\. Did you mean 'label'"):
        read(label="lable")
    with pytest.warns(AlignmentWarning, match=r"target.csv, which lacks 'mass'. If 'mas' is"):
        found = read(target=TARGET.rename(columns={"mass": "mas"}))[2]
    without = read(SOURCE.drop(columns="mass"), TARGET.drop(columns="mass"))[2]
    np.testing.assert_array_equal(found, without)
    with pytest.raises(InputError, match=r"target.csv has no column 'mass'. Did you mean 'mas'"):
        read(target=TARGET.rename(columns={"mass": "mas"}), numeric=["mass"])


def test_gaps_of_both_domains_take_the_sources_mean_whatever_one_wild_cell(read, either_way):
    source, target = SOURCE.copy(), TARGET.assign(mass=np.nan)
    source.loc[[3, 80], "mass"], source.loc[5, "mass"] = np.nan, 1e12
    with pytest.warns(AlignmentWarning) as caught:
        X, _, Xt, _ = read(source, target)
    known = np.sort(source.mass.dropna())
    assert [*X[[3, 80], 1], *Xt[:, 1]] == pytest.approx([known.clip(*known[[1, -2]]).mean()] * 62)
    assert "filled 2 empty cell(s) in 'mass'" in str(caught[0].message)


def test_an_unseen_category_is_all_zeros(read, either_way):
    target = TARGET.copy()
    target.loc[50, "site"] = "Oslo"
    with pytest.warns(AlignmentWarning, match="'site' has values that the source lacks: 'oslo'"):
        np.testing.assert_array_equal(read(target=target)[2], one_hot(target))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("patient_id", np.arange(90) * 7, "ids"),
        ("No", np.arange(1, 91), "numbers the rows"),
        ("name", [f"plant-{index}" for index in range(90)], "most values differ"),
        ("day", ["2024-03-01", "2024-03-02"] * 45, "dates"),
        ("notes", [f"seen by the river {index}" for index in range(90)], "`text=`"),
        ("ticket", [f"{'A/' * (index % 4 == 0)}{index * 7}" for index in range(90)], "differ"),
        ("spare", np.nan, "empty"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_left_out_aloud(read, name, values, reason):
    with pytest.warns(AlignmentWarning, match=f"left out '{name}'.*{reason}"):
        X = read(SOURCE.assign(**{name: values}))[0]
    np.testing.assert_array_equal(X, one_hot(SOURCE))


def test_a_few_numbers_and_a_recurring_word_are_categories(read):
    table = SOURCE.assign(doors=["2", "4", "5+"] * 30)
    assert read(table, table)[0][:, -3:].sum(axis=0).tolist() == [30, 30, 30]


def test_roles_can_be_given(read):
    source, target = (
        frame.assign(zone=np.arange(len(frame)) % 2 + 7) for frame in (SOURCE, TARGET)
    )
    X = read(source, target, numeric="id", categorical="zone", ignore=["site", "mass"])[0]
    expected = [np.arange(90), SOURCE["leaf length"], source.zone == 7, source.zone == 8]
    np.testing.assert_array_equal(X, np.column_stack(expected))
    with pytest.raises(InputError, match="both `label=` and `ignore=`"):
        read(label="label", ignore="Label")


def test_the_label_is_the_column_that_the_target_lacks(read):
    source, target = (frame.rename(columns={"label": "species"}) for frame in (SOURCE, TARGET))
    assert list(read(source, target.drop(columns="species"))[1]) == list(SOURCE.label)
    with pytest.raises(InputError, match="Name it with `label=`"):
        read(source, target)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["-1", "1", "1.0"], [-1, 1, 1]),
        (["007", "7", "x"], ["007", "7", "x"]),
        (["true", "false", "true"], [True, False, True]),
        (["None", "Mild", "-"], ["None", "Mild", "-"]),
        (["A", "a", "b"], ["A", "a", "b"]),
    ],
)
def test_labels_are_kept_as_typed(read, cells, labels):
    assert read(SOURCE.assign(label=cells * 30))[1].tolist() == labels * 30


def test_a_label_in_another_letter_case_joins_its_class(read):
    source = SOURCE.copy()
    source.loc[source.label.eq("oak").idxmax(), "label"] = "OAK "
    with pytest.warns(AlignmentWarning, match="read 'OAK' as 'oak'"):
        assert list(read(source)[1]) == list(SOURCE.label)


def test_source_labels_must_be_classes(read, either_way):
    with pytest.raises(InputError, match="`regression=True`"):
        read(label="mass")
    np.testing.assert_array_equal(read(label="mass", regression=True)[1], SOURCE.mass)


def test_target_labels_are_read_when_asked_for(read, either_way):
    source = SOURCE.assign(label=np.arange(90) % 3)
    target = TARGET.assign(checked=[2.0, np.nan, np.nan] * 20)
    X, _, _, yt = read(source.assign(checked=source.label), target, target_label="checked")
    assert yt.tolist() == [2, None, None] * 20 and X.shape[1] == 5


def test_rare_categories_are_pooled(read, either_way):
    table = plants(1300).assign(shop=[f"s{at}" for at in [*range(1200), *[1199] * 100]])
    with in_pieces(2**14), pytest.warns(AlignmentWarning, match="pooled all but the 1,000"):
        X = read(table, table, categorical="shop", ignore="site")[0][:, 2:]
    assert X.shape[1] == 1000 and sorted(X.sum(axis=0)) == [1] * 999 + [101]


def test_a_folder_or_glob_is_read_in_name_order(tmp_path, either_way):
    SOURCE[:40].to_csv(tmp_path / "a.csv", index=False)
    SOURCE[:0].to_csv(tmp_path / "b.csv", index=False)
    SOURCE[40:].iloc[:, ::-1].to_csv(tmp_path / "c.csv.gz", index=False, sep=";", decimal=",")
    (tmp_path / ".hidden.csv").write_text("junk")
    for path in (tmp_path, tmp_path / "*.csv*"):
        assert list(parsed_frame(path).mass) == list(SOURCE.mass)
    SOURCE.to_parquet(tmp_path / "d.parquet")
    with pytest.raises(InputError, match="mixes formats"):
        parsed_frame(tmp_path)


def test_partitions_vectors_and_nested_fields_become_columns(tmp_path):
    table = pd.DataFrame(
        {"v": [[0.5, 1.5], [2.5, 3.5]], "m": [{"k": 0.25}] * 2, "label": ["a", "b"]}
    )
    table.to_parquet(tmp_path / "parts", partition_cols=["label"])
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    expected = {"v[0]": [0.5, 2.5], "v[1]": [1.5, 3.5], "m.k": [0.25] * 2, "label": ["a", "b"]}
    for name in ("parts", "t.jsonl"):
        assert parsed_frame(tmp_path / name).to_dict("list") == expected


def test_a_model_carries_its_steps_to_files_and_frames(tmp_path):
    with read_domains(SOURCE, TARGET) as domains:
        domains.fit(AlignedClassifier(KOT(solver="exact"), normalize="zscore")).save(
            tmp_path / "model"
        )
    model = load(tmp_path / "model")
    TARGET.to_csv(tmp_path / "new.csv")
    with read_batch(tmp_path / "new.csv", model) as batch:
        assert list(batch.ids) == list(TARGET.id)
        np.testing.assert_array_equal(model.predict(batch.X), model.predict(TARGET))
    assert model.score(TARGET, TARGET.label) > 0.9


def test_a_model_fitted_on_arrays_reads_tables(tmp_path):
    columns = ["leaf length", "mass"]
    named = AlignedClassifier(None).fit(SOURCE[columns], SOURCE.label, TARGET[columns])
    bare = AlignedClassifier(None).fit(SOURCE[columns].values, SOURCE.label, TARGET[columns].values)
    for model, frame in ((named, TARGET.iloc[:, ::-1]), (bare, TARGET.drop(columns="site"))):
        with read_batch(frame, model) as batch:
            np.testing.assert_array_equal(batch.X, TARGET[columns])


@pytest.mark.parametrize(
    ("label", "message"), [("oak.", "only one row of 'oak.'"), ("NA", "read 'NA' as a class")]
)
def test_a_doubtful_class_is_kept_aloud(read, either_way, label, message):
    labels = SOURCE.label.mask(SOURCE.index == 70, label)
    with pytest.warns(AlignmentWarning, match=message):
        assert list(read(SOURCE.assign(label=labels))[1]) == list(labels)


def test_a_target_may_label_one_row(read):
    target = TARGET.assign(checked=["oak", *["NA"] * 59])
    assert read(target=target, target_label="checked")[3].tolist() == ["oak", *[None] * 59]


def test_blank_categories_and_text_are_reported(read, either_way):
    with pytest.warns(AlignmentWarning, match="'site' has empty cells"):
        assert not read(target=TARGET.assign(site=""))[2][:, 2:].any()
    with (
        pytest.warns(AlignmentWarning, match="no words in 'site'"),
        read_domains(SOURCE[["site", "label"]], TARGET.assign(site=""), text="site"),
    ):
        pass


def test_a_usual_label_name_and_a_column_that_the_target_lacks_is_a_question(read):
    source, target = (frame.rename(columns={"label": "class"}) for frame in (SOURCE, TARGET))
    with pytest.raises(InputError, match="Name it with `label=`"):
        read(source, target.drop(columns="site"))


@pytest.mark.parametrize("role", [{}, {"categorical": "flag"}])
@pytest.mark.parametrize(("ours", "theirs"), [*permutations(["True False", "1 0", "yes no"], 2)])
def test_a_flag_is_the_same_however_it_is_spelled(read, ours, theirs, role):
    source, target = (SOURCE.assign(flag=words.split() * 45) for words in (ours, theirs))
    X, _, Xt, _ = read(source, target, **role)
    assert X.tolist() == Xt.tolist() and X.shape[1] == 6 + len(role)


def test_a_long_label_does_not_pad_the_others(read):
    labels = read(SOURCE.assign(label=["oak", "x" * 900] * 45))[1]
    assert labels[1] == "x" * 900 and labels.nbytes < 1000


def test_a_table_of_numbers_is_what_the_frame_itself_gives(read):
    frame = SOURCE[["mass", "leaf length"]].assign(tall=SOURCE.mass > 3000, legs=np.arange(90) % 4)
    X = read(frame.assign(label=SOURCE.label), frame)[0]
    assert X.dtype == np.float64 and X.tolist() == frame.to_numpy(float).tolist()


def test_weights_are_no_feature_and_are_checked(tmp_path, either_way):
    source = SOURCE.rename(columns={"label": "species"}).assign(w=np.arange(90) % 4)
    source.to_csv(path := tmp_path / "s.csv", index=False)
    for target in (TARGET.drop(columns="label"), TARGET.drop(columns="label").assign(w=-1)):
        with read_domains(path, target, weight="w") as domains:
            np.testing.assert_array_equal(dense(domains.X), one_hot(SOURCE))
            assert list(held(domains.sample_weight)) == list(source.w)
    for bad in (-1, np.nan, np.inf):
        source.assign(w=source.w.mask(source.index == 70, bad)).to_csv(path, index=False)
        with pytest.raises(InputError, match=r"data row 71: .*'w' is"):
            parsed_frame(path, weight="w")


def test_a_fit_knows_the_features_names():
    with read_domains(SOURCE.assign(mass=SOURCE.mass * 1e150), TARGET) as domains:
        assert domains.source.names[1:3] == ("mass", "site=paris, tx")
        with pytest.raises(InputError, match="'mass' holds values so large"):
            domains.fit(AlignedClassifier())


def test_a_released_model_fills_each_domains_gaps_with_its_own_means():
    with read_domains(SOURCE, TARGET) as domains:
        model = domains.fit(KOT())
    model.encoding_ = replace(model.encoding_, target_means=np.array([0.0, 9000.0]))
    gaps, rows = SOURCE[:2].assign(mass=np.nan), one_hot(SOURCE[:2]).astype(float)
    rows[:, 1] = model.encoding_.source_means[1], 9000
    with quietly():
        found = model.transform(gaps, domain="source"), model.transform(gaps, sample_domain=[1, -1])
    np.testing.assert_allclose(found[0][0], model.transform(rows, domain="source")[0])
    np.testing.assert_allclose(found[1], model.transform(rows, sample_domain=[1, -1]))


def test_a_batch_may_bring_labels_and_so_may_a_file_of_their_own(tmp_path, either_way):
    with read_domains(SOURCE, TARGET) as domains:
        model = domains.fit(AlignedClassifier(KOT()))
    TARGET[:3].assign(label=["OAK", None, "elm"]).to_csv(path := tmp_path / "b.csv", index=False)
    with read_batch(path, model, target_label="label") as batch:
        assert list(held(batch.labels)) == ["oak", None, "elm"]
    with read_batch(path, model, target_label="checked") as batch:
        assert batch.labels is None
    path.write_text("answer,id\noak,007\n,008\n")
    assert [list(each) for each in read_labels(path, model, InputOptions())] == [
        ["007", "008"],
        ["oak", None],
    ]


def test_many_small_files_show_progress_and_name_their_own_rows(tmp_path):
    stages = []

    class Watcher(Observer):
        def advance(self, stage):
            stages.append(stage.name)

    for at in range(45):
        SOURCE[2 * at : 2 * at + 2].to_csv(tmp_path / f"{at}.csv", index=False)
    with mock.patch.object(workspace, "PIECE_BYTES", 2**18), observed_by(Watcher()):
        assert list(parsed_frame(tmp_path).id) == list(SOURCE.id)
        assert stages.count("parsing") > 3
        SOURCE[:2].assign(mass=[1, "1o"]).to_csv(tmp_path / "40.csv", index=False)
        with pytest.raises(InputError, match=r"40\.csv, data row 2: 'mass' holds '1o'"):
            parsed_frame(tmp_path)


@pytest.mark.parametrize("kind", ["object", "category"])
def test_parquets_dictionaries_give_the_features_of_plain_cells(kind, tmp_path, either_way):
    colours = np.array(["red", " Red", None, "blue", "", "green"], object)
    table = pd.DataFrame({"size": np.arange(600) % 7 / 2, "colour": np.repeat(colours, 100)})
    table["label"] = np.where(table.index % 3, "b ", "a")
    table.to_csv(tmp_path / "plain.csv", index=False)
    coded = table.astype({"colour": kind})
    if kind == "category":
        coded["colour"] = coded.colour.cat.add_categories("unused")
    coded.to_parquet(tmp_path / "coded.parquet", row_group_size=130)
    found = []
    for name in ("plain.csv", "coded.parquet"):
        with read_domains(tmp_path / name) as domains:
            X, y = (collect("rows", as_rows(each)) for each in (domains.X, domains.y))
            found.append((X.tolist(), y.tolist(), domains.encoding.feature_names))
    assert found[0] == found[1]
    assert found[0][2] == ("size", *(f"colour={e}" for e in ("", "blue", "green", "red")))
