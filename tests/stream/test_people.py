"""A stream whose batches mix several people."""

import signal
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from armbands import SENSORS, people, person
from sample_files import in_pieces
from streaming import Stream, wait_until

import dkalign
from dkalign import AlignedClassifier
from dkalign.streaming import gathering

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


def fitted(aligner, shift=None):
    tables = people({"ann": 120, "bob": 120}), people({"dee": 300, "eve": 300})
    with dkalign.read_domains(*tables, by="person") as domains:
        return domains.fit(AlignedClassifier(aligner, shift=shift))


@pytest.fixture(scope="module")
def default():
    return fitted("auto", "instrument")


@pytest.fixture(scope="module")
def coral():
    return fitted(dkalign.CORAL())


def streamed(model, folder, tables, **options):
    """The stream, and each table with its predictions."""
    stream = Stream(folder)
    dkalign.stream(model, enumerate(tables), stream.out, **options)
    return stream, [t.assign(got=stream.predictions(at)) for at, t in enumerate(tables)]


@pytest.fixture
def adapted_names(monkeypatch):
    """For each `adapt`, the number of rows by name."""

    def recorded(self, Xt, yt=None, **options):
        if Xt.shape[0]:
            calls.append(pd.Series(options["sample_domain"]).value_counts().to_dict())
        return adapt(self, Xt, yt, **options)

    calls, adapt = [], AlignedClassifier.adapt
    monkeypatch.setattr(AlignedClassifier, "adapt", recorded)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("way", [nullcontext, lambda: in_pieces(4096)], ids=["", "pieces"])
@pytest.mark.parametrize("kind", ["default", "coral"])
def test_a_new_person_is_adapted_to_before_their_rows_are_predicted(request, tmp_path, kind, way):
    model, stream = request.getfixturevalue(kind), Stream(tmp_path)
    table = people({"dee": 60, "ann": 30, "fay": 150}, 1)
    stream.deliver("1.csv", table)
    model.save(stream.model)
    with way():
        assert "new: 'fay'" in stream.once("--adapt")
    new, got = table.person == "fay", np.array(stream.predictions("1.csv"))
    alone = dkalign.load(stream.model).adapt(table[new])
    assert got.tolist() == alone.predict(table).tolist()
    assert np.mean(got == table.label) > 0.95
    (entry,) = stream.log()
    assert (entry["gathered"], entry["warnings"]) == (90, [])


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([{"dee": 150, "eve": 140}] * 2, [{"dee": 300}]),
        ([{"dee": 200, "eve": 199}], [{"dee": 200}]),
        ([{"dee": 3000}, *[{"dee": 5, "fay": 15}] * 5], [{"dee": 3000}, {"fay": 30}, {"fay": 30}]),
        ([{"ann": 50}] * 3, [{"ann": 150}]),
    ],
)
def test_each_person_gathers_by_their_own_rows(coral, tmp_path, adapted_names, batches, expected):
    tables = [people(counts, seed) for seed, counts in enumerate(batches, 1)]
    stream, _ = streamed(coral, tmp_path, tables, adapt=True)
    assert adapted_names == expected
    used = sum(sum(each.values()) for each in expected)
    assert stream.log()[-1]["gathered"] == sum(map(len, tables)) - used


def test_the_rows_that_wait_are_bounded(coral, tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "_MOST_WAITING", 50)
    tables = [people({f"p{seed}-{n}": 3 for n in range(10)}) for seed in range(3)]
    stream, _ = streamed(coral, tmp_path, tables, adapt=True)
    assert [entry["gathered"] for entry in stream.log()] == [30, 0, 30]


def test_another_mix_is_no_drift_but_one_persons_change_is(coral, tmp_path):
    mixes = [{"dee": 120}, {"eve": 120}, {"dee": 10, "eve": 80, "bob": 30}, {"dee": 60, "fay": 60}]
    tables = [people(counts, seed) for seed, counts in enumerate(mixes, 1)]
    assert all(coral.drift(table).flagged for table in tables), "as one target, they would be"
    moved = people({"dee": 60, "eve": 60}, 9)
    moved.loc[moved.person == "eve", SENSORS] += 3
    *calm, last = streamed(coral, tmp_path, [*tables, moved])[0].log()
    assert [entry["flagged"] for entry in (*calm, last)] == [False] * 4 + [True]
    assert [
        (d["name"], d["new"], d["flagged"]) for d in (*calm[-1]["domains"], *last["domains"])
    ] == [
        ("dee", False, False),
        ("fay", True, None),
        ("dee", False, False),
        ("eve", False, True),
    ]


def test_the_estimate_is_each_persons_own(default, tmp_path):
    table = people({"dee": 90, "eve": 30}, 1)
    table.loc[table.person == "eve", SENSORS] = table[SENSORS][table.person == "eve"].mean().values
    parts = [table, *(rows for _, rows in table.groupby("person"))]
    mixed, *alone = streamed(default, tmp_path, parts)[0].log()
    dee, eve = (each["expected_accuracy"] for each in mixed["domains"])
    assert [dee, eve] == pytest.approx([each["expected_accuracy"] for each in alone])
    assert dee > eve
    assert mixed["expected_accuracy"] == pytest.approx(0.75 * dee + 0.25 * eve)


@pytest.mark.parametrize("adapt", [False, True])
def test_a_part_that_is_like_no_class_is_told_once_with_its_size(default, tmp_path, adapt):
    strange = person("eve", 240, 1, gestures=4)
    strange.loc[strange.label == "point", "d"] += 10
    stream, _ = streamed(
        default, tmp_path, [pd.concat([person("dee", 240, 1), strange])], adapt=adapt
    )
    (entry,) = stream.log()
    dee, eve = (each["novel_share"] for each in entry["domains"])
    assert (dee, eve) == (0, pytest.approx(0.25, abs=0.06))
    (warning,) = entry["warnings"]
    assert warning.startswith(f"'eve': About {eve:.0%} of")


def test_late_labels_reach_their_own_persons(coral, tmp_path, adapted_names):
    tables = [people({"dee": 60, "eve": 45}, seed) for seed in (1, 2)]
    options = {"adapt": True, "labels": lambda: [("a", answers)] * len(done)}
    answers, done = pd.concat(tables)[["id", "label"]][::-1], []
    streamed(coral, tmp_path, [table.drop(columns="label") for table in tables], **options)
    done.append(True)
    stream, _ = streamed(coral, tmp_path, [], **options)
    assert adapted_names == [{"dee": 120, "eve": 90}]
    assert stream.log()[-1]["accuracy"] > 0.95
    state = dkalign.load(stream.adapted).state_
    assert {
        state.domain_index.names[k]: n for k, n in state.memory.lost_labels.items()
    } == adapted_names[0]


def test_batches_with_and_without_the_column_gather_side_by_side(coral, tmp_path, adapted_names):
    tables = [person("gil", 15, 1).drop(columns="person"), person("fay", 15, 1)] * 2
    stream, _ = streamed(coral, tmp_path, tables, adapt=True)
    assert adapted_names == [{-1: 30}, {"fay": 30}]
    first = stream.log()[0]
    assert "domains" not in first


def mixes():
    counts = [
        {"dee": 70, "eve": 20},
        {"dee": 90, "fay": 12},
        *[{"eve": 30, "fay": 25, "dee": 80}] * 3,
    ]
    return [people(each, seed) for seed, each in enumerate(counts, 1)]


@pytest.mark.slow
def test_stopping_after_every_batch_changes_nothing(coral, tmp_path):
    whole, stopped, options = Stream(tmp_path), Stream(tmp_path, output="b"), {"adapt": True}
    options |= {"proba": True, "target_label": "label"}
    dkalign.stream(coral, enumerate(mixes()), whole.out, **options)
    for pair in enumerate(mixes()):
        dkalign.stream(coral, [pair], stopped.out, **options)
    assert stopped.outcome() == whole.outcome()
    assert {entry["adapted"] for entry in whole.log()} == {False, True}


@pytest.mark.processes
def test_it_resumes_to_the_same_result_after_a_kill(default, tmp_path):
    whole, killed = (Stream(tmp_path / name, default) for name in "ab")
    for stream in (whole, killed):
        for number, table in enumerate(mixes()):
            stream.deliver(f"{number}.csv", table)
    for lines in (1, 2):
        with killed.process("--adapt", "--proba") as process:
            wait_until(lambda: len(killed.log()) >= lines)  # noqa: B023
        assert process.exitcode == -signal.SIGKILL
    for stream in (whole, killed):
        stream.once("--adapt", "--proba")
    assert killed.outcome() == whole.outcome()
