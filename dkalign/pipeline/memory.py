"""The samples by which a model goes on adapting. They are real rows until the model is saved."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.core.domains.index import TARGET
from dkalign.core.samples import Sample
from dkalign.core.summaries import Summary
from dkalign.core.tasks import Classification, Task
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.pipeline.seen import Seen
from dkalign.records import record

Kept = Sample | Summary

_DOMAINS_AT_CAPACITY = 4
_FEWEST_PLACES = 128


@record("memory")
class Memory:
    """Each sample is at most `capacity` long. Saved, it is a `Summary` unless there is `consent`.

    `kept_targets` are reservoirs of the domains that came last, whose weights fade with the
    half-life, and `kept_labels` their labelled rows. Saving leaves only the number of those, in
    `lost_labels`, and a way to know them again, in `seen`. `target_columns` are the running moments
    behind the pooled target's z-scores, and `domain_columns` those behind each domain's.
    """

    kept_sources: tuple[Kept, ...]
    kept_targets: dict[int, Kept]
    kept_labels: dict[int, Sample]
    lost_labels: dict[int, int]
    capacity: int
    consent: bool = False
    target_columns: Moments | None = None
    domain_columns: GroupSums | None = None
    seen: Seen | None = None

    @cached_property
    def sources(self) -> tuple[Sample, ...]:
        return tuple(map(rows_of, self.kept_sources))

    @cached_property
    def target(self) -> Sample:
        """All targets' together. If there are none, the sources stand in."""
        if self.kept_targets:
            return Sample.pooled([rows_of(each) for each in self.kept_targets.values()])
        pooled = Sample.pooled(self.sources)
        return replace(pooled, labels=None, domains=np.full(len(pooled), TARGET))

    @cached_property
    def labelled_target(self) -> Sample | None:
        return Sample.pooled(list(self.kept_labels.values())) if self.kept_labels else None

    @property
    def has_labels(self) -> bool:
        return bool(self.kept_labels or self.lost_labels)

    def knows(self, task: Task) -> bool:
        """Whether a model can be learnt anew. A class of under five rows leaves no mean."""
        if not self.kept_sources or not isinstance(task, Classification):
            return bool(self.kept_sources)
        if not any(isinstance(each, Summary) for each in self.kept_sources):
            return True
        held = np.concatenate([each.y for each in self.sources])
        return bool(np.isin(np.flatnonzero(task.counts * task.class_weights), held).all())

    def places(self, domains: int) -> tuple[int, int]:
        """How many rows each of a batch's domains may keep, and how many of the domains."""
        room = _DOMAINS_AT_CAPACITY * self.capacity
        each = min(max(room // domains, _FEWEST_PLACES), self.capacity)
        return each, room // each

    def with_latest(self, rows: dict[int, Sample], labels: dict[int, Sample]) -> Memory:
        """The domains that came longest ago make room. Their decisions stay."""
        kept, room = dict[int, Kept](), _DOMAINS_AT_CAPACITY * self.capacity
        earlier = [each for each in self.kept_targets.items() if each[0] not in rows]
        for code, each in reversed([*earlier, *rows.items()]):
            if (room := room - len(each)) < 0:
                break
            kept[code] = each
        labels, lost = self.kept_labels | labels, {**self.lost_labels}
        lost = {code: count for code, count in lost.items() if code not in rows}
        return replace(
            self,
            kept_targets=dict(reversed(kept.items())),
            kept_labels={code: each for code, each in labels.items() if code in kept},
            lost_labels=lost | {code: len(e) for code, e in labels.items() if code not in kept},
        )

    @cached_property
    def saved(self) -> Memory:
        """With nobody's rows, unless the user has consented."""
        if self.consent:
            return self
        every = (*self.kept_sources, *self.kept_targets.values())
        side_by_side(_summary, [e for e in every if isinstance(e, Sample) and e not in _summaries])
        targets = {code: _summary(each) for code, each in self.kept_targets.items()}
        return replace(
            self,
            kept_sources=tuple(filter(None, map(_summary, self.kept_sources))),
            kept_targets={code: each for code, each in targets.items() if each},
            kept_labels={},
            lost_labels=self.lost_labels | {k: len(e) for k, e in self.kept_labels.items()},
            domain_columns=self.domain_columns and self.domain_columns.of_several_rows(),
        )


def rows_of(kept: Kept) -> Sample:
    return kept.sample if isinstance(kept, Summary) else kept


_summaries: WeakKeyDictionary[Sample, Summary | None] = WeakKeyDictionary()


def _summary(kept: Kept) -> Summary | None:
    """A stream saves its model again and again, and most of its samples are as they were."""
    if isinstance(kept, Summary):
        return kept
    if kept not in _summaries:
        _summaries[kept] = Summary.of(kept, 0)
    return _summaries[kept]
