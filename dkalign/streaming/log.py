"""A stream's log: one JSON object a line, one line for each batch or file of labels."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, reaching
from dkalign.storage.locations import Location, entries, filesystem, is_url
from dkalign.streaming.checkpoint import objects

LOG = "log.jsonl"

Entry = dict[str, Any]

_OBJECT_BYTES = 4 * 2**20
_EARLIER_PART = re.compile(r"log-\d+\.jsonl")


def is_done_batch(entry: Entry) -> bool:
    return entry.get("status") == "done" and entry.get("kind", "batch") == "batch"


def append_once(path: Path, entry: Entry) -> None:
    """End the log with `entry`, completing whatever part of it a crash left there."""
    line = _line(entry)
    with path.open("a+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(line), 0))
        tail = file.read()
        if tail != line:
            begun = tail.rpartition(b"\n")[2]
            file.write(line[len(begun) :] if line.startswith(begun) else b"\n" + line)
        file.flush()
        os.fsync(file.fileno())


def extend_object(log: str, latest: Sequence[Entry], staged: str) -> None:
    """Add the entries that the log lacks. An object is written whole, so it is kept short."""
    text = objects.read(log) or b""
    lines = text.splitlines()
    last = _entry(lines[-1], len(lines), log).get("step", 0) if lines else 0
    if new := b"".join(_line(entry) for entry in latest if entry["step"] > last):
        if len(text) >= _OBJECT_BYTES:
            objects.replace(f"{log.removesuffix(LOG)}log-{last:012}.jsonl", text, staged)
            text = b""
        objects.replace(log, text + new, staged)


def entries_in(output: str) -> Iterator[Entry]:
    """The whole log of an output folder, in order."""
    names = entries(output)
    for name in [*filter(_EARLIER_PART.fullmatch, names), *[LOG] * (LOG in names)]:
        yield from read_log(f"{output}/{name}" if is_url(output) else Path(output, name))


def read_log(location: Location) -> Iterator[Entry]:
    """The entries, without a last one that is still being written."""
    system, path = filesystem(location)
    with reaching(location), system.open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                yield _entry(line, number, location)


def _line(entry: Entry) -> bytes:
    return json.dumps(entry, allow_nan=False).encode() + b"\n"


def _entry(line: bytes, number: int, location: Location) -> Entry:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Line {number} of {location} is not a JSON object. Delete that line."
        ) from error
