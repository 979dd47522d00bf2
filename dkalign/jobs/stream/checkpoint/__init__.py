"""What a stream keeps in its output folder, so that a crash neither loses nor repeats a step."""

import json
from pathlib import Path
from typing import Any


class Checkpoint:
    """The paths that a report reads."""

    def __init__(self, output: Path) -> None:
        self.log, self.model = output / "log.jsonl", output / "checkpoint" / "model.zarr"
        self._settings = output / "checkpoint" / "stream.json"

    def exists(self) -> bool:
        return self._settings.exists()

    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self._settings.read_bytes()))
