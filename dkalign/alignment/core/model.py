"""A fitted model as plain data: what is saved, shipped to workers and adapted."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from dkalign.alignment.core.problem import Alignment, Head, Method
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Task
from dkalign.alignment.domains.maps import Moves, OwnMaps, Router
from dkalign.alignment.domains.roster import Roster
from dkalign.alignment.features.scaling import Scaler
from dkalign.blocks.rows import Kind
from dkalign.linalg.arrays import Array
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.records import record


@record("schema")
class Schema:
    """The rows that a model takes. `width` is None for objects; `names` come from a data frame."""

    kind: Kind
    dtype: str
    width: int | None
    names: tuple[str, ...] | None


@record("memory")
class Memory:
    """The raw rows that a model keeps so that it can adapt, each sample at most `capacity` long.

    `target` is a reservoir whose weights fade with the half-life. `target_columns` are the running
    moments behind the pooled target's z-scores, and `domain_columns` those behind each domain's.
    """

    sources: tuple[Sample, ...]
    target: Sample
    labelled_target: Sample | None
    target_columns: Moments | None
    capacity: int
    domain_columns: GroupSums | None = None


@record("model")
class Model:
    """Rows pass through their domain's scaler, then its map.

    Per-source tuples have one entry, or one for each source that the method aligned by itself.
    `aligner` is an unfitted copy of the one that a classifier or regressor was fitted with.
    `origin` is the digest by which a stream knows a model that was translated from format 1.
    """

    schema: Schema
    roster: Roster
    source_scalers: tuple[Scaler, ...]
    target_scaler: Scaler
    own_scalers: Moves | None
    method: Method
    alignment: Alignment
    task: Task | None
    head: Head | None
    memory: Memory | None
    seed: int
    batches: int = 0
    aligner: Any = None
    origin: str | None = None

    @property
    def source_rows(self) -> int:
        return int(self.roster.rows[self.roster.is_source].sum())

    @property
    def target_rows(self) -> int:
        return int(self.roster.rows[~self.roster.is_source].sum())

    @cached_property
    def normalise(self) -> Router:
        scalers = [*self.source_scalers, self.target_scaler]
        return Router(scalers, self._sides, OwnMaps({}, self.own_scalers))

    @cached_property
    def features(self) -> Router:
        """Of normalised rows."""
        return self._router(self.alignment)

    @cached_property
    def scores(self) -> Router:
        """Of normalised rows, for a model that has a head."""
        assert self.head is not None
        return self._router(self.head)

    def _router(self, maps: Alignment | Head) -> Router:
        return Router([*maps.sources, maps.target], self._sides, maps.own)

    @cached_property
    def _sides(self) -> Array:
        return sides_of(self.roster, len(self.source_scalers))


def sides_of(roster: Roster, n_sources: int) -> Array:
    """For each code, a position among the sources' maps followed by the target's."""
    sides = np.where(roster.is_source, 0, n_sources)
    if n_sources > 1:
        sides[roster.side(source=True)] = np.arange(n_sources)
    return sides
