"""A small model with an inbox, and ways to run `dkalign stream` on them."""

import json
import multiprocessing
import sys
import time
from contextlib import contextmanager

import numpy as np
from click.testing import CliRunner

from dkalign import KOT, AlignedClassifier
from dkalign.cli.main import cli, main
from dkalign.io.models.saving import fingerprint

_IMPORTED = ["dkalign.estimators.supervised", "dkalign.jobs.stream.job", "distributed", "pytest"]


def two_classes(seed, count, shift=0.0):
    labels = np.arange(count) % 2
    rows = np.random.default_rng(seed).normal(size=(count, 4)) + shift
    rows[:, 0] += 4 * labels
    return rows, np.array(["no", "yes"])[labels]


def small_model(aligner=None, **parameters):
    aligner = aligner or KOT(3, solver="landmarks", n_landmarks=32)
    model = AlignedClassifier(aligner, **{"keep_rows": 100, "normalize": "zscore", **parameters})
    return model.fit(*two_classes(0, 120), two_classes(1, 120, 0.5)[0])


class Stream:
    """`model.zarr`, `inbox` and `out` in one folder."""

    def __init__(self, folder, model=None, output="out"):
        self.model, self.inbox, self.out = folder / "model.zarr", folder / "inbox", folder / output
        self.adapted = self.out / "checkpoint" / "model.zarr"
        self.inbox.mkdir(exist_ok=True)
        if model is not None:
            model.save(self.model, overwrite=True)

    def deliver(self, name, rows):
        with (self.inbox / ".arriving").open("wb") as file:
            np.save(file, rows)
        (self.inbox / ".arriving").rename(self.inbox / name)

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
        process = context.Process(target=_run_command, args=(self.arguments(*flags),))
        process.start()
        try:
            yield process
        finally:
            process.kill()
            process.join()

    def log(self):
        path = self.out / "log.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def statuses(self):
        return [(entry["file"], entry["status"]) for entry in self.log()]

    def predictions(self, name):
        return (self.out / f"{name}.csv").read_text().split()[1:]

    def outcome(self):
        """Everything that must not depend on crashes."""
        return {
            "files": sorted(path.name for path in [*self.out.iterdir(), *self.out.glob("*/*")]),
            "predictions": {path.name: path.read_bytes() for path in self.out.glob("*.csv")},
            "log": [{**entry, "time": None, "seconds": None} for entry in self.log()],
            "model": fingerprint(self.adapted),
        }


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def _run_command(arguments):
    sys.argv = ["dkalign", *arguments]
    main()
