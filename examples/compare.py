"""The default method beside its peers and its own parts, on real shifts: docs/accuracy.md.

    DKALIGN_DATA=... python examples/compare.py --left-out FOLDER --cache scores.jsonl
    python examples/compare.py --rows ablations --sets heart surf
    python examples/compare.py --quick

FOLDER is that of `python -m coefficients`, so each set is scored with coefficients that never saw
it. No method sees a target label. Each score is appended to the cache, so a stopped run resumes.
"""

import argparse
import json
import os
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import field_data
import lab_data
import numpy as np
import pandas as pd
import peers
import real_data
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score, roc_auc_score

from dkalign import AlignedClassifier, AlignedRegressor, read_domains
from dkalign.selection import Auto
from dkalign.selection.candidates import CANDIDATES
from dkalign.selection.training import LEARNERS

LAB = (*lab_data.SENSORS, *lab_data.CELLS)
PREPARATIONS = {
    "unit rows": real_data.with_unit_rows,
    "z-scored": real_data.with_zscores,
    "idle columns": real_data.with_idle_columns,
}
_DENSE = ("surf", "decaf6", "coil20", "digits", "gas", "uci", "emg_myo", "bearings")
_PEOPLE = ("emg_myo", "imu_lifting")
FAMILIES = {
    "field": field_data.TABLES,
    "field regressions": field_data.REGRESSIONS,
    "unnamed": tuple(f"{name}, unnamed" for name in field_data.SETS),
    "people": tuple(f"{name}, people" for name in _PEOPLE),
    "skewed people": tuple(f"{name}, people, skewed" for name in _PEOPLE),
    "lab": LAB,
    "skewed": tuple(f"{name}, skewed" for name in LAB),
    "spectra": lab_data.SPECTRA,
    "tables": real_data.TABLES,
    "academic": tuple(real_data.DATA_SETS),
    "raw": ("reviews, text", "sentences, text", "languages, text", "pacs"),
    "unprepared": ("surf, raw", "gas, raw", "digits, raw"),
    **{way: tuple(f"{name}, {way}" for name in _DENSE) for way in PREPARATIONS},
}
PARTS = ("rbf", *LEARNERS, "axes", *CANDIDATES, "self-training", "own shares", "words")
ABLATIONS = {f"without {name}": (name,) for name in PARTS}
ABLATIONS["learners alone"] = (*list(CANDIDATES)[1:], "self-training", "own shares", "words")
ROWS = ("auto", "plain", "skada", "ablations")


def tasks_of(name):
    data_set, _, way = name.partition(", ")
    if name == "blurred digits":  # Bundled with scikit-learn, for a run without the data sets.
        images, y = load_digits().images[:600], load_digits().target[:600]
        X, Xt = images[:300], ndimage.gaussian_filter(images[300:], (0, 1, 1))
        return [real_data.Task("blur", X.reshape(-1, 64), y[:300], Xt.reshape(-1, 64), y[300:])]
    if name in field_data.SETS or way == "people":
        return field_data.tasks(data_set)
    if way == "unnamed":
        return (replace(task, sample_domain=None) for task in tasks_of(data_set))
    if way.endswith("skewed"):
        draws = enumerate(3 * list(tasks_of(name.removesuffix(", skewed"))))
        return [replace(lab_data.skewed(task, at), name=f"{task.name} {at}") for at, task in draws]
    if way == "raw":
        return real_data.raw_tasks(data_set)
    if way in PREPARATIONS:
        return map(PREPARATIONS[way], list(tasks_of(data_set))[:4])
    if way == "text" or name in real_data.TABLES:
        return real_data.natural_tasks(data_set)
    if name in real_data.DATA_SETS:
        return real_data.tasks(name, 12 if name == "newsgroups" else None)
    return real_data.picture_tasks() if name == "pacs" else lab_data.tasks(name)


def leave_out(folder, name):
    if folder:
        os.environ["DKALIGN_COEFFICIENTS"] = str(folder / f"{name.partition(', ')[0]}.toml")


def featurised(task):
    """A data frame's rows as `dkalign fit` would read them."""
    if not isinstance(task.X, pd.DataFrame):
        return task
    with read_domains(task.X.assign(label=task.y), task.Xt, regression=task.is_regression) as read:
        return replace(task, X=real_data.in_memory(read.X), Xt=real_data.in_memory(read.Xt))


def fitted(task, without=(), **more):
    model = (AlignedRegressor if task.is_regression else AlignedClassifier)(Auto(without=without))
    return model.fit(task.X, task.y, task.Xt, sample_domain=task.sample_domain, **more)


def score(name, task, model, rows):
    """100 times the accuracy or R²; a field regression's error; for landmine's 5% of mines, AUC."""
    if name == "landmine":
        return 100 * roc_auc_score(task.target_labels, model.decision_function(rows))
    return percent(name, task, model.predict(rows))


def percent(name, task, predicted):
    if name.startswith(field_data.REGRESSIONS):
        return 100 * np.abs(predicted - task.target_labels).mean()
    if task.is_regression:
        return 100 * r2_score(task.target_labels, predicted)
    return 100 * np.mean(predicted == task.target_labels)


def self_knowledge(task, model):
    """How true the model's words about itself were."""
    verdict, truth, predicted = model.verdict_, task.target_labels, model.predict(task.Xt)
    low, high = verdict["expected_range"]
    if task.is_regression:
        lower, upper = model.predict_interval(task.Xt, 0.9).T
        yield "range holds", 100.0 * (low <= np.abs(predicted - truth).mean() <= high)
        yield "90% intervals cover", 100 * np.mean((lower <= truth) & (truth <= upper))
        yield (
            "their width, in % of the labels' deviation",
            100 * np.mean(upper - lower) / truth.std(),
        )
        return
    accuracy = np.mean(predicted == truth)
    yield "estimate is off by", 100 * abs(verdict["expected_accuracy"] - accuracy)
    yield "range holds", 100.0 * (low <= accuracy <= high)
    yield "range's width", 100 * (high - low)
    if np.isin(truth, task.y).mean() > 0.98:
        yield "false warnings of novelty", 100.0 * (verdict["novel_share"] > 0)


def scores(name, task, group):
    """(row, score) for each row of the `group`."""
    data_set = name.partition(", ")[0]
    if group == "auto":
        model = fitted(task := featurised(task))
        yield "auto", score(name, task, model, task.Xt)
        yield from self_knowledge(task, model)
    elif group == "ablations":
        task = featurised(task)
        for row, without in ABLATIONS.items():
            yield row, score(name, task, fitted(task, without), task.Xt)
    elif task.sample_domain is not None:
        for row, predicted in field_data.peers(task).items() if group == "plain" else ():
            yield row, percent(name, task, predicted)
    elif data_set in (*LAB, *lab_data.SPECTRA):
        for row, predicted in lab_data.peers(data_set, task).items() if group == "plain" else ():
            yield row, percent(name, task, predicted)
    elif not name.endswith((", text", ", unnamed")):
        for row, fit in (peers.TABLES if name in real_data.TABLES else peers.ACADEMIC).items():
            if row.startswith("skada") == (group == "skada"):
                yield row, score(name, task, *fit(task))


def print_table(sets, known):
    """Markdown. A row's mean is over the sets, each counting once."""
    table = defaultdict(lambda: defaultdict(list))
    for (name, _, _), found in known.items():
        for row, value in found.items() if name in sets else ():
            table[row][name].append(value)
    print("\n| |", " | ".join(sets), "| mean |\n|---|" + "--:|" * (len(sets) + 1))
    for row, found in table.items():
        means = {name: np.mean(values) for name, values in found.items()}
        cells = [f"{means[name]:.1f}" if name in means else "" for name in sets]
        print(f"| {row} |", " | ".join(cells), f"| {np.mean([*means.values()]):.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one small bundled task")
    parser.add_argument("--cache", type=Path, help="a JSON Lines file of scores, to resume from")
    parser.add_argument("--left-out", type=Path, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", default=FAMILIES, help=f"or of {', '.join(FAMILIES)}")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS[:-1])
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {tuple(key): found for *key, found in map(json.loads, lines)}
    for family in ["blurred digits"] if args.quick else args.sets:
        for name in (sets := FAMILIES.get(family, [family])):
            leave_out(args.left_out, name)
            for task in tasks_of(name) if args.rows else ():
                for key in ((name, task.name, group) for group in args.rows):
                    if key not in known:
                        known[key] = dict(scores(name, task, key[-1]))
                        if args.cache:
                            with args.cache.open("a") as file:
                                print(json.dumps([*key, known[key]]), file=file)
        print_table(sets, known)


if __name__ == "__main__":
    main()
