"""Recognise labelled rows on which a score would mislead: trained on, or chosen for being hard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from dkalign.data.files.datasets import Batch
from dkalign.data.labels import is_missing
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model
from dkalign.pipeline.seen import Seen
from dkalign.warned import collecting_warnings

_NOTABLE_SHARE = 0.1
_MOST_RETRACED = 500
_BY_CHANCE = 1e-4
_REMEDY = "For a fair score, label the rows of `dkalign suggest --random`."


@dataclass(frozen=True)
class TrainedRows:
    """What a model can tell of the rows that it was trained on. It has `seen` a `sample_share`."""

    seen: Seen | None
    sample_share: float
    dtype: str

    @classmethod
    def of(cls, model: Model) -> TrainedRows:
        seen = model.memory.seen if model.memory and model.schema.kind != "object" else None
        return cls(seen, seen.source_rows / model.source_rows if seen else 1, model.schema.dtype)

    def find(self, rows: Block, positions: Array) -> tuple[Array, Array]:
        """Which of the rows at `positions` are the target's labelled, and may be the source's."""
        if self.seen is None:
            return np.zeros(len(positions), bool), np.zeros(len(positions), bool)
        rows = rows.astype(self.dtype, copy=False)
        return self.seen.are_labelled(rows, positions), self.seen.may_be_source(rows)

    def count(self, start: int, rows: Block, labels: Array) -> Array:
        """How many of a block's labelled rows `find` finds."""
        given = np.flatnonzero(~is_missing(labels if labels.ndim == 1 else labels[:, 0]))
        return np.sum(self.find(rows[given], start + given), axis=1)

    def warnings(self, counts: Array, labelled: int) -> list[str]:
        (own, sampled), found = counts.tolist(), []
        if own:
            found.append(
                f"The model was trained on {own:,} of these {labelled:,} labelled rows, or on "
                f"copies of them, so the scores are too high. {_REMEDY}"
            )
        share = self.seen.source_share(sampled, labelled) if self.seen else 0
        if (share := min(share / self.sample_share, 1)) >= _NOTABLE_SHARE:
            found.append(
                f"About {share:.0%} of the labelled rows are rows of the source, on which the "
                "model was trained, so the scores are too high. Evaluate on the target."
            )
        return found


def suggestion_warnings(model: Any, batch: Batch, positions: Array, marked: bool) -> list[str]:
    """Labels may have been copied out of the `marked` sheet, so a few are checked afresh."""
    count, total = len(positions), len(batch)
    if not marked and count <= min(_MOST_RETRACED, total / 2):
        with collecting_warnings():  # That there are too few rows to suggest is no news here.
            suggested = model.suggest(batch.X, count, sample_domain=batch.sample_domain)
        shared = np.isin(suggested, positions).sum()
        marked = shared >= count / 4 and hypergeom.sf(shared - 1, total, count, count) < _BY_CHANCE
    message = (
        "The labelled rows were suggested for being hard, so their scores are biased, and are "
        f"usually too low for the other rows. {_REMEDY}"
    )
    return [message] if marked else []
