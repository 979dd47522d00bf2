"""Hold a fit at the start of each stage, so that a test can do its damage at a known moment.

Workers load this module with --preload. They note each pass in a folder, and while the gates are
shut they stand still at the first task of each stage until the test lets that stage go.
"""

import os
import time
from pathlib import Path

from distributed import WorkerPlugin

_PLUMBING = ("merge", "tick")


class Gates:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.environment = {
            "GATES": str(folder),
            "DASK_DISTRIBUTED__WORKER__PRELOAD": f"['{__file__}']",
        }

    def shut(self):
        for file in self.folder.iterdir():
            file.unlink()
        (self.folder / "shut").touch()

    def open(self):
        (self.folder / "shut").unlink(missing_ok=True)

    def let_go(self, stage):
        (self.folder / f"go {stage}").touch()

    def held(self):
        """The stage at which workers are waiting, or None."""
        return next((stage for stage in self.passes() if self.holds(stage)), None)

    def holds(self, stage):
        return (self.folder / "shut").exists() and not (self.folder / f"go {stage}").exists()

    def passes(self):
        """The stage of each graph or branch of a graph that workers have begun, in order."""
        files = sorted(self.folder.glob("began *"), key=lambda file: file.stat().st_mtime_ns)
        return [file.name.removeprefix("began ").rpartition("-")[0] for file in files]


class _Gatekeeper(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        stage = key[0].rpartition("-")[0] if isinstance(key, tuple) else None
        if finish == "executing" and stage and stage not in _PLUMBING:
            gates = Gates(os.environ["GATES"])
            (gates.folder / f"began {key[0]}").touch()
            while gates.holds(stage):
                time.sleep(0.02)


async def dask_setup(worker):
    await worker.plugin_add(_Gatekeeper(), name="gatekeeper")
