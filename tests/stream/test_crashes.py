import json
import os
import shutil
import signal
import time
from itertools import count

import numpy as np
import pytest
from streaming import Stream, small_model, two_classes, wait_until

from dkalign.jobs.stream.log import append_once

FLAGS = ("--adapt", "--half-life=150", "--proba")


def filled(folder, batches, model):
    """An unbroken run, and a second stream on the same inbox."""
    unbroken = Stream(folder, model, "unbroken")
    for index in range(batches):
        unbroken.deliver(f"{index:02}.npy", two_classes(10 + index, 40, 0.5 + index / 8)[0])
    unbroken.once(*FLAGS)
    return unbroken, Stream(folder)


def test_twenty_sigkills_change_nothing(tmp_path):
    unbroken, stream = filled(tmp_path, 24, small_model("auto"))
    (stream.inbox / "05.bad.csv").write_text("not,a\nbatch\n")
    unbroken.once(*FLAGS)
    batch_seconds = np.median([entry["seconds"] for entry in unbroken.log()])
    arrivals = sorted(stream.inbox.glob("*.npy"))[3:]
    for path in arrivals:  # Each life gets a new batch, so that it has work to die in.
        path.rename(tmp_path / path.name)
    draft = stream.out / "checkpoint" / "draft"
    for path, share in zip(arrivals, np.random.default_rng(0).uniform(0, 2.5, 20), strict=False):
        (tmp_path / path.name).rename(path)
        logged, had_draft = len(stream.log()), draft.exists()
        with stream.process(*FLAGS) as process:
            wait_until(lambda: (draft.exists() and not had_draft) or len(stream.log()) > logged)  # noqa: B023
            time.sleep(share * batch_seconds)
        assert process.exitcode == -signal.SIGKILL
    (tmp_path / arrivals[-1].name).rename(arrivals[-1])
    stream.once(*FLAGS)
    found, expected = stream.outcome(), unbroken.outcome()
    for outcome in found, expected:
        outcome["log"].sort(key=lambda entry: entry["status"])
    assert found == expected
    assert len(found["predictions"]) == 24


def test_a_crash_before_any_rename_changes_nothing(tmp_path, monkeypatch):
    class Crash(BaseException):
        pass

    def crashing(rename):
        def counted(*paths):
            if ".zarr/" not in f"{paths[1]}" and next(renames) == fatal:
                shutil.copytree(stream.out, tmp_path / "as the crash left it")
                raise Crash
            rename(*paths)

        return counted

    unbroken, stream = filled(tmp_path, 2, small_model())
    for fatal in count():
        renames = count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", crashing(os.rename))
            patch.setattr(os, "replace", crashing(os.replace))
            try:
                stream.once(*FLAGS)
                break
            except Crash:
                shutil.rmtree(stream.out)
                (tmp_path / "as the crash left it").rename(stream.out)
        stream.once(*FLAGS)
        assert stream.outcome() == unbroken.outcome(), fatal
        shutil.rmtree(stream.out)
    assert fatal >= 10


def test_a_torn_log_line_is_completed_once(tmp_path):
    log, entries = tmp_path / "log", [{"file": "a"}, {"file": "b"}]
    whole = "".join(json.dumps(entry) + "\n" for entry in entries)
    for length in range(whole.index("\n") + 1, len(whole) + 1):
        log.write_text(whole[:length])
        append_once(log, entries[1])
        assert log.read_text() == whole


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_watches_refuses_a_second_stream_and_stops_cleanly(tmp_path, number):
    stream = Stream(tmp_path, small_model())
    with stream.process("--adapt") as process:
        for taken, name in enumerate(["b.npy", "a-late.npy"], 1):
            stream.deliver(name, two_classes(taken, 30)[0])
            wait_until(lambda: len(stream.log()) == taken)  # noqa: B023
        assert "Another stream" in stream.once("--adapt", code=2)
        os.kill(process.pid, number)
        process.join(120)
        assert process.exitcode == 0
    stream.once("--adapt")
    assert stream.statuses() == [("b.npy", "done"), ("a-late.npy", "done")]
