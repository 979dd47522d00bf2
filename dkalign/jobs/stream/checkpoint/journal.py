"""Commit a stream's steps, using only what an object store offers.

A step writes its predictions to a draft and its state to new pieces. Replacing `state.json` is the
one write that makes it count. What follows is safe to repeat, so a restart repeats it and then
deletes whatever `state.json` does not name. See docs/streaming.md.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, reaching
from dkalign.io.storage.locations import is_url, remove
from dkalign.jobs.stream.checkpoint import objects, version1
from dkalign.jobs.stream.checkpoint.folder import FORMAT_VERSION, OutputFolder
from dkalign.jobs.stream.checkpoint.ownership import Claim, locked
from dkalign.jobs.stream.checkpoint.pieces import Manifest, Pieces
from dkalign.jobs.stream.deliveries import Stamp
from dkalign.jobs.stream.log import Entry, append_once, extend_object
from dkalign.jobs.stream.state import StreamState

# The saved model, and a log that is an object, are rewritten whole. They may lag by this much.
_MODEL_SECONDS = 60
_LOG_SECONDS = 5
_LOG_ENTRIES = 32


class Journal:
    """The one writer of an output folder."""

    def __init__(self, folder: OutputFolder, frozen: Any) -> None:
        self.folder, self._claim = folder, Claim(folder)
        self._pieces = Pieces(f"{folder.checkpoint}/pieces", frozen)
        self._state_file = f"{folder.checkpoint}/state.json"
        self._saved_file = f"{folder.checkpoint}/saved.json"
        self._drafts = f"{folder.checkpoint}/draft"
        self._step, self._has_draft = 0, False
        self._unlogged: list[Entry] = []
        self._saved_model: str | None = None
        self._logged_at = self._saved_at = -math.inf

    @classmethod
    @contextmanager
    def opened(
        cls, folder: OutputFolder, frozen: Any, settings: dict[str, Any]
    ) -> Iterator[Journal]:
        """Start a stream in the folder, or recover the same stream from wherever it stopped."""
        folder.refuse_unrelated_contents()
        with locked(folder):
            if (stored := folder.settings()) is not None:
                folder.refuse_other_stream(stored, settings)
            journal = cls(folder, frozen)
            if stored is None or stored["format_version"] == 1:
                journal._begin(settings, from_version_1=stored is not None)
            journal._recover()
            try:
                yield journal
            except BaseException:
                with suppress(InputError, OSError):
                    journal._close()
                raise
            journal._close()

    @property
    def state(self) -> StreamState:
        return self._pieces.state

    @contextmanager
    def drafting(self) -> Iterator[str]:
        """Where the next step writes its predictions. They are dropped unless it is committed."""
        draft = f"{self._drafts}/{self._draft_name}"
        self._has_draft = True
        try:
            yield draft
        finally:
            if self._has_draft:
                with suppress(InputError):
                    objects.delete(draft)

    def commit(self, state: StreamState, entry: Entry, stamp: Stamp | None) -> Entry:
        """Make a step count, and publish it. Return its entry as the log has it."""
        entry = {**entry, "step": self._step + 1}
        has_predictions = (entry["kind"], entry["status"]) == ("batch", "done")
        last = {
            "entries": [*self._unlogged, entry],
            "stamp": stamp,
            "draft": self._draft_name if has_predictions else None,
        }
        self._claim.check()
        manifest = self._pieces.write(state, entry["step"])
        self._claim.check()
        # A write that fails may yet have arrived, so from here on only a restart drops the draft.
        self._has_draft = not has_predictions
        self._write_state(entry["step"], manifest, last)
        self._step, outdated = entry["step"], self._pieces.advance(state, manifest)
        self._publish(last)
        self._pieces.delete(outdated)
        self.catch_up()
        return entry

    def catch_up(self, now: bool = False) -> None:
        """Bring the log and the saved model up to date, if it is time."""
        clock, model = time.monotonic(), self._pieces.manifest["model"]
        is_long = len(self._unlogged) >= _LOG_ENTRIES
        if self._unlogged and (now or is_long or clock > self._logged_at + _LOG_SECONDS):
            self._claim.check()
            extend_object(self.folder.log, self._unlogged)
            self._unlogged, self._logged_at = [], time.monotonic()
        if model != self._saved_model and (now or clock > self._saved_at + _MODEL_SECONDS):
            self._claim.check()
            self.state.model.save(self.folder.model, overwrite=True)
            objects.write_json(self._saved_file, {"model": model})
            self._saved_model, self._saved_at = model, time.monotonic()

    @property
    def _draft_name(self) -> str:
        return f"{self._claim.signature}-{self._step + 1}.csv"

    def _begin(self, settings: dict[str, Any], from_version_1: bool) -> None:
        """The settings come last: until they are written, this is done again."""
        state = self.state
        if from_version_1:
            state = StreamState(version1.recovered_model(self.folder, state.model))
        self._write_state(0, self._pieces.write(state, 0), None)
        settings = {"format_version": FORMAT_VERSION, **settings}
        objects.write_json(self.folder.settings_file, settings)

    def _recover(self) -> None:
        if (stored := objects.read_json(self._state_file)) is None:
            raise objects.damaged(self._state_file, "missing")
        try:
            self._step, manifest, last = stored["step"], stored["pieces"], stored["last"]
            self._pieces.read(manifest)
        except (LookupError, TypeError) as error:
            raise objects.damaged(self._state_file) from error
        if last is not None:
            entry = last["entries"][-1]
            receipt = self.folder.receipt(entry["kind"], entry["file"]) or {}
            if receipt.get("step") != self._step:
                self._publish(last)
            elif is_url(self.folder.output):
                self._unlogged = last["entries"]
        if self.folder.has_adapted_model():
            self._saved_model = (objects.read_json(self._saved_file) or {}).get("model")
        self._claim.check()
        with reaching(self.folder.output):
            self._pieces.delete_leftovers()
            remove(self._drafts)
        self.catch_up()

    def _write_state(self, step: int, manifest: Manifest, last: dict[str, Any] | None) -> None:
        objects.write_json(self._state_file, {"step": step, "pieces": manifest, "last": last})

    def _publish(self, last: dict[str, Any]) -> None:
        """The receipt comes last, and says that the rest is done."""
        entry, folder = last["entries"][-1], self.folder
        if last["draft"]:
            objects.move(f"{self._drafts}/{last['draft']}", folder.predictions(entry["file"]))
        if is_url(folder.output):
            self._unlogged = last["entries"]
        else:
            append_once(Path(folder.log), entry)
        receipt = folder.receipt_file(entry["kind"], entry["file"])
        objects.write_json(receipt, {**entry, "stamp": last["stamp"]})

    def _close(self) -> None:
        self.catch_up(now=True)
        if not is_url(self._drafts):
            with suppress(OSError):  # It is absent, or holds a committed draft.
                Path(self._drafts).rmdir()
