"""What a stream keeps in its output folder, so that a crash neither loses nor repeats a batch.

A batch's results are written to `draft/`. Renaming that folder to `commit/` is the one step that
makes the batch count. Its contents are then moved into place by steps that are safe to repeat,
so a restart discards a draft and finishes a commit. See docs/streaming.md.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dkalign.errors import InputError
from dkalign.io.storage.atomic import flush
from dkalign.jobs.stream.log import LOG, Entry, append_once

FORMAT_VERSION = 1
MODEL = "model.zarr"
PREDICTIONS = "predictions.csv"
_ENTRY = "entry.json"


class Checkpoint:
    """The files of one stream. Only the process inside `owning` may write to them."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output / "checkpoint"
        self.log = output / LOG
        self.model = self.folder / MODEL
        self._settings = self.folder / "stream.json"
        self._batches = self.folder / "batches"
        self._draft = self.folder / "draft"
        self._commit = self.folder / "commit"

    def exists(self) -> bool:
        return self._settings.exists()

    def settings(self) -> dict[str, Any]:
        settings = _read_object(self._settings)
        if settings.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"The checkpoint in {self.output} has format version "
                f"{settings.get('format_version')}, and this dkalign reads version "
                f"{FORMAT_VERSION}. Upgrade dkalign, or choose another output folder."
            )
        return settings

    @contextmanager
    def owning(self, model: str, fingerprint: str, options: dict[str, Any]) -> Iterator[None]:
        """Lock the folder, and start a stream in it or recover the same stream from a crash."""
        self._refuse_unrelated_folder()
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another stream is writing to {self.output}. Stop it first, or choose another "
                "output folder."
            ) from None
        try:
            if self.exists():
                self._refuse_other_stream(fingerprint, options)
            else:
                settings = {"model": model, "fingerprint": fingerprint, "options": options}
                staged = self.folder / ".stream.json"
                _write_object(staged, {"format_version": FORMAT_VERSION, **settings})
                flush(str(staged))
                staged.rename(self._settings)
            self._batches.mkdir(exist_ok=True)
            self._publish()
            self._refuse_lost_model(options["adapt"])
            yield
        finally:
            lock.release()

    def entry(self, name: str) -> Entry | None:
        """The last log entry of a batch. One file each keeps the look-up flat in a long stream."""
        path = self._batches / name
        return _read_object(path) if path.exists() else None

    def check_name(self, name: str) -> None:
        """Refuse a batch whose commit could never be finished."""
        try:
            (self.output / output_name(name)).open("rb").close()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(
                f"Cannot write {error.filename}: {error.strerror}. Rename the batch."
            ) from error

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """An empty folder for a batch's `PREDICTIONS` and `MODEL`, dropped unless committed."""
        _delete(self._draft)
        self._draft.mkdir()
        try:
            yield self._draft
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)

    def commit(self, entry: Entry) -> None:
        """Make the draft count, and publish it."""
        _write_object(self._draft / _ENTRY, entry)
        flush(str(self._draft))
        self._draft.rename(self._commit)
        _sync_folder(self.folder)
        self._publish()

    def _publish(self) -> None:
        if (self._commit / _ENTRY).exists():
            entry = _read_object(self._commit / _ENTRY)
            if (self._commit / MODEL).exists():
                if self.model.exists():
                    self.model.rename(self._commit / "replaced")
                (self._commit / MODEL).rename(self.model)
            if (self._commit / PREDICTIONS).exists():
                (self._commit / PREDICTIONS).replace(self.output / output_name(entry["file"]))
            append_once(self.log, entry)
            _sync_folder(self.folder)
            _sync_folder(self.output)
            (self._commit / _ENTRY).replace(self._batches / entry["file"])
            _sync_folder(self._batches)
        _delete(self._commit)
        _delete(self._draft)

    def _refuse_unrelated_folder(self) -> None:
        if self.exists() or not self.output.exists():
            return
        if not self.output.is_dir():
            raise InputError(f"{self.output} is a file. Give -o a new or empty folder.")
        ours = {self.folder, self.folder / "lock"}
        found = [*self.output.iterdir(), *self.folder.glob("*")]
        unrelated = any(path not in ours and not path.name.startswith(".") for path in found)
        if unrelated and not self.exists():  # Another stream may have started meanwhile.
            raise InputError(
                f"{self.output} holds other files and no stream's checkpoint. Give -o a new or "
                "empty folder."
            )

    def _refuse_other_stream(self, fingerprint: str, options: dict[str, Any]) -> None:
        settings = self.settings()
        if settings.get("fingerprint") != fingerprint:
            raise InputError(
                f"The stream in {self.output} was started with another model (then at "
                f"{settings.get('model')}). Give that model, or choose another output folder."
            )
        for name, value in options.items():
            earlier = settings.get("options", {}).get(name)
            if earlier != value:
                flag = "--" + name.replace("_", "-")
                how = f"with {flag}" if earlier is True else f"with {flag} {earlier}"
                raise InputError(
                    f"The stream in {self.output} was started "
                    f"{how if earlier else f'without {flag}'}. Resume it in the same way, or "
                    "choose another output folder."
                )

    def _refuse_lost_model(self, adapting: bool) -> None:
        if adapting and not self.model.exists():
            entries = map(_read_object, self._batches.iterdir())
            if any(entry.get("adapted") for entry in entries):
                raise InputError(
                    f"The adapted model {self.model} is missing. Restore it, or choose another "
                    "output folder to start again."
                )


def output_name(batch: str) -> str:
    return f"{batch}.csv"


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. Restore it, or choose another output folder."
        ) from error


def _write_object(path: Path, contents: dict[str, Any]) -> None:
    path.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n")


def _delete(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def _sync_folder(folder: Path) -> None:
    """Have renames reach the disk in order, where the system can open a folder."""
    if hasattr(os, "O_DIRECTORY"):
        descriptor = os.open(folder, os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
