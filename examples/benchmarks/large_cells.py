"""Many generated cells: the memory of a fit on files, and the time against Harmony.

    python examples/benchmarks/large_cells.py memory [--cells 500000]
    python examples/benchmarks/large_cells.py speed [--cells 100000]

`memory` fits and annotates .h5ad files of 20,000 genes on two 2 GB workers, for a tenth of the
cells and for all. The files take 16 kB a cell in the temporary folder. `speed` goes from sparse
counts of 2,000 genes in 16 batches to labels, and needs harmonypy and scanpy.
Half of the cells and of the batches are the reference.
"""

import argparse
import contextlib
import tempfile
import time
import warnings

import numpy as np
import scipy.sparse as sp
from harness import measure, show, timed

TYPES, BATCHES, PART = 12, 16, 2000


def cell_parts(count, genes, filled, side):
    """Counts, types and batches, a few cells at a time. `side` is 0 for the reference, or 1.

    A type changes a tenth of the genes. A batch changes every gene and the depth, and has its own
    shares of the types. Up to the share `filled` of the counts are above 0.
    """
    fixed, random = np.random.default_rng(0), np.random.default_rng(side + 1)
    level = fixed.normal(0, 1.2, genes)
    markers = fixed.normal(0, 1, (TYPES, genes)) * (fixed.random((TYPES, genes)) < 0.1)
    effects = fixed.normal(0, 0.3, (BATCHES, genes)) + fixed.normal(0, 0.4, (2, genes))[side]
    depths, shares = fixed.lognormal(0, 0.3, BATCHES), fixed.dirichlet([3] * TYPES, BATCHES)
    for start in range(0, count, PART):
        size = min(PART, count - start)
        batches = random.integers(BATCHES // 2, size=size) + side * BATCHES // 2
        types = (random.random((size, 1)) > shares.cumsum(axis=1)[batches, :-1]).sum(axis=1)
        totals = 1.2 * filled * genes * depths[batches] * random.lognormal(-0.1, 0.3, size)
        groups, rows, columns = batches * TYPES + types, [], []
        for group in np.unique(groups):  # Drawing molecules is far quicker than drawing counts.
            rates = np.exp(level + 0.6 * markers[group % TYPES] + effects[group // TYPES])
            members = np.flatnonzero(groups == group)
            rows.append(np.repeat(members, totals[members].astype(int)))
            columns.append(random.choice(genes, len(rows[-1]), p=rates / rates.sum()))
        places = np.concatenate(rows), np.concatenate(columns)
        counts = sp.csr_matrix((np.ones(len(places[0]), np.float32), places), (size, genes))
        yield counts, types, batches


def cells_in_memory(count, side):
    counts, types, batches = zip(*cell_parts(count, 2000, 0.25, side), strict=True)
    return sp.vstack(counts, "csr"), np.concatenate(types), np.concatenate(batches)


def default(count):
    from dkalign import AlignedClassifier

    (X, y, ours), (Xt, truth, theirs) = (cells_in_memory(count // 2, side) for side in (0, 1))
    figures, start = {}, time.process_time()
    with timed(figures):
        model = AlignedClassifier().fit(X, y, Xt, sample_domain=ours, target_domain=theirs)
        predicted = model.predict(Xt, sample_domain=theirs)
    figures["cpu_seconds"] = time.process_time() - start
    return {**figures, "accuracy": np.mean(predicted == truth)}


def harmony(count):
    import anndata
    import harmonypy
    import scanpy
    from sklearn.linear_model import LogisticRegression

    def labels(X, y, ours, Xt, theirs):
        cells = anndata.AnnData(sp.vstack([X, Xt], "csr"))
        scanpy.pp.normalize_total(cells, target_sum=1e4)
        scanpy.pp.log1p(cells)
        scanpy.pp.pca(cells, 30)
        batches = {"batch": np.r_[ours, theirs].astype(str)}
        rows = harmonypy.run_harmony(cells.obsm["X_pca"], batches, "batch", verbose=False).Z_corr
        return LogisticRegression(max_iter=500).fit(rows[: len(y)], y).predict(rows[len(y) :])

    labels(*cells_in_memory(200, 0), *cells_in_memory(200, 1)[::2])  # Compiling is not timed.
    reference, (Xt, truth, theirs) = (cells_in_memory(count // 2, side) for side in (0, 1))
    figures, start = {}, time.process_time()
    with timed(figures):
        predicted = labels(*reference, Xt, theirs)
    figures["cpu_seconds"] = time.process_time() - start
    return {**figures, "accuracy": np.mean(predicted == truth)}


def write_cells(path, count, side, genes=20_000):
    """Returns the types, which only the reference's file holds."""
    import anndata
    import h5py
    import pandas as pd

    found = []
    with warnings.catch_warnings(action="ignore"):
        pd.options.future.infer_string = False  # anndata 0.12 cannot write the strings of pandas 3.
    with h5py.File(path, "w") as root:
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for counts, *about in cell_parts(count, genes, 0.05, side):
            if found:
                anndata.io.sparse_dataset(root["X"]).append(counts)
            else:
                anndata.io.write_elem(root, "X", counts, dataset_kwargs={"indptr_dtype": "int64"})
            found.append(about)
        types, batches = np.hstack(found)
        obs = {"batch": batches} | ({} if side else {"cell_type": types})
        table = pd.DataFrame(obs, [f"cell{at}" for at in range(count)])
        anndata.io.write_elem(root, "obs", table.astype(str).astype("category"))
        anndata.io.write_elem(root, "var", pd.DataFrame(index=[f"G{at}" for at in range(genes)]))
    return types


def annotate(folder):
    from dkalign.cli.main import cli

    figures, workers = {}, "--workers 2 --memory-limit 2GB --quiet"
    for arguments in (
        "fit reference.h5ad query.h5ad --label cell_type --by batch -o model.zarr",
        "predict model.zarr query.h5ad -o annotated.h5ad",
    ):
        words = f"{arguments} {workers}".split()
        silent = contextlib.redirect_stdout(None)
        with contextlib.chdir(folder), silent, timed(figures, f"{words[0]}_seconds"):
            cli(words, standalone_mode=False)
    return figures


def memory(count):
    import anndata

    for size in (count // 10, count):
        with tempfile.TemporaryDirectory() as folder:
            write_cells(f"{folder}/reference.h5ad", size // 2, 0)
            truth = write_cells(f"{folder}/query.h5ad", size // 2, 1)
            figures = measure(annotate, folder)
            predicted = anndata.read_h5ad(f"{folder}/annotated.h5ad", backed="r").obs.prediction
            show(
                f"{size:,} cells", {**figures, "accuracy": np.mean(predicted.astype(int) == truth)}
            )


def speed(count):
    ours, theirs = measure(default, count), measure(harmony, count)
    show("dkalign", ours)
    show("logs, PCA, Harmony and logistic regression", theirs)
    return {"speed_up": theirs["seconds"] / ours["seconds"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "speed"])
    parser.add_argument("--cells", type=int)
    given = parser.parse_args()
    if given.what == "memory":
        memory(given.cells or 500_000)
    else:
        show("ratios", speed(given.cells or 100_000))
