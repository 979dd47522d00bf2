"""People who measure the same three gestures, each with a gain and an offset of their own."""

import zlib

import numpy as np
import pandas as pd

GESTURES = np.array(["fist", "open", "wave"])
SENSORS = list("abcd")


def person(name, count, seed=0, gestures=3):
    """`force` is a quantity to predict. Other seeds give more rows of the same person."""
    own = np.random.default_rng(zlib.crc32(name.encode()))
    gain, offset = own.uniform(0.6, 1.6, 4), own.normal(0, 5, 4)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    kinds = random.permutation(count) % gestures
    true = random.normal(size=(count, 4)) + 5 * np.eye(4)[kinds]
    table = pd.DataFrame((true * gain + offset).round(4), columns=SENSORS)
    return table.assign(
        id=[f"{zlib.crc32(name.encode())}-{seed}-{row}" for row in range(count)],
        person=name,
        label=np.append(GESTURES, "point")[kinds],
        force=(true @ [1, -1, 0.5, 0] + 0.5 * random.normal(size=count)).round(4),
    )


def people(counts, seed=0, regression=False):
    """Shuffled together, from a number of rows by name. `label` is the gesture or the force."""
    table = pd.concat([person(name, count, seed) for name, count in counts.items()])
    table = table.assign(label=table.force) if regression else table
    return table.drop(columns="force").sample(frac=1, random_state=seed, ignore_index=True)
