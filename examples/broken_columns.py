"""Break each column of a real table in turn, and see what a stream's log says: docs/streaming.md.

    DKALIGN_DATA=... python examples/broken_columns.py [--sets heart] [--tasks 2] [--adapt]

A model is fitted on a source and half of a target, saved, and given the other half as one batch:
intact, and with one column zeroed, emptied or in other units. A trial counts if it costs a point of
accuracy. Each is a stream of its own, so that none sees another's rows.
"""

import argparse
import itertools
import tempfile
import warnings

import numpy as np
import pandas as pd
from real_data import natural_tasks

import dkalign

ROWS = 1000
FAULTS = {"zeroed": 0, "emptied": np.nan, "x 1000": 1000, "/ 1000": 0.001}
FAULTS |= {"x 2.54": 2.54, "/ 2.54": 1 / 2.54}


def broken(batch):
    for name, (fault, factor) in itertools.product(batch, FAULTS.items()):
        if not factor > 0:
            yield name, fault, batch.assign(**{name: factor})
        elif batch[name].dtype.kind in "if":
            yield name, fault, batch.assign(**{name: batch[name] * factor})


def logged(model, batch, adapt):
    entries = []
    with tempfile.TemporaryDirectory() as out:
        options = {"target_label": "label", "adapt": adapt, "callback": entries.append}
        dkalign.stream(model, {"batch": batch}, out, **options)
    return entries[0]


def trials(task, adapt):
    half = min(len(task.Xt) // 2, 2 * ROWS)
    batch, truth = task.Xt[half:][:ROWS], task.target_labels[half:][:ROWS]
    with tempfile.TemporaryDirectory() as folder:
        dkalign.AlignedClassifier().fit(task.X, task.y, task.Xt[:half]).save(f"{folder}/model")
        model = dkalign.load(f"{folder}/model")
    intact = logged(model, batch.assign(label=truth), adapt)
    for name, fault, rows in broken(batch):
        entry = logged(model, rows.assign(label=truth), adapt)
        found = {"task": task.name, "column": name, "fault": fault}
        if entry["status"] != "done":
            yield found | {"refused": True}
            continue
        yield found | {
            "refused": False,
            "first": next(iter(entry["columns"]), None) == name,
            "fall": 100 * (intact["accuracy"] - entry["accuracy"]),
            "foretold": 100 * (intact["expected_accuracy"] - entry["expected_accuracy"]),
        }


def figures(found):
    costly = found[found.fall >= 1]
    counts = {"trials": len(found), "refused": found.refused.sum(), "costly": len(costly)}
    counts |= {"ranked first": costly["first"].sum(), "estimate rose": sum(costly.foretold < 0)}
    return pd.Series(counts | {"fall": costly.fall.mean(), "foretold": costly.foretold.mean()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", default=["income", "heart", "electricity"])
    parser.add_argument("--tasks", type=int, default=6, help="of each set")
    parser.add_argument("--adapt", action="store_true", default=None)
    parser.add_argument("--trials", metavar="CSV", help="write every trial here")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dkalign.AlignmentWarning)
    table = pd.DataFrame(
        {"set": name, **trial}
        for name in arguments.sets
        for task in itertools.islice(natural_tasks(name), 0, None, 6 // arguments.tasks)
        for trial in trials(task, arguments.adapt)
    )
    if arguments.trials:
        table.to_csv(arguments.trials, index=False)
    for key in ("set", "fault", lambda _: "all"):
        print(table.groupby(key)[table.columns].apply(figures).round(1).to_string(), end="\n\n")
