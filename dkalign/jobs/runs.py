"""Run a job on files: connect, check the cluster, and checkpoint what can resume."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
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
from dkalign.jobs.fit import FitJob
from dkalign.jobs.job import Job
from dkalign.storage.atomic import discard, staging
from dkalign.storage.locations import entries, is_url

_NOT_PARAMETERS = ("output", "scratch", "overwrite")
# The passes that a command makes whatever its input. A method announces its own as it starts.
_SURE_PASSES = {"fit": ("survey",), "predict": ("predicting",), "convert": ("writing",)}


def run_job(
    job: Job,
    scheduler: str | None = None,
    workers: int | None = None,
    memory_limit: str | None = None,
    *,
    restart: bool = False,
) -> dict[str, Any]:
    """Run a job from this process. `restart` discards the checkpoint of an interrupted fit."""
    job.check()
    job = job.absolute()
    # A missing bucket should not come to light after the work. Scores are only printed.
    if is_url(job.output) and job.command != "evaluate":
        with probe_beside(job.output):
            pass
    if restart:
        discard_progress(job.output)
    with connected(job, scheduler, workers, memory_limit) as scratch:
        return (
            _run(job) if scratch is None else run_on_shared_cluster(replace(job, scratch=scratch))
        )


@contextmanager
def connected(
    job: Job, scheduler: str | None, workers: int | None, memory_limit: str | None
) -> Iterator[str | None]:
    """Make the cluster active. If it has other machines, give a place for temporary data."""
    with connect(scheduler, workers, memory_limit) as client:
        if client is None or client.cluster is not None:
            yield None
            return
        check_job_paths(client, job)
        with shared_scratch(job) as scratch:
            yield scratch


def check_job_paths(client: Any, job: Job) -> None:
    scratch = [f"{job.scratch}/scratch"] if job.scratch else []
    check_paths(client, job.inputs, [_written_beside(job), *scratch])


def _written_beside(job: Job) -> str:
    """A stream keeps to its own folder."""
    return f"{job.output}/checkpoint/scratch" if job.command == "stream" else job.output


def run_on_shared_cluster(job: Job) -> dict[str, Any]:
    """Dask gives up on a task that was on several dying workers. We resume while passes finish."""
    from distributed import KilledWorker

    while True:
        finished = _finished(job)
        try:
            return _run(job)
        except KilledWorker:
            if _finished(job) <= finished:
                raise


def _finished(job: Job) -> set[str]:
    folders = (checkpoint_folder(job.output), lots_folder(job.output))
    return {name for folder in folders for name in entries(folder) if not name.startswith(".")}


def checkpoint_of(job: FitJob) -> FinishedPasses:
    """Raises if the output has a checkpoint of another fit."""
    parameters = {key: value for key, value in asdict(job).items() if key not in _NOT_PARAMETERS}
    return FinishedPasses(job.output, job.inputs, parameters)


def _run(job: Job) -> dict[str, Any]:
    command = job.command
    with expecting(*_SURE_PASSES.get(command, ()), or_more=command == "fit"), _keeping_lots(job):
        return _run_resuming(job) if isinstance(job, FitJob) else job.run()


@contextmanager
def _keeping_lots(job: Job) -> Iterator[None]:
    """What was encoded outlasts any failure: it stays valid however the input is mended."""
    if job.command == "evaluate":  # It has no folder that it may write to.
        yield
        return
    with lots_kept_in(lots_folder(job.output)):
        yield
    discard(lots_folder(job.output))


def _run_resuming(job: FitJob) -> dict[str, Any]:
    checkpoint = checkpoint_of(job)
    with checkpoint.in_use():
        result = job.run()
    if checkpoint.reused:
        resumed = f"Resumed from a checkpoint of {checkpoint.reused} finished passes."
        result["message"] = f"{resumed}\n{result['message']}"
    return {**result, "resumed_passes": checkpoint.reused}


@contextmanager
def shared_scratch(job: Job) -> Iterator[str]:
    """Other machines do not see our temporary folder, but they do see the output's."""
    with staging(f"{job.scratch}/scratch" if job.scratch else _written_beside(job)) as folder:
        if not is_url(folder):  # There it would mean making the bucket, which few keys may do.
            with reaching(folder):
                os.mkdir(folder)
        yield folder
