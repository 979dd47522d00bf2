"""The default's growing model: against an SVM on MNIST, and from 10⁴ to 10⁶ rows of a hard task.

    python examples/benchmarks/growing.py [mnist] [svm] [hard]

"mnist" and "svm" need DKALIGN_DATA. "svm" runs both sides, once, and takes ten minutes or more.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import (
    local_cluster,
    measure,
    rippled_classes,
    show,
    spilled_bytes,
    timed,
    write_domain,
)

HARD_ROWS, HARD_FEATURES = (10**4, 10**5, 10**6), 8


def grown_landmarks(model):
    member = model.state_.alignment.statistics.source.members.get("growing")
    return len(getattr(member.model, "second", member.model).weights) if member else 0


def classify_digits(side):
    from sklearn.svm import SVC

    from dkalign import AlignedClassifier

    with np.load(Path(os.environ["DKALIGN_DATA"], "digits_large/mnist_28x28.npz")) as file:
        (X, Xt), (y, truth) = (np.split(each, [60_000]) for each in (file["X"] / 255, file["y"]))
    figures = {}
    with timed(figures):
        model = SVC(C=10).fit(X, y) if side == "SVC" else AlignedClassifier().fit(X, y, Xt)
        predicted = model.predict(Xt)
    if side != "SVC":
        figures["landmarks"] = grown_landmarks(model)
    return {**figures, "accuracy": np.mean(predicted == truth)}


def run_mnist():
    return measure(classify_digits, "auto")


def compare_svm():
    show("auto", ours := run_mnist())
    show("SVC", peer := measure(classify_digits, "SVC"))
    return {"speed_up": peer["seconds"] / ours["seconds"]}


def fit_on_workers(folder):
    import zarr

    from dkalign import AlignedClassifier

    figures, source = {}, zarr.open_group(folder, mode="r")
    Xt, truth = rippled_classes(10_000, HARD_FEATURES, "target")
    with local_cluster(2, "2GB") as client:
        with timed(figures):
            model = AlignedClassifier().fit(source["X"], source["y"], Xt)
        figures["spilled_bytes"] = str(spilled_bytes(client))
    return {**figures, "landmarks": grown_landmarks(model), "accuracy": model.score(Xt, truth)}


def compare_rows(sizes=HARD_ROWS):
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            path = Path(name, "source")
            write_domain(path, rows, HARD_FEATURES, "source", task=rippled_classes)
            show(f"{rows:,} rows, 2 workers of 2 GB", last := measure(fit_on_workers, path))
    return {key: last[key] for key in ("landmarks", "client_mb")}


PARTS = {"mnist": run_mnist, "svm": compare_svm, "hard": compare_rows}

if __name__ == "__main__":
    for part in sys.argv[1:] or ("svm", "hard"):
        if ratios := PARTS[part]():
            show(part, ratios)
