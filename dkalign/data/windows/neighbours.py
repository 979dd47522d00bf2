"""Windows that follow each other are alike, and would flatter a score if they were split up."""

from __future__ import annotations

from functools import partial

import numpy as np

from dkalign.blocks.passes import glimpse
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant
from dkalign.data.dataset import Dataset
from dkalign.linalg.arrays import Array

_STRETCHES, _LONGEST = 40, 256
_LOOKED_AT = 1024
_FAR = 16  # So many windows apart.
_ALIKE = 0.85  # Of the squared distance between far ones.


def stretches(count: int, positions: Array) -> Array:
    """Which stretch of a recording of `count` windows each of these lies in."""
    return positions // int(np.clip(count // _STRETCHES, 1, _LONGEST))


def units_of(features: Dataset) -> Rows | None:
    """Each window's stretch, if neighbours are alike and no ids say which belong together.

    Several sources need none, for their score is that of one that was left out whole.
    """
    if len(features) < 2 * _STRETCHES or (features.domains and features.domains.distinct[1:]):
        return None
    if features.ids is not None:
        ids = glimpse("ids", features.ids, _LOOKED_AT).tolist()
        if len(set(ids)) < len(ids):
            return None
    rows = glimpse("neighbours", features.X, _LOOKED_AT)
    rows = rows / np.where(deviation := rows.std(axis=0), deviation, 1)
    near, far = (np.median(np.square(rows[lag:] - rows[:-lag]).sum(axis=1)) for lag in (1, _FAR))
    if near >= _ALIKE * far:
        return None
    return constant(len(features), 0).map_with_start(partial(_of_block, len(features)))


def _of_block(count: int, block: Array, start: int) -> Array:
    return stretches(count, start + np.arange(len(block)))
