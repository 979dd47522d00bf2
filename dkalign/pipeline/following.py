"""What new rows change about one domain. `fit` and `adapt` run this pure task for each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dkalign.core.domains.footprints import MOST_ROWS, Footprint, Sketch
from dkalign.core.domains.maps import Router
from dkalign.core.problem import News
from dkalign.core.samples import Sample, first_in_strata, quotas
from dkalign.linalg.arrays import Block
from dkalign.linalg.draws import generator
from dkalign.pipeline.drift import compare
from dkalign.pipeline.memory import Kept, rows_of
from dkalign.records import record

DECISION_ROWS = 4096
_AFTER_A_JUMP = 1e-9  # What came before all but loses its weight.


class Deciding(Protocol):
    """A method that gives each domain a map of its own. Rows are normalised."""

    def has_jumped(self, fit: Any, known: Sample | None, batch: Sample) -> bool:
        """Whether the batch is so unlike the domain's known rows that those should be forgotten."""

    def decide(self, fit: Any, news: News) -> Any:
        """The domain's new fit, or the one that it has."""

    def predict(self, fit: Any, rows: Block) -> Any:
        """Coded labels."""


@record("domain-state")
class DomainState:
    """What a model has of one domain. Of its labels, it no longer holds the `lost` ones."""

    footprint: Footprint | None = None
    fit: Any = None
    rows: Kept | None = None
    labelled: Sample | None = None
    lost: int = 0


@dataclass(frozen=True)
class Before:
    """A domain's `state`, whose rows now weigh `kept_share` of what they did, and its `hints`."""

    state: DomainState
    kept_share: float = 1.0
    keeps_rows: bool = True
    hints: Any = None


@dataclass(frozen=True)
class Follower:
    """A batch's rows are numbered on from `first_row`. A domain keeps `places` rows."""

    sketch: Sketch | None
    normalise: Router
    decider: Deciding | None
    places: int
    seed: int
    first_row: int = 0

    def __call__(
        self, code: int, batch: Sample, labelled: Sample | None, before: Before
    ) -> DomainState:
        old, normalised = before.state, self.normalise.sample
        batch, labelled = self._numbered(batch), labelled and self._numbered(labelled)
        known, share = rows_of(old.rows) if old.rows else None, before.kept_share
        drift = None
        if self.sketch and old.footprint:
            drift = compare(old.footprint, self.sketch(batch[:: len(batch) // 1024 + 1].rows))
        jumped = False
        if self.decider and old.fit and drift and drift.flagged:
            jumped = self.decider.has_jumped(
                old.fit, known and normalised(known), normalised(batch)
            )
        share *= _AFTER_A_JUMP if jumped else 1

        rows = self._merged(known, batch, share, max(self.places, DECISION_ROWS))
        earlier = old.labelled or (None if jumped else self._relabelled(old, known))
        every = self._merged(earlier, labelled, share, max(self.places, DECISION_ROWS))
        assert rows is not None
        fit = None
        if self.decider:
            news = News(
                normalised(rows),
                normalised(batch),
                every and normalised(every),
                has_new_labels=bool(labelled),
                has_drifted=bool(drift and drift.flagged),
                has_jumped=jumped,
                kept_share=share,
                hints=before.hints,
            )
            fit = self.decider.decide(old.fit, news)
        footprint = self._footprint(old.footprint, rows, share)
        if not before.keeps_rows:
            return DomainState(footprint, fit, lost=len(every or ()) or old.lost)
        rows = rows.thinned(self.places, self.seed, self._purpose)
        every = every and every.thinned(self.places, self.seed, self._purpose)
        return DomainState(footprint, fit, rows, every, 0 if every or jumped else old.lost)

    @property
    def _purpose(self) -> str:
        return f"reservoir {self.first_row}"

    def _numbered(self, sample: Sample) -> Sample:
        return replace(sample, positions=sample.positions + self.first_row)

    def _merged(self, old: Any, new: Any, share: float, places: int) -> Sample | None:
        old = old and old.scaled(share)
        both = old.joined(new) if old and new else old or new
        return both and both.thinned(places, self.seed, self._purpose)

    def _footprint(self, old: Footprint | None, rows: Sample, share: float) -> Footprint | None:
        """Made-up rows scatter otherwise than real ones, so they make no footprint."""
        real = rows[np.flatnonzero(rows.positions >= 0)]
        if self.sketch is None or (old and len(real) < share * min(old.count, MOST_ROWS // 8)):
            return old
        return Footprint.of(self.sketch, real, self.seed) or old

    def _relabelled(self, old: DomainState, known: Sample | None) -> Sample | None:
        """The fit has learnt the labels that saving dropped, so its answers stand in for them."""
        if not (old.lost and known and self.decider and old.fit):
            return None
        labels = self.decider.predict(old.fit, self.normalise.sample(known).rows)
        strata = labels if labels.ndim == 1 else np.zeros(len(labels), np.intp)
        keys = generator(self.seed, "labels").random(len(known))
        chosen = first_in_strata(strata, keys, quotas(np.bincount(strata), old.lost))
        return replace(known, labels=labels, weights=np.ones(len(known)))[chosen]
