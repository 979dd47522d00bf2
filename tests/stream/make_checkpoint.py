"""Write the stored stream that later releases must be able to resume.

    PYTHONPATH=tests python tests/stream/make_checkpoint.py [auto]

Run it once for each new format version, and keep the earlier ones. Those of version 1 come from
this script as it was in release 0.1.0: `checkpoint-v1-auto.tar.xz` with the default method.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from streaming import Stream, day, small_model

from dkalign.alignment.auto import Auto
from dkalign.jobs.stream.checkpoint.folder import FORMAT_VERSION
from dkalign.jobs.stream.checkpoint.journal import Journal

with tempfile.TemporaryDirectory() as folder:
    aligner = Auto(landmarks=24) if sys.argv[1:] else None
    stream = Stream(Path(folder), small_model(aligner, keep_rows=60))
    flags = ("--adapt", "--half-life=100", "--labels", stream.labels)
    stream.deliver("0.csv", day(0, 100).drop(columns="label"))
    stream.once(*flags)
    stream.label("a.csv", pd.concat([day(0, 100)[:10], day(2, 80)[:5]]))
    stream.once(*flags)
    stream.deliver("1.csv", day(1, 20).drop(columns="label"))
    with patch.object(Journal, "_publish"):
        stream.once(*flags)

    settings = stream.out / "checkpoint" / "stream.json"
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "model": "model.zarr"}))
    (stream.out / "checkpoint" / "lock").unlink(missing_ok=True)
    name = "-".join([f"checkpoint-v{FORMAT_VERSION}", *sys.argv[1:]])
    shutil.make_archive(str(Path(__file__).parent / name), "zip", folder)
