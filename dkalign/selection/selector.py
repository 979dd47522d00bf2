"""Small linear models of the signals. `examples/coefficients` fits them and writes their file."""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.special import softmax

from dkalign.linalg.arrays import Array

Signals = Mapping[str, float]
_LEAST_WEIGHT = 0.1  # A candidate with less is not worth its cost in every prediction.


def term(name: str, signals: Signals) -> float:
    """The product of the signals that the name lists. One that is absent counts as zero."""
    return math.prod(1.0 if part == "1" else signals.get(part, 0.0) for part in name.split(" * "))


def predicted(model: str, signals: Signals) -> float:
    # Benchmarks name another file, from a fit that left their data set out.
    coefficients = _read(os.environ.get("DKALIGN_COEFFICIENTS"))[model]
    return sum(value * term(name, signals) for name, value in coefficients.items())


def weights(model: str, candidates: Iterable[Signals]) -> Array:
    return pruned(softmax([predicted(model, signals) for signals in candidates]))


def pruned(shares: Array) -> Array:
    kept = np.where(shares >= min(_LEAST_WEIGHT, shares.max()), shares, 0)
    return kept / kept.sum()


@cache
def _read(path: str | None) -> dict[str, dict[str, float]]:
    file = Path(path) if path else files("dkalign.selection") / "coefficients.toml"
    return tomllib.loads(file.read_text("utf-8"))
