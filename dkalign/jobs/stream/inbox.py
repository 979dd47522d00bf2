"""Watch a folder for batches that have stopped changing."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from dkalign.errors import InputError

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")
_DIGEST_BYTES = 2**16
_DIGEST_FILES = 64

Stamp = tuple[int, ...]


@dataclass
class _Sighting:
    stamp: Stamp
    since: float
    handled: bool = False


class Inbox:
    """Offers each entry of a folder once it has been seen unchanged for `settle` seconds.

    Only this process's clock is used, as a file server's may be set differently. An entry that
    changes after it was handled is offered again, unless `is_taken(path)`.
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

    def scan(self, only: Collection[str] | None = None) -> list[str]:
        """Look at the folder, or at `only` some names in it, and return what is ready, in order."""
        found = {name: stamp_of(self.folder / name) for name in self._names(only)}
        now, previous, self._seen = self._clock(), self._seen, {}
        for name, stamp in found.items():
            if name in previous and previous[name].stamp == stamp:
                self._seen[name] = previous[name]
            elif stamp is not None:
                self._seen[name] = _Sighting(stamp, now, self._is_taken(self.folder / name))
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
        """What the last scan found and has not been handled since, settled or not."""
        return sorted(name for name, sighting in self._seen.items() if not sighting.handled)

    def is_unchanged(self, name: str) -> bool:
        return stamp_of(self.folder / name) == self._seen[name].stamp

    def mark_handled(self, name: str) -> None:
        self._seen[name].handled = True

    def _names(self, only: Collection[str] | None) -> list[str]:
        try:
            names = os.listdir(self.folder) if only is None else only
        except OSError as error:
            raise InputError(
                f"Cannot list the inbox {self.folder}: {error.strerror}. Give a folder that "
                "exists and can be read."
            ) from error
        return [
            name
            for name in names
            if not (name.startswith(".") or name.lower().endswith(_UNFINISHED))
            and name not in self._ignored
        ]


def stamp_of(path: Path) -> Stamp | None:
    """Changes whenever a file, or anything in a folder, is written. None if it has gone."""
    try:
        stats = [part.stat() for part in _parts(path)] or [path.stat()]
    except OSError:
        return None
    return (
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
