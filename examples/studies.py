"""What target labels, hidden classes and transfer standards do to the default, on real shifts.

    DKALIGN_DATA=... python examples/studies.py --left-out FOLDER [labels novelty intervals spectra]

FOLDER is that of `python -m coefficients`.
"""

import argparse
import warnings
from copy import copy
from dataclasses import replace
from pathlib import Path

import lab_data
import numpy as np
import pandas as pd
from compare import LAB, featurised, fitted, leave_out, tasks_of
from real_data import Task
from sklearn.metrics import roc_auc_score
from sklearn.metrics import root_mean_squared_error as rmse

_FEWEST_HIDDEN = 10
_PAIRS = 10


def with_labels(task, rows):
    known = np.full(len(task.target_labels), None if task.y.dtype.kind in "OU" else np.nan)
    known[rows] = task.target_labels[rows]
    return fitted(task, yt=known)


def labels(name):
    """Accuracy on the rows that were not labelled, and its gain. Random labels are drawn twice."""
    for task in map(featurised, tasks_of(name)):
        model, truth = fitted(task), task.target_labels
        count = 2 * len(model.classes_) if name.endswith("skewed") else min(50, len(truth) // 2)
        right = model.predict(task.Xt) == truth
        drawn = [np.random.default_rng(seed).permutation(len(truth))[:count] for seed in range(2)]
        for way, rows in [
            ("suggested", model.suggest(task.Xt, count)),
            *(("random", e) for e in drawn),
        ]:
            known = np.full(len(truth), None if task.y.dtype.kind in "OU" else np.nan)
            known[rows] = truth[rows]
            after = np.delete(copy(model).adapt(task.Xt, known).predict(task.Xt) == truth, rows)
            yield {
                way: 100 * after.mean(),
                f"{way}: gain": 100 * (after.mean() - np.delete(right, rows).mean()),
            }


def novelty(name):
    """Each class is hidden from the source in turn."""
    for task in tasks_of(name):
        for hidden in np.unique(task.y):
            if np.sum(task.target_labels == hidden) >= _FEWEST_HIDDEN:
                kept = task.y != hidden
                model = fitted(replace(task, X=task.X[kept], y=task.y[kept]))
                new = ~np.isin(task.target_labels, model.classes_)
                found = roc_auc_score(new, model.novelty(task.Xt))
                yield {"AUC": found, "warned": float(model.verdict_["novel_share"] > 0)}


def intervals(name):
    """At 90%, on the rows that were not labelled. Widths are in the labels' own unit."""
    for task in map(featurised, tasks_of(name)):
        truth, found = task.target_labels, {}
        rows = np.random.default_rng(0).permutation(len(truth))[:20]
        for way, model in {"no labels": fitted(task), "20 labels": with_labels(task, rows)}.items():
            lower, upper = model.predict_interval(task.Xt, 0.9).T
            found[f"{way}: cover"] = (
                100 * np.delete((lower <= truth) & (truth <= upper), rows).mean()
            )
            found[f"{way}: width"] = np.mean(upper - lower)
        yield found


def spectra(name):
    """RMSE. Corn is trained on its calibration samples; a cassava year on all the others."""
    domains = list(lab_data.domains(name).values())
    if name == "nir_cassava":
        for at in range(2, len(domains)):
            others = domains[:at] + domains[at + 1 :]
            X, y = (np.concatenate([each[key] for each in others]) for key in "Xy")
            yield _errors(name, Task("", X, y, domains[at]["X"], domains[at]["y"], True))
        return
    for source, target in ((a, b) for a in domains for b in domains if a is not b):
        test, X, y = source["test"], source["X"][~source["test"]], source["y"][~source["test"]]
        task = Task("", X, y, target["X"][test], target["y"][test], True)
        found, home = _errors(name, task), lab_data.pls(X, y).predict(source["X"][test]).ravel()
        richest = task.target_labels >= np.median(task.target_labels)
        for way, rows in {"": slice(None), "richest, ": richest}.items():
            Xt, truth = task.Xt[rows], task.target_labels[rows]
            both = replace(task, Xt=np.r_[target["X"][~test][:_PAIRS], Xt])
            model = fitted(both, pairs=np.c_[:_PAIRS, :_PAIRS])
            found[f"{way}ten pairs"] = rmse(truth, model.predict(Xt))
            found[f"{way}the same rows, unpaired"] = rmse(truth, fitted(both).predict(Xt))
            found[f"{way}PLS, same instrument"] = rmse(truth, home[rows])
        yield found


def _errors(name, task):
    found = {"default": fitted(task).predict(task.Xt), **lab_data.peers(name, task)}
    return {key: rmse(task.target_labels, each) for key, each in found.items()}


STUDIES = {
    "labels": (
        labels,
        ("income", "heart", "electricity", "reviews, text", "emg_myo", "emg_myo, people, skewed"),
    ),
    "novelty": (novelty, LAB),
    "intervals": (intervals, ("bikes", "housing", *lab_data.SPECTRA)),
    "spectra": (spectra, lab_data.SPECTRA),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--left-out", type=Path, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", help="instead of the study's own")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for study, sets in map(STUDIES.get, args.studies):
        means = {}
        for name in args.sets or sets:
            leave_out(args.left_out, name)
            means[name] = pd.DataFrame(study(name)).mean()
        print(f"\n{study.__doc__}\n{pd.DataFrame(means).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
