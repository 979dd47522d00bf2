import json
import os
import signal
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from streaming import S3, Stream, day, small_model, two_classes, wait_until

import dkalign
from dkalign import load
from dkalign.errors import InputError
from dkalign.storage.locations import entries
from dkalign.streaming.checkpoint import journal, objects
from dkalign.streaming.log import append_once

pytestmark = pytest.mark.slow

FLAGS = ("--adapt", "--half-life=150", "--proba")


def deliver_round(stream, number):
    """The labels of the round before, a bad file, and batches that do and do not adapt."""
    if number:
        stream.label(f"{number:02}a.csv", day(2 * number - 2, 40))
        stream.label(f"{number:02}b.csv", day(2 * number - 1, 70)[::-2])
    if number == 1:
        objects.write(f"{stream.inbox}/01.bad.csv", b"not,a\nbatch\n")
    for name, table in {"a": day(2 * number, 40), "b": day(2 * number + 1, 70)}.items():
        stream.deliver(f"{number:02}{name}.csv", table.drop(columns="label"))


def is_done(stream, number):
    return stream.read(f"checkpoint/batches/{number:02}b.csv") is not None


@pytest.mark.parametrize("place", ["tmp_path", S3])
@pytest.mark.processes
def test_sigkills_change_nothing(place, request, tmp_path):
    kills, longest = (12, 0.2) if place == "tmp_path" else (4, 2.0)  # A life on S3 is slow.
    model = small_model("auto") if place == "tmp_path" else small_model()
    stream, unbroken = Stream(request.getfixturevalue(place), model), Stream(tmp_path / "u", model)
    flags, number = (*FLAGS, "--labels", stream.labels), 0
    deliver_round(stream, number)
    for share in np.random.default_rng(0).uniform(size=kills):
        owner = stream.read("checkpoint/owner")
        with stream.process(*flags) as process:
            wait_until(lambda: stream.read("checkpoint/owner") != owner)  # noqa: B023
            time.sleep(share * longest)
        assert process.exitcode == -signal.SIGKILL
        # Lives are kept about as long as a round's work, so that most are cut short in it.
        longest *= 0.7 if is_done(stream, number) else 1.3
        if is_done(stream, number):
            deliver_round(stream, number := number + 1)
    for _ in range(max(2 - number, 0)):  # However slow the machine, labels must have arrived.
        stream.once(*flags, code=2 if number else 0)
        deliver_round(stream, number := number + 1)
    stream.once(*flags, code=2)

    with unbroken.process(*FLAGS, "--labels", unbroken.labels) as process:
        for each in range(number + 1):
            deliver_round(unbroken, each)
            wait_until(lambda: is_done(unbroken, each))  # noqa: B023
        process.terminate()
        process.join(120)
    found, expected = stream.outcome(), unbroken.outcome()
    for entry in (*found["log"], *expected["log"]):
        if entry["status"] == "skipped":
            del entry["error"], entry["warnings"]  # They name the folder.
    assert found == expected
    assert sum(entry.get("labelled", 0) for entry in found["log"]) == 75 * number


@pytest.mark.filterwarnings("ignore:.*Set aside")
@pytest.mark.parametrize("place", ["tmp_path", "memory_folder"])
def test_a_crash_at_any_write_changes_nothing(place, request, monkeypatch):
    class Crash(BaseException):
        pass

    def crashing(action):
        def counted(*arguments):
            if next(actions) >= fatal:
                raise Crash
            return action(*arguments)

        return counted

    def run(stream):
        options = {"adapt": True, "half_life": 15, "labels": lambda: [("a", day(0, 10))]}
        dkalign.stream(model, batches, stream.out, **options)

    folder, model = request.getfixturevalue(place), small_model(keep_rows=30)
    batches = [(number, day(number, 10).drop(columns="label")) for number in range(2)]
    batches[1][1].loc[0, "a"] = np.inf
    run(unbroken := Stream(folder, output="unbroken"))
    expected = unbroken.outcome()
    for fatal in count():
        actions, stream = count(), Stream(folder, output=f"out-{fatal}")
        with monkeypatch.context() as patch:
            for name in ("write", "move", "delete") if place != "tmp_path" else ("move", "delete"):
                patch.setattr(objects, name, crashing(getattr(objects, name)))
            patch.setattr(journal, "append_once", crashing(append_once))
            try:
                run(stream)
                break
            except Crash:
                pass
        run(stream)
        assert stream.outcome() == expected, fatal
    assert fatal >= 20
    assert load(stream.adapted).summary()["adapted_batches"] == 2


def test_a_connection_lost_in_an_upload_leaves_the_old_object(seaweed, s3_folder):
    for fatal in count():
        objects.write(location := f"{s3_folder}/state.json", b"old")
        with seaweed.hanging_up(fatal) as puts, suppress(InputError):
            objects.replace(location, b"new", f"{s3_folder}/staged")
        assert objects.read(location) in (b"old", b"new")
        if len(puts) <= fatal:
            break
    assert fatal
    assert objects.read(location) == b"new"
    assert entries(s3_folder) == ["state.json"]


@pytest.mark.long
def test_a_connection_lost_in_any_upload_changes_nothing(seaweed, s3_folder):
    def run(stream):
        dkalign.stream(model, [(0, rows.drop(columns="label"))], stream.out, adapt=True)

    model, rows = small_model(keep_rows=30), day(0, 200)
    run(unbroken := Stream(s3_folder, output="unbroken"))
    expected = unbroken.outcome()
    for fatal in count():
        stream = Stream(s3_folder, output=f"out-{fatal}")
        with seaweed.hanging_up(fatal) as puts, suppress(InputError):
            run(stream)
        if len(puts) <= fatal:
            break
        run(stream)
        assert stream.outcome() == expected, puts[-1]
    assert fatal >= 10


def test_a_torn_log_line_is_completed_once(tmp_path):
    log, entries = tmp_path / "log", [{"file": "a"}, {"file": "b"}]
    whole = "".join(json.dumps(entry) + "\n" for entry in entries)
    for length in range(whole.index("\n") + 1, len(whole) + 1):
        log.write_text(whole[:length])
        append_once(log, entries[1])
        assert log.read_text() == whole


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.processes
def test_watches_refuses_a_second_stream_and_stops_cleanly(stream, number):
    with stream.process("--adapt") as process:
        for taken, name in enumerate(["b.npy", "a-late.npy"], 1):
            stream.deliver(name, two_classes(taken, 200)[0])
            wait_until(lambda: len(stream.log()) == taken)  # noqa: B023
        assert "Another stream" in stream.once("--adapt", code=2)
        os.kill(process.pid, number)
        process.join(120)
        assert process.exitcode == 0
    assert load(stream.adapted).summary()["adapted_batches"] == 2
    stream.once("--adapt")
    assert stream.statuses() == [("b.npy", "done"), ("a-late.npy", "done")]
