"""Accuracy on drifting streams, and how often the drift flag is raised: docs/accuracy.md's tables.

    python examples/stream_accuracy.py [accuracy] [labels] [flags] [series] [--quick]

The real data sets are used if DKALIGN_DATA names their folder. Target labels only score.
"""

import argparse
import copy
import os
import tempfile
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from real_data import load_task, task_names
from scipy.signal import lfilter
from sklearn.datasets import make_moons
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

from dkalign import KOT, AlignedClassifier, AlignmentWarning, stream

METHODS = {"auto": "auto", "KOT": KOT()}
BATCH_SIZES = (1, 10, 100, 1000)


def blobs(count, rng):
    """Three classes in a row, beside the origin, and four columns of noise."""
    y = rng.integers(3, size=count)
    return rng.normal(scale=0.5, size=(count, 6)) + np.outer(2 * y + 1, np.eye(6)[0]), y


def moons(count, rng):
    """Two moons about their own centre, so that turning them does not move the mean."""
    X, y = make_moons(count, noise=0.1, random_state=int(rng.integers(2**31)))
    return X - [0.5, 0.25], y


def rotating(draw, steps, seed):
    """A source of 1,000 rows, then batches of 200 that turn by 90 degrees in all."""
    rng = np.random.default_rng(seed)
    domains = [draw(1000, rng)]
    for angle in np.linspace(0, np.pi / 2, steps + 1)[1:]:
        X, y = draw(200, rng)
        X[:, :2] = X[:, :2] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        domains.append((X, y))
    return domains


def gas():
    paths = (f"{os.environ['DKALIGN_DATA']}/gas_drift/batch{n:02}.npz" for n in range(1, 6))
    return [(file["X"].astype(np.float64), file["y"]) for file in map(np.load, paths)]


def accuracies(domains, normalize, half_life):
    """Each approach's accuracy on each batch. Models are fitted with the first batch as target."""
    (X, y), *batches = domains
    scores = defaultdict(list)
    scaler = StandardScaler().fit(X)
    svm = SVC(C=10, gamma=1 / (2 * X.shape[1])).fit(scaler.transform(X), y)
    for rows, labels in batches:
        scores["No adaptation, source's scaling"].append(svm.score(scaler.transform(rows), labels))
        scores["No adaptation, each batch's scaling"].append(svm.score(scale(rows), labels))
    for name, aligner in METHODS.items():
        frozen = AlignedClassifier(aligner, normalize=normalize).fit(X, y, batches[0][0])
        adapting, forgetting = copy.copy(frozen), copy.copy(frozen)
        for index, (rows, labels) in enumerate(batches):
            if index:
                adapting.adapt(rows)
                forgetting.adapt(rows, half_life=half_life)
            models = {"frozen": frozen, "adapting": adapting}
            for how, model in {**models, "adapting with a half-life": forgetting}.items():
                scores[f"{name}, {how}"].append(model.score(rows, labels, adapt=False))
    return scores


def accuracy_table(quick):
    steps, seeds = (3, [0]) if quick else (15, [0, 1])
    columns = {}
    for draw in (blobs, moons):
        runs = [accuracies(rotating(draw, steps, seed), None, 200) for seed in seeds]
        columns[f"Rotating {draw.__name__}"] = {k: np.mean([r[k] for r in runs]) for k in runs[0]}
    if "DKALIGN_DATA" in os.environ and not quick:
        for title, normalize in {"Gas, z-scored": "zscore", "Gas, raw": None}.items():
            scores = accuracies(gas(), normalize, 200)
            columns[title] = {name: np.mean(each) for name, each in scores.items()}
    names = next(iter(columns.values()))
    show(columns, {name: [each[name] for each in columns.values()] for name in names})


def label_table(quick):
    """Electricity through `dkalign.stream`: period 1 is the source, the rest come in batches."""
    if quick or "DKALIGN_DATA" not in os.environ:
        return
    folder = f"{os.environ['DKALIGN_DATA']}/natural/electricity"
    source, *later = (pd.read_csv(f"{folder}/period{n}.csv.gz") for n in (1, 2, 3))
    rows = pd.concat(later, ignore_index=True).rename_axis("id").reset_index()
    batches = [rows[start : start + 1000] for start in range(0, len(rows), 1000)]
    columns = list(source.columns.drop("label"))
    model = AlignedClassifier().fit(source[columns], source.label, batches[0][columns])

    def accuracy(adapt, labelled):
        arrived = []

        def named():
            for number, batch in enumerate(batches):
                yield f"{number:02}", batch.drop(columns="label")
                if labelled:  # Only once this batch has been predicted.
                    arrived.append((f"labels-{number:02}", batch[["id", "label"]]))

        def labels():
            return [arrived.pop() for _ in arrived.copy()]

        with tempfile.TemporaryDirectory() as out:
            stream(model, named(), out, adapt=adapt, id="id", labels=labels if labelled else None)
            found = pd.concat(pd.read_csv(f"{out}/{n:02}.csv") for n in range(len(batches)))
        return [np.mean(found.prediction.to_numpy() == rows.label)]

    ways = {"frozen": (False, False), "adapting": (True, False), "with late labels": (True, True)}
    show(["Electricity"], {name: accuracy(*way) for name, way in ways.items()})


def gaussian_stream(rng):
    """Twenty columns. The shift is one standard deviation in five of them."""
    draw = partial(rng.normal, 0, 1)
    shift = np.arange(20) < 5
    source = draw((500, 20)), np.arange(500) % 2
    return source, draw((2000, 20)), lambda n: draw((n, 20)), lambda n: draw((n, 20)) + shift


def real_stream(data_set, rng):
    """Half of a task's target is fitted. Its other half has no drift, and its source is shifted."""
    task = load_task(data_set, task_names(data_set)[0])
    known, unseen = np.array_split(rng.permutation(task.Xt.shape[0]), 2)

    def drawn(rows, count):
        return rows[rng.permutation(rows.shape[0])[:count]]

    return (task.X, task.y), task.Xt[known], partial(drawn, task.Xt[unseen]), partial(drawn, task.X)


def flag_table(quick):
    streams = {"Gaussian": gaussian_stream}
    if "DKALIGN_DATA" in os.environ and not quick:
        streams |= {name: partial(real_stream, name) for name in ("gas", "coil20", "newsgroups")}
    fits, repeats = (1, 3) if quick else (25, 4)
    rng, rows = np.random.default_rng(0), defaultdict(list)
    for name, make in streams.items():
        for _ in range(fits):
            source, target, *draws = make(rng)
            # The flag does not depend on the method, so the cheapest will do.
            model = AlignedClassifier(KOT(2, solver="landmarks", n_landmarks=16))
            model.fit(*source, target)
            for kind, draw in zip(("no drift", "shifted"), draws, strict=True):
                for _ in range(repeats):
                    flags = [model.drift(draw(size)).flagged for size in BATCH_SIZES]
                    rows[f"{name}, {kind}"].append(flags)
    show([f"{size:,}" for size in BATCH_SIZES], {k: np.mean(v, axis=0) for k, v in rows.items()})


def series_table(quick):
    """Flags at an autocorrelation of 0.9, by batch size. A shift is one deviation."""
    if quick:
        return
    rng, rows, sizes = np.random.default_rng(0), defaultdict(list), (50, 200, 1000)

    def series(count, width):
        steps = rng.normal(scale=np.sqrt(1 - 0.9**2), size=(100 + count, width))
        return lfilter([1], [1, -0.9], steps, axis=0)[100:]

    for width in (4, 12, 50) * 10:
        model = AlignedClassifier(KOT(2, solver="landmarks", n_landmarks=16))
        model.fit(series(200, width), np.arange(200) % 2, series(2000, width))
        shifts = {"no drift": 0, "all shifted": 1, "one shifted": np.eye(width)[0]}
        for kind, shift in [*shifts.items()] * 5:
            flags = [model.drift(series(size, width) + shift).flagged for size in sizes]
            rows[f"{width} columns, {kind}"].append(flags)
    show([f"{size:,}" for size in sizes], {k: np.mean(v, axis=0) for k, v in rows.items()})


def show(titles, rows):
    print("| | " + " | ".join(titles) + " |\n|---|" + "--:|" * len(titles))
    for name, shares in rows.items():
        print(f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |")
    print(flush=True)


if __name__ == "__main__":
    tables = {"accuracy": accuracy_table, "labels": label_table, "flags": flag_table}
    tables["series"] = series_table
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "tables", nargs="*", metavar="accuracy | labels | flags | series", default=list(tables)
    )
    parser.add_argument("--quick", action="store_true", help="a small run, on synthetic data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", AlignmentWarning)
    for table in arguments.tables:
        tables[table](arguments.quick)
