"""Accuracy on drifting streams, and how often the drift flag is raised: docs/streaming.md's tables.

    python examples/stream_accuracy.py [accuracy] [flags] [--quick]

The real data sets are used if DKALIGN_DATA names their folder. Target labels only score.
"""

import argparse
import copy
import os
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from real_data import load_task, task_names
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

from dkalign import KOT, AlignedClassifier, AlignmentWarning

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
        adapting, forgetting, refit = copy.copy(frozen), copy.copy(frozen), frozen
        for index, (rows, labels) in enumerate(batches):
            if index:
                adapting.adapt(rows)
                forgetting.adapt(rows, half_life=half_life)
                refit = clone(frozen).fit(X, y, np.vstack([Xt for Xt, _ in batches[: index + 1]]))
            models = {"frozen": frozen, "adapting": adapting, "refit": refit}
            for how, model in {**models, "adapting with a half-life": forgetting}.items():
                scores[f"{name}, {how}"].append(model.score(rows, labels))
    return scores


def accuracy_table(quick):
    steps, seeds = (3, [0]) if quick else (15, [0, 1])
    columns = {}
    for draw in (blobs, moons):
        runs = [accuracies(rotating(draw, steps, seed), None, 200) for seed in seeds]
        columns[f"Rotating {draw.__name__}"] = {k: np.mean([r[k] for r in runs]) for k in runs[0]}
    if "DKALIGN_DATA" in os.environ and not quick:
        scores = accuracies(gas(), "zscore", 200)
        for index in range(4):
            columns[f"Gas {index + 2}"] = {name: each[index] for name, each in scores.items()}
        columns["Gas, mean"] = {name: np.mean(each) for name, each in scores.items()}
    names = next(iter(columns.values()))
    show(columns, {name: [each[name] for each in columns.values()] for name in names})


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
    for name, stream in streams.items():
        for _ in range(fits):
            source, target, *draws = stream(rng)
            # The flag does not depend on the method, so the cheapest will do.
            model = AlignedClassifier(KOT(2, solver="landmarks", n_landmarks=16))
            model.fit(*source, target)
            for kind, draw in zip(("no drift", "shifted"), draws, strict=True):
                for _ in range(repeats):
                    flags = [model.drift(draw(size)).flagged for size in BATCH_SIZES]
                    rows[f"{name}, {kind}"].append(flags)
    show([f"{size:,}" for size in BATCH_SIZES], {k: np.mean(v, axis=0) for k, v in rows.items()})


def show(titles, rows):
    print("| | " + " | ".join(titles) + " |\n|---|" + "--:|" * len(titles))
    for name, shares in rows.items():
        print(f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |")
    print(flush=True)


if __name__ == "__main__":
    tables = {"accuracy": accuracy_table, "flags": flag_table}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="accuracy | flags", default=list(tables))
    parser.add_argument("--quick", action="store_true", help="a small run, on synthetic data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", AlignmentWarning)
    for table in arguments.tables:
        tables[table](arguments.quick)
