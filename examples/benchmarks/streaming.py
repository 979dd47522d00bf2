"""The time and memory that it takes to follow a stream.

    python examples/benchmarks/streaming.py [refit] [flat] [row] [--method auto kot] [--quick]

refit   adapting to 1,000 rows, against fitting again on 100,000 source rows and the target so far
flat    the time and memory of late batches, against those around batch 10
row     one frozen row, against scikit-learn's Nystroem and linear SVM with as many landmarks
"""

import argparse
import itertools
import pickle
import time
import warnings

import numpy as np
import psutil
from harness import MB, measure, shifted_classes, show, timed

FEATURES = 64
BATCH_ROWS = 1000
WINDOW = 9  # Batches whose median stands for one point of the stream.


def fitted(method, rows):
    from dkalign import KOT, AlignedClassifier, AlignmentWarning

    warnings.simplefilter("ignore", AlignmentWarning)
    X, y = shifted_classes(rows, FEATURES, "source")
    Xt, _ = shifted_classes(rows, FEATURES, "target")
    aligner = KOT(solver="landmarks") if method == "kot" else method
    return AlignedClassifier(aligner).fit(X, y, Xt), X, y, Xt


def batches():
    return (shifted_classes(BATCH_ROWS, FEATURES, "target", seed)[0] for seed in itertools.count(1))


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def refit(method, rows, _length):
    model, X, y, Xt = fitted(method, rows)
    new = list(itertools.islice(batches(), 5))
    figures = {"adapt_seconds": np.median([seconds(model.adapt, batch) for batch in new])}
    figures["drift_seconds"] = seconds(model.drift, new[0])
    Xt = np.vstack([Xt, *new])
    for _ in range(2):
        with timed(figures, "refit_seconds"):
            model.fit(X, y, Xt)
    return {**figures, "times_faster": figures["refit_seconds"] / figures["adapt_seconds"]}


def flat(method, rows, length):
    model, figures, times = fitted(method, rows)[0], {}, []
    for number, batch in enumerate(itertools.islice(batches(), length), start=1):
        times.append(seconds(model.adapt, batch))
        if number in (10, length):
            figures[f"seconds_at_{number}"] = np.median(times[-WINDOW:])
            figures[f"resident_mb_at_{number}"] = psutil.Process().memory_info().rss / MB
            figures[f"state_mb_at_{number}"] = len(pickle.dumps(model)) / MB
    return figures


def row(method, rows, _length):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model, X, y, Xt = fitted(method, rows)
    summary = model.summary()
    features = Nystroem(gamma=summary["gamma"], n_components=summary["n_landmarks"], random_state=0)
    peer = make_pipeline(features, LinearSVC()).fit(X[:2000], y[:2000])
    times = [[seconds(each.predict, one[None]) for each in (model, peer)] for one in Xt[:500]]
    ours, theirs = 1000 * np.median(times, axis=0)
    return {"landmarks": summary["n_landmarks"], "dkalign_ms": ours, "scikit_learn_ms": theirs}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (refit, flat, row)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--method", nargs="+", choices=["auto", "kot"], default=["auto", "kot"])
    parser.add_argument("--quick", action="store_true", help="3,000 rows a domain and 12 batches")
    arguments = parser.parse_args()
    sizes = (3000, 12) if arguments.quick else (100_000, 1000)
    for name, method in itertools.product(arguments.parts, arguments.method):
        show(f"{name}, {method}", measure(parts[name], method, *sizes))
