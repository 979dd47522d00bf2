"""The task that runs a detached job on a worker, and reports to the ledger."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from distributed import Reschedule, get_worker, worker_client

from dkalign.blocks.engine import leave_task_thread
from dkalign.blocks.passes import Observer, Stage, observed_by
from dkalign.blocks.progress import Tracker
from dkalign.cluster.detached import ledger
from dkalign.cluster.detached.ledger import Status
from dkalign.cluster.faults import explaining_faults
from dkalign.cluster.preflight import time_limit
from dkalign.cluster.resuming.checkpoints import discard_progress
from dkalign.errors import DiskFullError, InputError
from dkalign.jobs.calls import Call
from dkalign.jobs.runs import run_on_shared_cluster, shared_scratch
from dkalign.storage.atomic import discard
from dkalign.streaming.job import StreamJob
from dkalign.streaming.summary import Summary
from dkalign.warned import collecting_warnings

_REPORT_SECONDS = 0.5
_HANDOVER = 6  # So many time limits for a stream's last driver to finish the batch in hand.


def drive(job_id: str, job: Call) -> None:
    """Dask runs this again when its worker dies, even after it has finished."""
    with worker_client() as client:
        leave_task_thread()
        status = ledger.read_status(client, job_id)
        if status is not None and not status.has_ended:
            ledger.write_status(client, _attempt(client, status, job))
        client.unpublish_dataset(ledger.task_key(job_id))


def _attempt(client: Any, status: Status, job: Call) -> Status:
    is_stream = job.command == "stream"
    if status.attempts and not is_stream:  # The last driver may have died after writing its output.
        job = job.given(overwrite=True)
    if status.scratch:
        discard(status.scratch)
    reporter = _Reporter(client, status)
    try:
        with (
            collecting_warnings() as warned,
            explaining_faults(client),
            shared_scratch(job) as scratch,
        ):
            reporter.report(
                state="running",
                worker=get_worker().address,
                attempts=status.attempts + 1,
                scratch=scratch,
                started=status.started or ledger.timestamp(),
                passes=0,
                warnings=warned,
            )
            job = job.given(scratch=scratch)
            if is_stream:
                result = _follow(StreamJob(**job.arguments), reporter)
            else:
                with observed_by(reporter):
                    result = run_on_shared_cluster(job)
    except _Cancelled:
        if not is_stream:
            discard_progress(job.output)
        return reporter.status.ending("cancelled")
    except Exception as error:
        if _is_leaving():  # The job has not failed: another worker takes it over.
            raise
        if isinstance(error, InputError) and not isinstance(error, DiskFullError):
            return reporter.status.ending("failed", error=str(error))
        summary = (
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        )
        return reporter.status.ending("failed", error=summary, traceback=traceback.format_exc())
    return reporter.status.ending(
        "done",
        result=result,
        stage=None,
        activity=None,
        pass_count=reporter.status.pass_number,
        more_passes=False,
        share_done=1.0,
    )


def _follow(job: StreamJob, reporter: _Reporter) -> dict[str, Any]:
    """A stream stops only between files. Its own checkpoint lets another driver go on."""
    summary, cancelled = Summary(), False

    def stopping() -> bool:
        nonlocal cancelled
        if reporter.is_due and not (cancelled or _is_leaving()):
            try:
                reporter.report(activity=str(summary))
            except _Cancelled:
                cancelled = True
        return cancelled or _is_leaving()

    patience = _HANDOVER * time_limit() * (reporter.status.attempts > 1)
    try:
        result = job.follow(summary, stopping, lambda _: reporter.forgive_deaths(), patience)
    finally:
        reporter.status = replace(reporter.status, activity=str(summary))
    if cancelled:
        raise _Cancelled
    if _is_leaving():
        raise Reschedule
    return result


def _is_leaving() -> bool:
    return get_worker().status.name.startswith("clos")


def _forgive_deaths(key: str, dask_scheduler: Any) -> None:
    """Dask gives up on a task after a few of its workers die; we go on while there is progress."""
    dask_scheduler.tasks[key].suspicious = 0


class _Cancelled(BaseException):
    """Like an interrupt, this must pass through handlers that are meant for failures."""


class _Reporter(Observer):
    def __init__(self, client: Any, status: Status) -> None:
        self.status, self._client, self._reported = status, client, 0.0
        self._last_driver_reached = status.passes if status.attempts else None
        self._tracker = Tracker()

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        self._tracker.begin(stage)
        self.report()
        results = compute()
        self.report(passes=self.status.passes + 1)
        if self.status.passes - 1 == self._last_driver_reached:
            self.forgive_deaths()
        return results

    def advance(self, stage: Stage) -> None:
        self._tracker.advance()
        if self.is_due:
            self.report()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._reported > _REPORT_SECONDS

    def forgive_deaths(self) -> None:
        if self._last_driver_reached is not None:
            self._client.run_on_scheduler(_forgive_deaths, ledger.task_key(self.status.id))
            self._last_driver_reached = None

    def report(self, **changes: Any) -> None:
        if ledger.cancel_requested(self._client, self.status.id):
            raise _Cancelled
        changes = asdict(self._tracker.position()) | changes
        self.status = replace(self.status, **changes, updated=ledger.timestamp())
        self._reported = time.monotonic()
        ledger.write_status(self._client, self.status)
