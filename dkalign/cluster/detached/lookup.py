"""Find jobs by what this machine remembers, on whichever schedulers they were sent to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from dkalign.cluster.connect import answering, attach, configured_scheduler
from dkalign.cluster.detached import control
from dkalign.cluster.detached.ledger import Status
from dkalign.cluster.detached.remembered import RememberedJob, note_status, recall, recall_all
from dkalign.errors import InputError


@contextmanager
def client_for(job_id: str, scheduler: str | None) -> Iterator[Any]:
    """A client of `scheduler`, or else of the one that the job was sent to."""
    if not job_id:
        raise InputError("The job id is empty. Give the id that `dkalign submit` printed.")
    job = None if scheduler else recall(job_id)
    with attach(job.scheduler if job else scheduler) as client:
        yield client


def watch(job_id: str, scheduler: str | None, timeout: float | None) -> Iterator[Status]:
    """`control.follow`, which needs no scheduler for a job that this machine saw end."""
    job = None if scheduler else recall(job_id)
    if job and job.outcome:
        yield job.outcome
        return
    with client_for(job_id, scheduler) as client:
        for status in control.follow(client, job_id, timeout):
            yield status
    note_status(status)


def list_jobs(scheduler: str | None) -> list[Status]:
    """The jobs of `scheduler`; or those that we remember, and those of a configured scheduler."""
    jobs = [] if scheduler else recall_all()
    found = _jobs_at(scheduler) if scheduler or configured_scheduler() else {}
    for address in answering({j.scheduler for j in jobs if not j.outcome and j.id not in found}):
        with suppress(InputError):
            there = _jobs_at(address)
            found |= {job.id: there[job.id] for job in jobs if job.id in there}
    ours = {job.id: job.outcome or _out_of_reach(job) for job in jobs}
    return list((ours | found).values())


def _jobs_at(scheduler: str | None) -> dict[str, Status]:
    with attach(scheduler) as client:
        statuses = control.all_statuses(client)
    for status in statuses:
        note_status(status)
    return {status.id: status for status in statuses}


def _out_of_reach(job: RememberedJob) -> Status:
    last = job.last_seen or Status(job.id, job.id.rpartition("-")[0], "", "")
    error = f"The scheduler at {job.scheduler} does not answer, or has restarted."
    return replace(last, state="unknown", error=error, remaining_seconds=None)
