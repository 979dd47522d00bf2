"""Write the stored stream that later releases must be able to resume.

    PYTHONPATH=tests python tests/stream/make_checkpoint.py

Run it once for each new format version, and keep the folders of the earlier ones.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

from streaming import Stream, small_model, two_classes

from dkalign.jobs.stream import checkpoint

FLAGS = ("--adapt", "--half-life=100")

folder = Path(__file__).parent / f"checkpoint-v{checkpoint.FORMAT_VERSION}"
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir()
stream = Stream(folder, small_model(keep_rows=60))
stream.deliver("1.npy", two_classes(11, 40, 0.6)[0])
stream.once(*FLAGS)
stream.deliver("2.npy", two_classes(12, 40, 0.7)[0])
with patch.object(checkpoint.Checkpoint, "_publish"):
    stream.once(*FLAGS)
stream.deliver("3.npy", two_classes(13, 40, 0.8)[0])

settings = stream.out / "checkpoint" / "stream.json"
settings.write_text(json.dumps({**json.loads(settings.read_text()), "model": "model.zarr"}) + "\n")
(stream.out / "checkpoint" / "lock").unlink(missing_ok=True)
