"""Keep a second process from writing to a stream's folder."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from dkalign.errors import InputError, reaching
from dkalign.storage.locations import is_url
from dkalign.streaming.checkpoint import objects
from dkalign.streaming.checkpoint.folder import OutputFolder


@contextmanager
def locked(folder: OutputFolder, seconds: float = 0) -> Iterator[None]:
    """Refuse a second stream after so many `seconds`, where there are locks that it can see."""
    if is_url(folder.output):
        yield
        return
    with reaching(folder.output):
        os.makedirs(folder.checkpoint, exist_ok=True)
    lock = FileLock(f"{folder.checkpoint}/lock", timeout=seconds)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another stream is writing to {folder.output}. Stop it first, or choose another "
            "output folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


class Claim:
    """Object stores have no locks, and Lustre's `localflock` locks one node only.

    There a live stream cannot be told from a dead one. So the newest stream signs the folder, and
    an older one stops when it finds another signature.
    """

    def __init__(self, folder: OutputFolder) -> None:
        self._output, self._file = folder.output, f"{folder.checkpoint}/owner"
        self.signature = secrets.token_hex(8)
        objects.write(self._file, self.signature.encode())

    def check(self) -> None:
        if objects.read(self._file) != self.signature.encode():
            raise InputError(
                f"Another stream has taken over {self._output}, so this one stops. Run one stream "
                "for each output folder."
            )
