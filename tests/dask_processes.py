"""Real `dask scheduler` and `dask worker` processes on loopback, and ways to harm them."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def with_own_disk(folder, size="64m"):
    """A command prefix under which `folder` is an empty disk that no other process sees."""
    mount = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    prefix = [*PRIVATE_MOUNTS, "sh", "-c", mount, str(folder)]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs mount namespaces")
    return prefix


def listening_hosts(*pids):
    parents = [psutil.Process(pid) for pid in pids]
    family = [each for parent in parents for each in [parent, *parent.children(recursive=True)]]
    sockets = [socket for each in family for socket in each.net_connections()]
    return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}


def kill(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Processes:
    """A scheduler and its workers. Leaving the context kills whatever was started."""

    def __init__(self, folder, workers=0, protocol="tcp", environment=None):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.file = self.folder / "scheduler.json"
        self.environment = {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
            **(environment or {}),
        }
        self._protocol, self._initial_workers = protocol, workers
        self.workers, self._started = [], []

    def __enter__(self):
        try:
            place = ["--protocol", self._protocol, "--port", "0", "--scheduler-file", self.file]
            self.file.unlink(missing_ok=True)
            self.scheduler = self._start("scheduler", place)
            self.address = eventually(self._written_address)
            for worker in [self.add_worker(wait=False) for _ in range(self._initial_workers)]:
                self.wait_for(worker)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._started:
            kill(process)

    def add_worker(self, *arguments, wait=True, **how):
        sizes = ["--nthreads", "1", "--memory-limit", "2GB", "--no-nanny"]
        worker = self._start("worker", [self.address, *sizes, *arguments], **how)
        self.workers.append(worker)
        if wait:
            self.wait_for(worker)
        return worker

    def wait_for(self, worker):
        eventually(lambda: "Registered to" in worker.log.read_text() or worker.poll() is not None)
        assert "Registered to" in worker.log.read_text(), worker.log.read_text()
        worker.address = worker.log.read_text().split("Start worker at:")[1].split()[0]

    def _start(self, role, arguments, python=(sys.executable,), environment=None):
        log = self.folder / f"{role}-{len(self._started)}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                [*python, "-m", "dask", role, *LOOPBACK, *map(str, arguments)],
                env={**os.environ, **self.environment, **(environment or {})},
                cwd=self.folder,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        process.log = log
        self._started.append(process)
        return process

    def _written_address(self):
        with suppress(OSError, ValueError):
            return json.loads(self.file.read_text())["address"]
