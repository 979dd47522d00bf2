"""CORAL and GMCV against skada's equivalents, and C-GMCV on two 1 GB workers.

    python examples/benchmarks/euclidean.py [--rows 1000000] [--features 128] [--repeats 2]

Both sides fit on the same float32 rows in memory and return the moved source. skada's CORAL has
its default Ledoit-Wolf covariance, and also the quicker plain one. `covariance_error` is
the relative distance between the moved source's covariance and the target's.
"""

import argparse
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

PEERS = {"CORAL": "CORALAdapter", "GMCV": "LinearOTMappingAdapter"}


def ours(name, n_rows, n_features, repeats):
    import dkalign

    aligner, figures = getattr(dkalign, name)(), {}
    X, Xt = (shifted_classes(n_rows, n_features, domain)[0] for domain in ("source", "target"))
    for _ in range(repeats):
        with timed(figures, "fit_seconds"):
            aligner.fit(X, Xt=Xt)
        with timed(figures, "transform_seconds"):
            moved = aligner.transform(X, domain="source")
    return figures | {"covariance_error": _covariance_error(moved, Xt)}


def peer(name, parameters, n_rows, n_features, repeats):
    import skada

    adapter, figures = getattr(skada, name)(**parameters), {}
    rows = np.vstack([shifted_classes(n_rows, n_features, d)[0] for d in ("source", "target")])
    ids = np.repeat([1, -1], n_rows)
    for _ in range(repeats):
        with timed(figures, "fit_seconds"):
            adapter.fit(rows, sample_domain=ids)
        with timed(figures, "transform_seconds"):
            moved = adapter.transform(rows[:n_rows], sample_domain=ids[:n_rows], allow_source=True)
    return figures | {"covariance_error": _covariance_error(moved, rows[n_rows:])}


def clustered(source, target):
    import zarr

    from dkalign import GMCV

    X, Xt = (zarr.open_group(path, mode="r")["X"] for path in (source, target))
    figures = {}
    with local_cluster(workers=2, memory_limit="1GB") as client:
        with timed(figures, "fit_seconds"):
            model = GMCV(clusters=20).fit(X, Xt=Xt)
        with timed(figures, "transform_seconds"):
            model.transform(X, domain="source").mean(axis=0).compute()
        figures["spilled_bytes"] = str(spilled_bytes(client))  # As text, so that a 0 is shown.
    return figures | {"iterations": len(model.history_["changed"]), "clusters": model.n_clusters_}


def _covariance_error(moved, Xt):
    step = max(len(Xt) // 200_000, 1)  # Enough rows for a check, without a new memory peak.
    moved, wanted = (np.cov(rows[::step].T) for rows in (moved, Xt))
    return float(np.linalg.norm(moved - wanted) / np.linalg.norm(wanted))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="in each domain")
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=2, help="the quickest is shown")
    options = parser.parse_args()
    size = options.rows, options.features
    for name, adapter in PEERS.items():
        show(f"dkalign {name}", measure(ours, name, *size, options.repeats))
        for parameters in ({}, {"reg": None}) if name == "CORAL" else ({},):
            label = f"skada {adapter}{parameters or ''}"
            show(label, measure(peer, adapter, parameters, *size, options.repeats))
    with tempfile.TemporaryDirectory() as folder:
        stores = [write_domain(Path(folder, d), *size, d) for d in ("source", "target")]
        show("dkalign C-GMCV from Zarr, two 1 GB workers", measure(clustered, *stores))


if __name__ == "__main__":
    main()
