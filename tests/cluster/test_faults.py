import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster_jobs import assert_same_model, run, start, status, submit, wait
from dask_processes import Processes, eventually, kill, with_own_disk
from distributed import Client

pytestmark = pytest.mark.processes


def stages_of(gates, has_ended):
    """Yield each stage while the fit is held at it."""
    while stage := eventually(lambda: gates.held() or (has_ended() and [None])):
        if stage == [None]:
            return
        yield stage
        gates.let_go(stage)


@pytest.mark.parametrize("victim", ["driver", "another"])
def test_a_worker_dies_at_every_stage(gated, gates, fit, local_model, tmp_path, victim):
    job = submit(gated, *fit, "-o", tmp_path / "model.zarr")
    stages = []
    for stage in stages_of(gates, lambda: status(job)["state"] in ("done", "failed")):
        driver = eventually(lambda: status(job)["worker"])
        living = [worker for worker in gated.workers if worker.poll() is None]
        kill(next(each for each in living if (each.address == driver) == (victim == "driver")))
        gated.add_worker()
        stages.append(stage)
    assert wait(job)["attempts"] == (len(stages) + 1 if victim == "driver" else 1)
    assert len(stages) > 3  # More deaths than Dask allows a task.
    assert_same_model(tmp_path / "model.zarr", local_model)
    assert sorted(os.listdir(tmp_path)) == ["model.zarr", "state"]


def test_a_worker_joins_and_the_client_is_killed_and_resumes(gates, fit, local_model, tmp_path):
    with Processes(tmp_path / "cluster", workers=1, environment=gates.environment) as processes:
        command = [*fit, "-o", tmp_path / "model.zarr", "--scheduler", processes.address]
        client = start(*command)
        gates.let_go(first := eventually(gates.held))
        newcomer = processes.add_worker()
        gates.let_go(eventually(gates.held))
        eventually(gates.held)
        kill(client)
        gates.open()
        before = gates.passes().count(first)
        assert "Resumed from a checkpoint" in run(*command).output
        assert gates.passes().count(first) == before
        with Client(processes.address) as observer:
            done = observer.run(lambda dask_worker: dask_worker.state.executed_count)
        assert done[newcomer.address] > 0
    assert_same_model(tmp_path / "model.zarr", local_model)


def test_a_fit_resumes_on_a_new_scheduler(gated, gates, fit, local_model, tmp_path):
    arguments = [*fit, "-o", tmp_path / "model.zarr"]
    job, finished = submit(gated, *arguments), []
    for _ in range(3):
        finished.append(eventually(gates.held))
        gates.let_go(finished[-1])
    eventually(gates.held)
    for process in [gated.scheduler, *gated.workers]:
        kill(process)
    gates.shut()
    gates.open()

    with Processes(tmp_path / "new", workers=1, environment=gates.environment) as restarted:
        there = ["--scheduler", restarted.address]
        assert "submit the same command" in run("status", job, *there, code=2).stderr
        assert "changed: seed" in run("submit", *arguments, "--seed", 1, *there, code=2).stderr
        assert wait(submit(restarted, *arguments))["result"]["resumed_passes"] >= len(finished)
    assert gates.passes() and not set(finished) & set(gates.passes())
    assert_same_model(tmp_path / "model.zarr", local_model)


def test_a_full_disk_leaves_the_earlier_model(fit, local_model, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    holding = [*with_own_disk(disk, "16m"), "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials"]
        from_outside = Path(f"/proc/{holder.pid}/root{disk}")
        shutil.copytree(local_model, from_outside / "model.zarr")
        (from_outside / "filler").write_bytes(bytes(shutil.disk_usage(from_outside).free - 2**15))
        with Processes(tmp_path / "cluster") as processes:
            processes.add_worker(python=[*inside, sys.executable])
            arguments = [*fit, "--seed", 1, "-o", disk / "model.zarr", "--overwrite"]
            there = ["--scheduler", processes.address]
            job = start("submit", *arguments, *there, prefix=inside).communicate()[0].strip()
            assert "Free some space" in wait(job, code=1)["error"]
            attached = start(*arguments, *there, prefix=inside)
            errors = attached.communicate()[1]
        assert attached.returncode == 1 and "Traceback" not in errors
        assert "No space left" in errors and str(disk) in errors
        assert_same_model(from_outside / "model.zarr", local_model)
