import os
import signal
import socket
import sys
import sysconfig
import threading
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from cluster_jobs import start
from dask_processes import Processes, eventually, kill, listening_hosts, with_own_disk
from distributed import Client

from dkalign import InputError
from dkalign.blocks.engine import active_client
from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows
from dkalign.cluster.connect import attach, connect
from dkalign.cluster.preflight import check_cluster, check_paths, time_limit, workers_of

pytestmark = pytest.mark.processes


def impatient():
    return dask.config.set({"dkalign.timeout": "1s"})


def failure(*arguments):
    with pytest.raises(InputError) as caught, connect(*arguments):
        pass
    return str(caught.value)


@contextmanager
def extra_worker(processes, **how):
    worker = processes.add_worker(**how)
    try:
        yield worker
    finally:
        kill(worker)
        with Client(processes.address) as client:
            eventually(lambda: worker.address not in client.nthreads())


def test_no_options_mean_threads():
    with connect() as client:
        assert client is None and active_client() is None


def test_a_local_cluster_stays_on_loopback_and_leaves_nothing(capfd):
    environment, before = dict(os.environ), set(psutil.Process().children())
    with connect(workers=1, memory_limit="700MB") as client:
        (worker,) = client.scheduler_info()["workers"].values()
        (pid,) = client.run(os.getpid).values()
        assert (worker["memory_limit"], worker["nthreads"]) == (700_000_000, 1)
        assert active_client() is client
        assert listening_hosts(os.getpid()) == {"127.0.0.1"}
    assert pid not in {child.pid for child in set(psutil.Process().children()) - before}
    assert dict(os.environ) == environment
    assert capfd.readouterr().err == ""


def test_ctrl_c_while_local_workers_start_is_clean(fit, tmp_path):
    command = start(*fit, "-o", tmp_path / "model.zarr", "--workers", 1, "--quiet")
    eventually(lambda: len(psutil.Process(command.pid).children()) > 1)
    os.killpg(command.pid, signal.SIGINT)
    assert command.communicate() == ("", "Interrupted.\n")  # Returns when the workers have gone.
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tcp://127.0.0.1:1", 2), "one or the other"),
        ((None, 0), "at least 1"),
        ((None, 1, "lots"), "such as 2GB"),
        ((None, 1, "2"), "such as 2GB"),
    ],
)
def test_bad_options(arguments, message):
    assert message in failure(*arguments)


def test_a_scheduler_is_found_by_address_file_or_configuration(healthy):
    for scheduler, configuration in [
        (healthy.address.removeprefix("tcp://"), {}),
        (str(healthy.file), {}),
        (None, {"scheduler-address": healthy.address}),
    ]:
        with dask.config.set(configuration), connect(scheduler) as client:
            assert client.scheduler.address == healthy.address


def test_the_longest_default_wait_is_under_30_seconds():
    with dask.config.set({"dkalign": {}}):
        assert 2 * time_limit() < 30


@pytest.mark.parametrize("listening", [False, True])
def test_no_scheduler(listening):
    with socket.socket() as mute, impatient():
        mute.bind(("127.0.0.1", 0))
        if listening:
            mute.listen()
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        assert f"Cannot connect to a scheduler at {address}" in failure(address)


def test_no_scheduler_file(tmp_path):
    with impatient():
        assert "neither an address" in failure(str(tmp_path / "scheduler.json"))


def test_no_workers_before_or_during_a_run_and_a_lost_scheduler(tmp_path):
    with Processes(tmp_path) as processes:
        with (
            attach(processes.address) as client,
            impatient(),
            pytest.raises(InputError, match=f"{processes.address} has no workers"),
        ):
            check_cluster(client)

        worker = processes.add_worker()
        with connect(processes.address):
            pass  # The worker has now imported what the check needs.
        with (
            dask.config.set({"dkalign.timeout": "3s"}),
            pytest.raises(InputError, match="has had no workers"),
            connect(processes.address),
        ):
            kill(worker)
            collect("rows", as_rows(np.ones((4, 2))))

        with (
            dask.config.set({"dkalign.timeout": "3s"}),
            pytest.raises(InputError, match=f"scheduler at {processes.address} was lost"),
            attach(processes.address),
        ):
            threading.Timer(0.5, kill, [processes.scheduler]).start()
            collect("rows", as_rows(np.ones((4, 2))))


@pytest.mark.parametrize(
    ("installed", "message"),
    [(None, "does not have dkalign"), ("0.0.1", "has dkalign 0.0.1"), ("ours", "cannot run")],
)
def test_a_worker_without_our_package_is_named(healthy, tmp_path, installed, message):
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "dkalign" not in package.name or (installed == "ours" and ".dist-info" in package.name):
            (tmp_path / package.name).symlink_to(package)
    if installed == "0.0.1":
        (tmp_path / "dkalign-0.0.1.dist-info").mkdir()
        (tmp_path / "dkalign-0.0.1.dist-info/METADATA").write_text("Name: dkalign\nVersion: 0.0.1")
    how = {"python": [sys.executable, "-S"], "environment": {"PYTHONPATH": str(tmp_path)}}
    with extra_worker(healthy, **how) as worker:
        assert f"Worker {worker.address} {message}" in failure(healthy.address)


def test_paths_that_a_worker_cannot_see_are_named(healthy, tmp_path):
    private, shared = tmp_path / "private", tmp_path / "shared"
    for folder in (private, shared):
        folder.mkdir()
        (folder / "a.csv").write_text("x\n1\n")
    python = [*with_own_disk(private), sys.executable]
    with extra_worker(healthy, python=python) as worker, connect(healthy.address) as client:
        check_paths(client, [shared, shared / "a.csv", shared / "*.csv"], [shared / "model"])
        for inputs, outputs, message in [
            ([private / "a.csv"], [], "cannot see"),
            ([private / "*.csv"], [], "cannot see"),
            ([private], [], "sees other contents at"),
            ([], [private / "model"], "cannot see or write"),
        ]:
            with pytest.raises(InputError, match=f"{worker.address} {message} {private}"):
                check_paths(client, inputs, outputs)
    assert os.listdir(private) == os.listdir(shared) == ["a.csv"]


def test_a_frozen_worker_is_named(healthy):
    frozen = healthy.workers[0]
    with connect(healthy.address) as client:
        frozen.send_signal(signal.SIGSTOP)
        try:
            with (
                dask.config.set({"dkalign.timeout": "2s"}),
                pytest.raises(InputError, match=f"{frozen.address} .*not answer"),
            ):
                check_cluster(client)
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert len(workers_of(client)) == 2
