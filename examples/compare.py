"""The default method beside plain models, skada and its own parts, on real shifts.

    DKALIGN_DATA=... python examples/compare.py --cache scores.jsonl
    python examples/compare.py --cache scores.jsonl --rows constants --sets heart surf
    python examples/compare.py --quick

No method sees a target label. Each score is appended to the cache, so a stopped run resumes.
"""

import argparse
import json
import tempfile
import warnings
from collections import defaultdict
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import real_data
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score, roc_auc_score
from studies import Fit

from dkalign import read_domains
from dkalign.alignment.auto import Tuning
from dkalign.jobs.fit import FitJob
from dkalign.jobs.predict import PredictJob

LEARNERS = ("rbf", "linear", "logistic", "trees", "random trees", "growing")
ALIGNING = ("scaling", "transport", "subspace", "kot", "kwc")
STEPS = ("self-training", "words")
ABLATIONS = {
    f"without {name}": (name,) for name in (*LEARNERS, "unadapted", "shares", *ALIGNING, *STEPS)
}
ABLATIONS["learners alone"] = ("shares", *ALIGNING, *STEPS)
# Sizes and the constants of streams, labels and the estimate are not judged by these tasks.
CONSTANTS = (
    *("evenness", "dissent", "linear_outside", "temperature", "home_start", "table_start"),
    *("shares_start", "displaced_start", "kernel_map_handicap", "rounds", "student_penalty"),
    *("neighbours", "linear_share", "word_rounds", "word_penalty", "word_memory"),
)
ROWS = ("auto", "ablations", "plain", "skada", "constants")


def score(data_set, task, model, rows):
    """Accuracy or R² in percent; AUC for landmine, where 95% of the rows are of one class."""
    if data_set == "landmine":
        return 100 * roc_auc_score(task.target_labels, model.decision_function(rows))
    return percent(task, model.predict(rows))


def percent(task, predicted):
    if task.is_regression:
        return 100 * r2_score(task.target_labels, predicted)
    return 100 * np.mean(predicted == task.target_labels)


def by_commands(task):
    """`dkalign fit` and `dkalign predict` on CSV files, with nothing set."""
    with tempfile.TemporaryDirectory() as folder:
        source, target, model, out = (
            f"{folder}/{n}" for n in ("s.csv", "t.csv", "m.zarr", "p.csv")
        )
        task.X.assign(label=task.y).to_csv(source, index=False)
        task.Xt.to_csv(target, index=False)
        FitJob(source, target, model, regression=task.is_regression).run()
        PredictJob(model, target, out).run()
        return percent(task, pd.read_csv(out).prediction.to_numpy())


def fitted(task):
    if not isinstance(task.X, pd.DataFrame):
        return Fit(task.X, task.y, task.Xt)
    with read_domains(task.X.assign(label=task.y), task.Xt, regression=task.is_regression) as read:
        return Fit(read.X, read.y, read.Xt, task.is_regression)


def parts_in(model):
    """The learners, candidates and steps that had a say. Leaving another out changes nothing."""
    verdict = model.verdict_
    weights = {
        **verdict["learners"],
        **verdict["weights"],
        "self-training": verdict["self_training"],
    }
    return {name for name, weight in weights.items() if weight} | {"words"} & {
        *verdict["statement"].replace(".", " ").split()
    }


def scores(data_set, task, group):
    """(row, score) for each row of the `group`."""
    if group in ("plain", "skada"):
        for name, fit in (peers.TABLES if data_set in real_data.TABLES else peers.ACADEMIC).items():
            if name.startswith("skada") == (group == "skada"):
                yield name, score(data_set, task, *fit(task))
        return
    if group == "auto" and data_set in real_data.TABLES:
        yield "dkalign fit", by_commands(task)
        return
    fit = fitted(task)
    yield "auto", (own := score(data_set, task, fit.model, fit.Xt))
    for name, without in ABLATIONS.items() if group == "ablations" else ():
        changed = parts_in(fit.model) & {*without}
        yield (
            name,
            score(data_set, task, fit.with_tuning(without=without), fit.Xt) if changed else own,
        )
    for field in fields(Tuning) if group == "constants" else ():
        for value in (field.default / 2, field.default * 2) if field.name in CONSTANTS else ():
            model = fit.with_tuning(**{field.name: type(field.default)(value)})
            yield f"{field.name} = {value:g}", score(data_set, task, model, fit.Xt)


def tasks_of(data_set):
    if data_set == "blurred digits":  # Bundled with scikit-learn, for a run without the data sets.
        images, y = load_digits().images[:600], load_digits().target[:600]
        X, Xt = images[:300], ndimage.gaussian_filter(images[300:], (0, 1, 1))
        return [real_data.Task("blur", X.reshape(-1, 64), y[:300], Xt.reshape(-1, 64), y[300:])]
    if data_set in real_data.TABLES:
        return real_data.natural_tasks(data_set)
    if data_set == "all newsgroups":
        return real_data.tasks("newsgroups")
    return real_data.tasks(data_set, 12 if data_set == "newsgroups" else None)


def print_table(sets, known):
    """Markdown. A row's mean is over the sets, each counting once."""
    table = defaultdict(lambda: defaultdict(dict))
    for (data_set, task, _), found in known.items():
        for row, value in found.items():
            table[row][data_set][task] = value
    print("\n| |", " | ".join(sets), "| mean |\n|---|" + "--:|" * (len(sets) + 1))
    for row, found in table.items():
        if all(data_set in found for data_set in sets):
            means = [np.mean([*found[data_set].values()]) for data_set in sets]
            print(f"| {row} |", " | ".join(f"{m:.1f}" for m in [*means, np.mean(means)]), "|")


def main():
    everything = [*real_data.TABLES, *real_data.DATA_SETS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one small bundled task")
    parser.add_argument("--cache", type=Path, help="a JSON Lines file of scores, to resume from")
    parser.add_argument(
        "--sets", nargs="+", choices=[*everything, "all newsgroups"], default=everything
    )
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS[:-1])
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {tuple(key): found for *key, found in map(json.loads, lines)}
    sets = ["blurred digits"] if args.quick else args.sets
    for data_set in sets:
        # The ablations' fit gives the row "auto" too.
        repeats = "ablations" in args.rows and data_set not in real_data.TABLES
        groups = [group for group in args.rows if not (group == "auto" and repeats)]
        for task in tasks_of(data_set) if groups else ():
            for key in ((data_set, task.name, group) for group in groups):
                if key not in known:
                    known[key] = dict(scores(data_set, task, key[-1]))
                    if args.cache:
                        with args.cache.open("a") as file:
                            print(json.dumps([*key, known[key]]), file=file)
    for tables in (True, False):
        if chosen := [name for name in sets if (name in real_data.TABLES) == tables]:
            print_table(chosen, known)


if __name__ == "__main__":
    main()
