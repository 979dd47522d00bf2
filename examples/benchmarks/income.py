"""A large table from Parquet to Parquet: `dkalign fit` and `predict` against pandas and LightGBM.

    DKALIGN_DATA=... python examples/benchmarks/income.py [peer] [workers] [--rows N]

Half of the rows are the source and half the target, each drawn again and again from one employer
of the income table, with its numbers jittered. Each side is timed as whole processes, and has the
best of three turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import show, timed

PEER = """
import lightgbm, pandas as pd
source, target = pd.read_parquet("source.parquet"), pd.read_parquet("target.parquet")
for name in target.select_dtypes(exclude="number"):
    source[name] = source[name].astype("category")
    target[name] = target[name].astype(source[name].dtype)
model = lightgbm.LGBMClassifier(verbose=-1).fit(source[target.columns], source.label)
pd.DataFrame({"prediction": model.predict(target)}).to_parquet("out.parquet")
"""
TURNS = 3
OURS = (
    "fit source.parquet target.parquet -o model.zarr",
    "predict model.zarr target.parquet -o out.parquet",
)


def write(folder, rows):
    """Returns the target's labels, which its file leaves out."""
    random, real = np.random.default_rng(0), Path(os.environ["DKALIGN_DATA"], "natural", "income")
    for side, employer in {"source": "private", "target": "government"}.items():
        table = pd.read_csv(next(real.glob(f"{employer}.*")))
        table = table.iloc[random.integers(len(table), size=rows // 2)]
        table = table.assign(
            **{e: table[e] + random.normal(0, 1, len(table)) for e in ("age", "hours")}
        )
        hidden = ["label"] * (side == "target")
        table.drop(columns=hidden).to_parquet(folder / f"{side}.parquet", index=False)
    return table.label.to_numpy()


def run(folder, truth, commands, figures):
    with timed(figures):
        for each in commands:
            subprocess.run([sys.executable, *each], cwd=folder, check=True, capture_output=True)
    predicted = pd.read_parquet(folder / "out.parquet").prediction.to_numpy()
    return figures | {"accuracy": 100 * float(np.mean(predicted == truth))}


def compare(rows, sides):
    """Each side is "peer", or a number of workers."""
    found = {side: {} for side in sides}
    with tempfile.TemporaryDirectory() as name:
        truth = write(Path(name), rows)
        for side in sides * TURNS:
            flags = f"--quiet --overwrite {f'--workers {side}' * bool(side)}"
            ours = [f"-m dkalign {each} {flags}".split() for each in OURS]
            commands = [["-c", PEER]] if side == "peer" else ours
            found[side] = run(Path(name), truth, commands, found[side])
    for side, figures in found.items():
        show(f"{rows:,} rows, {side}{' workers' * (side != 'peer')}", figures)
    return {side: figures["seconds"] for side, figures in found.items()}


def compare_peer(rows=1_000_000):
    took = compare(rows, ["peer", 0, 2])
    return {"speed_up": took["peer"] / took[0], "time_with_workers": took[2] / took[0]}


def compare_workers(rows=4_000_000):
    took = compare(rows, [1, 2])
    return {"speed_up": took[1] / took[2]}


if __name__ == "__main__":
    parts = {"peer": compare_peer, "workers": compare_workers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["peer"], help=", ".join(parts))
    parser.add_argument("--rows", type=int, nargs=1, default=[])
    arguments = parser.parse_args()
    for part in arguments.parts:
        show(part, parts[part](*arguments.rows))
