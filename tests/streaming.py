"""A small model with an inbox, and ways to run `dkalign stream` on them."""

import io
import json
import multiprocessing
import os
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dkalign import KOT, AlignedClassifier, load
from dkalign.cli.main import cli, main
from dkalign.pipeline.identity import id_of
from dkalign.streaming.checkpoint import objects

S3 = pytest.param("s3_folder", marks=pytest.mark.s3)
"""Names the fixture of a real S3 server."""
_IMPORTED = [
    "dkalign.estimators.supervised",
    "dkalign.streaming.job",
    "dkalign.jobs.runs",
    "dkalign.cli.stream",
    "distributed",
    "lightgbm",
    "zarr",
    "pytest",
    "s3fs",
    "streaming",
]


def two_classes(seed, count, shift=0.0):
    labels = np.arange(count) % 2
    rows = np.random.default_rng(seed).normal(size=(count, 4)) + shift
    rows[:, 0] += 4 * labels
    return rows, np.array(["no", "yes"])[labels]


def day(number, count, shift=0.5):
    """A table with ids of its own. One label in four is not what the source would give."""
    rows, labels = two_classes(100 + number, count, shift)
    table = pd.DataFrame(rows.round(3), columns=list("abcd"))
    labels[::4] = "yes"
    return table.assign(id=[f"{number}-{row}" for row in range(count)], label=labels)


def small_model(aligner=None, **parameters):
    aligner = aligner or KOT(3, solver="landmarks", n_landmarks=32)
    model = AlignedClassifier(aligner, **{"keep_rows": 100, "normalize": "zscore", **parameters})
    return model.fit(*two_classes(0, 120), two_classes(1, 120, 0.5)[0])


class Stream:
    """`model.zarr`, `inbox`, `labels` and `out` in one folder, which is a `Path` or a URL."""

    def __init__(self, folder, model=None, output="out"):
        names = ("model.zarr", "inbox", "labels", output, f"{output}/checkpoint/model.zarr")
        places = [
            folder / name if isinstance(folder, Path) else f"{folder}/{name}" for name in names
        ]
        self.model, self.inbox, self.labels, self.out, self.adapted = places
        if isinstance(folder, Path):
            self.inbox.mkdir(parents=True, exist_ok=True)
            self.labels.mkdir(exist_ok=True)
        if model is not None:
            model.save(self.model, overwrite=True)

    def deliver(self, name, rows, folder=None):
        """An array as .npy, or a frame as CSV."""
        buffer = io.BytesIO()
        if isinstance(rows, pd.DataFrame):
            rows.to_csv(buffer, index=False)
        else:
            np.save(buffer, rows)
        objects.write(f"{folder or self.inbox}/{name}", buffer.getvalue())

    def label(self, name, table):
        self.deliver(name, table[["id", "label"]], self.labels)

    def arguments(self, *flags):
        return [*map(str, ["stream", self.model, self.inbox, "-o", self.out, "--settle=0", *flags])]

    def once(self, *flags, code=0):
        result = CliRunner().invoke(cli, self.arguments("--once", *flags), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    @contextmanager
    def process(self, *flags):
        """The command in a process of its own, forked from one that has done the imports."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_IMPORTED)
        arguments = (self.arguments(*flags), dict(os.environ))
        process = context.Process(target=_run_command, args=arguments)
        process.start()
        try:
            yield process
        finally:
            process.kill()
            process.join()

    def read(self, name):
        return objects.read(f"{self.out}/{name}")

    def log(self):
        return [json.loads(line) for line in (self.read("log.jsonl") or b"").split(b"\n")[:-1]]

    def statuses(self):
        return [(entry["file"], entry["status"]) for entry in self.log()]

    def predictions(self, name):
        return self.table(name)["prediction"].tolist()

    def table(self, name):
        """The cells of a file in the output, such as "rejected/a.csv", by its batch's name."""
        return pd.read_csv(io.BytesIO(self.read(f"{name}.csv")), dtype=str, keep_default_na=False)

    def files(self):
        """What the output folder holds, apart from the lock and the saved model."""
        system, root = fsspec.url_to_fs(str(self.out))
        system.invalidate_cache()
        names = [path.removeprefix(f"{root}/") for path in system.find(root)]
        return sorted(name for name in names if "model.zarr" not in name and "/lock" not in name)

    def outcome(self):
        """Everything that must not depend on crashes."""
        files, varying = self.files(), dict.fromkeys(["time", "seconds", "digest"])
        return {
            "files": files,
            "predictions": {
                name: self.read(name)
                for name in files
                if re.fullmatch(r"(rejected/.*|[^/]+)\.csv", name)
            },
            "log": [entry | varying for entry in self.log()],
            "model": id_of(load(self.adapted).state_),
        }


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def _run_command(arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["dkalign", *arguments]
    main()
