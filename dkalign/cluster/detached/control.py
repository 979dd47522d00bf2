"""Submit detached jobs, and follow or cancel them from any client."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dkalign.cluster.detached import ledger
from dkalign.cluster.detached.ledger import Status
from dkalign.cluster.detached.remembered import note_status, remember
from dkalign.errors import InputError

if TYPE_CHECKING:
    from dkalign.jobs.calls import Call

_POLL_SECONDS = 0.25


def submit(client: Any, job: Call, *, restart: bool = False) -> str:
    """Check a job with absolute paths, hand it to the cluster and return its id."""
    # Imported here, so that asking for a status loads none of the numerical code.
    from dkalign.cluster.detached.driver import drive
    from dkalign.cluster.preflight import check_cluster, check_paths
    from dkalign.cluster.resuming.checkpoints import discard_progress
    from dkalign.jobs.runs import checkpoint_of, written_beside

    _refuse_second_writer(client, job.output)
    check_cluster(client)
    check_paths(client, job.inputs, written_beside(job))
    if restart:
        discard_progress(job.output)
    if job.command == "fit":
        checkpoint_of(job)

    job_id = f"{job.command}-{secrets.token_hex(4)}"
    status = Status(job_id, job.command, job.output, ledger.timestamp())
    ledger.write_status(client, status)
    key = ledger.task_key(job_id)
    client.publish_dataset(client.submit(drive, job_id, job, key=key), name=key)
    remember(job_id, client.scheduler.address)
    note_status(status)
    return job_id


def status_of(client: Any, job_id: str) -> Status:
    """The ledger's entry, corrected by what the scheduler knows of a driver that cannot report."""
    status = _entry(client, job_id)
    if status.has_ended:
        return status
    key = ledger.task_key(job_id)
    is_driven = any(key in keys for keys in client.processing().values())
    driver = None if is_driven else client.get_dataset(key, default=None)
    failure = _failure_of(driver) if driver is not None else None
    status = _entry(client, job_id)  # It may have ended while we were asking.
    if status.has_ended:
        return status
    if when := ledger.cancel_requested(client, job_id):
        if not is_driven:
            return status.ending("cancelled", when)
        status = replace(status, state="cancelling")
    elif failure:
        status = status.ending("failed", error=failure)
        ledger.write_status(client, status)  # No driver is left to note the time.
    elif not is_driven:
        status = replace(status, state="queued", worker=None)
    return status.as_of_now()


def all_statuses(client: Any) -> list[Status]:
    return [status_of(client, job_id) for job_id in ledger.job_ids(client)]


def follow(client: Any, job_id: str, timeout: float | None = None) -> Iterator[Status]:
    """The job's status, again and again, until it has ended or `timeout` seconds have passed."""
    started = time.monotonic()
    while True:
        status = status_of(client, job_id)
        yield status
        if status.has_ended or (timeout is not None and time.monotonic() - started >= timeout):
            return
        time.sleep(_POLL_SECONDS)


def cancel(client: Any, job_id: str, timeout: float) -> Status:
    """Ask a job to stop, which it does when its next task finishes, and wait for that."""
    if not status_of(client, job_id).has_ended:
        ledger.request_cancel(client, job_id)
    *_, status = follow(client, job_id, timeout)
    note_status(status)
    if status.state == "cancelled":  # If it was still queued, no driver need ever start.
        client.unpublish_dataset(ledger.task_key(job_id))
    return status


def _entry(client: Any, job_id: str) -> Status:
    status = ledger.read_status(client, job_id)
    if status is None:
        raise InputError(
            f"The scheduler at {client.scheduler.address} has no job {job_id}. `dkalign status` "
            "lists its jobs. A scheduler forgets them when it restarts: submit the same command "
            "again, and a fit or a stream resumes."
        )
    return status


def _failure_of(driver: Any) -> str | None:
    try:
        error = driver.exception(timeout=_POLL_SECONDS)
    except TimeoutError:
        return None
    return error and (
        f"No worker could drive the job: {error} Give the workers more memory if they ran out "
        "of it, and submit the same command again to resume."
    )


def _refuse_second_writer(client: Any, output: str) -> None:
    for status in all_statuses(client):
        if status.output == output and not status.has_ended:
            raise InputError(
                f"Job {status.id} is already writing {output}. Wait for it, cancel it, or choose "
                "another output path."
            )
