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
