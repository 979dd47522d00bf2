"""Watch a folder for batches that have stopped changing."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dkalign.errors import InputError

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")
_TAKEN_PER_SCAN = 64
_DIGEST_BYTES = 2**16
_DIGEST_FILES = 64


class Stamp(NamedTuple):
    files: int
    size: int
    modified: int
    changed: int


@dataclass
class _Sighting:
    stamp: Stamp
    since: float
    skipped: bool = False


class Inbox:
    """Offers each entry of a folder once it has been seen unchanged for `settle` seconds.

    Only this process's clock is used, as a file server's may be set differently. An entry that
    was skipped is offered again when it changes; one that `is_taken` never is.
    """

    def __init__(
        self,
        folder: Path,
        settle: float,
        is_taken: Callable[[Path], bool],
        ignored: Collection[str] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.folder, self.settle = folder, settle
        self._is_taken, self._ignored, self._clock = is_taken, ignored, clock
        self._seen: dict[str, _Sighting] = {}
        self._taken: dict[str, Stamp] = {}

    def scan(self, only: Collection[str] | None = None) -> list[str]:
        """Look at the folder, or at `only` some names in it, and return what is ready, in order."""
        names = self._untaken_names() if only is None else set(only).difference(self._taken)
        found = {name: stamp_of(self.folder / name) for name in names}
        now, previous, self._seen = self._clock(), self._seen, {}
        for name, stamp in found.items():
            if stamp is None:
                continue
            if name in previous and previous[name].stamp == stamp:
                self._seen[name] = previous[name]
            elif self._is_taken(self.folder / name):
                self._taken[name] = stamp
            else:
                self._seen[name] = _Sighting(stamp, now)
        ready, patience = [], self.settle
        for name in self.waiting:
            if now - self._seen[name].since >= patience:
                ready.append(name)
            else:
                # Files that arrive together keep their order, but none holds up the rest for long.
                patience = 2 * self.settle
        return ready

    @property
    def waiting(self) -> list[str]:
        """What the last scan found and is neither taken nor skipped, settled or not."""
        return sorted(name for name, sighting in self._seen.items() if not sighting.skipped)

    def size(self, name: str) -> int:
        return self._seen[name].stamp.size

    def is_unchanged(self, name: str) -> bool:
        return stamp_of(self.folder / name) == self._seen[name].stamp

    def mark_taken(self, name: str) -> None:
        self._taken[name] = self._seen.pop(name).stamp

    def mark_skipped(self, name: str) -> None:
        self._seen[name].skipped = True

    def _untaken_names(self) -> list[str]:
        """Taken files pile up, so each scan looks at only a few of them, in turn, for changes."""
        try:
            names = set(os.listdir(self.folder))
        except OSError as error:
            raise InputError(
                f"Cannot list the inbox {self.folder}: {error.strerror}. Give a folder that "
                "exists and can be read."
            ) from error
        for name in list(islice(self._taken, _TAKEN_PER_SCAN)):
            stamp = self._taken.pop(name)
            if stamp_of(self.folder / name) == stamp:
                self._taken[name] = stamp
        return [
            name
            for name in names.difference(self._taken, self._ignored)
            if not (name.startswith(".") or name.lower().endswith(_UNFINISHED))
        ]


def stamp_of(path: Path) -> Stamp | None:
    """Changes whenever a file, or anything in a folder, is written. None if it has gone."""
    try:
        stats = [part.stat() for part in _parts(path)] or [path.stat()]
    except OSError:
        return None
    return Stamp(
        len(stats),
        sum(stat.st_size for stat in stats),
        max(stat.st_mtime_ns for stat in stats),
        max(stat.st_ctime_ns for stat in stats),
    )


def digest_of(path: Path) -> str:
    """Tells new contents from a copy of the old, by sizes and a bounded sample of the bytes."""
    digest, parts = hashlib.sha256(), _parts(path)
    for index, part in enumerate(parts):
        size = part.stat().st_size
        digest.update(str(size).encode())
        if index % -(-len(parts) // _DIGEST_FILES) == 0:
            with part.open("rb") as file:
                digest.update(file.read(_DIGEST_BYTES))
                file.seek(max(size - _DIGEST_BYTES, file.tell()))
                digest.update(file.read(_DIGEST_BYTES))
    return digest.hexdigest()


def _parts(path: Path) -> list[Path]:
    """The regular files that make up a batch. Opening a named pipe would block for ever."""
    return [
        part for part in (sorted(path.rglob("*")) if path.is_dir() else [path]) if part.is_file()
    ]
