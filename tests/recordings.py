"""Windows of a made-up recording, whose classes differ in which hidden source is loud."""

import numpy as np

CHANNELS, LENGTH = 3, 32


def person(seed, count=90, mixing=0.5):
    """Windows and their classes. Each person's electrodes mix the sources in their own way."""
    random = np.random.default_rng(seed)
    y = random.permutation(count) % CHANNELS
    sources = random.normal(size=(count, CHANNELS, LENGTH))
    sources[np.arange(count), y] *= 2.5
    skew = random.normal(size=(CHANNELS, CHANNELS))
    values, vectors = np.linalg.eigh(mixing * (skew + skew.T))
    return (vectors * np.exp(values)) @ vectors.T @ sources, y


def people(seeds=(1, 2, 3), **options):
    """Also each window's person."""
    X, y = zip(*(person(seed, **options) for seed in seeds), strict=True)
    return np.concatenate(X), np.concatenate(y), np.repeat(seeds, len(y[0]))
