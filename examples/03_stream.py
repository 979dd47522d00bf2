"""Follow a target that drifts: first from Python, then from a folder of files."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from dkalign import AlignedClassifier, load

rng = np.random.default_rng(0)


def readings(count, wear):
    """Three classes, from a sensor whose offset creeps up as it wears."""
    y = rng.integers(3, size=count)
    X = rng.normal(scale=0.5, size=(count, 4))
    X[:, 0] += 2 * y + wear
    return X, y


def dkalign(*arguments):
    subprocess.run([sys.executable, "-m", "dkalign", *arguments], check=True)


(X, y), (Xt, _) = readings(300, wear=0), readings(300, wear=0)
batches = [readings(400, wear) for wear in (0, 1, 2, 2, 2)]
frozen = AlignedClassifier(normalize="zscore").fit(X, y, Xt)

with tempfile.TemporaryDirectory() as folder:
    saved, inbox, out = (Path(folder, name) for name in ("model.zarr", "inbox", "out"))
    frozen.save(saved)

    model = load(saved)
    for batch, labels in batches:  # The labels only score.
        drift = model.drift(batch)  # Before adapting, or the batch is compared with itself.
        model.adapt(batch, half_life=200)
        print(
            f"drift {drift.score:.2f}{' (flagged)' if drift.flagged else ''}: accuracy "
            f"{frozen.score(batch, labels):.2f} frozen, {model.score(batch, labels):.2f} adapting",
            flush=True,
        )

    # The command takes the same steps. Without --once it would keep watching the folder.
    inbox.mkdir()
    for day, (batch, _) in enumerate(batches, start=1):
        np.save(inbox / f"day-{day}.npy", batch)
    dkalign("stream", saved, inbox, "-o", out, "--adapt", "--half-life=200", "--once", "--settle=0")
    predicted = np.loadtxt(out / "day-5.npy.csv", skiprows=1)
    print(f"The last file's accuracy: {np.mean(predicted == batches[-1][1]):.2f}", flush=True)
    dkalign("report", out, "-o", out / "report.html")
