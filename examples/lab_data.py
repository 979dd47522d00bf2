"""Shifts between people, batches and instruments: the tasks, and what such users would run.

Each set is `lab/<set>/<domain>.npz` in the folder that `DKALIGN_DATA` names, with `X`, `y` and
`columns`. docs/accuracy.md credits the data.
"""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from real_data import Task, data_folder
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

SENSORS = ("emg_myo", "imu_lifting", "bearings")
CELLS = ("sc_cellbench", "sc_pbmc10x", "sc_rnamix")
SPECTRA = ("nir_corn", "nir_cassava")
_FEWEST_ROWS = 60


@cache
def domains(data_set, folder="lab"):
    """Each domain's arrays by its name. The files are sorted by class, so rows are shuffled."""
    found = {}
    for path in sorted((data_folder() / folder / data_set).glob("*.npz")):
        with np.load(path) as file:
            order = np.random.default_rng(0).permutation(len(file["y"]))
            found[path.stem] = {k: v if k == "columns" else v[order] for k, v in file.items()}
    return found


def table(data_set, by, label):
    """All domains in one frame, with their names and their labels in these two columns."""
    frames = [
        pd.DataFrame(each["X"], columns=each["columns"]).assign(**{by: name, label: each["y"]})
        for name, each in domains(data_set).items()
    ]
    return pd.concat(frames, ignore_index=True)


def tasks(data_set):
    """Among up to three domains, every ordered pair. Among more, each to the next."""
    names = list(found := domains(data_set))
    ring = zip(np.roll(names, 1), names, strict=True)
    for first, second in itertools.permutations(names, 2) if len(names) <= 3 else ring:
        source, target = found[first], found[second]
        rows = source["X"], source["y"], target["X"], target["y"]
        yield Task(f"{first}->{second}", *rows, is_regression=data_set in SPECTRA)


def skewed(task, seed):
    """The task with class shares drawn at random for its target, so that some are rare."""
    random = np.random.default_rng(seed)
    codes = np.unique(task.target_labels, return_inverse=True)[1]
    kept = np.zeros(0, bool)
    while kept.sum() < min(_FEWEST_ROWS, len(codes) // 2):
        shares = random.dirichlet(np.full(codes.max() + 1, 0.7))
        kept = random.random(len(codes)) < shares[codes] / shares.max()
    return replace(task, Xt=task.Xt[kept], target_labels=task.target_labels[kept])


def logs(rows):
    """Of counts per 10,000, if the rows are counts."""
    if rows.dtype.kind != "i":
        return rows
    return np.log1p(1e4 * rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)


def pls(X, y):
    """With as many components, up to 15, as cross-validation picks."""
    grid, folds = {"n_components": range(1, 16)}, KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(PLSRegression(scale=False), grid, scoring="neg_mean_squared_error")
    return search.set_params(cv=folds).fit(X, y)


def peers(data_set, task):
    """Predictions of a plain model, and of the field's usual corrections."""
    X, y, Xt = logs(task.X), task.y, logs(task.Xt)
    if data_set in SENSORS:
        linear, svm = LogisticRegression(max_iter=300).fit(scale(X), y), SVC().fit(scale(X), y)
        return {
            "plain": linear.predict(StandardScaler().fit(X).transform(Xt)),
            "z-scored, linear": linear.predict(scale(Xt)),
            "z-scored, SVM": svm.predict(scale(Xt)),
        }
    model = pls(X, y) if task.is_regression else LogisticRegression(max_iter=500).fit(X, y)
    centred = Xt - Xt.mean(axis=0) + X.mean(axis=0)
    return {"plain": model.predict(Xt).ravel(), "centred": model.predict(centred).ravel()}
