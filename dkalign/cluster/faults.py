"""Faults of a cluster in the middle of a run, as messages rather than tracebacks or hangs."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from dkalign.cluster.preflight import time_limit, workers_of
from dkalign.errors import InputError

_POLL_SECONDS = 1.0
_RESUME = "run the job again: a fit resumes from its last finished pass."


@contextmanager
def explaining_faults(client: Any) -> Iterator[None]:
    """Turn the loss of a scheduler, or of every worker that tries a task, into a message."""
    from distributed import KilledWorker

    address = client.scheduler.address
    try:
        yield
    except KilledWorker as error:
        raise InputError(
            f"A task ended {error.allowed_failures + 1} workers in turn, last "
            f"{error.last_worker.address}, probably by running out of memory. See that worker's "
            "log, and give the workers more memory or fewer threads."
        ) from error
    except (Exception, CancelledError) as error:
        if isinstance(error, InputError) or _answers(client):
            raise
        raise InputError(
            f"The connection to the scheduler at {address} was lost. If it has stopped, start it "
            f"and {_RESUME}"
        ) from error


@contextmanager
def needing_workers(client: Any) -> Iterator[None]:
    """End a run that has lost all of its workers. Dask would wait for new ones for ever."""
    patience, ended, deserted = 2 * time_limit(), threading.Event(), threading.Event()

    def watch() -> None:
        from distributed import Future

        last_seen = time.monotonic()
        while not ended.wait(_POLL_SECONDS):
            with suppress(Exception):  # The run itself notices a lost scheduler.
                if not client.futures or workers_of(client):
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > patience:
                    deserted.set()
                    client.cancel([Future(key, client) for key in list(client.futures)])

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except CancelledError as error:
        if not deserted.is_set():
            raise
        raise InputError(
            f"The scheduler at {client.scheduler.address} has had no workers for {patience:g} s. "
            f"Start some, and {_RESUME}"
        ) from error
    finally:
        ended.set()


def _answers(client: Any) -> bool:
    if client.status != "running":
        return False
    try:
        client.sync(client.scheduler.identity, n_workers=0, callback_timeout=time_limit())
    except Exception:
        return False
    return True
