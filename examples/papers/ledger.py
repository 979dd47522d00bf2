"""Finished results on disk, so that a stopped run resumes."""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Ledger:
    """One small JSON file for each result, named after everything that the result depends on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def result(self, compute: Callable[..., Any], *arguments: object) -> Any:
        """`compute(*arguments)`, unless an earlier run has recorded it."""
        call = f"{compute.__name__}{arguments!r}"
        path = self.folder / f"{hashlib.sha256(call.encode()).hexdigest()[:24]}.json"
        if not path.exists():
            print(compute.__name__, *arguments, file=sys.stderr)
            draft = path.with_suffix(f".{os.getpid()}.draft")
            draft.write_text(json.dumps({"call": call, "result": compute(*arguments)}))
            draft.replace(path)
        return json.loads(path.read_text())["result"]
