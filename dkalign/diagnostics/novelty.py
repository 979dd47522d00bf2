"""How unlike every source class a fitted model finds a row, once that is in the frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import ByDomain, Map, by_groups
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.geometry.novelty import Among, Novelty
from dkalign.core.samples import Sample
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model
from dkalign.selection.fits import DefaultFit

_SOURCE_ROWS = 3200


@dataclass(frozen=True)
class RowNovelty:
    """A function of normalised rows and their codes.

    Rows in the `frame` are `compared` with the source's, and with their own domain's if that is
    among the `domains`. Rows with high `scores` for a class that is `added` are not novel.
    """

    frame: ByDomain
    compared: Map
    novelty: Novelty
    domains: Mapping[int, Among]
    scores: ByDomain | None = None
    added: Array | None = None

    def __call__(self, block: Block, codes: Array | int) -> Array:
        rows = np.asarray(self.compared(self.frame(block, codes)))
        each = np.broadcast_to(codes, len(rows))
        places = np.where(np.isin(each, [*self.domains]), each, -1)
        groups = [(place, np.flatnonzero(places == place)) for place in np.unique(places).tolist()]
        excess = by_groups(groups, lambda place, at: self._excess(place, rows[at]))
        if self.scores is not None and self.added is not None:
            is_added = self.added[self.scores(block, codes).argmax(axis=1)]
            excess = np.where(is_added, np.minimum(excess, 0), excess)
        return self.novelty.scores(excess)[:, None]

    def _excess(self, place: int, rows: Array) -> Array:
        among = self.domains.get(place)
        return self.novelty.excess(rows) if among is None else among.excess(self.novelty, rows)


_built: WeakKeyDictionary[Model, RowNovelty] = WeakKeyDictionary()


def novelty_of(model: Model) -> RowNovelty:
    if model not in _built:
        state = model.alignment.statistics
        is_default = isinstance(state, DefaultFit) and state.source.reference is not None
        _built[model] = _of_default(model, state) if is_default else _of_aligner(model)
    return _built[model]


def _of_default(model: Model, state: DefaultFit) -> RowNovelty:
    reference = state.source.reference
    domains = {code: fit.novelty for code, fit in state.fits.items() if fit.novelty}
    added = (reference.priors == 0) & state.source.coding.has_classes
    scores = model.scores if added.any() else None
    return RowNovelty(model.frame, reference.compared, reference.novelty, domains, scores, added)


def _of_aligner(model: Model) -> RowNovelty:
    """From the samples as they are saved, so that a loaded model answers alike."""
    memory = model.memory
    if memory and model.schema.kind != "object" and memory.saved.kept_sources:
        memory = memory.saved
    if memory is None or not memory.kept_sources or model.task is None:
        raise InputError("This model knows too little of its source to measure novelty against.")

    def framed(sample: Sample) -> Sample:
        return model.frame.sample(model.normalise.sample(sample))

    source = Sample.pooled(memory.sources)
    source = framed(source.stratified(model.task.strata(source.y), _SOURCE_ROWS, model.seed))
    novelty, domains = Novelty.of(source.rows, model.task.strata(source.y))[0], {}
    for code in memory.kept_targets or [TARGET]:
        if len(own := memory.target.of_domain(code)) >= FEWEST_ROWS:
            domains[code] = Among.of(novelty, framed(own).rows)[0]
    added = ~np.isin(np.arange(model.task.n_strata), model.task.strata(source.y))
    scores = model.scores if added.any() and model.head else None
    return RowNovelty(model.frame, np.asarray, novelty, domains, scores, added)
