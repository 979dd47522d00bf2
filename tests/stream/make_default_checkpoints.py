"""Write streams of the default method, begun from a saved model and from one in memory.

    PYTHONPATH=tests python tests/stream/make_default_checkpoints.py NAME

`released-NAME.zip` holds the model, each stream after two batches of people, and what the release
predicted for a third. Run it once with each release.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from armbands import people
from streaming import Stream

import dkalign

DAYS = [people(mix, seed) for seed, mix in enumerate([{"dee": 60, "fay": 210}, {"eve": 30}], 1)]
LAST = people({"dee": 30, "fay": 30}, 3)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sides = people({"ann": 60, "bo": 60}), people({"dee": 60, "eve": 60})
        with dkalign.read_domains(*sides, by="person", ignore="id") as read:
            model = read.fit(dkalign.AlignedClassifier())
        stream = Stream(Path(folder), model)
        batches = [day.drop(columns="label") for day in DAYS]
        for number, batch in enumerate(batches):
            stream.deliver(f"{number}.csv", batch)
        stream.once("--adapt")
        dkalign.stream(model, enumerate(batches), Path(folder, "from-memory"), adapt=True)
        adapted = dkalign.load(stream.adapted)
        Path(folder, "expected.json").write_text(json.dumps(adapted.predict(LAST).tolist()))

        settings = stream.out / "checkpoint" / "stream.json"
        settings.write_text(json.dumps({**json.loads(settings.read_text()), "model": "model.zarr"}))
        for lock in Path(folder).glob("*/checkpoint/lock"):
            lock.unlink()
        shutil.make_archive(str(Path(__file__).parent / f"released-{sys.argv[1]}"), "zip", folder)
