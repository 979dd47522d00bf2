"""What `dkalign.wrap` adds to boosted trees and a linear model, on real shifts: docs/wrap.md.

    DKALIGN_DATA=... python examples/wrapped_accuracy.py [--sets bearings heart] [--no-default]

Each model is trained on the source with scikit-learn's defaults, wrapped with those same rows, with
their labels or without, and adapted to the target without any. Scores are accuracy or R² in points.
The default's gain is over its own learners with nothing adapted.
"""

import argparse
import warnings

import pandas as pd
from compare import ABLATIONS, tasks_of
from real_data import TABLES
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dkalign
from dkalign.selection import Auto


def own_models(task):
    def after(numbers, last):
        if not isinstance(task.X, pd.DataFrame):
            return make_pipeline(numbers, last)
        words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=words
        )
        return make_pipeline(columns, last)

    trees = HistGradientBoostingRegressor if task.is_regression else HistGradientBoostingClassifier
    linear = Ridge() if task.is_regression else LogisticRegression(max_iter=500)
    yield "trees", after("passthrough", trees(random_state=0))
    yield "linear", after(make_pipeline(SimpleImputer(), StandardScaler()), linear)


def scores(task, with_default):
    def score(model):
        return 100 * model.score(task.Xt, task.target_labels)

    if with_default:
        default = dkalign.AlignedRegressor if task.is_regression else dkalign.AlignedClassifier
        ways = Auto(without=ABLATIONS["learners alone"]), Auto()
        yield "default", *(score(default(way).fit(task.X, task.y, task.Xt)) for way in ways)
    for name, model in own_models(task):
        alone = score(model.fit(task.X, task.y))
        for title, y in {name: None, f"{name}, with y": task.y}.items():
            yield title, alone, score(dkalign.wrap(model, task.X, y).adapt(task.Xt))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", default=["emg_myo", "bearings", *TABLES])
    parser.add_argument("--no-default", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.sets:
        with_default = name not in TABLES and not arguments.no_default
        rows = [each for task in tasks_of(name) for each in scores(task, with_default)]
        table = pd.DataFrame(rows, columns=[name, "alone", "adapted"])
        groups = table.assign(gain=table.adapted - table.alone).groupby(name, sort=False)
        print(groups.mean().assign(least=groups.gain.min()).round(1), end="\n\n", flush=True)
