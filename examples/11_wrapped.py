"""A model that may not be replaced, through a week in which its sensors change and one fails."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import dkalign

warnings.simplefilter("ignore", dkalign.AlignmentWarning)  # The log keeps them.
rng = np.random.default_rng(0)
STATES = np.array(["sound", "worn", "loose"])
MEANS = np.array([[2, 60, 5, 1450], [6, 64, 5, 1450], [4, 60, 9, 1450]])


def pumps(count=400):
    state = rng.integers(3, size=count)
    rows = rng.normal(MEANS[state], [1, 2, 1, 20])
    table = pd.DataFrame(rows, columns=["vibration", "temperature", "noise", "speed"])
    return table.assign(state=STATES[state])


def new_sensors(table):
    return table.assign(
        vibration=1.5 * table.vibration + 4,
        temperature=table.temperature + 8,
        noise=table.noise - 3,
    )


training = pumps(1000)
X, y = training.drop(columns="state"), training.state
own = LogisticRegression(solver="newton-cholesky").fit(X, y)
model = dkalign.wrap(own, X, y)

week = {day: pumps() for day in ("Mon", "Tue")}
week |= {day: new_sensors(pumps()) for day in ("Wed", "Thu", "Fri", "Sat")}
week["Sun"] = new_sensors(pumps()).assign(noise=0.0)

with tempfile.TemporaryDirectory() as out:
    batches = {day: table.drop(columns="state") for day, table in week.items()}
    dkalign.stream(model, batches, out, adapt=True, half_life=400)
    for entry in map(json.loads, Path(out, "log.jsonl").read_text().splitlines()):
        day = entry["file"]
        predicted, truth = pd.read_csv(f"{out}/{day}.csv").prediction, week[day].state
        print(
            f"{day}: alone {own.score(batches[day], truth):.2f}, "
            f"wrapped {np.mean(predicted == truth):.2f}, "
            f"expected {entry['expected_accuracy']:.2f}; "
            f"drift {entry['drift']:.1f}{' (flagged)' * entry['flagged']}"
        )
        for name, (was, now) in entry["values"].items():
            print(f"     {name} was {was}, and is {now}")
