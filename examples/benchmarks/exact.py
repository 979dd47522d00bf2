"""The exact solver against scikit-learn, the machine's SGEMM rate and a memory limit.

    python examples/benchmarks/exact.py [fit] [pass] [text] [precomputed] [workers] [stock]

"text" and "precomputed" need DKALIGN_DATA. In-process times are the best of two or more,
without imports.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    local_cluster,
    measure,
    shifted_classes,
    show,
    spilled_bytes,
    timed,
    write_domain,
)

sys.path.append(str(Path(__file__).parents[1]))

ROWS, FEATURES, COMPONENTS = 16_384, 128, 30


def domains(rows=ROWS):
    return (shifted_classes(rows, FEATURES, domain)[0] for domain in ("source", "target"))


def fit_kot():
    from dkalign import KOT

    figures, (X, Xt) = {}, domains()
    for _ in range(3):
        with timed(figures):
            kot = KOT(COMPONENTS, solver="exact").fit(X, Xt=Xt)
    return {
        **figures,
        "eigenvalues": np.r_[kot.source_eigenvalues_, kot.target_eigenvalues_],
        "passes": str(kot.passes_),
    }


def fit_kernel_pca():
    """With ARPACK, which is quicker here than its randomized solver."""
    from sklearn.decomposition import KernelPCA

    figures, (X, Xt) = {}, domains()
    gamma = 1 / (2 * X.var(axis=0, dtype=float).sum())
    for _ in range(2):
        with timed(figures):
            source, target = (
                KernelPCA(
                    COMPONENTS, kernel="rbf", gamma=gamma, eigen_solver="arpack", copy_X=False
                ).fit(rows)
                for rows in (X, Xt)
            )
            target.transform(X)
    return {**figures, "eigenvalues": np.r_[source.eigenvalues_, target.eigenvalues_] / ROWS}


def compare_fits():
    ours, peer = measure(fit_kot), measure(fit_kernel_pca)
    show("KOT", ours)
    show("KernelPCA", peer)
    error = np.abs(ours["eigenvalues"] / peer["eigenvalues"] - 1).max()
    return {
        "speed_up": peer["seconds"] / ours["seconds"],
        "memory_share": ours["peak_mb"] / peer["peak_mb"],
        "eigenvalue_error": float(error),
    }


def sgemm():
    figures, matrix = {}, np.ones((4096, 4096), np.float32)
    for _ in range(5):
        with timed(figures):
            matrix @ matrix
    return {"gflops": 2 * 4096**3 / figures["seconds"] / 1e9}


def kernel_pass():
    from dkalign.blocks.products import KernelMatrix
    from dkalign.blocks.sources import as_rows
    from dkalign.linalg.kernels import Kernel
    from dkalign.linalg.krylov import block_width

    figures, (X, _) = {}, domains()
    rows, vectors = as_rows(X), X[:, : block_width(COMPONENTS)].copy()
    matrix = KernelMatrix(Kernel("rbf", 0.1, {}), rows, rows, np.float32, symmetric=True)
    for _ in range(5):
        with timed(figures):
            matrix.product("pass", vectors)
    # Inner products for half of the symmetric matrix, and its product with the vectors.
    needed = ROWS**2 * FEATURES + 2 * ROWS**2 * vectors.shape[1]
    return {**figures, "gflops": needed / figures["seconds"] / 1e9}


def compare_pass():
    machine, ours = measure(sgemm), measure(kernel_pass)
    show(
        "pass",
        {
            "seconds": ours["seconds"],
            "gflops": ours["gflops"],
            "sgemm_gflops": machine["gflops"],
            "share": ours["gflops"] / machine["gflops"],
        },
    )


def classify_text(side, kernel):
    from real_data import load_task
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import SVC

    from dkalign import KOT, AlignedClassifier

    figures, task = {}, load_task("newsgroups", "comp12-rec12")
    gamma = 1 / (2 * (1 - np.square(task.X.mean(axis=0)).sum()))
    for _ in range(3):
        with timed(figures):
            rows = task.Xt
            if side == "KOT":
                aligner = KOT(5, kernel=kernel, solver="exact")
                model = AlignedClassifier(aligner).fit(task.X, task.y, task.Xt)
            elif kernel == "precomputed":
                model = SVC(kernel=kernel).fit(rbf_kernel(task.X, gamma=gamma), task.y)
                rows = rbf_kernel(task.Xt, task.X, gamma=gamma)
            else:
                model = SVC(kernel=kernel, gamma=gamma, cache_size=1000).fit(task.X, task.y)
            predicted = model.predict(rows)
    return {**figures, "accuracy": np.mean(predicted == task.target_labels)}


def compare_text(pairs=(("linear", "linear"), ("rbf", "rbf"))):
    for kernel, theirs in pairs:
        ours, peer = measure(classify_text, "KOT", kernel), measure(classify_text, "SVC", theirs)
        show(f"KOT {kernel}", ours)
        show(f"SVC {theirs}", peer)
        show(f"text {theirs}", {"speed_up": peer["seconds"] / ours["seconds"]})


def fit_on_workers(folder, workers, stock):
    import zarr

    from dkalign import KOT

    figures = {}
    X, Xt = (zarr.open_array(folder / domain / "X", mode="r") for domain in ("source", "target"))
    with local_cluster(workers, stock=stock) as client:
        with timed(figures):
            KOT(COMPONENTS, solver="exact").fit(X, Xt=Xt)
        return {**figures, "spilled_bytes": str(spilled_bytes(client))}


def runs_on(rows, *clusters):
    with tempfile.TemporaryDirectory() as name:
        for domain in ("source", "target"):
            write_domain(Path(name, domain), rows, FEATURES, domain, chunk_rows=4096)
        runs = [measure(fit_on_workers, Path(name), *cluster) for cluster in clusters]
    for (workers, stock), figures in zip(clusters, runs, strict=True):
        show(f"{rows:,} rows a domain, {workers} {'stock ' * stock}worker(s) of 1 GB", figures)
    return [figures["seconds"] for figures in runs]


def compare_workers():
    two, one = runs_on(60_000, (2, False), (1, False))
    show("workers", {"speed_up": one / two})


def compare_stock():
    ours, stock = runs_on(30_000, (2, False), (2, True))
    show("stock", {"times_ours": stock / ours})


PARTS = {
    "fit": compare_fits,
    "pass": compare_pass,
    "text": compare_text,
    "precomputed": partial(compare_text, [("rbf", "precomputed")]),
    "workers": compare_workers,
    "stock": compare_stock,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        if ratios := PARTS[part]():
            show(part, ratios)
