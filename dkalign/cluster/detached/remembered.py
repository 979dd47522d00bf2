"""What this machine notes of the jobs that it submits, so that they are found by id alone."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from dkalign.cluster.detached.ledger import Status

_LAST_SEEN = ".json"


@dataclass(frozen=True)
class RememberedJob:
    """`last_seen` outlives the scheduler, which forgets its jobs when it stops."""

    id: str
    scheduler: str
    last_seen: Status | None

    @property
    def outcome(self) -> Status | None:
        return self.last_seen if self.last_seen and self.last_seen.has_ended else None


def remember(job_id: str, scheduler: str) -> None:
    with suppress(OSError):  # A read-only home must not fail a job that has started.
        _folder().mkdir(parents=True, exist_ok=True)
        _note(job_id).write_text(scheduler)


def note_status(status: Status) -> None:
    """Keep what was last seen of a job, if it is one of ours."""
    with suppress(OSError):
        if _note(status.id).is_file():
            _note(status.id + _LAST_SEEN).write_text(json.dumps(asdict(status)))


def recall(job_id: str) -> RememberedJob | None:
    try:
        scheduler = _note(job_id).read_text()
    except (OSError, ValueError):
        return None
    try:
        last_seen = Status.from_entry(json.loads(_note(job_id + _LAST_SEEN).read_text()))
    except (OSError, ValueError, TypeError, AttributeError):  # The scheduler is asked instead.
        last_seen = None
    return RememberedJob(job_id, scheduler, last_seen)


def recall_all() -> list[RememberedJob]:
    """In the order in which they were submitted."""
    notes = sorted(_folder().glob("*-*"), key=os.path.getmtime)
    return [job for note in notes if not note.suffix and (job := recall(note.name))]


def _note(name: str) -> Path:
    return _folder() / Path(name).name


def _folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "dkalign", "jobs")
