"""A fitted model as plain data: what is saved, shipped to workers and adapted."""

from __future__ import annotations

from dataclasses import field
from functools import cached_property, partial
from typing import Any

import numpy as np

from dkalign.blocks.rows import Kind
from dkalign.core.domains.footprints import Footprint, Sketch
from dkalign.core.domains.index import DomainIndex
from dkalign.core.domains.maps import ByDomain, Moves, OwnMaps, Router
from dkalign.core.domains.plausibility import Correlations
from dkalign.core.geometry.scaling import Scaler
from dkalign.core.problem import Alignment, DomainWise, Head, Method
from dkalign.core.tasks import Task
from dkalign.linalg.arrays import Array
from dkalign.pipeline.memory import Memory
from dkalign.records import record


@record("schema")
class Schema:
    """The rows that a model takes. `width` is None for objects; `names` come from a data frame.

    Rows of `counts` are taken as logs. Beside a text's terms, the range `table` has dense columns.
    """

    kind: Kind
    dtype: str
    width: int | None
    names: tuple[str, ...] | None
    counts: bool = False
    table: tuple[int, int] | None = None


@record("model")
class Model:
    """Rows pass through their domain's scaler, then its map.

    Per-source tuples have one entry, or one for each source that the method aligned by itself.
    `aligner` is an unfitted copy of the one that a classifier or regressor was fitted with. The
    `footprints` and the source's `correlations` are of raw rows after the `sketch`. Until it
    `has_target`, the source stands in for the pooled one. Formats 1 and 2 had landmarks that are
    rows.
    """

    schema: Schema
    domain_index: DomainIndex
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
    sketch: Sketch | None = None
    footprints: dict[int, Footprint] = field(default_factory=dict)
    correlations: Correlations | None = None
    has_target: bool = True
    has_earlier_landmarks: bool = False
    id: str = ""
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def source_rows(self) -> int:
        return int(self.domain_index.rows[self.domain_index.is_source].sum())

    @property
    def target_rows(self) -> int:
        return int(self.domain_index.rows[~self.domain_index.is_source].sum())

    @cached_property
    def normalise(self) -> Router:
        scalers = [*self.source_scalers, self.target_scaler]
        return Router(scalers, self._sides, OwnMaps({}, self.own_scalers))

    @cached_property
    def frame(self) -> ByDomain:
        """Normalised rows as the learners see them."""
        return self._by_domain("framed", self.alignment)

    @cached_property
    def features(self) -> ByDomain:
        """Of normalised rows."""
        return self._by_domain("features", self.alignment)

    @cached_property
    def scores(self) -> ByDomain:
        """Of normalised rows, for a model that has a head."""
        assert self.head is not None
        return self._by_domain("scores", self.head)

    def _by_domain(self, name: str, maps: Alignment | Head) -> ByDomain:
        if isinstance(self.method, DomainWise):
            return ByDomain(
                partial(getattr(self.alignment.statistics, name), self.domain_index.is_source)
            )
        return ByDomain(Router([*maps.sources, maps.target], self._sides, maps.own))

    @cached_property
    def _sides(self) -> Array:
        return sides_of(self.domain_index, len(self.source_scalers))


def sides_of(domain_index: DomainIndex, n_sources: int) -> Array:
    """For each code, a position among the sources' maps followed by the target's."""
    sides = np.where(domain_index.is_source, 0, n_sources)
    if n_sources > 1:
        sides[domain_index.side(source=True)] = np.arange(n_sources)
    return sides
