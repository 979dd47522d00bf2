"""A Dask frame with categories and gaps, from Parquet through `fit` and `predict` to Parquet.

    python examples/benchmarks/dask_frame.py [--rows 10000000] [--folder DIR]

It runs on two workers of 1 GB, first with a tenth of the rows and then with all. The source and
the target have so many rows each. The client's peak memory should not grow with them.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import local_cluster, measure, shifted_classes, show, spilled_bytes, timed

PARTITION_ROWS = 100_000
REGIONS = np.array(["north", "south", "east", "west", "centre"])


def write_table(folder, n_rows, domain):
    """Eight numbers with gaps, two categories and an id. The region hints at the class."""
    folder.mkdir()
    for part, start in enumerate(range(0, n_rows, PARTITION_ROWS)):
        count, random = min(PARTITION_ROWS, n_rows - start), np.random.default_rng(start)
        X, y = shifted_classes(count, 8, domain, seed=start, n_classes=3)
        X[random.random(X.shape) < 0.03] = np.nan
        table = pd.DataFrame(X).add_prefix("x")
        table["region"] = REGIONS[y + random.integers(3, size=count)]
        table["plan"] = random.choice(np.array(["free", "basic", "full", None]), count)
        table["id"], table["label"] = start + np.arange(count), np.array(["a", "b", "c"])[y]
        table.to_parquet(folder / f"part.{part}.parquet", index=False)


def round_trip(folder):
    import dask.dataframe as dd

    from dkalign import AlignedClassifier, AlignmentWarning

    warnings.simplefilter("ignore", AlignmentWarning)  # It tells of the gaps.
    figures = {}
    with local_cluster(workers=2, memory_limit="1GB") as client:
        source, target = (dd.read_parquet(folder / name) for name in ("source", "target"))
        with timed(figures, "fit_seconds"):
            model = AlignedClassifier().fit(source, "label", target, scratch=folder)
        with timed(figures, "predict_seconds"):
            target.assign(prediction=model.predict(target)).to_parquet(folder / "predicted")
        found = dd.read_parquet(folder / "predicted")
        figures["accuracy"] = float((found.prediction == found.label).mean().compute())
        return figures | {"rows": len(found), "spilled_mb": spilled_bytes(client) / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--folder", help="for the tables and the temporary data")
    arguments, peaks = parser.parse_args(), []
    for n_rows in (arguments.rows // 10, arguments.rows):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            for domain in ("source", "target"):
                write_table(Path(folder, domain), n_rows, domain)
            show(f"{n_rows:,} rows", figures := measure(round_trip, Path(folder)))
        peaks.append(figures["client_mb"])
    print(f"The client's peak is {peaks[1] / peaks[0]:.2f} times that for a tenth of the rows.")


if __name__ == "__main__":
    main()
