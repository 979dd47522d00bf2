"""A cluster of worker processes on this machine, listening on loopback only."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from dkalign.cluster.forking import environment_restored, signals_deferred, start_method
from dkalign.errors import InputError

_LOOPBACK = "127.0.0.1"
_MIN_WORKER_BYTES = 256 * 2**20


@contextmanager
def local_client(workers: int | None, memory_limit: str | None) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    limit = "auto" if memory_limit is None else _worker_bytes(memory_limit)
    workers = workers or CPU_COUNT
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="dkalign-", ignore_cleanup_errors=True)
        stack.enter_context(dask.config.set(_local_settings(stack.enter_context(folder))))
        stack.enter_context(environment_restored())
        with signals_deferred():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=limit,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        yield client


def _local_settings(folder: str) -> dict[str, Any]:
    return {
        **start_method(),
        "temporary-directory": dask.config.get("temporary-directory", None) or folder,
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.gil.enabled": False,
        # These timers feed only the dashboard, and took a twentieth of a core in each process.
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "10s",
        "distributed.admin.system-monitor.disk": False,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }


def _worker_bytes(memory_limit: str) -> int:
    try:
        limit = parse_bytes(memory_limit)
    except ValueError:
        limit = 0
    if limit < _MIN_WORKER_BYTES:
        raise InputError(
            f"--memory-limit must be a size of at least 256MiB a worker, such as 2GB, "
            f"not {memory_limit!r}."
        )
    return limit
