"""Counts, shares and counts per million become logs. That is settled for a whole domain."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dkalign.blocks.passes import glimpse
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.geometry.counts import are_amounts, log_counts
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.pipeline.model import Schema

_LOOKED_AT = 256


def in_scale(schema: Schema, rows: Block | Rows, codes: Array | Rows | int | None = None) -> Any:
    """As the model takes them. A domain that the sample misses goes with the others."""
    if not schema.counts or not rows.shape[0]:
        return rows
    sample = glimpse("scale", rows, _LOOKED_AT)
    raw, others = are_amounts(sample), []
    if not isinstance(codes, int | None):
        own = glimpse("scale", codes, _LOOKED_AT)
        parts = {code: sample[np.flatnonzero(own == code)] for code in np.unique(own)}
        others = [code for code, part in parts.items() if are_amounts(part) != raw]
    if others:
        step: Any = partial(_by_domain, np.array(others), raw)
        return (
            rows.map_paired(step, as_rows(codes)) if isinstance(rows, Rows) else step(rows, codes)
        )
    if not raw:
        return rows
    return rows.map(log_counts) if isinstance(rows, Rows) else log_counts(rows)


def _by_domain(others: Array, raw: bool, block: Block, codes: Array) -> Block:
    is_raw = np.isin(codes, others) != raw
    amounts, logs = np.flatnonzero(is_raw), np.flatnonzero(~is_raw)
    return stack([log_counts(block[amounts]), block[logs]])[np.argsort(np.r_[amounts, logs])]
