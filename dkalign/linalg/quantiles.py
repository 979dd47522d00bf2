"""Optimal transport in one dimension."""

import numpy as np

from dkalign.linalg.arrays import Array


def matched(values: Array, wanted: Array) -> Array:
    """Each column's values, replaced by the `wanted` ones of the same rank. Ties fall at random."""
    order = np.random.default_rng(0).permutation(len(values))
    ranks = np.empty(values.shape, np.intp)
    ranks[order] = values[order].argsort(axis=0, stable=True).argsort(axis=0)
    places = (2 * ranks + 1) * len(wanted) // (2 * len(values))
    return np.take_along_axis(np.sort(wanted, axis=0), places, axis=0)
