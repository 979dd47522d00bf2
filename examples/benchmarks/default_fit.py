"""The default method's cost on a table: against another release, and as the rows grow tenfold.

    python examples/benchmarks/default_fit.py --against CHECKOUT [--rows 100000] [--classes 2]
    DKALIGN_DATA=... python examples/benchmarks/default_fit.py --counts

The fit reads Zarr on two workers of 1 GB. One row is the median of 300 predictions.
"""

import argparse
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure, shifted_classes, show, timed, write_domain

sys.path.append(str(Path(__file__).parents[1]))

COLUMNS = 20


def fit(folder, checkout, single_rows):
    if checkout:
        sys.path.insert(0, checkout)
    import pandas as pd
    import zarr
    from distributed import Client

    from dkalign import AlignedClassifier, read_domains

    warnings.simplefilter("ignore")
    source, target, figures = zarr.open(f"{folder}/source"), zarr.open(f"{folder}/target"), {}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", **loopback):
        AlignedClassifier().fit(source["X"][:200], source["y"][:200], target["X"][:200])  # Imports.
        with timed(figures):
            model = AlignedClassifier().fit(source["X"], source["y"], target["X"])
    rows = target["X"][:5000]
    figures["accuracy"] = 100 * model.score(rows, target["y"][:5000])
    if not single_rows:
        return figures
    figures["array_row_ms"] = one_row(model, rows)
    known, frame = (
        pd.DataFrame(each).add_prefix("x") for each in (source["X"][:2000], rows[:2000])
    )
    with read_domains(known.assign(label=source["y"][:2000]), frame) as domains:
        figures["frame_row_ms"] = one_row(domains.fit(AlignedClassifier()), frame)
    return figures


def one_row(model, rows):
    times = []
    for at in range(300):
        row, start = rows[at : at + 1], time.perf_counter()
        model.predict(row)
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def compare_tables(checkout=None, rows=100_000, classes=2):
    """Gives each size's time as a share of the other release's."""
    task, found, ratios = partial(shifted_classes, n_classes=classes), [], {}
    for count in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as folder:
            for domain in ("source", "target"):
                write_domain(f"{folder}/{domain}", count, COLUMNS, domain, task=task)
            found.append(ours := measure(fit, folder, None, count == rows))
            show(f"{count:,} rows", ours)
            if checkout:
                show("the other release", other := measure(fit, folder, checkout, count == rows))
                ratios[f"time_share_at_{count}"] = ours["seconds"] / other["seconds"]
    show("tenfold", {key: value / found[0][key] for key, value in found[1].items()})
    return ratios


def fit_cells(raw):
    from lab_data import logs, tasks

    from dkalign import AlignedClassifier

    warnings.simplefilter("ignore")
    task, figures = next(tasks("sc_rnamix")), {}
    X, Xt = (rows if raw else logs(rows) for rows in (task.X, task.Xt))
    for _ in range(2):
        with timed(figures):
            model = AlignedClassifier().fit(X, task.y, Xt)
    accuracy = 100 * model.score(Xt, task.target_labels)
    return {**figures, "cells": len(X) + len(Xt), "accuracy": accuracy}


def compare_counts():
    show("raw counts", raw := measure(fit_cells, True))
    show("their logs", logs := measure(fit_cells, False))
    return {"times_logs": raw["seconds"] / logs["seconds"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--counts", action="store_true", help="cells' counts against their logs")
    args = parser.parse_args()
    tables = partial(compare_tables, args.against, args.rows, args.classes)
    show("ratios", compare_counts() if args.counts else tables())


if __name__ == "__main__":
    main()
