"""Rows in = rows predicted + rows set aside, whatever happens."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
from streaming import day, wait_until

from dkalign.streaming.checkpoint import objects

pytestmark = pytest.mark.processes


class Writer:
    """Adds files, parts of folders and lines of files, some of them unreadable."""

    def __init__(self, stream, random):
        self.stream, self.random = stream, random
        self.good, self.bad, self.files = [], [], {}

    def write(self, number, name=None):
        table = day(number, self.random.integers(2, 30)).astype({"b": object})
        faults = self.random.choice(["", "40+", "inf", "1,2"], len(table), p=[0.8, 0.1, 0.05, 0.05])
        faults[0] = ""
        table.loc[faults != "", "b"] = faults[faults != ""]
        self.good += table.id[faults == ""].tolist()
        self.bad += table.id[faults != ""].tolist()
        head, body = table.to_csv(index=False).replace('"', "").split("\n", 1)
        name = name or self.random.choice([f"one-{number}.csv", f"day/{number}.csv", "grows.csv"])
        self.files[name] = self.files.get(name, f"{head}\n") + body
        objects.write(f"{self.stream.inbox}/{name}", self.files[name].encode())


def test_over_kills_late_parts_and_bad_cells(stream):
    random = np.random.default_rng(0)
    writer, numbers = Writer(stream, random), iter(range(1000))
    for name in ("day/first.csv", "grows.csv"):
        writer.write(next(numbers), name)
    stream.once("--adapt")
    for _ in range(8):
        for _ in range(2):
            writer.write(next(numbers))
        steps = len(stream.log())
        with stream.process("--adapt") as process:
            wait_until(lambda: len(stream.log()) > steps)  # noqa: B023
            writer.write(next(numbers))
            time.sleep(random.uniform(0, 0.2))
        assert process.exitcode == -signal.SIGKILL
    stream.once("--adapt")

    def rows(pattern):
        return pd.concat(pd.read_csv(path, dtype=str) for path in stream.out.glob(pattern))

    predicted, rejected, log = rows("*.csv"), rows("rejected/*.csv"), pd.DataFrame(stream.log())
    assert sorted(predicted.id) == sorted(writer.good)
    assert sorted(rejected.record.str.extract(r"(\d+-\d+)")[0]) == sorted(writer.bad)
    assert (log.rows.sum(), log.rejected.sum()) == (len(writer.good), len(writer.bad))
    assert {"grows.csv.2.part", "day.2.part"} <= set(log.file)
