"""Models in the current format, kept so that every later release must still open them.

    python tests/format_fixtures.py

writes tests/store/format-N/: a zip file for each kind of model, with its inputs and what it
gave for them. What is there already stays as it is.
"""

import shutil
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from cell_files import plain_strings

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, AlignedRegressor, load
from dkalign.jobs.fit import fit
from dkalign.jobs.predict import predict
from dkalign.store.saving import FORMAT_VERSION

LANDMARKS = {"n_components": 3, "solver": "landmarks", "n_landmarks": 12}
ESTIMATORS = {
    "kot-exact": KOT(n_components=3, solver="exact"),
    "kwc-exact": KWC(n_components=3, solver="exact"),
    "kwc-landmarks": KWC(**LANDMARKS),
    "kot-landmarks": AlignedClassifier(KOT(**LANDMARKS), normalize="zscore"),
    "kot-sparse": AlignedClassifier(KOT(**LANDMARKS), normalize="l2"),
    "kot-linear": AlignedClassifier(KOT(n_components=3, kernel="linear")),
    "coral": AlignedClassifier(CORAL()),
    "gmcv": AlignedClassifier(GMCV()),
    "c-gmcv": AlignedClassifier(GMCV(clusters=2)),
    "unadapted": AlignedClassifier(None),
    "auto": AlignedClassifier(),
    "auto-learners": AlignedClassifier(),
    "auto-learners-regressor": AlignedRegressor(),
    "regressor": AlignedRegressor(KOT(**LANDMARKS)),
    "auto-people": AlignedClassifier(),
    "kot-people": AlignedClassifier(KOT(**LANDMARKS), normalize="zscore"),
    "coral-people": AlignedClassifier(CORAL()),
}
FILE_JOBS = {
    "text": {"text": ("note",), "ignore": ("size", "colour"), "method": "kot", "kernel": "linear"},
    "terms": {"text": ("note",), "numeric": ("size",), "categorical": ("colour",)},
    "table": {"ignore": ("note",), "method": "coral"},
    "cells": {"label": "kind"},
}


def outputs(folder):
    """What the model in an unpacked fixture gives for the inputs beside it."""
    if (folder / "rows.csv").exists():
        paths = [str(folder / name) for name in ("model.zarr", "rows.csv", "out.csv")]
        predict(*paths, proba=True)
        table = pd.read_csv(folder / "out.csv")
        (folder / "out.csv").unlink()
        return {name: np.array(column.tolist()) for name, column in table.items()}
    model, rows = load(folder / "model.zarr"), np.load(folder / "rows.npy")
    summary = model.summary()
    domains = (*summary.get("source_ids", ["source"]), *summary.get("target_ids", ["target"]))
    return {
        f"{method}-{domain}": getattr(model, method)(rows, domain=domain)
        for method in ("transform", "predict", "predict_proba")
        for domain in domains
        if hasattr(model, method)
    }


def _domain(seed, shift):
    rng, y = np.random.default_rng(seed), np.arange(45) % 3
    return rng.normal(size=(45, 4)) + 3 * np.eye(3, 4)[y] + shift, y


def _table(X, y):
    words = np.array([["rain wind", "sun heat", "snow frost"], ["wet", "dry", "ice"]])
    return pd.DataFrame(
        {
            "size": X[:, 0].round(3),
            "colour": np.where(X[:, 1] > 1, "red", "blue"),
            "note": [
                f"{words[0, a]} {words[1, b]}" for a, b in zip(y, X.argmax(1) % 3, strict=True)
            ],
            "label": np.array(["autumn", "summer", "winter"])[y],
        }
    )


def _fit_cells(folder):
    """Raw counts. The rows lack some genes, which the model must fill in."""
    random, y = np.random.default_rng(0), np.arange(128) % 3
    rates, genes = random.lognormal(0, 1.3, (3, 120)), [f"G{at}" for at in range(120)]
    counts = pd.DataFrame(random.poisson(rates[y]), columns=genes)
    counts.iloc[120:, 20:].to_csv(folder / "rows.csv", index=False)
    with tempfile.TemporaryDirectory() as inputs, plain_strings():
        paths = [f"{inputs}/{name}.h5ad" for name in ("source", "target")]
        for path, rows in zip(paths, (slice(60), slice(60, 120)), strict=True):
            obs, var = pd.DataFrame({"kind": y[rows]}), pd.DataFrame(index=genes)
            anndata.AnnData(sp.csr_matrix(counts[rows]), obs, var).write_h5ad(path)
        fit(*paths, str(folder / "model.zarr"), **FILE_JOBS["cells"])


def _fit(name, folder):
    if name == "cells":
        _fit_cells(folder)
        return
    (X, y), (Xt, yt) = _domain(0, 0), _domain(1, 0.5)
    if name in FILE_JOBS:
        _table(X, y).to_csv(folder / "source.csv", index=False)
        _table(Xt, yt).drop(columns="label").to_csv(folder / "rows.csv", index=False)
        paths = [str(folder / each) for each in ("source.csv", "rows.csv", "model.zarr")]
        fit(*paths, **FILE_JOBS[name])
        (folder / "source.csv").unlink()
        return
    np.save(folder / "rows.npy", Xt[:8])
    labels = X[:, 0] + y if name.endswith("regressor") else y
    if name == "kot-sparse":
        X, Xt = sp.csr_array(X * (X > 0)), sp.csr_array(Xt * (Xt > 0))
    names, second = {}, np.arange(45) % 2
    if name.endswith("people"):
        X, Xt = X + 2 * second[:, None], Xt - 3 * second[:, None]
        names = {
            "sample_domain": np.take(["ann", "bo"], second),
            "target_domain": np.take(["cy", "di"], second),
        }
    ESTIMATORS[name].fit(X, labels, Xt, **names).save(folder / "model.zarr")


def main():
    home = Path(__file__).parent / "store" / f"format-{FORMAT_VERSION}"
    home.mkdir(exist_ok=True)
    for name in [*ESTIMATORS, *FILE_JOBS]:
        if (home / f"{name}.zip").exists():
            continue
        with tempfile.TemporaryDirectory() as folder:
            _fit(name, Path(folder))
            np.savez(Path(folder, "expected.npz"), **outputs(Path(folder)))
            shutil.make_archive(home / name, "zip", folder)


if __name__ == "__main__":
    main()
