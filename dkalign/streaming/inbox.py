"""Watch folders, on a disk or an object store, for files that have stopped changing."""

from __future__ import annotations

import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from dkalign.errors import InputError, reaching, warn
from dkalign.storage.locations import entries, filesystem, is_url
from dkalign.streaming.deliveries import Delivery, Kind, Stamp, stamp_of, stamp_of_objects
from dkalign.threads import for_each

Key = tuple[Kind, str]

# Hidden names, those of files that are being copied, and the markers of Spark and Hadoop.
_NO_DELIVERY = re.compile(r"(?i)^\.|\.(tmp|part|partial|crdownload|_copying_)$|^_[^.]*$")
_WRITERS_FOLDERS = ("_temporary", ".spark-staging", ".hive-staging")
_ABANDONED_SECONDS = 3600
_TAKEN_PER_SCAN = 64
_POLL_SECONDS = 0.1
_STORE_POLL_SECONDS = 1.0  # Stores charge by the request.
_REST_PER_SCAN = 10  # So that watching a huge inbox takes a tenth of a core at most.
_SETTLE_ROUNDS = 10  # How long `once` waits for a file that keeps changing.


@dataclass
class _Sighting:
    delivery: Delivery
    since: float
    skipped: bool = False


class Inbox:
    """Offers each entry of its folders once it has been seen unchanged for `settle` seconds.

    Only this process's clock is used, as a file server's may be set differently. An entry that
    was skipped is offered again when it changes; one that `is_taken` never is. An entry that is or
    holds one of the `ignored` locations is no batch. A folder waits for its writer to finish.
    """

    def __init__(
        self,
        folders: Mapping[Kind, str],
        settle: float,
        is_taken: Callable[[Delivery], bool],
        ignored: Collection[str] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folders, self._settle = folders, settle
        self._is_taken, self._clock = is_taken, clock
        self._ignored = {
            (kind, location[len(folder) + 1 :].replace(os.sep, "/").split("/")[0])
            for kind, folder in folders.items()
            for location in ignored
            if location != folder and lies_in(location, folder)
        }
        self._seen: dict[Key, _Sighting] = {}
        self._taken: dict[Key, Stamp | None] = {}
        self._unfinished: dict[Key, float] = {}  # Since when.

    def arrivals(
        self, once: bool, stopping: Callable[[], bool], labels_are_ahead: Callable[[], bool]
    ) -> Iterator[Delivery | None]:
        """Labels, then batches, each in name order; and None whenever there is nothing to take.

        While `labels_are_ahead`, batches go first, so that a backlog of both is taken in step.
        """
        present: list[Key] | None = None
        unfinished: set[Key] = set()
        poll = _STORE_POLL_SECONDS if any(map(is_url, self._folders.values())) else _POLL_SECONDS
        patience = _SETTLE_ROUNDS * max(self._settle, _POLL_SECONDS)
        while not stopping():
            started = time.monotonic()
            ready = self.scan(present)
            rest = max(poll, _REST_PER_SCAN * (time.monotonic() - started))
            if once:
                present = self.waiting
                unfinished.update(self._unfinished)
                if not present or patience <= 0:
                    for _, name in sorted(unfinished.union(present)):
                        _warn_of_writer(name)
                    return
            # A long backlog is broken off now and then, to look for new labels.
            deadline = math.inf if once else time.monotonic() + rest
            for delivery in _in_turn(ready, labels_are_ahead):
                if not stopping() and delivery.is_unchanged():
                    yield delivery
                if stopping() or time.monotonic() > deadline:
                    break
            if not ready:
                yield None
                patience -= _POLL_SECONDS if once else 0
                _rest(_POLL_SECONDS if once else rest, stopping)

    def scan(self, only: Collection[Key] | None = None) -> list[Delivery]:
        """Look at the folders, or at `only` some entries, and return what is ready, in order."""
        found = self._untaken(only)
        now, previous = self._clock(), self._seen
        self._unfinished = {key: self._unfinished.get(key, now) for key in found if not found[key]}
        for key, since in self._unfinished.items():
            if now - since > _ABANDONED_SECONDS:
                self._unfinished[key] = math.inf
                _warn_of_writer(key[1])
        self._seen = {key: each for key, each in previous.items() if only and each.skipped}
        new: dict[Key, Delivery] = {}
        for key, delivery in found.items():
            if delivery and key in previous and previous[key].delivery.stamp == delivery.stamp:
                self._seen[key] = previous[key]
            elif delivery:
                new[key] = delivery
        for key, is_taken in zip(new, for_each(self._is_taken, new.values()), strict=True):
            if is_taken:
                self._taken[key] = new[key].stamp
            else:
                self._seen[key] = _Sighting(new[key], now)
        ready, patience = [], self._settle
        for key in self.waiting:
            if now - self._seen[key].since >= patience:
                ready.append(self._seen[key].delivery)
            else:
                # Files that arrive together keep their order, but none holds up the rest for long.
                patience = 2 * self._settle
        return ready

    @property
    def waiting(self) -> list[Key]:
        """What the last scan found and is neither taken nor skipped, settled or not."""
        keys = (key for key, sighting in self._seen.items() if not sighting.skipped)
        return sorted(keys, key=lambda key: (key[0] != "labels", key[1]))

    def mark(self, delivery: Delivery, taken: bool) -> None:
        key = (delivery.kind, delivery.name)
        if taken:
            self._taken[key] = self._seen.pop(key).delivery.stamp
        else:
            self._seen[key].skipped = True

    def _untaken(self, only: Collection[Key] | None) -> dict[Key, Delivery | None]:
        """None for a folder whose writer is at work.

        Taken files pile up, so each scan looks at only a few of them, in turn, for changes.
        """
        # Batches are listed first, so that labels which came before a batch are never seen later.
        listed = {
            (kind, name): stamp
            for kind in sorted(self._folders)
            for name, stamp in _listing(self._folders[kind]).items()
            if not _NO_DELIVERY.search(name)
        }
        for key in list(islice(self._taken, _TAKEN_PER_SCAN)):
            stamp = self._taken.pop(key)
            if key in listed and (listed[key] or stamp_of(self._location(key))) == stamp:
                self._taken[key] = stamp
        keys = set(listed if only is None else only).intersection(listed)
        stamps = {
            key: listed[key] or stamp_of(self._location(key))
            for key in keys.difference(self._taken, self._ignored)
        }
        return {
            key: Delivery(*key, self._location(key), stamp)
            if listed[key] or not _is_being_written(self._location(key))
            else None
            for key, stamp in stamps.items()
            if stamp
        }

    def _location(self, key: Key) -> str:
        return f"{self._folders[key[0]]}/{key[1]}"


def check_folder(folder: str, role: str) -> None:
    """On an object store an empty folder cannot be told from a mistyped one, but a bucket can."""
    if not is_url(folder):
        if not os.path.isdir(folder):
            raise InputError(f"The {role} {folder} is not a folder. Create it, or fix the path.")
        return
    system, path = filesystem(folder)
    with reaching(folder):
        if system.isfile(path):
            raise InputError(f"The {role} {folder} is not a folder. Give the folder that holds it.")
        if not _listing(folder):
            with suppress(PermissionError):
                system.ls("/".join(folder.split("/")[:3]))
            warn(f"The {role} {folder} holds nothing yet.")


def lies_in(location: str, folder: str) -> bool:
    inner, outer = (each.replace(os.sep, "/").rstrip("/") + "/" for each in (location, folder))
    return inner.startswith(outer)


def _is_being_written(location: str) -> bool:
    """Whether it is a folder that holds a writer's temporary one, or nothing yet."""
    if not (is_url(location) or os.path.isdir(location)):
        return False
    try:
        names = entries(location)
    except OSError:  # Reading it will say why.
        return False
    at_work = any(name.startswith(_WRITERS_FOLDERS) for name in names)
    return not names or (at_work and "_SUCCESS" not in names)


def _warn_of_writer(name: str) -> None:
    warn(f"{name} is still being written, and is left until that is finished.")


def _listing(folder: str) -> dict[str, Stamp | None]:
    """The names in a folder, with the stamps that the listing gives for nothing."""
    if not is_url(folder):
        try:
            return dict.fromkeys(os.listdir(folder))
        except OSError as error:
            raise InputError(
                f"Cannot list the inbox {folder}: {error.strerror}. Give a folder that exists and "
                "can be read."
            ) from error
    system, path = filesystem(folder)
    with reaching(folder):
        try:
            found = system.ls(path, detail=True)
        except FileNotFoundError:
            return {}
    return {
        name: stamp_of_objects([info]) if info["type"] == "file" else None
        for info in found
        if (name := info["name"].removeprefix(path).strip("/"))
    }


def _in_turn(ready: list[Delivery], labels_are_ahead: Callable[[], bool]) -> Iterator[Delivery]:
    labels, batches = (deque(d for d in ready if d.kind == kind) for kind in ("labels", "batch"))
    while labels or batches:
        yield (batches if batches and (not labels or labels_are_ahead()) else labels).popleft()


def _rest(seconds: float, stopping: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not stopping():
        time.sleep(_POLL_SECONDS)
