"""Streams that earlier releases began. `make_checkpoint.py` says how each was written."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from armbands import people
from streaming import Stream, day, two_classes

import dkalign
from dkalign import load
from dkalign.diagnostics.scoring.tally import Tally
from dkalign.streaming.checkpoint import objects, version2

FLAGS = ("--adapt", "--half-life=100")
HERE = Path(__file__).parent


def unpacked(name, folder):
    if (HERE / name).is_file():
        shutil.unpack_archive(HERE / name, folder)
    else:
        shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    return Stream(folder)


@pytest.mark.parametrize("name", ["checkpoint-v1", "checkpoint-v1-auto.tar.xz"])
def test_version_1_resumes_and_takes_labels(tmp_path, name):
    """Each stopped in the middle of publishing the second of its three batches."""
    stream = unpacked(name, tmp_path)
    model = load(stream.out / "checkpoint" / "commit" / "model.zarr")
    assert stream.statuses() == [("1.npy", "done")]
    assert "changed" not in stream.once(*FLAGS)
    assert stream.statuses() == [(f"{index}.npy", "done") for index in (1, 2, 3)]
    assert json.loads(stream.read("checkpoint/stream.json"))["format_version"] == 3
    for batch in ("2.npy", "3.npy"):
        assert stream.predictions(batch) == model.predict(np.load(stream.inbox / batch)).tolist()

    table = day(0, 200)
    stream.deliver("4.csv", table)
    stream.deliver("1.npy", two_classes(0, 40)[0])
    assert "1.npy has changed" in stream.once(*FLAGS, "--target-label=label", code=2)
    rows = table[list("abcd")].to_numpy()
    model.adapt(np.vstack([np.load(stream.inbox / "3.npy"), rows]), half_life=100)
    assert stream.predictions("4.csv") == model.predict(rows).tolist()
    assert load(stream.adapted).summary()["adapted_batches"] == 4


def test_a_conversion_that_was_interrupted_is_done_again(tmp_path, monkeypatch):
    def failing(location, contents):
        if location.endswith("stream.json"):
            raise OSError("power cut")
        write(location, contents)

    whole, stream = (unpacked("checkpoint-v1", tmp_path / name) for name in "ab")
    whole.once(*FLAGS)
    write = objects.write
    with monkeypatch.context() as patch:
        patch.setattr(objects, "write", failing)
        stream.once(*FLAGS, code=1)
    stream.once(*FLAGS)
    assert stream.outcome() == whole.outcome()


def test_version_1_without_its_adapted_model_is_refused(tmp_path):
    stream = unpacked("checkpoint-v1", tmp_path)
    shutil.rmtree(stream.out / "checkpoint" / "commit")
    shutil.rmtree(stream.adapted)
    assert "is missing" in stream.once(*FLAGS, code=2)


@pytest.mark.parametrize("name", ["v2", "v2-auto", "v3-auto"])
def test_later_versions_resume(tmp_path, name):
    """It holds gathered rows and labels, waiting rows and labels, and an unpublished step."""
    stream = unpacked(f"checkpoint-{name}.zip", tmp_path)
    assert len(stream.log()) == 2
    stream.label("b.csv", day(1, 20))
    stream.deliver("2.csv", day(2, 80).drop(columns="label"))
    assert "changed" not in stream.once(*FLAGS, "--labels", stream.labels)
    assert [name for name, _ in stream.statuses()] == ["0.csv", "a.csv", "1.csv", "b.csv", "2.csv"]
    assert len(stream.predictions("1.csv")) == 20
    scored, last = [entry for entry in stream.log() if "labelled" in entry], stream.log()[-1]
    assert last["overall_labelled"] == 10 + 20 + 5
    right = sum(entry["accuracy"] * entry["labelled"] for entry in scored)
    assert last["overall_accuracy"] == pytest.approx(right / 35)
    by_class = 20 + 5 if name.startswith("v2") else 35  # Version 2 kept no classes' counts.
    assert sum(each["rows"] for each in last["overall_classes"]) == by_class
    assert load(stream.adapted).summary()["target_rows"] == 120 + 100 + (10 + 20) + (20 + 80)


def test_version_2_resumes_with_each_rows_domain(tmp_path):
    """Of a new person it holds 15 gathered rows, and 5 labels that wait for the next 5."""
    stream = unpacked("checkpoint-v2-people.zip", tmp_path)
    stream.label("b.csv", people({"dee": 15, "fay": 5}, 2))
    stream.deliver("2.csv", (last := people({"fay": 5}, 3)).drop(columns="label"))
    stream.once(*FLAGS, "--labels", stream.labels)
    assert stream.predictions("2.csv") == last.label.tolist()
    assert (stream.log()[-1]["overall_labelled"], stream.log()[-1]["gathered"]) == (35, 15 + 5)
    state = load(stream.adapted).state_
    labelled = [*people({"dee": 100, "fay": 10}, 1).person[:10], *["dee"] * 15, *["fay"] * 5]
    for name, bare in {"dee": 60 + 100, "eve": 60, "fay": 20}.items():
        assert state.domain_index.rows[
            state.domain_index.find(name, False)
        ] == bare + labelled.count(name)


def test_a_regressions_r2_goes_on_from_version_2():
    labels, predicted = np.array([1.0, 3, 2, 6]), np.array([[1.0, 0], [2, 0], [2, 1], [5, 1]])
    sums = {"rows": 2, "loss": 1.0, "frozen_loss": 10.0, "mean": 2.0, "scatter": 2.0}
    state = version2.migrated({"pieces": {"tally": sums}, "last": None}, has_classes=False)
    later = Tally.of_quantities(labels[2:, None], predicted[2:, None])
    found = (Tally.from_document(state["pieces"]["tally"]) + later).score[0]
    assert found.tolist() == pytest.approx([1 - 2 / 14, 1 - 36 / 14])


@pytest.mark.parametrize("output", ["out", "from-memory"])
def test_the_default_resumes_from_the_command_line_and_from_memory(tmp_path, output):
    """`make_default_checkpoints.py` wrote these. They have met "fay" since the fit."""
    unpacked("released-a04f48c.zip", tmp_path)
    stream, last = Stream(tmp_path, output=output), people({"dee": 30, "fay": 30}, 3)
    if output == "out":
        stream.deliver("2", last.drop(columns="label"))
        stream.once("--adapt")
    else:
        batches = [*map(pd.read_csv, sorted(stream.inbox.iterdir())), last.drop(columns="label")]
        dkalign.stream(load(stream.model), enumerate(batches), stream.out, adapt=True)
    assert [entry["rows"] for entry in stream.log()] == [270, 30, 60]
    assert stream.predictions("2") == json.loads((tmp_path / "expected.json").read_text())
    assert stream.table("2").domain.tolist() == last.person.tolist()
