from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import in_pieces
from sklearn.metrics import precision_recall_fscore_support, r2_score
from streaming import Stream, day, small_model, two_classes

import dkalign
from dkalign import KOT, AlignedRegressor, InputError, load
from dkalign.streaming import joining
from dkalign.streaming.joining import JoinedLabels, Window
from dkalign.streaming.reading.rejects import Rejects
from dkalign.streaming.state import Backlog

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]
FEATURES = list("abcd")


def bare(table):
    return table.drop(columns="label")


def late(stream, *flags, code=0):
    return stream.once("--labels", stream.labels, *flags, code=code)


def test_a_batch_is_predicted_before_its_labels_are_learnt(stream):
    days = [day(number, 200) for number in range(3)]
    for number, table in enumerate(days):
        stream.deliver(f"{number}.csv", table)
    shown = stream.once("--adapt", "--target-label=label")
    model, frozen, right = load(stream.model), load(stream.model), []
    for table, entry in zip(days, stream.log(), strict=True):
        rows, labels = table[FEATURES].to_numpy(), table["label"].to_numpy()
        predicted = model.adapt(rows).predict(rows)
        assert stream.predictions(entry["file"]) == predicted.tolist()
        right += list(predicted == labels)
        assert entry["accuracy"] == pytest.approx(np.mean(predicted == labels))
        assert entry["frozen_accuracy"] == pytest.approx(frozen.score(rows, labels, adapt=False))
        assert entry["overall_accuracy"] == pytest.approx(np.mean(right))
        model.adapt(rows, labels)
    np.testing.assert_allclose(load(stream.adapted).predict_proba(rows), model.predict_proba(rows))
    assert f"So far: accuracy {np.mean(right):.3f}" in shown


@pytest.mark.parametrize("lag", [1, 0, -2])
def test_labels_one_batch_late_or_early_act_as_labels_in_the_batch(stream, tmp_path, lag):
    inside, days = Stream(tmp_path / "inside", small_model()), [day(n, 200) for n in range(3)]
    for number, table in enumerate(days):
        inside.deliver(f"{number}.csv", table)
    inside.once("--adapt", "--proba", "--target-label=label")
    for number in range(-2, 4):
        if 0 <= number - lag < 3:
            stream.label(f"{number - lag}.csv", days[number - lag].sample(frac=1, random_state=0))
        if 0 <= number < 3:
            stream.deliver(f"{number}.csv", bare(days[number]))
        late(stream, "--adapt", "--proba")
    found, expected = stream.outcome(), inside.outcome()
    assert (found["predictions"], found["model"]) == (expected["predictions"], expected["model"])


def test_few_labels_gather_and_act_before_the_next_large_batch(stream, adapt_calls):
    first = day(0, 200)
    stream.deliver("0.csv", bare(first))
    late(stream, "--adapt")
    for name, part in {"a.csv": first[:3], "b.csv": first[5:7]}.items():
        stream.label(name, part)
        late(stream, "--adapt")
    assert stream.log()[-1]["gathered"] == 5
    stream.deliver("1.csv", bare(day(1, 200)))
    late(stream, "--adapt")
    (_, none), (rows, labels), (_, neither) = adapt_calls
    assert none is neither is None
    chosen = first.iloc[[0, 1, 2, 5, 6]]
    assert np.array_equal(rows, chosen[FEATURES]) and labels.tolist() == chosen["label"].tolist()


def test_once_labels_have_come_the_log_leads_with_what_they_show(stream):
    days = [day(number, 40) for number in range(2)]
    for number, table in enumerate([*days, bare(days[0])]):
        stream.deliver(f"{number}.csv", table)
    shown = stream.once("--target-label=label")
    predicted = stream.predictions("0.csv") + stream.predictions("1.csv")
    for prefix, rows in {"": slice(40, 80), "overall_": slice(80)}.items():
        found = pd.DataFrame(stream.log()[1][f"{prefix}classes"]).set_index("class")
        expected = precision_recall_fscore_support(pd.concat(days).label[rows], predicted[rows])
        assert np.allclose(
            found.loc[["no", "yes"], ["precision", "recall", "f1", "rows"]].T, expected
        )
    assert [list(entry)[2] for entry in stream.log()] == ["overall_accuracy"] * 3
    assert "1.csv: accuracy 0." in shown and "2.csv: so far accuracy 0." in shown
    assert f"yes: recall {expected[1][1]:.2f}, precision {expected[0][1]:.2f}" in shown


@pytest.mark.parametrize("order", ["r0 l0 r1 l1", "r0 l0 l1 r1", "l0 l1 r0 r1", "r0 r1 l1 l0"])
def test_each_visit_of_a_returning_id_gets_its_own_label(stream, order):
    first = day(0, 10).assign(label=["no", "yes"] * 5)
    visits = [first, first[::-1].assign(id=first.id.tolist())]
    for kind, number in order.split():
        table = visits[int(number)]
        if kind == "r":
            stream.deliver(f"{number}.csv", bare(table))
        else:
            stream.label(f"{number}.csv", table)
        late(stream)
    accuracy = load(stream.model).score(first[FEATURES].to_numpy(), first.label)
    last = stream.log()[-1]
    assert (last["overall_labelled"], last["overall_accuracy"]) == (20, pytest.approx(accuracy))
    assert accuracy > 0.8


def test_without_adapt_labels_only_score(stream):
    stream.deliver("0.csv", day(0, 200))
    assert "Pass --adapt" in stream.once("--target-label=label")
    (entry,) = stream.log()
    assert entry["accuracy"] == entry["frozen_accuracy"] == pytest.approx(0.75, abs=0.05)
    assert not stream.adapted.exists()


def test_repeats_unknown_ids_gaps_and_new_classes(stream, adapt_calls):
    table = day(0, 10)
    stream.deliver("0.csv", bare(table))
    late(stream, "--adapt", "--half-life=1")
    ids = ["0-1", "0-1", "0-2", "0-3", "nobody", None, "0-5"]
    labels = ["yes", "no", None, "maybe", "no", "no", " YES"]
    stream.label("a.csv", pd.DataFrame({"id": ids, "label": labels}))
    stream.label("b.csv", pd.DataFrame({"id": ["0-1", "0-2"], "label": ["no", "no"]}))
    shown = late(stream, "--adapt", "--half-life=1")
    assert "no class 'maybe'" in shown and "wait for its next row: '0-1'" in shown
    assert stream.table("rejected/labels/a.csv").values.tolist() == [["6", "", "It has no id", ""]]
    first, second = stream.log()[1:3]
    assert (first["labels"], first["labelled"], first["unmatched"]) == (6, 3, 2)
    assert first["accuracy"] == pytest.approx(2 / 3)
    assert second["overall_labelled"] == 4
    assert [list(labels) for _, labels in adapt_calls if labels is not None] == [
        ["yes", "yes"],
        ["no"],
    ]


def test_rows_without_ids_are_named_after_their_file(stream):
    rows, labels = two_classes(5, 6, 0.5)
    rows[2] = np.nan
    stream.deliver("day.npy", rows)
    stream.deliver("some.csv", bare(day(0, 2)).assign(id=["x", None]))
    late(stream)
    ids = ["day.npy:1", "day.npy:6", "some.csv:2"]
    stream.label("a.csv", pd.DataFrame({"id": ids, "label": labels[[0, 5, 1]]}))
    late(stream)
    assert (stream.log()[2]["labelled"], stream.log()[2]["accuracy"]) == (3, 1)


def test_ids_and_classes_join_across_formats(tmp_path):
    X, words = two_classes(0, 120)
    stream = Stream(tmp_path, small_model().fit(X, (words == "yes").astype(int), X))
    pd.DataFrame(X[:4], columns=FEATURES).assign(id=range(4)).to_parquet(stream.inbox / "a.parquet")
    late(stream)
    (stream.labels / "a.csv").write_text("ID;Outcome\r\n0;0\r\n1.0;1.0\r\n")
    (stream.labels / "b.jsonl").write_text('{"id": 2, "label": 0}\n{"id": 3, "label": 1}\n')
    late(stream)
    assert stream.log()[-1]["overall_labelled"] == 4
    assert stream.log()[-1]["overall_accuracy"] == load(stream.model).score(X[:4], [0, 1, 0, 1])


def test_bad_files_of_labels_are_skipped_and_a_batch_may_lack_the_column(stream):
    (stream.labels / "a.csv").write_text("label\nyes\n")
    stream.deliver("0.csv", bare(day(0, 10)))
    assert "Skipped a.csv" in late(stream, code=2)
    stream.deliver("1.csv", bare(day(1, 10)))
    assert "no column 'truth'" in stream.once("--target-label=truth")
    assert stream.statuses() == [("a.csv", "skipped"), ("0.csv", "done"), ("1.csv", "done")]
    assert "cannot be the inbox" in stream.once("--labels", stream.inbox, code=2)
    assert "not a folder" in stream.once("--labels", stream.labels / "a.csv", code=2)


def test_a_regression_logs_r2_and_refuses_several_outputs(tmp_path):
    def table(seed):
        rows = pd.DataFrame(two_classes(seed, 50)[0], columns=FEATURES)
        return rows.assign(price=1e6 + rows["a"] + rows["b"] ** 2)

    source, days = table(0), [table(1), table(2)]
    model = AlignedRegressor(KOT(3)).fit(source[FEATURES], source["price"], days[0][FEATURES])
    days[1].loc[:9, "price"] = np.nan
    given, log = [*days, table(3).assign(price=np.r_[1e200, np.ones(49)])], []
    dkalign.stream(
        model, enumerate(given), tmp_path / "a", target_label="price", callback=log.append
    )
    for prefix, rows in {"": days[1].dropna(), "overall_": pd.concat(days).dropna()}.items():
        expected = r2_score(rows["price"], model.predict(rows[FEATURES], adapt=False))
        assert log[1][f"{prefix}r2"] == log[1][f"{prefix}frozen_r2"] == pytest.approx(expected)
    assert (log[2]["rows"], log[2]["labelled"]) == (50, 50) and log[2]["r2"] < 0.1
    with pytest.raises(InputError, match="one of the model's features"):
        dkalign.stream(model, [], tmp_path / "b", target_label="A")
    model.fit(source[FEATURES], source[["price", "a"]], source[FEATURES])
    with pytest.raises(InputError, match="2 numbers a row"):
        dkalign.stream(model, [], tmp_path / "b", target_label="price")


def test_the_window_bounds_what_is_kept(stream, monkeypatch):
    monkeypatch.setattr(joining, "WINDOW_ROWS", 25)
    stream.label("a.csv", day(9, 30))
    for number in range(5):
        stream.deliver(f"{number}.csv", bare(day(number, 10)))
    shown = late(stream)
    assert stream.table("rejected/labels/a.csv").id.tolist() == day(9, 30).id[25:].tolist()
    assert "25 earlier label(s) met no row" in shown
    assert len(list((stream.out / "checkpoint" / "pieces").iterdir())) == 2
    stream.label("b.csv", pd.concat([day(number, 10) for number in (2, 3, 4)]))
    late(stream)
    assert (stream.log()[-1]["labelled"], stream.log()[-1]["unmatched"]) == (20, 10)


def test_a_batch_beyond_the_window_is_scored_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "WINDOW_ROWS", 100)
    rows, numbers = two_classes(3, 6000, 0.5)[0], np.arange(6000)
    stream = Stream(tmp_path, small_model().fit(rows[:120], numbers[:120] % 2, rows[:120]))
    group = zarr.open_group(stream.inbox / "large.zarr", mode="w")
    group["X"], group["truth"] = rows, np.where(numbers % 10 > 1, np.nan, numbers % 2)
    with in_pieces(2**14):
        stream.once("--target-label=truth")
    given, (entry,) = numbers % 10 <= 1, stream.log()
    accuracy = load(stream.model).score(rows[given], numbers[given] % 2)
    assert (entry["labelled"], entry["accuracy"]) == (1200, pytest.approx(accuracy))


def test_a_backlog_of_both_is_taken_in_step(stream, monkeypatch):
    monkeypatch.setattr(joining, "WINDOW_ROWS", 40)
    monkeypatch.setattr(joining, "_LABELS_AHEAD", 15)
    for number in range(8):
        stream.deliver(f"{number}.csv", bare(day(number, 10)))
        stream.label(f"{number}.csv", day(number, 10))
    late(stream)
    assert stream.log()[-1]["overall_labelled"] == 80


@settings(max_examples=100)
@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 5), min_size=1)), max_size=16))
def test_a_label_joins_the_latest_row_that_has_none(arrivals):
    """Against two lists for each id, whether the index is kept or built afresh."""
    rows, labels, expected, found = defaultdict(list), defaultdict(list), [], []
    backlog, window = Backlog(), Window()
    for step, (are_rows, numbers) in enumerate(arrivals):
        ids, marks = list(map(str, numbers)), 1000.0 * step + np.arange(len(numbers))
        for id, mark in zip(ids, marks, strict=True):
            (rows if are_rows else labels)[id].append(mark)
            expected += [(rows[id].pop(), labels[id].pop(0))] if rows[id] and labels[id] else []
        window = window if step % 3 else Window()
        window.follow(backlog)
        if are_rows:
            batch = JoinedLabels(marks[:, None], np.c_[marks, marks], marks * np.nan)
            backlog, pairs = window.join_rows(ids, batch)
        else:
            backlog, pairs, _ = window.join_labels(ids, marks, Rejects())
        found += zip(pairs.rows[:, 0], pairs.labels, strict=True) if pairs else []
    assert sorted(found) == sorted(expected)


def test_an_id_that_is_several_times_in_one_file_takes_its_labels_in_order(stream):
    table = day(0, 4).assign(id="same", label=["no", "yes"] * 2)
    stream.deliver("0.csv", bare(table))
    late(stream)
    stream.label("0.csv", table[1:])
    late(stream)
    assert (stream.log()[1]["labelled"], stream.log()[1]["accuracy"]) == (3, 1)


@pytest.mark.parametrize("labels_first", [False, True])
def test_ids_join_as_in_a_file_of_labels(stream, labels_first):
    rows = day(0, 6).assign(id=["007", "7", "012", "=a", "30", "x"])
    given = rows[:5].assign(id=["007", "7.0", "12", "'=a", "0030"])
    for step in (0, 1):  # The stream stops in between, so its window is read back.
        if step == labels_first:
            stream.deliver("0.csv", bare(rows))
        else:
            stream.label("0.csv", given)
        late(stream)
    with dkalign.read_domains(day(1, 50), bare(rows), labels=given[["id", "label"]]) as domains:
        assert domains.yt.tolist() == [*rows.label[:5], None]
    accuracy = load(stream.model).score(rows[FEATURES][:5].to_numpy(), rows.label[:5])
    assert (stream.log()[-1]["labelled"], stream.log()[-1]["accuracy"]) == (5, accuracy)


def test_an_id_that_fits_two_rows_joins_neither(stream):
    stream.deliver("0.csv", bare(rows := day(0, 2).assign(id=["007", "07"])))
    late(stream)
    stream.label("0.csv", rows[:1].assign(id="7"))
    late(stream)
    assert stream.log()[-1]["unmatched"] == 1


def test_a_mistyped_column_of_labels_is_not_replaced_by_another(stream):
    table = day(0, 9)[["id", "label"]]
    tables = {"two": table, "three": table.assign(expert="x")}
    options = {"target_label": "exprt", "labels": tables.items, "callback": (log := []).append}
    dkalign.stream(stream.model, {}, stream.out, **options)
    assert log[0]["labels"] == 9 and "Did you mean 'expert'" in log[1]["error"]
