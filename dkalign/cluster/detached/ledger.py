"""What is known of each detached job, kept in the scheduler's metadata for any client to read.

The submitter writes a job's first entry and its driver every later one. A request to cancel
has a key of its own, so that neither overwrites the other.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any, Literal

from dkalign.blocks.progress import Position

State = Literal["queued", "running", "cancelling", "done", "failed", "cancelled", "unknown"]

_JOBS, _CANCELLED = "dkalign-jobs", "dkalign-cancelled"


@dataclass(frozen=True)
class Status(Position):
    """One job. `attempts` counts its drivers: a new one takes over when a worker dies.

    Times are ISO 8601 in UTC. `updated` is when a driver last reported.
    """

    id: str
    command: str
    output: str
    submitted: str
    state: State = "queued"
    worker: str | None = None
    attempts: int = 0
    scratch: str | None = None
    started: str | None = None
    updated: str | None = None
    ended: str | None = None
    passes: int = 0
    warnings: list[str] = field(default_factory=list)
    result: dict[str, Any] | None = None
    error: str | None = None
    traceback: str | None = None

    @classmethod
    def from_entry(cls, entry: dict[str, Any]) -> Status:
        known = {each.name for each in fields(cls)}  # The client may be of another version.
        values = {name: value for name, value in entry.items() if name in known}
        return cls(**{**values, "warnings": list(entry.get("warnings", ()))})

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    def ending(self, state: State, when: str | None = None, **outcome: Any) -> Status:
        return replace(self, state=state, ended=when or timestamp(), **outcome).as_of_now()

    def as_of_now(self) -> Status:
        """With the clock moved on from the last report. An estimate that has run out is dropped."""
        now, remaining = self.ended or timestamp(), None
        if self.state == "running" and self.updated and self.remaining_seconds is not None:
            remaining = round(self.remaining_seconds - _seconds(self.updated, now), 1)
        return replace(
            self,
            elapsed_seconds=_seconds(self.started, now) if self.started else None,
            remaining_seconds=remaining if remaining and remaining > 0 else None,
        )


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _seconds(start: str, end: str) -> float:
    """Never negative, though the two may come from different machines' clocks."""
    return max((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds(), 0.0)


def write_status(client: Any, status: Status) -> None:
    client.set_metadata([_JOBS, status.id], asdict(status))


def read_status(client: Any, job_id: str) -> Status | None:
    entry = client.get_metadata([_JOBS, job_id], None)
    return None if entry is None else Status.from_entry(entry)


def job_ids(client: Any) -> list[str]:
    return list(client.get_metadata([_JOBS], {}))


def request_cancel(client: Any, job_id: str) -> None:
    client.set_metadata([_CANCELLED, job_id], timestamp())


def cancel_requested(client: Any, job_id: str) -> str | None:
    """When it was, if it was."""
    when: str | None = client.get_metadata([_CANCELLED, job_id], None)
    return when


def task_key(job_id: str) -> str:
    """The name of the driver's task, and of the published dataset that keeps it alive."""
    return f"dkalign-job-{job_id}"
