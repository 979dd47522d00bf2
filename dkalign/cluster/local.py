"""A cluster of worker processes on this machine, listening on loopback only."""

from __future__ import annotations

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from dkalign.errors import InputError

_LOOPBACK = "127.0.0.1"
_MIN_WORKER_BYTES = 256 * 2**20
# Under Dask's own setting, each temporary array over 128 kB is fetched from the system afresh.
_MALLOC = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864"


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
        stack.enter_context(_environment_restored())
        os.environ.setdefault("GLIBC_TUNABLES", _MALLOC)
        with _signals_deferred():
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
        "temporary-directory": dask.config.get("temporary-directory", None) or folder,
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.gil.enabled": False,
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


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Starting workers leaves their thread and malloc settings in our own environment."""
    environment = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """A cluster that is half started cannot be closed. Workers inherit a block on Ctrl-C, which
    would otherwise have each print a traceback."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would lift the block.
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
