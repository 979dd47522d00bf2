"""The arguments of `dkalign stream`, and its loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, warn
from dkalign.io.models.saving import fingerprint, load
from dkalign.io.storage.locations import absolute, is_url
from dkalign.jobs.connect import connect
from dkalign.jobs.preflight import check_paths
from dkalign.jobs.stream.batches import Batches, BatchOptions, check_model
from dkalign.jobs.stream.checkpoint import Checkpoint
from dkalign.jobs.stream.inbox import Inbox
from dkalign.jobs.stream.log import Entry

_POLL_SECONDS = 0.1
_REST_PER_SCAN = 10  # So that watching a huge inbox takes a tenth of a core at most.
_SETTLE_ROUNDS = 10  # How long `once` waits for a file that keeps changing.


@dataclass(frozen=True)
class StreamJob:
    model: str
    inbox: str
    output: str
    options: BatchOptions = BatchOptions()  # noqa: RUF009  (it is frozen)
    once: bool = False
    settle: float = 2.0

    def run(self, stopping: Callable[[], bool] = lambda: False, **cluster: Any) -> Iterator[Entry]:
        """Yield each batch's log entry once it is committed, until `stopping()` between batches.

        `cluster` holds the arguments of `connect`.
        """
        folder, output = self._folders()
        with self._batches(output) as batches, connect(**cluster) as client:
            if client is not None:
                check_paths(client, [], [batches.checkpoint.log])
            inbox = Inbox(folder, self.settle, batches.is_taken, self._own_entries(folder, output))
            for name in self._arrivals(inbox, stopping):
                entry = batches.take(inbox, name, stopping)
                if entry is not None:
                    yield entry

    @contextmanager
    def _batches(self, output: Path) -> Iterator[Batches]:
        checkpoint, model = Checkpoint(output), load(self.model)
        check_model(model, self.options)
        with checkpoint.owning(absolute(self.model), fingerprint(self.model), self.options.fixed):
            if checkpoint.model.exists():
                model = load(checkpoint.model)
            yield Batches(model, checkpoint, self.options)

    def _arrivals(self, inbox: Inbox, stopping: Callable[[], bool]) -> Iterator[str]:
        present: list[str] | None = None
        patience = _SETTLE_ROUNDS * max(self.settle, _POLL_SECONDS)
        while not stopping():
            started = time.monotonic()
            ready = inbox.scan(present)
            rest = max(_POLL_SECONDS, _REST_PER_SCAN * (time.monotonic() - started))
            if self.once:
                present = inbox.waiting
                if not present or patience <= 0:
                    for name in present:
                        warn(f"{name} is still being written, and is left for the next run.")
                    return
            for name in ready:
                if not stopping() and inbox.is_unchanged(name):
                    yield name
            if not ready:
                patience -= _POLL_SECONDS if self.once else 0
                _rest(_POLL_SECONDS if self.once else rest, stopping)

    def _folders(self) -> tuple[Path, Path]:
        for location in (self.inbox, self.output):
            if is_url(location):
                raise InputError(
                    f"{location} is a URL. A stream needs locks and renames, so INBOX and OUTDIR "
                    "must be folders on a local or mounted disk."
                )
        inbox, output = (Path(absolute(path)).resolve() for path in (self.inbox, self.output))
        if not inbox.is_dir():
            raise InputError(f"The inbox {self.inbox} is not a folder. Create it, or fix the path.")
        if inbox.is_relative_to(output):
            raise InputError("The inbox cannot be OUTDIR or lie in it. Give -o another folder.")
        model = Path(absolute(self.model)).resolve()
        if model.is_relative_to(output) or output.is_relative_to(model):
            raise InputError("MODEL and OUTDIR cannot hold one another. Give -o another folder.")
        if not 0 <= self.settle < math.inf:
            raise InputError(f"--settle must be zero or more seconds, not {self.settle}.")
        return inbox, output

    def _own_entries(self, inbox: Path, output: Path) -> set[str]:
        """The inbox may hold the model and the output folder, which are not batches."""
        paths = (output, Path(absolute(self.model)).resolve())
        return {path.relative_to(inbox).parts[0] for path in paths if inbox in path.parents}


def _rest(seconds: float, stopping: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not stopping():
        time.sleep(_POLL_SECONDS)
