import threading
import warnings
from datetime import UTC, datetime, timedelta
from operator import add

import numpy as np
import pytest

from dkalign.blocks.forecast import Forecast, expecting
from dkalign.blocks.passes import Observer, Reduction, Stage, observed_by, run
from dkalign.blocks.progress import Tracker, duration
from dkalign.blocks.sources import as_rows
from dkalign.cluster.detached.ledger import Status
from dkalign.errors import warn
from dkalign.warned import collecting_warnings


class Counts(Observer):
    def __init__(self):
        self.tracker, self.seen = Tracker(), []

    def around(self, stage, compute):
        self.tracker.begin(stage)
        self.seen.append(self.tracker.position().which_pass.removeprefix("pass "))
        return compute()


def passes(names):
    for name in names:
        run(name, Reduction(lambda _, block: len(block), add, as_rows(np.ones((2, 2)))))


@pytest.mark.parametrize(
    ("announced", "made", "seen"),
    [
        ("abb", "abb", ["1 of 3", "2 of 3", "3 of 3"]),
        ("abcd", "acd", ["1 of 4", "2 of 3", "3 of 3"]),
        ("ab", "axbb", ["1 of 2", "2 of 3 or more", "3 of 3", "4 of 4 or more"]),
        ("", "a", ["1 of 1 or more"]),
    ],
)
def test_the_count_of_passes_is_revised_as_they_run(announced, made, seen):
    with observed_by(counts := Counts()), expecting(*announced):
        passes(made)
    assert counts.seen == seen


def test_announcements_nest():
    with observed_by(counts := Counts()), expecting(*"abz", or_more=True):
        passes("a")
        with expecting(*"bccc"):
            passes("bc")
        passes("z")
    assert counts.seen == ["1 of 3 or more", "2 of 6", "3 of 6", "4 of 4 or more"]


def test_the_time_left_follows_the_pace_of_computed_passes():
    now = 0
    tracker = Tracker(lambda: now)
    tracker.begin(Stage("from a checkpoint", 4, None, forecast=Forecast(3, False)))
    tracker.begin(Stage("source 2 labels", 4, None, forecast=Forecast(2, False)))
    assert tracker.position().remaining_seconds is None
    now = 10
    tracker.advance()
    assert tracker.position().describe() == (
        "pass 2 of 4 (reading the labels, 1/4 tasks), 31% done, 10 s elapsed, about 1 min 50 s left"
    )
    now = 30
    tracker.begin(Stage("sorting", 2, None, forecast=Forecast(1, True)))
    assert tracker.position().describe() == (
        "pass 3 of 4 or more (sorting, 0/2 tasks), at most 50% done, 30 s elapsed, "
        "at least 1 min 0 s left"
    )
    assert duration(7380) == "2 h 3 min"


@pytest.mark.parametrize(("estimate", "left"), [(1000, pytest.approx(900, abs=30)), (50, None)])
def test_the_clock_runs_on_between_a_drivers_reports(estimate, left):
    then = (datetime.now(UTC) - timedelta(seconds=100)).isoformat()
    times = {"started": then, "updated": then, "remaining_seconds": estimate}
    status = Status("fit-0", "fit", "model", then, "running", **times).as_of_now()
    assert (status.elapsed_seconds, status.remaining_seconds) == (pytest.approx(100, abs=30), left)


def test_jobs_on_two_threads_collect_their_own_warnings():
    together, found, before = threading.Barrier(2), {}, (warnings.showwarning, warnings.filters[:])

    def job(name):
        with collecting_warnings() as found[name]:
            for _ in range(2):
                together.wait()
                warn(name)

    other = threading.Thread(target=job, args=["b"])
    other.start()
    job("a")
    other.join()
    assert found == {"a": ["a", "a"], "b": ["b", "b"]}
    assert (warnings.showwarning, warnings.filters) == before
