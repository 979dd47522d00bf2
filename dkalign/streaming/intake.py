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
from dkalign.cluster.preflight import check_cluster, check_paths
from dkalign.errors import InputError, warn
from dkalign.storage.locations import Location, absolute
from dkalign.storage.workspace import is_small
from dkalign.store.saving import fingerprint, load
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.checkpoint.journal import Journal
from dkalign.streaming.deliveries import LONGEST_NAME, Delivery, is_outage
from dkalign.streaming.gathering import size_of
from dkalign.streaming.inbox import Inbox
from dkalign.streaming.log import Entry
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.parts import untaken
from dkalign.streaming.state import StreamState
from dkalign.streaming.steps import Steps
from dkalign.warned import collecting_warnings


@contextmanager
def open_intake(
    model: Any,
    output: str,
    options: BatchOptions,
    patience: float = 0,
    opened: Callable[[Location], Any] = load,
) -> Iterator[Intake]:
    """Start or resume the stream in `output`. `model` is an estimator, or where one is saved."""
    origin: dict[str, Any] = {"model": None, "fingerprint": None}
    if isinstance(model, str | os.PathLike):
        frozen = opened(model)
        origin = {"model": absolute(model), "fingerprint": fingerprint(model)}
    elif hasattr(model, "adapt") and hasattr(model, "state_"):
        frozen = copy.copy(model)
    else:
        raise InputError("model must be a fitted dkalign estimator, or the path of a saved one.")
    options.check_model(frozen)
    settings = {**origin, "arrays": frozen.state_.id, "options": options.fixed}
    with Journal.opened(OutputFolder(output), frozen, settings, patience) as journal:
        yield Intake(journal, Steps(frozen, options))


class Intake:
    def __init__(self, journal: Journal, steps: Steps) -> None:
        self.journal, self._steps = journal, steps

    def labels_are_ahead(self) -> bool:
        return self._steps.window(self.journal.state).labels_are_ahead

    def is_taken(self, delivery: Delivery) -> bool:
        """Whether nothing is left to take. No row is applied twice, even if it has changed."""
        earlier = self.journal.folder.receipt(delivery.kind, delivery.name)
        if earlier is None or earlier["status"] != "done":
            return False
        if delivery.stamp is not None:
            return untaken(self.journal.folder, delivery) is None
        digests = earlier["digest"], "step" in earlier and delivery.digest()
        if all(digests) and digests[0] != digests[1]:
            warn(
                f"{delivery.name} has changed since it was taken, and is not taken again. Give new "
                "rows a new name."
            )
        return True

    def follow(
        self, inbox: Inbox, once: bool, stopping: Callable[[], bool] = lambda: False
    ) -> Iterator[Entry]:
        """Yield the log entry of each of the inbox's files once it is committed."""
        for arrival in inbox.arrivals(once, stopping, self.labels_are_ahead):
            if arrival is None:
                self.journal.catch_up()
                continue
            with collecting_warnings():  # Reading it gives the same ones, for the log.
                delivery = untaken(self.journal.folder, arrival)
            if delivery is None:
                inbox.mark(arrival, taken=True)
            elif (entry := self.take(delivery, stopping)) is not None:
                # What is left of it stays in the inbox, and is offered again.
                if entry["status"] == "skipped" or not entry.get("more"):
                    inbox.mark(arrival, taken=entry["status"] == "done")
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
            if outcome["status"] == "done" or not (rest := self._without_damage(delivery)):
                entry = {
                    "file": delivery.name,
                    "kind": delivery.kind,
                    **outcome,
                    "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                    "seconds": round(time.monotonic() - started, 3),
                    "warnings": list(dict.fromkeys(notes)),
                    "digest": digest,
                }
                if self._is_known_failure(entry):
                    return entry
                stamp = delivery.stamp if delivery.is_last else None
                return self.journal.commit(state, entry, {"stamp": stamp, "parts": delivery.parts})
        return self.take(rest, stopping)

    def _step(self, delivery: Delivery, draft: Callable[[str], str]) -> tuple[StreamState, Entry]:
        if delivery.fault:
            raise InputError(delivery.fault)
        if delivery.kind == "batch" and len(os.fsencode(delivery.name)) > LONGEST_NAME:
            raise InputError(f"The name is over {LONGEST_NAME} bytes long. Rename the batch.")
        before = self.journal.state
        state, entry = self._steps.step(before, delivery, draft)
        entry |= {"status": "done", "adapted": state.model is not before.model}
        entry["gathered"] = size_of(state.unlabelled) + size_of(state.labelled)
        return state, entry if delivery.is_last else entry | {"more": True}

    def _without_damage(self, delivery: Delivery) -> Delivery | None:
        """A folder's readable files, if only some are."""
        if len(delivery.parts) < 2:
            return None
        sound = self._steps.reader.sound_parts(delivery)
        return sound if 0 < len(sound.parts) < len(delivery.parts) else None

    def _is_known_failure(self, entry: Entry) -> bool:
        """Each start tries bad files again, but the log names the same failure only once."""
        if entry["status"] == "done":
            return False
        earlier = self.journal.folder.receipt(entry["kind"], entry["file"]) or {}
        return all(earlier.get(key) == entry[key] for key in ("status", "digest"))


def _raise_unless_at_fault(delivery: Delivery, error: BaseException) -> None:
    """A full disk, or a broken store or cluster, must not make the stream pass over good files."""
    if is_outage(error):
        raise error
    client, stamp = active_client(), delivery.stamp
    if client is not None and not (stamp and is_small(stamp.size)):
        check_cluster(client)
        check_paths(client, [delivery.data] if stamp else [], [])


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
