"""Run a command: connect, check the cluster, and checkpoint what can resume."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dkalign.blocks.forecast import expecting
from dkalign.cluster.connect import connect
from dkalign.cluster.preflight import check_paths, probe_beside
from dkalign.cluster.resuming.checkpoints import (
    FinishedPasses,
    checkpoint_folder,
    discard_progress,
    lots_folder,
)
from dkalign.data.encoders.encoding import lots_kept_in
from dkalign.errors import reaching
from dkalign.jobs.calls import Call
from dkalign.storage.atomic import discard, staging
from dkalign.storage.locations import entries, is_url

_NOT_PARAMETERS = ("output", "scratch", "overwrite")
# The passes that a command makes whatever its input. A method announces its own as it starts.
_SURE_PASSES = {"fit": ("survey",), "predict": ("predicting",), "convert": ("writing",)}


def run_call(
    call: Call,
    scheduler: str | None = None,
    workers: int | None = None,
    memory_limit: str | None = None,
    restart: bool = False,
) -> Any:
    """Run it from this process. `restart` discards the checkpoint of an interrupted fit."""
    call.check()
    call = call.absolute()
    if is_url(call.output):  # A missing bucket should not come to light after the work.
        with probe_beside(call.output):
            pass
    if restart:
        discard_progress(call.output)
    with connected(call, scheduler, workers, memory_limit) as scratch:
        return run_on_shared_cluster(call.given(scratch=scratch)) if scratch else _run(call)


@contextmanager
def connected(
    call: Call, scheduler: str | None, workers: int | None, memory_limit: str | None
) -> Iterator[str | None]:
    """Make the cluster active. If it has other machines, give a place for temporary data."""
    with connect(scheduler, workers, memory_limit) as client:
        if client is None or client.cluster is not None:
            yield None
            return
        check_paths(client, call.inputs, written_beside(call))
        with shared_scratch(call) as scratch:
            yield scratch


def written_beside(call: Call) -> list[str]:
    """Where workers write. The last is for temporary data. A stream keeps to its own folder."""
    places = [f"{call.output}/checkpoint/scratch" if call.command == "stream" else call.output]
    if scratch := call.arguments.get("scratch"):
        places.append(f"{scratch}/scratch")
    elif call.command == "evaluate":
        places.append(f"{call.arguments['model']}.scores")
    return list(filter(None, places))


@contextmanager
def shared_scratch(call: Call) -> Iterator[str | None]:
    """Other machines do not see our temporary folder, but they do see the output's."""
    if not (places := written_beside(call)):
        yield None
        return
    with staging(places[-1]) as folder:
        if not is_url(folder):  # There it would mean making the bucket, which few keys may do.
            with reaching(folder):
                os.mkdir(folder)
        yield folder


def run_on_shared_cluster(call: Call) -> Any:
    """Dask gives up on a task that was on several dying workers. We resume while passes finish."""
    from distributed import KilledWorker

    while True:
        finished = _finished(call.output)
        try:
            return _run(call)
        except KilledWorker:
            if _finished(call.output) <= finished:
                raise


def _finished(output: str) -> set[str]:
    folders = (checkpoint_folder(output), lots_folder(output)) if output else ()
    return {name for folder in folders for name in entries(folder) if not name.startswith(".")}


def checkpoint_of(fit: Call) -> FinishedPasses:
    """Raises if the output has a checkpoint of another fit."""
    parameters = {key: value for key, value in fit.arguments.items() if key not in _NOT_PARAMETERS}
    return FinishedPasses(fit.output, fit.inputs, dict(sorted(parameters.items())))


def _run(call: Call) -> Any:
    """What was encoded outlasts any failure: it stays valid however the input is mended."""
    if not call.output:
        return call.run()
    is_fit = call.command == "fit"
    with (
        expecting(*_SURE_PASSES.get(call.command, ()), or_more=is_fit),
        lots_kept_in(lots_folder(call.output)),
    ):
        result = _run_resuming(call) if is_fit else call.run()
    discard(lots_folder(call.output))
    return result


def _run_resuming(fit: Call) -> dict[str, Any]:
    checkpoint = checkpoint_of(fit)
    with checkpoint.in_use():
        result = fit.run()
    if checkpoint.reused:
        resumed = f"Resumed from a checkpoint of {checkpoint.reused} finished passes."
        result["message"] = f"{resumed}\n{result['message']}"
    return {**result, "resumed_passes": checkpoint.reused}
