"""The default's features, in which domains mix and classes stay apart."""

from __future__ import annotations

import numpy as np

from dkalign.core.projection import RowMap
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.linalg.scores import hard_labels, probabilities
from dkalign.records import record

_PRIOR_ROWS = 3
_SHARPNESS = 2.0


@record("embedding")
class Embedding:
    """The frame's `directions` and then the model's `scores` times `size`.

    The directions of a row lose the `offsets` of its likely classes, as in Harmony's correction.
    """

    directions: RowMap
    scores: RowMap
    size: float
    offsets: Array | None = None

    @property
    def width(self) -> int:
        return self.directions.width + self.scores.width

    def __call__(self, block: Block) -> Array:
        scores = self.scores(block)
        features = np.hstack([self.directions(block), scores * self.size])
        return without_offsets(features, scores, self.offsets)


def without_offsets(features: Array, scores: Array, offsets: Array | None) -> Array:
    return features if offsets is None else features - probabilities(scores, _SHARPNESS) @ offsets


def class_offsets(features: Array, scores: Array, means: Array) -> Array:
    """How far a domain's classes lie from the source's `means`, less for those with few rows."""
    labels = hard_labels(scores)
    counts = labels.sum(axis=0)[:, None]
    is_known = means.any(axis=1, keepdims=True) & (counts >= FEWEST_MEMBERS)
    return (labels.T @ features - counts * means) / (counts + _PRIOR_ROWS) * is_known
