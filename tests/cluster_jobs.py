"""A small job for the cluster tests, and ways to run the command line on it."""

import json
import subprocess
import sys

import numpy as np
import zarr
from click.testing import CliRunner

from dkalign import load
from dkalign.cli.main import cli

OPTIONS = ["--method", "kot", "--solver", "landmarks", "--landmarks", "48", "--components", "4"]


def domain(seed, shift=0.0, rows=24_000):
    """By default, more rows than a fit samples, so that the linear model needs passes too."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    X = rng.normal(size=(rows, 6)) + 3 * np.eye(3, 6)[y] * [1, 1.4, 1.8, 1, 1, 1]
    return X + shift, y


def write_domains(folder):
    """Returns the arguments of a fit on them, without an output."""
    for name, (X, y) in {"source": domain(0), "target": domain(1, shift=0.5)}.items():
        group = zarr.create_group(f"{folder}/{name}.zarr", overwrite=True)
        group.create_array("X", data=X, chunks=(6000, 6))
        if name == "source":
            group.create_array("y", data=y)
    return [f"{folder}/source.zarr", f"{folder}/target.zarr", *OPTIONS]


def scores(model):
    return load(model).predict_proba(domain(2, shift=0.5, rows=500)[0])


def assert_same_model(model, reference):
    ours, theirs = scores(model), scores(reference)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_array_equal(ours.argmax(axis=1), theirs.argmax(axis=1))


def run(*arguments, code=0):
    """Run a command in this process."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def start(*arguments, prefix=()):
    """Run a command in a process of its own."""
    command = [*prefix, sys.executable, "-m", "dkalign", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def submit(processes, *arguments):
    return run("submit", *arguments, "--scheduler", processes.address).stdout.strip()


def status(job):
    return json.loads(run("status", job, "--json").stdout)


def wait(job, code=0):
    return json.loads(run("wait", job, "--json", "--timeout", 300, code=code).stdout)
