"""Recognise labelled rows on which a score would mislead: trained on, or chosen for being hard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from dkalign.alignment.core.model import Model
from dkalign.alignment.core.repeats import RowKeys, row_hashes
from dkalign.estimators.labels import is_missing
from dkalign.linalg.arrays import Array, Block

_NOTABLE_SHARE = 0.1
_MOST_RETRACED = 500
_BY_CHANCE = 1e-4
_REMEDY = "For a fair score, label the rows of `dkalign suggest --random`."


@dataclass(frozen=True)
class TrainedRows:
    """Hashes of the labelled target rows, and of the source rows, that a model keeps."""

    target: Array
    source: Array
    source_share: float
    dtype: str

    @classmethod
    def of(cls, model: Model) -> TrainedRows:
        target = source = np.empty(0, np.uint64)
        if (memory := model.memory) is not None:
            if memory.labelled_target:
                target = row_hashes(memory.labelled_target.rows)
            kept, others = memory.sources[0].rows, memory.target.rows
            if RowKeys.between(kept, others).copies:  # Else rows are alike by chance.
                source = np.concatenate([row_hashes(each.rows) for each in memory.sources])
        return cls(target, source, len(source) / sum(model.source_rows), model.schema.dtype)

    def count(self, _start: int, rows: Block, labels: Array) -> Array:
        """How many of a block's labelled rows are among the target's, and among the source's."""
        given = np.flatnonzero(~is_missing(labels if labels.ndim == 1 else labels[:, 0]))
        hashes = row_hashes(rows[given].astype(self.dtype, copy=False))
        return np.array([np.isin(hashes, known).sum() for known in (self.target, self.source)])

    def warnings(self, counts: Array, labelled: int) -> list[str]:
        (own, sampled), found = counts.tolist(), []
        if own:
            found.append(
                f"The model was trained on {own:,} of these {labelled:,} labelled rows, or on rows "
                f"just like them, so the scores are too high. {_REMEDY}"
            )
        if sampled and (share := min(sampled / self.source_share / labelled, 1)) >= _NOTABLE_SHARE:
            found.append(
                f"About {share:.0%} of the labelled rows are rows of the source, on which the "
                "model was trained, so the scores are too high. Evaluate on the target."
            )
        return found


def suggestion_warnings(model: Any, rows: Any, positions: Array, marked: bool) -> list[str]:
    """Labels may have been copied out of the `marked` sheet, so a few are checked afresh."""
    count, total = len(positions), rows.shape[0]
    if not marked and count <= min(_MOST_RETRACED, total / 2):
        shared = np.isin(model.suggest(rows, count), positions).sum()
        marked = shared >= count / 4 and hypergeom.sf(shared - 1, total, count, count) < _BY_CHANCE
    message = (
        "The labelled rows were suggested for being hard, so their scores are biased, and are "
        f"usually too low for the other rows. {_REMEDY}"
    )
    return [message] if marked else []
