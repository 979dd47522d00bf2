"""Write the stored stream that later releases must be able to resume.

    PYTHONPATH=tests python tests/stream/make_checkpoint.py [auto|people]

Run it once for each new format version, and keep the earlier ones. Those of version 1 come from
this script as it was in release 0.1.0: `checkpoint-v1-auto.tar.xz` with the default method.
Those that end in `-people.zip` have the names of domains beside their rows.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from armbands import people
from streaming import Stream, day, small_model

from dkalign import CORAL, AlignedClassifier, read_domains
from dkalign.selection import Auto
from dkalign.streaming.checkpoint.folder import FORMAT_VERSION
from dkalign.streaming.checkpoint.journal import Journal

with tempfile.TemporaryDirectory() as folder:
    if sys.argv[1:] == ["people"]:
        mixes = [{"dee": 100, "fay": 10}, {"dee": 15, "fay": 5}, {"fay": 5}]
        days = [people(counts, seed) for seed, counts in enumerate(mixes, 1)]
        with read_domains(people({"ann": 60}), people({"dee": 60, "eve": 60}), by="person") as read:
            model = read.fit(AlignedClassifier(CORAL(), keep_rows=60))
    else:
        days = [day(0, 100), day(1, 20), day(2, 80)]
        model = small_model(Auto(landmarks=24) if sys.argv[1:] else None, keep_rows=60)
    stream = Stream(Path(folder), model)
    flags = ("--adapt", "--half-life=100", "--labels", stream.labels)
    stream.deliver("0.csv", days[0].drop(columns="label"))
    stream.once(*flags)
    stream.label("a.csv", pd.concat([days[0][:10], days[2][:5]]))
    stream.once(*flags)
    stream.deliver("1.csv", days[1].drop(columns="label"))
    with patch.object(Journal, "_publish"):
        stream.once(*flags)

    settings = stream.out / "checkpoint" / "stream.json"
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "model": "model.zarr"}))
    (stream.out / "checkpoint" / "lock").unlink(missing_ok=True)
    name = "-".join([f"checkpoint-v{FORMAT_VERSION}", *sys.argv[1:]])
    shutil.make_archive(str(Path(__file__).parent / name), "zip", folder)
