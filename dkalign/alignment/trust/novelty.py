"""How unlike every source class a fitted model finds a row, once that is in the frame."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.alignment.auto.fits import DefaultFit
from dkalign.alignment.core.model import Model, sides_of
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.maps import Router
from dkalign.alignment.domains.moments import FEWEST_ROWS
from dkalign.alignment.features.novelty import REFERENCE_ROWS, Novelty
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block

_DOMAIN_ROWS = 512


@dataclass(frozen=True)
class RowNovelty:
    """A function of normalised rows and their codes. Each domain has its `allowances` for shift."""

    frame: Router
    novelty: Novelty
    allowances: Array

    def __call__(self, block: Block, codes: Array | int) -> Array:
        excess = self.novelty.excess(self.frame(block, codes)) - self.allowances[codes]
        return self.novelty.scores(excess)[:, None]


_built: WeakKeyDictionary[Model, RowNovelty] = WeakKeyDictionary()


def novelty_of(model: Model) -> RowNovelty:
    if model not in _built:
        _built[model] = _from_kept_rows(model)
    return _built[model]


def frame_of(model: Model) -> Router:
    """Normalised rows as the learners see them."""
    if not isinstance(state := model.alignment.statistics, DefaultFit):
        return model.features
    pooled, own = state.frame
    return Router(pooled, sides_of(model.roster, 1), own)


def _from_kept_rows(model: Model) -> RowNovelty:
    if (memory := model.memory) is None or model.task is None:
        raise InputError(
            "Novelty is measured against kept source rows, and this model keeps none. Fit it "
            "again with keep_rows above 0, and no precomputed kernel."
        )
    frame = frame_of(model)

    def framed(sample: Sample) -> Sample:
        return frame.sample(model.normalise.sample(sample))

    source = Sample.pooled(memory.sources)
    source = framed(source.stratified(model.task.strata(source.y), REFERENCE_ROWS, model.seed))
    source = RowKeys(copies=True).distinct(source)
    # The target's labels may have added classes, which are then no longer new.
    if memory.labelled_target and len(
        new := np.flatnonzero(
            ~np.isin(model.task.strata(memory.labelled_target.y), model.task.strata(source.y))
        )
    ):
        source = source.joined(framed(memory.labelled_target[new[:REFERENCE_ROWS]]))
    novelty, found = Novelty(source.rows), {}
    for code in np.unique(memory.target.codes).tolist():
        rows = memory.target.of_domain(code).evened(_DOMAIN_ROWS, model.seed, "novelty")
        if len(rows) >= FEWEST_ROWS:
            found[code] = novelty.allowance(novelty.excess(framed(rows).rows))
    allowances = np.where(model.roster.is_source, 0, np.median([*found.values()] or [0.0]))
    allowances[list(found)] = list(found.values())
    return RowNovelty(frame, novelty, allowances)
