"""Take one batch: measure its drift, fold it in if asked, predict it, and commit all three."""

from __future__ import annotations

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from dkalign.alignment.core.drift import NoReferenceError
from dkalign.blocks.engine import active_client, locally
from dkalign.blocks.scratch import scratch_folder
from dkalign.blocks.sources import is_lazy
from dkalign.errors import AlignmentWarning, InputError, warn
from dkalign.io.datasets import read_batch, reading_for
from dkalign.io.features.roles import Choices
from dkalign.io.predictions import check_predicts, write_predictions
from dkalign.io.storage.locations import is_full
from dkalign.io.storage.workspace import is_small
from dkalign.jobs.preflight import check_cluster, check_paths
from dkalign.jobs.stream.checkpoint import MODEL, PREDICTIONS, Checkpoint
from dkalign.jobs.stream.inbox import Inbox, digest_of
from dkalign.jobs.stream.log import Entry

_DRIFT_FIELDS = ("flagged", "distance", "coverage", "reference_coverage")


@dataclass(frozen=True)
class BatchOptions:
    adapt: bool = False
    half_life: float | None = None
    proba: bool = False
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    scratch: str | None = None

    @property
    def fixed(self) -> dict[str, Any]:
        """What a restart must repeat. It may change how files are decoded, to mend a bad one."""
        return {name: getattr(self, name) for name in ("adapt", "half_life", "proba", "id")}


def check_model(model: Any, options: BatchOptions) -> None:
    """Refuse at once what would otherwise fail for every batch."""
    check_predicts(model, options.proba)
    reading_for(Choices(), options.encoding, options.decimal)
    if options.half_life is not None and not options.adapt:
        raise InputError("--half-life says how --adapt forgets. Pass both, or neither.")
    if options.half_life is not None and not 0 < options.half_life < math.inf:
        raise InputError(f"--half-life must be a number of rows above 0, not {options.half_life}.")
    if options.adapt:
        model.adapt(np.empty((0, model.n_features_in_)))


class Batches:
    """Holds the model as of the last committed batch."""

    def __init__(self, model: Any, checkpoint: Checkpoint, options: BatchOptions) -> None:
        self.model, self.checkpoint, self.options = model, checkpoint, options

    def is_taken(self, path: Path) -> bool:
        """Whether a batch of this name is done. It is never applied twice, even if it changed."""
        earlier = self.checkpoint.entry(path.name)
        if earlier is None or earlier["status"] != "done":
            return False
        if _digest(path) not in (earlier["digest"], None):
            warn(
                f"{path.name} has changed since it was taken, and is not taken again. Give new "
                "rows a new name; if it was taken half-written, raise --settle."
            )
        return True

    def take(self, inbox: Inbox, name: str, stopping: Callable[[], bool]) -> Entry | None:
        """The batch's log entry, or None if it has to be taken again later."""
        path, started = inbox.folder / name, time.monotonic()
        digest = _digest(path)
        with self.checkpoint.drafting() as draft:
            try:
                with _collecting_warnings() as notes:
                    model, outcome = self._apply(path, draft)
            except Exception as error:
                # The same Ctrl-C may have ended the workers.
                if stopping() or not inbox.is_unchanged(name):
                    return None
                _raise_unless_the_file_is_at_fault(error, path, inbox.size(name))
                (draft / PREDICTIONS).unlink(missing_ok=True)
                model, outcome = self.model, {"status": "skipped", "error": _described(error)}
            if not inbox.is_unchanged(name):
                return None
            if model is not self.model:
                model.save(draft / MODEL)
            entry = {
                "file": name,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                **outcome,
                "seconds": round(time.monotonic() - started, 3),
                "warnings": list(dict.fromkeys(notes)),
                "digest": digest,
            }
            if not self._is_known_failure(entry):
                self.checkpoint.commit(entry)
        self.model = model
        (inbox.mark_taken if entry["status"] == "done" else inbox.mark_skipped)(name)
        return entry

    def _apply(self, path: Path, draft: Path) -> tuple[Any, Entry]:
        model, options = self.model, self.options
        self.checkpoint.check_name(path.name)
        reading = {name: getattr(options, name) for name in ("id", "encoding", "decimal")}
        with (
            scratch_folder(options.scratch),
            read_batch(path, model, scratch=options.scratch, **reading) as batch,
            nullcontext() if is_lazy(batch.X) else locally(),
        ):
            drift = _drift(model, batch.X)
            if options.adapt and len(batch):
                # A copy, so that a batch that fails later leaves no trace.
                model = copy.copy(model).adapt(batch.X, half_life=options.half_life)
            write_predictions(
                draft / PREDICTIONS, model, batch, proba=options.proba, scratch=options.scratch
            )
        adapted = model is not self.model
        return model, {"status": "done", "rows": len(batch), **drift, "adapted": adapted}

    def _is_known_failure(self, entry: Entry) -> bool:
        """Each start tries bad files again, but the log names the same failure only once."""
        earlier = self.checkpoint.entry(entry["file"]) or {}
        return all(earlier.get(key) == entry[key] for key in ("status", "digest"))


def _drift(model: Any, rows: Any) -> Entry:
    found: dict[str, Any] = {}
    try:
        found = asdict(model.drift(rows)) if rows.shape[0] else {}
    except NoReferenceError as error:
        warn(str(error))
    return {"drift": found.get("score"), **{name: found.get(name) for name in _DRIFT_FIELDS}}


def _raise_unless_the_file_is_at_fault(error: BaseException, path: Path, size: int) -> None:
    """A full disk or a broken cluster stops the stream, rather than passing over good files."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and is_full(cause):
            raise error
        cause = cause.__cause__
    if (client := active_client()) is not None and not is_small(size):
        check_cluster(client)
        check_paths(client, [path], [])


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _digest(path: Path) -> str | None:
    try:
        return digest_of(path)
    except OSError:  # Reading the batch will say why.
        return None


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", AlignmentWarning)
        warnings.showwarning = lambda message, *_, **__: notes.append(str(message))
        yield notes
