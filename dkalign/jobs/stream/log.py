"""A stream's log: one JSON object a line, one line a batch."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dkalign.errors import InputError

LOG = "log.jsonl"

Entry = dict[str, Any]


def append_once(path: Path, entry: Entry) -> None:
    """End the log with `entry`, completing whatever part of it a crash left there."""
    line = json.dumps(entry, allow_nan=False).encode() + b"\n"
    with path.open("a+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(line), 0))
        tail = file.read()
        if tail != line:
            begun = tail.rpartition(b"\n")[2]
            file.write(line[len(begun) :] if line.startswith(begun) else b"\n" + line)
        file.flush()
        os.fsync(file.fileno())


def read_log(path: Path) -> Iterator[Entry]:
    """The entries, without a last one that is still being written."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                try:
                    yield dict(json.loads(line))
                except (ValueError, TypeError) as error:
                    raise InputError(
                        f"Line {number} of {path} is not a JSON object. Delete that line."
                    ) from error
