"""Four classes in eight columns, as any number of people show them."""

import numpy as np

CENTRES = np.random.default_rng(7).normal(0, 2.2, (4, 8))


def rows_of(person, count=300, seed=0):
    """Person 0 is the source. Each of the others has a gain and an offset in every column."""
    own, random = np.random.default_rng(person), np.random.default_rng([person, seed])
    gain, offset = (own.uniform(0.5, 2, 8), own.normal(0, 6, 8)) if person else (1, 0)
    y = random.permutation(count) % 4
    return (CENTRES[y] + random.normal(size=(count, 8))) * gain + offset, y


def crowd(people, count, seed=0):
    """Their rows shuffled together, with labels and names."""
    X, y = map(np.concatenate, zip(*(rows_of(each, count, seed) for each in people), strict=True))
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order], y[order], np.repeat([f"p{each}" for each in people], count)[order]
