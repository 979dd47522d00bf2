"""What is known of each detached job, kept in the scheduler's metadata for any client to read.

The submitter writes a job's first entry and its driver every later one. A request to cancel
has a key of its own, so that neither overwrites the other.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

State = Literal["queued", "running", "cancelling", "done", "failed", "cancelled"]

_JOBS, _CANCELLED = "dkalign-jobs", "dkalign-cancelled"


@dataclass(frozen=True)
class Status:
    """One job. `attempts` counts its drivers: a new one takes over when a worker dies."""

    id: str
    command: str
    output: str
    submitted: str
    state: State = "queued"
    worker: str | None = None
    attempts: int = 0
    scratch: str | None = None
    stage: str | None = None
    passes: int = 0
    tasks_done: int = 0
    tasks: int = 0
    warnings: list[str] = field(default_factory=list)
    result: dict[str, Any] | None = None
    error: str | None = None
    traceback: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed", "cancelled")


def write_status(client: Any, status: Status) -> None:
    client.set_metadata([_JOBS, status.id], asdict(status))


def read_status(client: Any, job_id: str) -> Status | None:
    entry = client.get_metadata([_JOBS, job_id], None)
    if entry is None:
        return None
    known = {each.name for each in fields(Status)}  # The client may be of another version.
    values = {name: value for name, value in entry.items() if name in known}
    return Status(**{**values, "warnings": list(entry["warnings"])})


def job_ids(client: Any) -> list[str]:
    return list(client.get_metadata([_JOBS], {}))


def request_cancel(client: Any, job_id: str) -> None:
    client.set_metadata([_CANCELLED, job_id], True)


def cancel_requested(client: Any, job_id: str) -> bool:
    return bool(client.get_metadata([_CANCELLED, job_id], False))


def task_key(job_id: str) -> str:
    """The name of the driver's task, and of the published dataset that keeps it alive."""
    return f"dkalign-job-{job_id}"
