"""Checks before a run on a cluster, each with a time limit, so that a fault is never a hang."""

from __future__ import annotations

import asyncio
import glob
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
from dask.utils import parse_timedelta

from dkalign.errors import InputError, reaching, warn
from dkalign.storage.atomic import staging
from dkalign.storage.locations import Location, absolute, filesystem

# Tasks cannot be read by another release of these; the number is how much of it must agree.
_MUST_AGREE = {"python": 2, "dkalign": 3, "dask": 2, "distributed": 2, "numpy": 1, "zarr": 1}
_SHOULD_AGREE = ("numpy", "scipy", "zarr", "scikit-learn", "pandas", "pyarrow")
_SHARE = (
    "Use a folder that every machine mounts at the same path, or an object store such as "
    "s3://bucket/name."
)


def time_limit() -> float:
    """Seconds to wait for a scheduler, for a first worker, or for the answer to a check."""
    setting = dask.config.get("dkalign.timeout", "10s")
    try:
        return float(parse_timedelta(setting))
    except (ValueError, LookupError, TypeError):
        raise InputError(f"dkalign.timeout must be a time such as 30s, not {setting!r}.") from None


def check_cluster(client: Any) -> None:
    """There are workers, and they and the scheduler have packages that agree with ours."""
    _wait_for_a_worker(client)
    answers = _ask_workers(client, os.getpid)  # The question itself needs the package.
    _check_versions(client)
    for address, answer in answers.items():
        if isinstance(answer, Exception):
            raise InputError(
                f"Worker {address} cannot run dkalign ({answer}). Check that `import dkalign` "
                "works there, and restart the worker."
            )


def check_paths(client: Any, inputs: Iterable[Location], outputs: Iterable[Location]) -> None:
    """Every worker sees the inputs as we do, and can write beside the outputs where we read."""
    for location in map(absolute, inputs):
        expected = _outline(location)
        for address, answer in _ask_workers(client, _outline, location).items():
            if expected is not None and answer != expected:
                problem = "sees other contents at" if isinstance(answer, tuple) else "cannot see"
                raise _path_error(address, f"{problem} {location}", answer)
    for location in map(absolute, outputs):
        with probe_beside(location) as probe:
            for address, answer in _ask_workers(client, _write_beside, probe).items():
                if answer is not True:
                    raise _path_error(address, f"cannot see or write {location}", answer)


@contextmanager
def probe_beside(location: str) -> Iterator[str]:
    """A small temporary file. Only writing tells whether a place can be written."""
    with staging(location) as probe:
        system, path = filesystem(probe)
        with reaching(location):
            system.pipe_file(path, b"probe")
        yield probe


def workers_of(client: Any) -> list[str]:
    return list(_in_time(client, f"The scheduler at {client.scheduler.address}", client.nthreads))


def _wait_for_a_worker(client: Any) -> None:
    deadline = time.monotonic() + time_limit()
    while not workers_of(client):
        if time.monotonic() > deadline:
            address = client.scheduler.address
            raise InputError(
                f"The scheduler at {address} has no workers. Start some with `dask worker "
                f"{address}`. If they are in a queue, wait longer with DASK_DKALIGN__TIMEOUT=10m."
            )
        time.sleep(0.1)


def _check_versions(client: Any) -> None:
    packages = sorted({*_MUST_AGREE, *_SHOULD_AGREE} - {"python"})
    versions = _in_time(client, "The cluster", lambda: client.get_versions(packages=packages))
    machines = {f"The scheduler at {client.scheduler.address}": versions["scheduler"]}
    machines |= {f"Worker {address}": found for address, found in versions["workers"].items()}
    differences: dict[str, str] = {}
    for machine, found in machines.items():
        differences |= _compare(machine, found["packages"], versions["client"]["packages"])
    for difference in differences.values():
        warn(f"{difference} Install the same version everywhere if tasks fail.")


def _compare(machine: str, theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, str]:
    """Refuse what cannot work; return the lesser differences, by package."""
    differences = {}
    for package in dict.fromkeys([*_MUST_AGREE, *_SHOULD_AGREE]):
        found, wanted = theirs.get(package), ours.get(package)
        if wanted is None:
            continue
        if found is None:
            raise InputError(
                f"{machine} does not have {package}. Install {package} {wanted} there and "
                "restart it."
            )
        difference = f"{machine} has {package} {found}, and this machine has {wanted}."
        depth = _MUST_AGREE.get(package, 0)
        if found.split(".")[:depth] != wanted.split(".")[:depth]:
            raise InputError(f"{difference} Install the same version on both and restart it.")
        if found.split(".")[:2] != wanted.split(".")[:2]:
            differences[package] = difference
    return differences


def _in_time(client: Any, who: str, request: Callable[[], Any]) -> Any:
    return client.sync(_answer, who, request, 2 * time_limit())


async def _answer(who: str, request: Callable[[], Any], seconds: float) -> Any:
    """A client call with a time limit. On the client's own loop its methods are awaitable."""
    try:
        return await asyncio.wait_for(request(), seconds)
    except TimeoutError:
        raise InputError(
            f"{who} did not answer within {seconds:g} s. Restart it if it is stuck, or wait longer "
            "with DASK_DKALIGN__TIMEOUT=1m."
        ) from None


def _ask_workers(client: Any, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
    """Each worker's answer or exception. Workers that have left meanwhile are not counted."""
    run = partial(client.run, _off_the_loop, function, *args, on_error="return")
    addresses, seconds = workers_of(client), 2 * time_limit()

    async def ask_all() -> list[Any]:
        asked = [_answer(f"Worker {a}", partial(run, workers=[a]), seconds) for a in addresses]
        return await asyncio.gather(*asked, return_exceptions=True)

    replies = dict(zip(addresses, client.sync(ask_all), strict=True))
    answers = {}
    for address in sorted(replies.keys() & workers_of(client)):
        if isinstance(replies[address], BaseException):
            raise replies[address]
        answers[address] = replies[address][address]
    return answers


async def _off_the_loop(function: Callable[..., Any], *args: Any) -> Any:
    """A dead mount must not stop the worker's heartbeat."""
    return await asyncio.to_thread(function, *args)


def _outline(location: str) -> tuple[Any, ...] | None:
    """Enough of a file, folder or glob to tell it from a namesake; None if there is none."""
    system, path = filesystem(location)
    with reaching(location):
        if system.isfile(path):
            return (system.size(path),)
        if system.exists(path):
            names = (os.path.basename(name.rstrip("/")) for name in system.ls(path, detail=False))
            return (sum(not name.startswith(".") for name in names),)
        matches = system.glob(path) if glob.has_magic(path) else []
        return (len(matches),) if matches else None


def _write_beside(probe: str) -> bool:
    system, path = filesystem(probe)
    if not system.exists(path):
        return False
    with probe_beside(probe):
        return True


def _path_error(address: str, problem: str, answer: Any) -> InputError:
    if isinstance(answer, Exception):
        return InputError(f"Worker {address} {problem}: {answer}")
    return InputError(f"Worker {address} {problem}. {_SHARE}")
