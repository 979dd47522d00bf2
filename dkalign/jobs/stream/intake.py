"""Take each delivery exactly once: run its step, and commit the outcome or the failure."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from dkalign.blocks.engine import active_client
from dkalign.errors import InputError, StorageError, is_full, option, warn
from dkalign.io.models.estimator_codec import identity
from dkalign.io.models.saving import fingerprint, load
from dkalign.io.storage.locations import absolute
from dkalign.io.storage.workspace import is_small
from dkalign.jobs.cluster.preflight import check_cluster, check_paths
from dkalign.jobs.stream.checkpoint.folder import OutputFolder
from dkalign.jobs.stream.checkpoint.journal import Journal
from dkalign.jobs.stream.checkpoint.version1 import sampled_digest
from dkalign.jobs.stream.deliveries import LONGEST_NAME, Delivery
from dkalign.jobs.stream.gathering import size_of
from dkalign.jobs.stream.inbox import Inbox
from dkalign.jobs.stream.log import Entry
from dkalign.jobs.stream.options import BatchOptions
from dkalign.jobs.stream.state import StreamState
from dkalign.jobs.stream.steps import Steps
from dkalign.jobs.warned import collecting_warnings

_OF_ONE_FILE = (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError)


@contextmanager
def open_intake(model: Any, output: str, options: BatchOptions) -> Iterator[Intake]:
    """Start or resume the stream in `output`. `model` is an estimator, or where one is saved."""
    origin: dict[str, Any] = {"model": None, "fingerprint": None}
    if isinstance(model, str | os.PathLike):
        frozen = load(model)
        origin = {"model": absolute(model), "fingerprint": fingerprint(model)}
    elif hasattr(model, "adapt") and hasattr(model, "state_"):
        frozen = copy.copy(model)
    else:
        raise InputError("model must be a fitted dkalign estimator, or the path of a saved one.")
    options.check(frozen)
    settings = {**origin, "arrays": identity(frozen.state_), "options": options.fixed}
    with Journal.opened(OutputFolder(output), frozen, settings) as journal:
        yield Intake(journal, Steps(frozen, options))


class Intake:
    def __init__(self, journal: Journal, steps: Steps) -> None:
        self.journal, self._steps = journal, steps

    def labels_are_ahead(self) -> bool:
        return self._steps.window(self.journal.state).labels_are_ahead

    def is_taken(self, delivery: Delivery) -> bool:
        """Whether one of this name is done. It is never applied twice, even if it has changed."""
        earlier = self.journal.folder.receipt(delivery.kind, delivery.name)
        if earlier is None or earlier["status"] != "done":
            return False
        if delivery.stamp is None or list(delivery.stamp) != earlier.get("stamp"):
            digest = delivery.digest() if "step" in earlier else sampled_digest(delivery)
            if digest and earlier["digest"] and digest != earlier["digest"]:
                warn(
                    f"{delivery.name} has changed since it was taken, and is not taken again. Give "
                    f"new rows a new name; if it was taken half-written, raise {option('settle')}."
                )
        return True

    def follow(
        self, inbox: Inbox, once: bool, stopping: Callable[[], bool] = lambda: False
    ) -> Iterator[Entry]:
        """Yield the log entry of each of the inbox's files once it is committed."""
        for delivery in inbox.arrivals(once, stopping, self.labels_are_ahead):
            if delivery is None:
                self.journal.catch_up()
            elif (entry := self.take(delivery, stopping)) is not None:
                inbox.mark(delivery, taken=entry["status"] == "done")
                yield entry

    def take(
        self, delivery: Delivery, stopping: Callable[[], bool] = lambda: False
    ) -> Entry | None:
        """The delivery's log entry, or None if it has to be taken again later."""
        started, digest, before = time.monotonic(), delivery.digest(), self.journal.state
        with self.journal.drafting() as draft:
            try:
                with collecting_warnings() as notes:
                    state, outcome = self._step(delivery, draft)
            except Exception as error:
                # The same Ctrl-C may have ended the workers.
                if stopping() or not delivery.is_unchanged():
                    return None
                _raise_unless_at_fault(delivery, error)
                state, outcome = before, {"status": "skipped", "error": _described(error)}
            if not delivery.is_unchanged():
                return None
            entry = {
                "file": delivery.name,
                "kind": delivery.kind,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                **outcome,
                "seconds": round(time.monotonic() - started, 3),
                "warnings": list(dict.fromkeys(notes)),
                "digest": digest,
            }
            if self._is_known_failure(entry):
                return entry
            return self.journal.commit(state, entry, delivery.stamp)

    def _step(self, delivery: Delivery, draft: str) -> tuple[StreamState, Entry]:
        before = self.journal.state
        if delivery.kind == "labels":
            state, entry = self._steps.labels(before, delivery.data)
        else:
            if len(os.fsencode(delivery.name)) > LONGEST_NAME:
                raise InputError(f"The name is over {LONGEST_NAME} bytes long. Rename the batch.")
            self.journal.folder.check_writable(delivery.name)
            state, entry = self._steps.batch(before, delivery.name, delivery.data, draft)
        adapted = state.model is not before.model
        gathered = size_of(state.unlabelled) + size_of(state.labelled)
        return state, {"status": "done", **entry, "adapted": adapted, "gathered": gathered}

    def _is_known_failure(self, entry: Entry) -> bool:
        """Each start tries bad files again, but the log names the same failure only once."""
        if entry["status"] == "done":
            return False
        earlier = self.journal.folder.receipt(entry["kind"], entry["file"]) or {}
        return all(earlier.get(key) == entry[key] for key in ("status", "digest"))


def _raise_unless_at_fault(delivery: Delivery, error: BaseException) -> None:
    """A full disk, or a broken store or cluster, must not make the stream pass over good files."""
    cause: BaseException | None = error
    while cause is not None:
        is_outage = isinstance(cause, StorageError) and not isinstance(
            cause.__cause__, _OF_ONE_FILE
        )
        if is_outage or is_full(cause):
            raise error
        cause = cause.__cause__
    client, stamp = active_client(), delivery.stamp
    if client is not None and not (stamp and is_small(stamp.size)):
        check_cluster(client)
        check_paths(client, [delivery.data] if stamp else [], [])


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
