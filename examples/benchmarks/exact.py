"""The exact solver against scikit-learn, the machine's SGEMM rate and a memory limit.

    python examples/benchmarks/exact.py [fit] [pass] [text] [workers]

"text" needs DKALIGN_DATA. In-process times are the best of three, without imports.
"""

import sys
import tempfile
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


def fit_kernel_pca(solver):
    from sklearn.decomposition import KernelPCA

    figures, (X, Xt) = {}, domains()
    gamma = 1 / (2 * X.var(axis=0, dtype=float).sum())
    for _ in range(3):
        with timed(figures):
            source, target = (
                KernelPCA(
                    COMPONENTS, kernel="rbf", gamma=gamma, eigen_solver=solver, copy_X=False
                ).fit(rows)
                for rows in (X, Xt)
            )
            target.transform(X)
    return {**figures, "eigenvalues": np.r_[source.eigenvalues_, target.eigenvalues_] / ROWS}


def compare_fits():
    ours = measure(fit_kot)
    peers = {solver: measure(fit_kernel_pca, solver) for solver in ("arpack", "randomized")}
    for name, figures in {"KOT": ours, **peers}.items():
        show(name, figures)
    peer = min(peers.values(), key=lambda figures: figures["seconds"])
    error = np.abs(ours["eigenvalues"] / peers["arpack"]["eigenvalues"] - 1).max()
    show(
        "fit",
        {
            "speed_up": peer["seconds"] / ours["seconds"],
            "memory_share": ours["peak_mb"] / peer["peak_mb"],
            "eigenvalue_error": float(error),
        },
    )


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
    from sklearn.svm import SVC

    from dkalign import KOT, AlignedClassifier

    figures, task = {}, load_task("newsgroups", "comp12-rec12")
    gamma = 1 / (2 * (1 - np.square(task.X.mean(axis=0)).sum()))
    for _ in range(3):
        with timed(figures):
            if side == "KOT":
                model = AlignedClassifier(KOT(5, kernel=kernel)).fit(task.X, task.y, task.Xt)
            else:
                model = SVC(kernel=kernel, gamma=gamma, cache_size=1000).fit(task.X, task.y)
            predicted = model.predict(task.Xt)
    return {**figures, "accuracy": np.mean(predicted == task.target_labels)}


def compare_text():
    for kernel in ("linear", "rbf"):
        ours, peer = (measure(classify_text, side, kernel) for side in ("KOT", "SVC"))
        show(f"KOT {kernel}", ours)
        show(f"SVC {kernel}", peer)
        show(f"text {kernel}", {"speed_up": peer["seconds"] / ours["seconds"]})


def fit_on_workers(folder, workers):
    import zarr

    from dkalign import KOT

    figures = {}
    X, Xt = (zarr.open_array(folder / domain / "X", mode="r") for domain in ("source", "target"))
    with local_cluster(workers) as client:
        with timed(figures):
            KOT(COMPONENTS, solver="exact").fit(X, Xt=Xt)
        return {**figures, "spilled_bytes": str(spilled_bytes(client))}


def compare_workers():
    counts = (2, 1)
    with tempfile.TemporaryDirectory() as name:
        for domain in ("source", "target"):
            write_domain(Path(name, domain), 60_000, FEATURES, domain, chunk_rows=4096)
        runs = [measure(fit_on_workers, Path(name), workers) for workers in counts]
    for workers, figures in zip(counts, runs, strict=True):
        show(f"60,000 rows a domain, {workers} worker(s) of 1 GB", figures)
    show("workers", {"speed_up": runs[1]["seconds"] / runs[0]["seconds"]})


PARTS = {
    "fit": compare_fits,
    "pass": compare_pass,
    "text": compare_text,
    "workers": compare_workers,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
