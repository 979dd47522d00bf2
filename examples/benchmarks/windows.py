"""Windows of 8 channels x 256 samples: speed beside aeon's MiniRocket, and memory from Zarr.

    python examples/benchmarks/windows.py speed [--windows 50000] [--peer-windows 4000]
    python examples/benchmarks/windows.py memory [--windows 500000] [--folder DIR]

Four people are the sources of four fifths of the windows, and a fifth person is the target. Both
sides fit and predict in memory, with all cores. aeon needs another NumPy, so `--peer-python` may
name the Python of an environment that has it and psutil. Its time on fewer windows is scaled up
in proportion, which favours it: its ridge grows faster than that.

The memory is that of two workers of 1 GB and their client, first with a tenth of the windows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import local_cluster, measure, show, spilled_bytes, timed

CHANNELS, LENGTH, CLASSES, SOURCES = 8, 256, 4, 4
CHUNK = 2000


def recording(count, person, seed=0):
    """16-bit windows. Each class has a faint rhythm of its own, and each person mixes channels."""
    random = np.random.default_rng([person, seed + 1])
    y = random.integers(CLASSES, size=count)
    X = random.standard_normal((count, CHANNELS, LENGTH), np.float32)
    phases = np.outer(20 + 14 * y, np.arange(LENGTH) / LENGTH) + random.random((count, 1))
    X[np.arange(count), y] += 0.5 * np.sin(2 * np.pi * phases.astype(np.float32))
    mixing = np.eye(CHANNELS) + 0.15 * np.random.default_rng(person).normal(size=(CHANNELS,) * 2)
    return (np.float32(100 * mixing) @ X).astype(np.int16), y


def in_parts(count, people):
    """The windows, the labels and the person of one chunk after another."""
    for person in people:
        for start in range(0, each := count // (SOURCES + 1), CHUNK):
            X, y = recording(min(CHUNK, each - start), person, start)
            yield X, y, np.full(len(y), person)


def in_memory(count):
    sides = (in_parts(count, people) for people in (range(SOURCES), [SOURCES]))
    return [[np.concatenate(each) for each in zip(*side, strict=True)] for side in sides]


def ours(count):
    from dkalign import AlignedClassifier

    (X, y, person), (Xt, yt, _) = in_memory(count)
    figures, start = {}, time.process_time()
    with timed(figures):
        model = AlignedClassifier().fit(X, y, Xt, sample_domain=person)
        predicted = model.predict(Xt)
    figures |= {"cpu_seconds": time.process_time() - start, "features": model.n_features_in_}
    return figures | {"accuracy": float(np.mean(predicted == yt))}


def minirocket(count):
    from aeon.classification.convolution_based import MiniRocketClassifier

    (X, y, _), (Xt, yt, _) = in_memory(count)
    X, Xt, figures = X.astype(np.float32), Xt.astype(np.float32), {}
    MiniRocketClassifier(n_jobs=-1).fit(X[:40], y[:40]).predict(Xt[:4])  # Compiling is not timed.
    start = time.process_time()
    with timed(figures):
        predicted = MiniRocketClassifier(n_jobs=-1, random_state=0).fit(X, y).predict(Xt)
    figures["cpu_seconds"] = time.process_time() - start
    return figures | {"accuracy": float(np.mean(predicted == yt))}


def write(path, count, people):
    import zarr

    group = zarr.open_group(path, mode="w-")
    layouts = {"X": ((CHANNELS, LENGTH), "i2"), "y": ((), "i8"), "person": ((), "i8")}
    arrays = [
        group.create_array(k, shape=(0, *tail), chunks=(CHUNK, *tail), dtype=t, compressors=None)
        for k, (tail, t) in layouts.items()
    ]
    for parts in in_parts(count, people):
        for array, part in zip(arrays, parts, strict=True):
            array.append(part)


def from_zarr(folder):
    import dask.array as da
    import zarr

    from dkalign import AlignedClassifier

    old, new = (zarr.open_group(folder / name, mode="r") for name in ("old.zarr", "new.zarr"))
    figures = {}
    with local_cluster(workers=2, memory_limit="1GB") as client, timed(figures):
        model = AlignedClassifier()
        model.fit(old["X"], old["y"], new["X"], sample_domain=old["person"], scratch=folder)
        right = model.predict(new["X"]) == da.from_zarr(new["y"])
        figures |= {"accuracy": float(right.mean().compute()), "features": model.n_features_in_}
        figures["spilled_mb"] = spilled_bytes(client) / 1e6
    return figures


def speed(arguments):
    count = arguments.windows or 50_000
    fewer = min(arguments.peer_windows, count)
    show(f"dkalign, {count:,} windows", figures := measure(ours, count))
    command = [arguments.peer_python, __file__, "peer", "--windows", str(fewer)]
    peer = json.loads(subprocess.check_output(command).splitlines()[-1])
    show(f"MiniRocket, {fewer:,} windows", peer)
    ratio = peer["seconds"] * count / fewer / figures["seconds"]
    print(f"By the time for each window, dkalign is {ratio:.1f} times as fast.")


def memory(arguments):
    most, found = arguments.windows or 500_000, []
    for count in (most // 10, most):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            write(Path(folder, "old.zarr"), count, range(SOURCES))
            write(Path(folder, "new.zarr"), count, [SOURCES])
            found.append(measure(from_zarr, Path(folder)))
        show(f"{count:,} windows", found[-1])
    for part in ("client", "worker"):
        ratio = found[1][f"{part}_mb"] / found[0][f"{part}_mb"]
        print(f"The {part}'s peak is {ratio:.2f} times that for a tenth of the windows.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["speed", "memory", "peer"])
    parser.add_argument("--windows", type=int)
    parser.add_argument("--peer-windows", type=int, default=4000)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--folder", help="for the windows and the temporary data")
    arguments = parser.parse_args()
    if arguments.part == "peer":
        print(json.dumps(minirocket(arguments.windows or arguments.peer_windows)))
    else:
        (speed if arguments.part == "speed" else memory)(arguments)


if __name__ == "__main__":
    main()
