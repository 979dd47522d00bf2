"""Label cells from .h5ad files, against logistic regression, Harmony and CellTypist.

    python examples/benchmarks/cells.py [SET ...] [--coefficients FOLDER] [--celltypist PYTHON]

It needs DKALIGN_DATA and harmonypy. FOLDER holds `<set>.toml`, the default's coefficients from a
fit that left that set out. PYTHON is that of an environment with celltypist and scikit-learn<1.7.

Mixing is the share of a query cell's neighbours that are reference cells, over the share that
would be even, for the types that both hold. Purity is the share of neighbours of a cell's own type.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import anndata
import harmonypy
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import scale

sys.path.insert(0, str(Path(__file__).parents[1]))
import lab_data

from dkalign.cli.main import cli

NEIGHBOURS, COMPONENTS = 15, 30
CELLTYPIST = """
import anndata, celltypist, scanpy
reference, query = map(anndata.read_h5ad, ("reference.h5ad", "query.h5ad"))
for cells in (reference, query):
    if (cells.X.data % 1).any():
        cells.X = cells.X.expm1()
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
model = celltypist.train(reference, labels="cell_type")
celltypist.annotate(query, model).predicted_labels.to_csv("celltypist.csv")
"""


def write_cells(path, counts, genes, **obs):
    table = pd.DataFrame(obs, [f"{Path(path).stem}-{at}" for at in range(len(counts))])
    matrix = sp.csr_matrix(counts, dtype=np.float32)
    anndata.AnnData(matrix, table, pd.DataFrame(index=genes)).write_h5ad(path)


def dkalign(arguments):
    with contextlib.redirect_stdout(None), contextlib.redirect_stderr(None):
        cli([*arguments.split(), "--quiet"], standalone_mode=False)


def ours():
    """The query's labels, and the embedding of both files."""
    dkalign("fit reference.h5ad query.h5ad --label cell_type --by batch -o model.zarr")
    files = []
    for name in ("reference", "query"):
        dkalign(f"predict model.zarr {name}.h5ad -o {name}-out.h5ad")
        files.append(anndata.read_h5ad(f"{name}-out.h5ad"))
    return files[1].obs.prediction, np.vstack([each.obsm["X_dkalign"] for each in files])


def harmony(logs, batches):
    """On the principal components of scaled genes, as in scanpy's and Seurat's tutorials."""
    components = PCA(COMPONENTS, random_state=0).fit_transform(scale(logs).clip(-10, 10))
    return harmonypy.run_harmony(components, {"batch": batches}, "batch", verbose=False).Z_corr


def celltypist(python):
    subprocess.run([python, "-c", CELLTYPIST], check=True, capture_output=True)
    return pd.read_csv("celltypist.csv", dtype=str).predicted_labels


def mixing_and_purity(embedding, types, in_query):
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(embedding).kneighbors()[1]
    even = pd.Series(~in_query).groupby(types).transform("mean").to_numpy()
    validation = in_query & (even > 0)
    mixing = np.mean(~in_query[near[validation]]) / even[validation].mean()
    return mixing, np.mean(types[near] == types[:, None])


def figures(task, genes, python):
    write_cells("reference.h5ad", task.X, genes, cell_type=task.y, batch="reference")
    write_cells("query.h5ad", task.Xt, genes, batch="query")
    types = np.r_[task.y, task.target_labels]
    in_query = np.arange(len(types)) >= len(task.y)
    logs = np.vstack([lab_data.logs(task.X), lab_data.logs(task.Xt)])
    embeddings, predicted = {"Harmony": harmony(logs, in_query.astype(str))}, {}
    predicted["dkalign"], embeddings["dkalign"] = ours()
    for name, rows, model in [
        ("logistic regression on logs", logs, LogisticRegression(max_iter=500)),
        ("Harmony, logistic regression", embeddings["Harmony"], LogisticRegression(max_iter=500)),
        ("Harmony, neighbours", embeddings["Harmony"], KNeighborsClassifier(NEIGHBOURS)),
    ]:
        predicted[name] = model.fit(rows[~in_query], task.y).predict(rows[in_query])
    if python:
        predicted["CellTypist"] = celltypist(python)
    found = {
        ("accuracy", name): np.mean(np.asarray(labels) == task.target_labels)
        for name, labels in predicted.items()
    }
    for name, embedding in embeddings.items():
        found["mixing", name], found["purity", name] = mixing_and_purity(embedding, types, in_query)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=lab_data.CELLS)
    parser.add_argument("--coefficients", type=os.path.abspath)
    parser.add_argument("--celltypist", type=os.path.abspath)
    given, means = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    pd.options.future.infer_string = False  # anndata 0.12 cannot write the strings of pandas 3.
    for name in given.sets:
        if given.coefficients:
            os.environ["DKALIGN_COEFFICIENTS"] = os.path.join(given.coefficients, f"{name}.toml")
        genes, found = next(iter(lab_data.domains(name).values()))["columns"], []
        for task in lab_data.tasks(name):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                found.append(figures(task, genes, given.celltypist))
        means[name] = pd.DataFrame(found).mean()
    table = 100 * pd.DataFrame(means).assign(mean=lambda each: each.mean(axis=1))
    print(table.set_axis(pd.MultiIndex.from_tuples(table.index)).sort_index().round(1).to_string())


if __name__ == "__main__":
    main()
