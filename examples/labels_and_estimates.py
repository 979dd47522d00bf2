"""How near the label-free estimate comes, and what a few target labels gain: docs/trust.md.

    DKALIGN_DATA=... python examples/labels_and_estimates.py --cache runs.jsonl --pictures FOLDER

FOLDER holds the domains of pacs as `dkalign convert --encoder facebook/dinov2-small` wrote them.
Gains are on the rows that were not labelled, against the model without labels on those rows.
"""

import argparse
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import real_data
import scipy.sparse as sp
import zarr
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import StandardScaler
from studies import Fit

from dkalign import read_domains
from dkalign.alignment.auto import Tuning
from dkalign.alignment.auto.estimate import expectation
from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows

SETS = ("income", "heart", "electricity", "reviews", "sentences", "languages", "pacs")
COUNTS = (20, 50, 100, 200)
GRID = {
    "recovery": (0, 0.4, 0.8, 1.2),
    "least_doubt": (0.05, 0.1, 0.15),
    "shares_doubt": (0.1, 0.25, 0.4),
    "dissent_doubt": (0.2, 0.4, 0.6),
}


def tasks(data_set, pictures):
    """(name, source, target, the target's labels), as `read_domains` takes the domains."""
    if data_set != "pacs":
        for task in real_data.natural_tasks(data_set):
            yield task.name, task.X.assign(label=task.y), task.Xt, task.target_labels
    elif pictures:
        for source, target in itertools.permutations(sorted(pictures.glob("*.zarr")), 2):
            truth = np.array(zarr.open(target, mode="r")["y"][...].tolist())
            yield f"{source.stem}->{target.stem}", source, target, truth


def plain_models(data_set, X, Xt):
    """What a user would own, and the rows for it."""
    if data_set in real_data.TABLES:
        scaler = StandardScaler().fit(X)
        models = [LogisticRegression(), HistGradientBoostingClassifier(random_state=0)]
        return models, scaler.transform(X), scaler.transform(Xt)
    if not sp.issparse(X):
        return [LogisticRegression(C=10)], X, Xt
    used = np.unique(np.r_[X.indices, Xt.indices])
    return [RidgeClassifier(tol=1e-2, solver="sparse_cg")], X[:, used], Xt[:, used]


def run(data_set, source, target, truth):
    with read_domains(source, target) as read:
        X, y, Xt = (collect("rows", as_rows(data)) for data in (read.X, read.y, read.Xt))
    fit, truth = Fit(X, y, Xt), truth.astype(y.dtype)
    right = fit.model.predict(Xt) == truth
    found = {"accuracy": right.mean(), "signs": fit.model.verdict_["signs"]}
    suggested = fit.model.suggest(Xt, max(COUNTS))
    random = np.random.default_rng(0).permutation(len(truth))

    def gain(predicted, chosen):
        return 100 * np.delete((predicted == truth) * 1.0 - right, chosen).mean()

    for name, order in {"suggested": suggested, "random": random}.items():
        for count in (count for count in COUNTS if count == 50 or name == "suggested"):
            chosen = order[: min(count, len(truth) // 2)]
            found[f"{count} {name}"] = gain(
                fit.with_labels(chosen, truth[chosen]).predict(Xt), chosen
            )
    (models, X, Xt), chosen = plain_models(data_set, X, Xt), suggested[:50]
    both = sp.vstack([X, Xt[chosen]]) if sp.issparse(X) else np.vstack([X, Xt[chosen]])
    found["plain"] = [
        gain(m.fit(both, np.r_[y, truth[chosen]]).predict(Xt), chosen) for m in models
    ]
    # CBPE: the mean confidence of a model that is calibrated on the source, against its accuracy.
    calibrated = CalibratedClassifierCV(models[-1], method="isotonic", cv=3).fit(X, y)
    found["cbpe"] = calibrated.predict_proba(Xt).max(axis=1).mean() - calibrated.score(Xt, truth)
    return found


def judged(runs, tuning):
    found = [expectation(signs, tuning) for signs in runs.signs]
    low, high = np.transpose([each["expected_range"] for each in found])
    off = np.abs([each["expected_accuracy"] for each in found] - runs.accuracy)
    held = (low <= runs.accuracy) & (runs.accuracy <= high)
    return 100 * pd.DataFrame({"off by": off, "in range": held, "width": high - low}).astype(float)


def left_out(runs):
    """Each set under the constants that do best on the others: near, and 90% in a narrow range."""
    options = [
        Tuning(**dict(zip(GRID, each, strict=True))) for each in itertools.product(*GRID.values())
    ]
    tables, parts = [judged(runs, tuning) for tuning in options], []
    for data_set in runs.set.unique():
        means = [table[runs.set != data_set].mean() for table in tables]
        costs = [m["off by"] + m["width"] / 10 + max(90 - m["in range"], 0) for m in means]
        parts.append(tables[int(np.argmin(costs))][runs.set == data_set])
    return pd.concat(parts)


def plot(gains, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    for data_set, row in gains.iterrows():
        curve = row.accuracy + np.r_[0, row[[f"{count} suggested" for count in COUNTS]]]
        axes.plot([0, *COUNTS], curve, marker="o", markersize=3, label=data_set)
    axes.set(xlabel="Suggested labels", ylabel="Accuracy without labels, plus the gain (%)")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.figure.savefig(path, dpi=100)


def report(runs, picture):
    estimates = judged(runs, Tuning()).join(left_out(runs), rsuffix=", set left out")
    signs = pd.DataFrame([*runs.signs])
    estimates["CBPE, this model"] = 100 * (signs.confidence - runs.accuracy).abs()
    estimates["CBPE, a plain model"] = 100 * runs.cbpe.abs()
    estimates["source's score"] = 100 * (signs.source_score - runs.accuracy).abs()
    by_set = estimates.groupby(runs.set, sort=False).mean()
    by_set.loc["all tasks"] = estimates.mean()
    print(by_set.round(1).to_string(), end="\n\n")
    gains = runs.filter(regex="suggested|random").groupby(runs.set, sort=False).mean()
    gains["plain, 50 suggested"] = runs.groupby("set").plain.agg(
        lambda p: np.mean([*p], axis=0).max()
    )
    gains["accuracy"] = 100 * runs.groupby("set").accuracy.mean()
    print(pd.concat([gains, gains.mean().to_frame("mean").T]).round(2).to_string())
    if picture:
        plot(gains, picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, required=True, help="a JSON Lines file, to resume")
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--pictures", type=Path, metavar="FOLDER")
    parser.add_argument("--plot", type=Path, metavar="PNG")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    args.cache.touch()
    done = {
        (each["set"], each["task"]) for each in map(json.loads, args.cache.read_text().splitlines())
    }
    for data_set in args.sets:
        for name, *task in tasks(data_set, args.pictures):
            if (data_set, name) not in done:
                found = {"set": data_set, "task": name, **run(data_set, *task)}
                with args.cache.open("a") as file:
                    print(json.dumps(found), file=file)
    report(pd.DataFrame(map(json.loads, args.cache.read_text().splitlines())), args.plot)


if __name__ == "__main__":
    main()
