"""Keep the result of each finished pass, so that an interrupted fit need not repeat it.

A fit is deterministic, so resuming is running it again with the stored results in place of the
passes. A result is stored under a digest of the job and of every pass up to its own. If a resumed
fit takes another course, say because the workers have less memory, it finds nothing from there on.
"""

from __future__ import annotations

import json
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dkalign import __version__
from dkalign.blocks.engine import active_client
from dkalign.blocks.passes import Observer, Stage, observed_by
from dkalign.cluster.resuming.fingerprints import digest_of_files, digest_of_value
from dkalign.errors import InputError, StorageError, reaching
from dkalign.storage.atomic import atomic_output, discard, write_file
from dkalign.storage.locations import (
    Location,
    absolute,
    entries,
    filesystem,
)
from dkalign.store.bundles import read_bundle, write_bundle
from dkalign.store.codec import Decoder, Encoder, UnstorableError

_IDENTITY = "job.json"
_LOCAL_SECONDS = 2.0


def checkpoint_folder(output: Location) -> str:
    parent, name = os.path.split(absolute(output))
    return f"{parent}/.{name}.checkpoint"


def lots_folder(output: Location) -> str:
    """Where an encoder's finished lots are kept until `output` is written."""
    parent, name = os.path.split(absolute(output))
    return f"{parent}/.{name}.encoded"


def discard_progress(output: Location) -> None:
    discard(checkpoint_folder(output))
    discard(lots_folder(output))


class FinishedPasses(Observer):
    """The finished passes of one fit. Creating it refuses the checkpoint of another fit."""

    def __init__(
        self,
        output: Location,
        inputs: Iterable[Location],
        parameters: dict[str, Any],
    ) -> None:
        self.folder, self.reused = checkpoint_folder(output), 0
        self._identity = {
            "data": [digest_of_files(location) for location in inputs],
            "dkalign version": __version__,
            **{name: repr(value) for name, value in parameters.items()},
        }
        self._key = digest_of_value(json.dumps(self._identity).encode())
        with reaching(self.folder):
            self._stored = set(entries(self.folder))
            if _IDENTITY in self._stored:
                self._refuse_another_job()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Checkpoint the passes in this context, and delete them once nothing can resume."""
        try:
            with observed_by(self):
                yield
        except InputError as error:
            if not isinstance(error, StorageError):  # Mending the input would orphan them.
                discard(self.folder)
            raise
        discard(self.folder)

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        try:
            self._key = digest_of_value((self._key, stage.name, stage.inputs))
        except Exception:  # Inputs that cannot be compared cost a repeat, never the fit.
            self._key = secrets.token_hex(16)
        name = f"pass-{self._key}"
        if name in self._stored:
            with suppress(ValueError, OSError):  # What is damaged is computed again.
                return self._read(name)
            discard(f"{self.folder}/{name}")
        started = time.monotonic()
        results = compute()
        if not stage.writes and _is_worth_keeping(time.monotonic() - started):
            with suppress(UnstorableError):
                self._write(name, results)
        return results

    def _read(self, name: str) -> list[Any]:
        document, arrays = read_bundle(f"{self.folder}/{name}")
        results = list(Decoder(arrays).document(document))
        self.reused += 1
        return results

    def _write(self, name: str, results: list[Any]) -> None:
        encoder = Encoder()
        document = encoder.document(results)
        with reaching(self.folder):
            if _IDENTITY not in self._stored:
                identity = json.dumps(self._identity, indent=2).encode()
                write_file(f"{self.folder}/{_IDENTITY}", identity, overwrite=True)
                self._stored.add(_IDENTITY)
            with atomic_output(f"{self.folder}/{name}", "store", overwrite=True) as staged:
                write_bundle(staged, document, encoder.arrays)

    def _refuse_another_job(self) -> None:
        system, path = filesystem(f"{self.folder}/{_IDENTITY}")
        try:
            stored = dict(json.loads(system.cat_file(path)))
        except (ValueError, TypeError):
            stored = {}
        if changed := [name for name, value in self._identity.items() if stored.get(name) != value]:
            raise InputError(
                f"The checkpoint {self.folder} is of a fit with other data or parameters (changed: "
                f"{', '.join(changed)}). Repeat that fit to resume it, or pass --restart to "
                "discard it."
            )


def _is_worth_keeping(seconds: float) -> bool:
    """Every pass on a cluster that others run; on this machine, all but the quick ones."""
    client = active_client()
    return (client is not None and client.cluster is None) or seconds >= _LOCAL_SECONDS
