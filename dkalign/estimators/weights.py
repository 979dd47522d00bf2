"""Read and check the weights of source rows. Lazy weights stay lazy."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from dkalign.alignment.core.survey import Table
from dkalign.blocks.sources import as_rows
from dkalign.errors import InputError
from dkalign.estimators.labels import Labels, read_labels
from dkalign.linalg.arrays import Array


def read_weights(sample_weight: Any, n_rows: int, domain: str) -> Labels:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_labels(sample_weight, "sample_weight", n_rows, domain)
    if len(weights.shape) != 1:
        raise InputError(f"sample_weight must hold one number a row, not shape {weights.shape}.")
    return weights


def weighted(table: Table, weights: Labels | None) -> Table:
    """The table with its weights, each block of which is checked as it is read."""
    if weights is None:
        return table
    return replace(
        table, weights=as_rows(weights).map_with_start(_checked, dtype=np.float64, kind="dense")
    )


def _checked(block: Array, start: int) -> Array:
    try:
        weights = np.asarray(block, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weight must hold numbers only: {error}.") from None
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(
            f"The weight is {weights[bad][0]} at source row {start + bad.argmax()}, counting "
            "from 0. Weights must be finite and not negative."
        )
    return weights
