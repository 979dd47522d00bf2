"""Commit a stream's steps, using only what an object store offers.

A step writes its outputs to drafts and its state to new pieces. Replacing `state.json` is the
one write that makes it count. What follows is safe to repeat, so a restart repeats it and then
deletes whatever `state.json` does not name. See docs/streaming.md.
"""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, reaching
from dkalign.storage.locations import is_url, remove
from dkalign.streaming.checkpoint import objects, version1, version2
from dkalign.streaming.checkpoint.folder import FORMAT_VERSION, OutputFolder
from dkalign.streaming.checkpoint.ownership import Claim, locked
from dkalign.streaming.checkpoint.pieces import Manifest, Pieces
from dkalign.streaming.log import Entry, append_once, extend_object
from dkalign.streaming.scores import has_classes
from dkalign.streaming.state import StreamState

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
        self._staged = f"{self._drafts}/{self._claim.signature}"
        self._step, self._drafted = 0, dict[str, str]()
        self._unlogged: list[Entry] = []
        self._saved_model: str | None = None
        self._logged_at = self._saved_at = -math.inf

    @classmethod
    @contextmanager
    def opened(
        cls, folder: OutputFolder, frozen: Any, settings: dict[str, Any], patience: float = 0
    ) -> Iterator[Journal]:
        """Start a stream in the folder, or recover the same stream from wherever it stopped.

        An earlier process has `patience` seconds to let go of it.
        """
        folder.refuse_unrelated_contents()
        with locked(folder, patience):
            if (stored := folder.settings()) is not None:
                folder.refuse_other_stream(stored, settings)
            journal = cls(folder, frozen)
            if stored is None or stored["format_version"] == 1:
                journal._begin(settings, from_version_1=stored is not None)
            elif stored["format_version"] < FORMAT_VERSION:  # So that the old release keeps off.
                journal._write_json(
                    folder.settings_file, stored | {"format_version": FORMAT_VERSION}
                )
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
    def drafting(self) -> Iterator[Callable[[str], str]]:
        """Gives where to write the next step's file of some path in the output.

        The drafts are dropped unless the step is committed.
        """

        def draft(path: str) -> str:
            self.folder.check_writable(path)
            name = f"{self._claim.signature}-{self._step + 1}-{len(self._drafted)}"
            self._drafted[name := name + os.path.splitext(path)[1]] = path
            return f"{self._drafts}/{name}"

        try:
            yield draft
        finally:
            for name in self._drafted:
                with suppress(InputError):
                    objects.delete(f"{self._drafts}/{name}")
            self._drafted = {}

    def commit(self, state: StreamState, entry: Entry, receipt: dict[str, Any]) -> Entry:
        """Make a step count, and publish it. Return its entry as the log has it.

        `receipt` is what the file's receipt holds beside the entry.
        """
        entry = {**entry, "step": self._step + 1}
        drafts = self._drafted if entry["status"] == "done" else {}
        last = {"entries": [*self._unlogged, entry], "receipt": receipt, "drafts": drafts}
        self._claim.check()
        manifest = self._pieces.write(state, entry["step"])
        self._claim.check()
        if drafts:  # A write that fails may yet have arrived, so now only a restart drops them.
            self._drafted = {}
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
            extend_object(self.folder.log, self._unlogged, self._staged)
            self._unlogged, self._logged_at = [], time.monotonic()
        if model != self._saved_model and (now or clock > self._saved_at + _MODEL_SECONDS):
            self._claim.check()
            self.state.model.save(self.folder.model, overwrite=True)
            self._write_json(self._saved_file, {"model": model})
            self._saved_model, self._saved_at = model, time.monotonic()

    def _begin(self, settings: dict[str, Any], from_version_1: bool) -> None:
        """The settings come last: until they are written, this is done again."""
        state = self.state
        if from_version_1:
            state = StreamState(version1.recovered_model(self.folder, state.model))
        self._write_state(0, self._pieces.write(state, 0), None)
        settings = {"format_version": FORMAT_VERSION, **settings}
        self._write_json(self.folder.settings_file, settings)

    def _recover(self) -> None:
        if (stored := objects.read_json(self._state_file)) is None:
            raise objects.damaged(self._state_file, "missing")
        try:
            if "format_version" not in stored:
                stored = version2.migrated(stored, has_classes(self.state.model))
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
        state = {"format_version": FORMAT_VERSION, "step": step, "pieces": manifest, "last": last}
        self._write_json(self._state_file, state)

    def _write_json(self, location: str, contents: dict[str, Any]) -> None:
        text = json.dumps(contents, allow_nan=False) + "\n"
        objects.replace(location, text.encode(), self._staged)

    def _publish(self, last: dict[str, Any]) -> None:
        """The receipt comes last, and says that the rest is done."""
        entry, folder = last["entries"][-1], self.folder
        for draft, path in last["drafts"].items():
            objects.move(f"{self._drafts}/{draft}", f"{folder.output}/{path}")
        if is_url(folder.output):
            self._unlogged = last["entries"]
        else:
            append_once(Path(folder.log), entry)
        receipt = folder.receipt_file(entry["kind"], entry["file"])
        self._write_json(receipt, entry | last["receipt"])

    def _close(self) -> None:
        self.catch_up(now=True)
        if not is_url(self._drafts):
            with suppress(OSError):  # It is absent, or holds a committed draft.
                Path(self._drafts).rmdir()
