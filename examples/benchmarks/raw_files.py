"""Accuracy from raw text and pictures, by `dkalign fit` and `predict` with nothing set.

    DKALIGN_DATA=... python examples/benchmarks/raw_files.py --cache FOLDER [--runs pacs ...]

Each figure is the mean over the ordered pairs of a set's domains. `dkalign convert` encodes each
domain once into the cache. The stores keep the labels for scoring; no fit reads the target's.
Beside dkalign stand logistic regression (C = 10) on the same features, and the best of four of
skada's adapters followed by it. The best is picked with the target's labels, for the whole set.
skada needs dense rows: it gets the embeddings, or else 100 singular vectors of the terms.
"""

import argparse
import contextlib
import io
import os
import tempfile
import warnings
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import skada
import zarr
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression

from dkalign import read_domains
from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows
from dkalign.cli.main import cli
from dkalign.data.features.terms import TERM_COLUMNS

MINI = "sentence-transformers/all-MiniLM-L6-v2"
RUNS = {
    "reviews-words": ("reviews", None),
    "sentences-words": ("sentences", None),
    "pacs": ("pacs", "facebook/dinov2-small"),
    "sentences": ("sentences", MINI),
    "reviews": ("reviews", MINI),
    "languages": ("languages", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
}


class PlainSinkhornAdapter(skada.EntropicOTMappingAdapter):
    """The same iteration without logarithms, which is far quicker."""

    def _create_transport_estimator(self):
        return super()._create_transport_estimator().set_params(method="sinkhorn")


ADAPTERS = {
    "CORAL": skada.CORALAdapter,
    "subspace alignment": lambda: skada.SubspaceAlignmentAdapter(30, random_state=0),
    "linear OT": lambda: skada.LinearOTMappingAdapter(reg=0.01),
    "entropic OT": lambda: PlainSinkhornAdapter(reg_e=0.05, norm="median", max_iter=200, tol=1e-6),
}


def dkalign(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main([*map(str, arguments), "--quiet"], standalone_mode=False)


def converted(cache, run):
    data_set, encoder = RUNS[run]
    for raw in sorted(Path(os.environ["DKALIGN_DATA"], "natural", data_set).iterdir()):
        store = cache / run / f"{raw.name.split('.')[0]}.zarr"
        if not store.exists():
            dkalign("convert", raw, *(["--encoder", encoder] if encoder else []), "-o", store)
        yield store


def ours(source, target):
    with tempfile.TemporaryDirectory() as folder:
        model, predictions = Path(folder, "model.zarr"), Path(folder, "predictions.csv")
        dkalign("fit", source, target, "-o", model)
        dkalign("predict", model, target, "-o", predictions)
        return pd.read_csv(predictions).prediction


def peers(source, target):
    with read_domains(source, target) as domains:
        X, y, Xt = (collect("rows", as_rows(data)) for data in (domains.X, domains.y, domains.Xt))

    def regression(rows):
        return LogisticRegression(C=10, max_iter=300).fit(rows[: len(y)], y).predict(rows[len(y) :])

    if sp.issparse(X):
        both = sp.vstack([X, Xt], format="csr")
        occupied = both[:, np.flatnonzero(np.bincount(both.indices))]
        yield "logistic regression", regression(occupied)
        if both.shape[1] > TERM_COLUMNS:
            rows = both[:, TERM_COLUMNS:].toarray()
            yield "logistic regression on the embeddings", regression(rows)
        else:
            rows = TruncatedSVD(100, n_iter=2, random_state=0).fit_transform(occupied)
    else:
        rows = np.vstack([X, Xt])
        yield "logistic regression", regression(rows)
    rows = rows[:, rows.std(axis=0) > 1e-4 * rows.std()]  # A dead feature makes CORAL give NaN.
    domain = np.repeat([1, -1], [len(y), Xt.shape[0]])
    scale = rows.var(axis=0).mean() ** -0.5  # So that one regularisation suits every set.
    for name, adapter in ADAPTERS.items():
        moved = adapter().fit_transform(rows.astype(float) * scale, sample_domain=domain) / scale
        yield f"skada {name}", regression(moved)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--only", choices=["dkalign", "peers"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for run in arguments.runs:
        scores = defaultdict(list)
        for source, target in permutations(converted(arguments.cache, run), 2):
            truth = np.array(zarr.open(target, mode="r")["y"][...].tolist())
            found = {} if arguments.only == "peers" else {"dkalign": ours(source, target)}
            found |= {} if arguments.only == "dkalign" else dict(peers(source, target))
            for name, predictions in found.items():
                scores[name].append(100 * np.mean(predictions == truth))
        means = {name: np.mean(each) for name, each in scores.items()}
        for name in sorted((name for name in means if "skada" in name), key=means.get)[:-1]:
            del means[name]
        print(f"{run}:", ", ".join(f"{name} {x:.1f}" for name, x in means.items()), flush=True)


if __name__ == "__main__":
    main()
