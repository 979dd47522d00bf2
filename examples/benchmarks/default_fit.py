"""The default method's cost on a table: against another release, and as the rows grow tenfold.

    python examples/benchmarks/default_fit.py --against CHECKOUT [--rows 100000] [--classes 2]

The fit reads Zarr on two workers of 1 GB. One row is the median of 300 predictions.
"""

import argparse
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
from harness import measure, shifted_classes, show, timed, write_domain

COLUMNS = 20


def fit(folder, checkout):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=2)
    args = parser.parse_args()
    task, found = partial(shifted_classes, n_classes=args.classes), {}
    for rows in (args.rows, 10 * args.rows):
        with tempfile.TemporaryDirectory() as folder:
            for domain in ("source", "target"):
                write_domain(f"{folder}/{domain}", rows, COLUMNS, domain, task=task)
            found[rows] = measure(fit, folder, None)
            show(f"{rows:,} rows", found[rows])
            if args.against and rows == args.rows:
                show("the other release", other := measure(fit, folder, args.against))
                show("ratio", {key: found[rows][key] / other[key] for key in other})
    show("tenfold", {key: found[rows][key] / found[args.rows][key] for key in found[rows]})


if __name__ == "__main__":
    main()
