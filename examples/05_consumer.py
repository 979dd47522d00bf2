"""Plug a message queue into `dkalign.stream`: rows on one topic, their labels later on another.

`Topic` stands in for a Kafka consumer with automatic commits turned off. The process dies half-way,
a message is delivered twice, and the stream still takes each one once.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dkalign

rng = np.random.default_rng(0)


class Topic:
    """Messages with offsets. A consumer that reconnects starts from the last committed one."""

    def __init__(self):
        self.messages, self.position, self.committed = [], 0, 0

    def send(self, table):
        self.messages.append(table.to_json(orient="records"))

    def poll(self):
        if self.position == len(self.messages):
            return None
        self.position += 1
        return self.position - 1, self.messages[self.position - 1]

    def commit(self):
        self.committed = self.position

    def reconnect(self):
        self.position = self.committed


def consume(topic):
    """The stream asks for a message only when the one before is safely in its checkpoint."""
    while message := topic.poll():
        offset, payload = message
        yield offset, json.loads(payload)
        topic.commit()


def readings(count, limit, first_id=0):
    """A machine fails above a load that falls as it wears. The readings alone do not show that."""
    table = pd.DataFrame(rng.normal(size=(count, 3)), columns=["load", "heat", "noise"])
    return table.assign(id=first_id + np.arange(count), fails=table["load"] > limit)


source, features = readings(400, limit=1.0), ["load", "heat", "noise"]
model = dkalign.AlignedClassifier().fit(source[features], source["fails"], source[features])

rows, labels = Topic(), Topic()
days = [readings(250, limit=-0.5, first_id=250 * day) for day in range(5)]
for day in days:
    rows.send(day.drop(columns="fails"))


def crashing_after(last):
    def show(entry):
        if entry["kind"] == "labels":
            print(
                f"labels {entry['file']}: accuracy {entry['accuracy']:.2f}, "
                f"frozen {entry['frozen_accuracy']:.2f}"
            )
            return
        labels.send(days[int(entry["file"])][["id", "fails"]])  # The truth comes a day late.
        if entry["file"] == last:
            raise ConnectionError

    return show


with tempfile.TemporaryDirectory() as folder:
    out = Path(folder, "out")  # Or s3://bucket/out.
    options = {"adapt": True, "half_life": 500, "labels": lambda: consume(labels)}
    try:
        dkalign.stream(model, consume(rows), out, **options, callback=crashing_after("2"))
    except ConnectionError:
        print(f"Crashed before offset {rows.committed} was acknowledged.")
    rows.reconnect()
    labels.reconnect()
    dkalign.stream(model, consume(rows), out, **options, callback=crashing_after(None))
    print("Predictions:", *sorted(path.name for path in out.glob("*.csv")))
