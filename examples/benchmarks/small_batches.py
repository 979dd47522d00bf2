"""What `dkalign stream --adapt` costs on many small batches, beside another release of dkalign.

    python examples/benchmarks/small_batches.py [--against CHECKOUT] [--batches 200] [--rows 50]

Each release fits its own default model on the same table, and then takes the same CSV files in one
`--once` run. Time includes the start of the process. Bytes are all that it passed to `write`, as
Linux counts them. Memory is the process's after a quarter of the batches, and after the last.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from harness import MB, shifted_classes, show

FEATURES = 8
FIT_ROWS = 5000


def write_inputs(folder, batches, rows):
    def table(count, domain, seed):
        X, y = shifted_classes(count, FEATURES, domain, seed, n_classes=3)
        return pd.DataFrame(X).add_prefix("x"), y

    source, labels = table(FIT_ROWS, "source", 0)
    source.assign(label=labels).to_csv(folder / "source.csv", index=False)
    table(FIT_ROWS, "target", 0)[0].to_csv(folder / "target.csv", index=False)
    (folder / "inbox").mkdir()
    for number in range(1, batches + 1):
        batch = table(rows, "target", number)[0]
        batch.to_csv(folder / "inbox" / f"{number:06}.csv", index=False, float_format="%.3f")


def streamed(checkout, folder, name, batches):
    command = [sys.executable, "-m", "dkalign"]
    place = {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(checkout.resolve())}}
    fit = ["fit", "source.csv", "target.csv", "-o", f"{name}.zarr", "--quiet"]
    subprocess.run([*command, *fit], **place, check=True, stdout=subprocess.DEVNULL)
    stream = ["stream", f"{name}.zarr", "inbox", "-o", name, "--adapt", "--once", "--settle=0"]
    figures, start = {}, time.perf_counter()
    process = psutil.Popen([*command, *stream], **place, stdout=subprocess.PIPE)
    for done, _ in enumerate(process.stdout, start=1):
        if done in (batches // 4, batches):
            figures[f"resident_mb_at_{done}"] = process.memory_info().rss / MB
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # Its counters are still there.
    seconds, written = time.perf_counter() - start, process.io_counters().write_chars
    if process.wait() or len(list((folder / name).glob("*.csv"))) != batches:
        sys.exit(f"The stream of {checkout} did not take every batch.")
    return {"seconds": seconds, "written_mb": written / MB, **figures}


def compare(checkout=None, batches=200, rows=50):
    with tempfile.TemporaryDirectory() as temporary:
        write_inputs(folder := Path(temporary), batches, rows)
        show("this checkout", ours := streamed(Path(__file__).parents[2], folder, "ours", batches))
        if not checkout:
            return {}
        show("the other release", theirs := streamed(Path(checkout), folder, "theirs", batches))
    return {"speed_up": theirs["seconds"] / ours["seconds"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another release's root")
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--rows", type=int, default=50)
    arguments = parser.parse_args()
    show("ratios", compare(arguments.against, arguments.batches, arguments.rows))
