"""From the command line's cluster options to a checked Dask client, or to threads."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask

from dkalign.cluster.faults import explaining_faults, needing_workers
from dkalign.cluster.local import local_client
from dkalign.cluster.preflight import check_cluster, time_limit
from dkalign.errors import InputError

_GLANCE_SECONDS = 3.0


@contextmanager
def connect(
    scheduler: str | None = None, workers: int | None = None, memory_limit: str | None = None
) -> Iterator[Any]:
    """Make a cluster the active Dask scheduler and yield its client, or None for threads.

    `scheduler` is an address or a scheduler file. `workers` and `memory_limit` start a cluster
    on this machine instead. With neither, Dask's configuration may name a scheduler.
    """
    local = workers is not None or memory_limit is not None
    if scheduler and local:
        raise InputError(
            "--workers and --memory-limit start a cluster on this machine, and --scheduler uses "
            "one that is running. Give one or the other."
        )
    if local:
        with _quiet(), local_client(workers, memory_limit) as client, explaining_faults(client):
            yield client
    elif scheduler or configured_scheduler():
        with attach(scheduler) as client:
            check_cluster(client)
            with needing_workers(client):
                yield client
    else:
        yield None


@contextmanager
def attach(scheduler: str | None) -> Iterator[Any]:
    """A client of a running scheduler, whatever the state of its workers."""
    scheduler = scheduler or configured_scheduler()
    if not scheduler:
        raise InputError("No scheduler is named. Pass --scheduler ADDR or a scheduler file.")
    with _quiet(), _client_of(_address_of(scheduler)) as client, explaining_faults(client):
        yield client


def answering(addresses: Collection[str]) -> list[str]:
    """Those of the schedulers that answer at once. All are asked together, as most may be gone."""
    if not addresses:
        return []
    from distributed import Security

    async def ask_all() -> list[Any]:
        arguments = Security().get_connection_args("client")
        greetings = (_greet(address, arguments, _GLANCE_SECONDS) for address in addresses)
        return await asyncio.gather(*greetings, return_exceptions=True)

    with _quiet():
        failures = asyncio.run(ask_all())
    return [address for address, failure in zip(addresses, failures, strict=True) if not failure]


def configured_scheduler() -> str | None:
    configured: str | None = dask.config.get("scheduler-address", None)
    return configured or dask.config.get("scheduler-file", None)


def _address_of(scheduler: str) -> str:
    """Read a scheduler file here, because Dask would wait for ever for a missing one."""
    if "://" in scheduler or re.fullmatch(r"[^/\\]+:\d+", scheduler):
        return scheduler
    deadline = time.monotonic() + time_limit()
    while True:
        try:
            return str(json.loads(Path(scheduler).expanduser().read_text())["address"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() > deadline:
                raise InputError(
                    f"{scheduler} is neither an address such as tcp://HOST:8786 nor a file "
                    "written by `dask scheduler --scheduler-file`. Check the name, and that the "
                    "scheduler is running."
                ) from error
        time.sleep(0.1)


def _client_of(address: str) -> Any:
    from distributed import Client, Security

    try:
        security = Security()
        if address.startswith("tls://") and not security.get_tls_config_for_role("client")["cert"]:
            raise InputError(
                f"The scheduler at {address} needs a certificate. Set distributed.comm.tls.ca-file "
                "and distributed.comm.tls.client.cert and .key in Dask's configuration."
            )
        asyncio.run(_greet(address, security.get_connection_args("client"), time_limit()))
        return Client(address, timeout=time_limit(), security=security)
    except InputError:
        raise
    except Exception as error:  # A refusal takes many forms, by transport and by stage.
        cause = str(error.__cause__ or error).rpartition(">: ")[2]
        raise InputError(
            f"Cannot connect to a scheduler at {address} ({cause or 'no answer'}). Check "
            "that `dask scheduler` is running there and that its port is open. If it uses TLS, "
            "give a tls:// address and a certificate that it trusts."
        ) from error


async def _greet(address: str, connection_args: dict[str, Any], seconds: float) -> None:
    """A `Client` waits for ever on a port that accepts a connection and then says nothing."""
    from distributed import comm

    async with asyncio.timeout(seconds + 1):
        connection = await comm.connect(address, timeout=seconds, **connection_args)
        await connection.close()


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for faults that we report ourselves, and we check versions too."""
    from distributed.versions import VersionMismatchWarning

    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
