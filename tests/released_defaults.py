"""Write the default method's fixtures, by running this file with ceae012 on PYTHONPATH.

Each holds a model, rows for it, and what the release predicted before and after it adapted.
"""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp

import dkalign
from dkalign.jobs.fit import fit as fit_files

KINDS = ("dense", "sparse", "table", "text", "regression")
WORDS = np.array([["rain", "wind", "fog"], ["sun", "heat", "dust"], ["snow", "frost", "ice"]])


def domain(kind, seed, count=42):
    random, y = np.random.default_rng(seed), np.arange(count) % 3
    X = (random.normal(size=(count, 4)) + 4 * np.eye(3, 4)[y] + 0.3 * bool(seed)).round(3)
    if kind == "sparse":
        columns = np.c_[
            20 * y[:, None] + random.integers(20, size=(3, count)).T, 60 + np.arange(count) % 9
        ]
        rows = np.repeat(np.arange(count), 4)
        return sp.csr_array((np.full(4 * count, 0.5), (rows, columns.ravel())), (count, 300)), y
    if kind == "table":
        colour = np.where(X[:, 1] > 2, "red", "blue")
        return pd.DataFrame({"size": 100 * X[:, 0], "mass": X[:, 2], "colour": colour}), y
    if kind == "text":
        notes = [" ".join([*random.choice(WORDS[c], 3), f"day{seed}"]) for c in y]
        return pd.DataFrame({"note": notes}), y
    return X, 1000 + 20 * X[:, 0] + X[:, 1] if kind == "regression" else y


def responses(model, rows):
    respond = getattr(model, "predict_proba", model.predict)
    return np.array([respond(rows, domain="target"), respond(rows, domain="source")])


def fit(kind, folder):
    (X, y), (Xt, _) = domain(kind, 0, 90 if kind == "sparse" else 42), domain(kind, 1)
    if kind in ("table", "text"):
        paths = [str(folder / name) for name in ("source.csv", "target.csv", "model.zarr")]
        X.assign(label=y).to_csv(paths[0], index=False)
        Xt.to_csv(paths[1], index=False)
        fit_files(*paths, text=("note",) if kind == "text" else ())
    else:
        make = dkalign.AlignedRegressor if kind == "regression" else dkalign.AlignedClassifier
        make().fit(X, y, Xt).save(folder / "model.zarr")


if __name__ == "__main__":
    home = Path(__file__).parent / "selection" / "released"
    # Few landmarks keep the files small, and give the sparse model its part on all columns.
    for module in ("frame", "sparse_ridge"):
        mock.patch(f"dkalign.selection.{module}.DEFAULT_LANDMARKS", 40).start()
    mock.patch("dkalign.selection.source._LEAST_JUDGING_ROWS", 5).start()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as name:
            fit(kind, folder := Path(name))
            model, rows = dkalign.load(folder / "model.zarr"), domain(kind, 2)[0]
            before, after = responses(model, rows), model.adapt(domain(kind, 3)[0]).predict(rows)
            np.savez(folder / "expected.npz", before=before, after=after)
            shutil.make_archive(home / kind, "zip", folder)
