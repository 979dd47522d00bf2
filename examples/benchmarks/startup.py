"""`dkalign predict` on a small CSV file, start to finish, against a script of scikit-learn's.

    python examples/benchmarks/startup.py

Times are the best of five, taken in turns.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import pandas as pd
from harness import shifted_classes, show, timed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SCRIPT = """
import joblib, pandas as pd
predicted = joblib.load("model.joblib").predict(pd.read_csv("target.csv"))
pd.DataFrame({"prediction": predicted}).to_csv("theirs.csv", index=False)
"""
FIT = "-m dkalign fit source.csv target.csv --label label -o model.zarr"
PREDICT = "-m dkalign predict model.zarr target.csv -o ours.csv --overwrite"


def python(folder, *arguments):
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def compare_predictions(folder):
    (X, y), (Xt, _) = (shifted_classes(1000, 12, d, n_classes=3) for d in ("source", "target"))
    source, target = (pd.DataFrame(rows).add_prefix("x") for rows in (X, Xt))
    source.assign(label=y).to_csv(folder / "source.csv", index=False)
    target.to_csv(folder / "target.csv", index=False)
    pipeline = make_pipeline(StandardScaler(), HistGradientBoostingClassifier())
    joblib.dump(pipeline.fit(source, y), folder / "model.joblib")
    run, figures = partial(python, folder), {}
    run(*FIT.split())
    for _ in range(5):
        with timed(figures, "dkalign"):
            run(*PREDICT.split())
        with timed(figures, "script"):
            run("-c", SCRIPT)
    return figures | {"times_script": figures["dkalign"] / figures["script"]}


def compare():
    with tempfile.TemporaryDirectory() as name:
        return compare_predictions(Path(name))


if __name__ == "__main__":
    show("predict", compare())
