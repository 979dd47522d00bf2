"""Random draws that depend on the seed and the global row index, never on the chunking."""

import zlib

import numpy as np

from dkalign.linalg.arrays import Array


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def draw_indices(total: int, count: int, seed: int, purpose: str) -> Array:
    """Sorted distinct indices, one from each of `count` equal stretches of `range(total)`.

    Every stretch is represented, so rows sorted by class are sampled as well as shuffled ones.
    """
    if count >= total:
        return np.arange(total)
    edges = np.arange(count + 1) * total // max(count, 1)
    return generator(seed, purpose).integers(edges[:-1], edges[1:])


def row_uniforms(start: int, count: int, seed: int, purpose: str) -> Array:
    """One number in [0, 1) for each of the rows `start` to `start + count`."""
    bits = np.random.PCG64([seed, zlib.crc32(purpose.encode())])
    return np.random.Generator(bits.advance(int(start))).random(count)


def draw_weighted(weights: Array, threshold: float, seed: int, purpose: str) -> Array:
    """Sorted indices, each drawn with probability min(1, weight / threshold).

    Systematic sampling in a random order, so the count is the sum of those probabilities.
    """
    random = generator(seed, purpose)
    order = random.permutation(len(weights))
    reached = np.floor(np.cumsum(np.minimum(weights[order] / threshold, 1)) + random.random())
    return np.sort(order[np.diff(reached, prepend=0) > 0])


def threshold_for(weights: Array, count: int) -> float:
    """The threshold at which `draw_weighted` draws `count` of more than `count` weights."""
    ordered = np.sort(weights)[::-1]
    # If the j heaviest are certain, the rest share the other places.
    shares = np.cumsum(ordered[::-1])[::-1][:count] / (count - np.arange(count))
    return float(shares.min())
