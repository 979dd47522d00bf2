"""The SLURM recipe, with real workers under stand-ins for sbatch, squeue and scancel."""

import os
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from cluster_jobs import assert_same_model, submit, wait
from dask_processes import eventually
from distributed import Client

pytestmark = pytest.mark.processes

pytest.importorskip("dask_jobqueue")

RECIPE = Path(__file__).parents[2] / "cluster/slurm.py"
# A job's id is that of its process group, and a file of that name stands for it in the queue.
COMMANDS = {
    "sbatch": """cp "$1" job-$$.sh
setsid sh -c 'sh "$0"; rm queue/$$' job-$$.sh >job-$$.log 2>&1 &
touch queue/$!; echo $! | tee -a submitted""",
    "squeue": "ls queue",
    "scancel": 'rm "queue/$1" && kill -s KILL -- "-$1"',
}
# It starts the driver and none of the driver's tasks, so that its walltime ends in mid-fit.
HOLD_THE_FIRST_WORKER = """
import os
from distributed import WorkerPlugin
from distributed.core import Status

class Hold(WorkerPlugin):
    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        if finish == "long-running":
            self.worker.memory_manager.memory_pause_fraction = False
            self.worker.status = Status.paused

async def dask_setup(worker):
    if not os.path.exists("held"):
        os.mkdir("held")
        await worker.plugin_add(Hold(), name="hold")
"""


def script(folder, *options, **settings):
    command = [sys.executable, RECIPE, "--print-script", *map(str, options)]
    configured = {f"DASK_JOBQUEUE__SLURM__{name}": value for name, value in settings.items()}
    return subprocess.check_output(command, text=True, cwd=folder, env=os.environ | configured)


@contextmanager
def running(folder, *options, environment=None):
    (folder / "queue").mkdir(parents=True)
    for name, body in COMMANDS.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    path = {"PATH": f"{folder}:{os.environ['PATH']}", "DASK_TEMPORARY_DIRECTORY": str(folder)}
    with subprocess.Popen(
        [sys.executable, RECIPE, "--poll", "0.3", *map(str, options)],
        cwd=folder,
        env=os.environ | path | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=(folder / "errors").open("w"),
        text=True,
    ) as recipe:
        try:
            yield recipe
        finally:
            recipe.send_signal(signal.SIGTERM)
    assert not os.listdir(folder / "queue")


def test_the_job_script(tmp_path):
    found = script(tmp_path, "--cores", 4, "--memory", "8GiB", "--partition", "short")
    for part in ["--cpus-per-task=4", "--mem=8G", "-p short", "--nworkers 4", "--host 127.0.0.1"]:
        assert part in found
    assert "--nthreads 1 --memory-limit 2.00GiB" in found and "--lifetime 3300s" in found


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_configured_arguments_and_interface_are_kept(tmp_path):
    found = script(tmp_path, WORKER_EXTRA_ARGS="['--resources', 'GPU=1']", INTERFACE="lo")
    assert "--resources GPU=1" in found and "--interface lo" in found and "--host" not in found


def test_walltimes():
    seconds_of = runpy.run_path(str(RECIPE))["seconds_of"]
    times = {"2": 120, "2:03": 123, "1:02:03": 3723, "1-1": 90000, "1-0:01": 86460, "UNLIMITED": 0}
    assert {text: seconds_of(text) for text in times} == times
    with pytest.raises(SystemExit, match="such as"):
        seconds_of("1h")


@pytest.mark.long
def test_a_fit_outlives_the_walltime_of_the_worker_that_drives_it(fit, local_model, tmp_path):
    folder = tmp_path / "slurm"
    held = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([HOLD_THE_FIRST_WORKER])}
    with running(folder, "--cores", 1, "--walltime", "0:12", environment=held) as recipe:
        cluster = SimpleNamespace(address=recipe.stdout.readline().strip())
        done = wait(submit(cluster, *fit, "-o", tmp_path / "model.zarr"))
    assert done["attempts"] > 1
    assert_same_model(tmp_path / "model.zarr", local_model)


def test_a_job_that_is_killed_is_replaced(tmp_path):
    folder = tmp_path / "slurm"
    with (
        running(folder, "--cores", 2) as recipe,
        Client(recipe.stdout.readline().strip()) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        first = set(client.nthreads())
        subprocess.run(["./scancel", *os.listdir(folder / "queue")], cwd=folder, check=True)
        eventually(lambda: len(set(client.nthreads()) - first) == 2)
        assert len(os.listdir(folder / "queue")) == 1


def test_jobs_that_never_give_a_worker_are_not_submitted_for_ever(tmp_path):
    broken = {"DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE": "['sleep 0.2; exit 1']"}
    with running(tmp_path / "slurm", environment=broken) as recipe:
        assert recipe.wait(120) == 1
    assert "4 jobs in a row gave no worker" in (tmp_path / "slurm/errors").read_text()
