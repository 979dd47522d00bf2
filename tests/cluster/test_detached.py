import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from cluster_jobs import assert_same_model, run, start, status, submit, wait, write_domains
from dask_processes import Processes, eventually, kill
from distributed import Client

pytestmark = pytest.mark.processes


def test_a_submitted_job_outlives_its_client(gated, gates, fit, local_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = start("submit", *fit, "-o", "model.zarr", "--scheduler", gated.file)
    printed, errors = client.communicate()
    assert (client.returncode, errors) == (0, "")
    (job,) = printed.split()

    stage = eventually(gates.held)
    running = status(job)
    assert (running["state"], running["stage"].replace(" ", "-")) == ("running", stage)
    assert 1 == running["pass_number"] <= running["pass_count"] and running["ended"] is None
    line = rf"{job} running: pass 1 of \d+.* 0/{running['tasks']} tasks.* 0% done.*elapsed.*left"
    for asking in ([job, "--scheduler", gated.address], [job], []):
        assert re.match(line, run("status", *asking).stdout)
    assert wait_briefly(job) == "running"
    again = run("submit", *fit, "-o", "model.zarr", "--scheduler", gated.address, code=2)
    assert f"{job} is already writing" in again.stderr
    assert not os.path.exists("model.zarr")

    gates.open()
    done = wait(job)
    assert (done["state"], done["share_done"], done["pass_count"]) == ("done", 1, done["passes"])
    assert done["submitted"] <= done["started"] == running["started"] < done["ended"]
    assert done["elapsed_seconds"] > running["elapsed_seconds"]
    assert_same_model("model.zarr", local_model)

    predicting = submit(gated, "predict", "model.zarr", fit[2], "-o", "remote.csv")
    wait(predicting)
    run("predict", local_model, fit[2], "-o", "local.csv")
    pd.testing.assert_frame_equal(pd.read_csv("remote.csv"), pd.read_csv("local.csv"))
    assert sorted(os.listdir()) == ["local.csv", "model.zarr", "remote.csv", "state"]

    # The outcome is the scheduler's to keep, and nothing else stays on the cluster.
    with Client(gated.address) as observer:
        eventually(lambda: not any(observer.has_what().values()) and not observer.list_datasets())
    for worker in gated.workers:
        kill(worker)
    listed = json.loads(run("status", "--json", "--scheduler", gated.address).stdout)
    assert [(each["id"], each["state"]) for each in listed] == [(job, "done"), (predicting, "done")]


def wait_briefly(job):
    return json.loads(run("wait", job, "--json", "--timeout", 0, code=124).stdout)["state"]


def test_a_bare_status_lists_the_jobs_of_every_scheduler_even_if_gone(healthy, fit, tmp_path):
    assert run("status").stdout == "No jobs.\n"
    with Processes(tmp_path / "cluster", workers=1) as passing:
        seen = submit(passing, "convert", fit[1], "-o", tmp_path / "1.zarr")
        wait(seen)
        lost = submit(passing, "convert", fit[1], "-o", tmp_path / "2.zarr")
    latest = submit(healthy, "convert", fit[2], "-o", tmp_path / "3.zarr")

    def states():
        return [(each["id"], each["state"]) for each in json.loads(run("status", "--json").stdout)]

    eventually(lambda: states() == [(seen, "done"), (lost, "unknown"), (latest, "done")])
    assert f"{lost} unknown: The scheduler at {passing.address}" in run("status").stdout
    assert wait(seen)["result"]["rows"] == 24_000


def test_a_submitted_conversion_equals_a_local_one(healthy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"a": [1.5, 2.5, 4], "kind": list("xyx")}).to_csv("table.csv", index=False)
    arguments = ["convert", "table.csv", "--label", "kind", "-o"]
    assert "3 labelled rows" in run("wait", submit(healthy, *arguments, "remote.zarr")).stdout
    run(*arguments, "local.zarr")
    for name in ("X", "y"):
        remote, local = (zarr.open_array(f"{each}.zarr/{name}") for each in ("remote", "local"))
        np.testing.assert_array_equal(remote[:], local[:])


def test_cancelling_leaves_the_earlier_model(gated, gates, fit, local_model, tmp_path):
    model = shutil.copytree(local_model, tmp_path / "out/model.zarr")
    earlier = (model / "zarr.json").read_text()

    job = submit(gated, *fit, "-o", model, "--overwrite")
    gates.let_go(eventually(gates.held))
    eventually(gates.held)
    cancelling = start("cancel", job)
    eventually(lambda: status(job)["state"] == "cancelling")
    gates.open()
    assert f"{job} cancelled" in cancelling.communicate()[0]
    assert wait(job, code=1)["state"] == "cancelled"
    assert (model / "zarr.json").read_text() == earlier
    assert os.listdir(model.parent) == ["model.zarr"]

    gates.shut()
    orphan = submit(gated, *fit, "-o", model, "--overwrite")
    eventually(gates.held)
    for worker in gated.workers:
        kill(worker)
    eventually(lambda: status(orphan)["state"] == "queued")
    assert f"{orphan} cancelled" in run("cancel", orphan).stdout


def test_errors_and_warnings_reach_a_later_client(healthy, tmp_path):
    arguments = ["fit", *write_domains(tmp_path)[:2], "--method=kot", "-o", tmp_path / "model.zarr"]
    job = submit(healthy, *arguments, "--kernel", "linear", "--components", 40)
    assert "Warning: " in run("wait", job).stderr
    assert any("components" in warning for warning in status(job)["warnings"])

    zarr.open_array(tmp_path / "target.zarr/X")[3999, 2] = np.nan
    job = submit(healthy, *arguments, "--overwrite")
    assert "3999" in wait(job, code=2)["error"]
    assert f"{job} failed" in run("status", job).stdout
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]


def test_mistakes_are_refused_before_anything_is_submitted(healthy, fit, local_model, tmp_path):
    there = ["--scheduler", healthy.address]
    for arguments, message in [
        (["submit", *fit, "-o", local_model, *there], "--overwrite"),
        (["submit", "fit", tmp_path / "no.npz", fit[2], "-o", tmp_path / "m", *there], "no.npz"),
        (["submit", *fit, "-o", tmp_path / "m"], "--scheduler"),
        (["submit", "predict", local_model, fit[2], "-o", "-", *there], "no standard input"),
        (["status", "fit-0", *there], "has no job fit-0"),
        (["cancel", "fit-0", *there], "has no job fit-0"),
    ]:
        assert message in run(*arguments, code=2).stderr
