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
from dkalign.alignment.features.novelty import DOMAIN_ROWS, REFERENCE_ROWS, Among, Novelty
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block


@dataclass(frozen=True)
class RowNovelty:
    """A function of normalised rows and their codes, each of which has a place in `domains`."""

    frame: Router
    novelty: Novelty
    domains: list[Among]
    places: Array

    def __call__(self, block: Block, codes: Array | int) -> Array:
        rows, excess = self.frame(block, codes), np.zeros(block.shape[0])
        places = np.broadcast_to(self.places[codes], len(excess))
        for place in np.unique(places).tolist():
            own = np.flatnonzero(places == place)
            excess[own] = self.domains[place].excess(rows[own])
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
    frame, distinct = frame_of(model), RowKeys(copies=True).distinct

    def framed(sample: Sample) -> Sample:
        return frame.sample(model.normalise.sample(sample))

    source = Sample.pooled(memory.sources)
    source = framed(source.stratified(model.task.strata(source.y), REFERENCE_ROWS, model.seed))
    source = distinct(source)
    # The target's labels may have added classes, which are then no longer new.
    if memory.labelled_target and len(
        new := np.flatnonzero(
            ~np.isin(model.task.strata(memory.labelled_target.y), model.task.strata(source.y))
        )
    ):
        source = source.joined(framed(memory.labelled_target[new[:REFERENCE_ROWS]]))
    novelty, target = Novelty(source.rows), memory.target
    # The sources' rows, the pooled target's, and each larger target's.
    samples, places = [source], np.zeros(len(model.roster.is_source), int)
    if len(target) >= FEWEST_ROWS:
        samples.append(framed(distinct(target).evened(DOMAIN_ROWS, model.seed, "novelty")))
        places[~model.roster.is_source] = 1
    codes, counts = np.unique(target.codes, return_counts=True)
    for code in codes[counts >= FEWEST_ROWS].tolist() if len(codes) > 1 else ():
        places[code] = len(samples)
        samples.append(
            framed(distinct(target.of_domain(code)).evened(DOMAIN_ROWS, model.seed, "novelty"))
        )
    return RowNovelty(frame, novelty, [Among(novelty, each.rows) for each in samples], places)
