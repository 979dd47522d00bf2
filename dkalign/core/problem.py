"""What a method is given, and what it gives back. All rows here are validated and normalised."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypedDict, runtime_checkable

import numpy as np

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant
from dkalign.core.domains.index import TARGET, DomainIndex
from dkalign.core.domains.maps import OwnMaps
from dkalign.core.geometry.scaling import Scaler
from dkalign.core.projection import RowMap
from dkalign.core.samples import Sample
from dkalign.core.tasks import Task
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.moments import Moments
from dkalign.records import record


@dataclass(frozen=True)
class Domain:
    """One domain, or one side's pooled: all rows, lazily, and what the first pass learnt of them.

    `columns` holds each column's moments (None for objects). `sample` is uniform, and `labelled`
    is stratified by class: for the target, it holds the rows that the user labelled, if any.
    `first_row` counts the rows of the domains before this one. The user's `weights` are in
    `labelled`, and not in `columns` or `sample`. Pooled rows come with their domains' `codes`.
    Rows with equal `units` may not be independent.
    """

    name: str
    rows: Rows
    labels: Rows | None
    columns: Moments | None
    sample: Sample
    labelled: Sample | None
    scaler: Scaler
    first_row: int
    weights: Rows | None = None
    codes: Rows | None = None
    units: Rows | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def row_codes(self) -> Rows:
        return constant(len(self), self.sample.codes[0]) if self.codes is None else self.codes

    @property
    def labels_and_weights(self) -> list[Rows]:
        return [rows for rows in (self.labels, self.weights) if rows is not None]

    @property
    def numbered_sample(self) -> Sample:
        """A source's labelled sample, with positions that run on through all of the sources."""
        assert self.labelled is not None
        return replace(self.labelled, positions=self.labelled.positions + self.first_row)

    def draw(self, count: int, seed: int, purpose: str) -> Sample:
        """`count` rows by seed (or all), from the sample unless it is too small."""
        if len(self.sample) >= min(count, len(self)):
            return self.sample.evened(count, seed, purpose)
        positions = draw_indices(len(self), count, seed, purpose)
        weights = np.full(len(positions), len(self) / len(positions))
        return Sample(take(f"{self.name} {purpose}", self.rows, positions), weights, positions)


class Standards(NamedTuple):
    """The same samples, row by row, as the source and the target measured them.

    The target's `units` mark the pairs that are scans of one standard.
    """

    source: Sample
    target: Sample


@dataclass(frozen=True)
class Problem:
    sources: tuple[Domain, ...]
    target: Domain
    task: Task | None
    seed: int
    domain_index: DomainIndex
    pairs: Standards | None = None
    counts: bool = False
    table: tuple[int, int] | None = None

    @property
    def domains(self) -> tuple[Domain, ...]:
        return (*self.sources, self.target)

    @property
    def has_target(self) -> bool:
        """False where the source stands in for a target that was not given."""
        return self.target.first_row > 0

    @property
    def source_columns(self) -> Moments:
        """Each column's moments over all of the sources together."""
        return reduce(Moments.merge, [domain.columns for domain in self.sources if domain.columns])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision to compute in."""
        return np.dtype(np.float64) if self.target.rows.kind == "object" else self.target.rows.dtype


@dataclass(frozen=True)
class Update:
    """A new target batch of these `domains`, with the samples that the model keeps.

    A domain's earlier rows now weigh `kept_shares[code]` of what they did. `target` is the
    reservoir, with the batch already in it. If the target was
    `rescaled`, statistics of earlier rows no longer apply. An aligner on its own keeps no samples.
    """

    batch: Rows
    codes: Rows
    domains: Array
    kept_shares: Array
    rescaled: bool
    sources: tuple[Sample, ...]
    target: Sample | None
    labelled_target: Sample | None
    seed: int

    @property
    def kept_share(self) -> float:
        """Of an only target."""
        return float(self.kept_shares[TARGET])


@dataclass(frozen=True)
class News:
    """A domain's `rows` at hand, which end with a sample of its latest `batch`, and their labels.

    The earlier rows now weigh `kept_share` of what they did. `hints` are the method's own.
    """

    rows: Sample
    batch: Sample
    labelled: Sample | None
    has_new_labels: bool
    has_drifted: bool
    has_jumped: bool
    kept_share: float
    hints: Any


@record("head")
class Head:
    """Maps from each domain's rows to class scores or outputs.

    Probabilities are the softmax of the scores times `sharpness`. `kind` names the model, and
    `of_features` is the same model of the aligned features. A regression has `misses`: quantiles
    of its errors on the source, and a factor on them for the targets.
    """

    sources: tuple[RowMap, ...]
    target: RowMap
    sharpness: float
    kind: str
    own: OwnMaps | None = None
    of_features: RowMap | None = None
    misses: tuple[Array, float] | None = None


class Facts(TypedDict, total=False):
    """What ran and what it found. `summary()` shows these, and fitted attributes read them."""

    method: str
    solver: str
    kernel: str
    gamma: float | None
    covariance: str
    n_components: int
    rho: float
    reg: float
    tol: float
    penalty: Array | float
    target_scale: float
    source_eigenvalues: Array
    target_eigenvalues: Array
    residuals: Array
    passes: dict[str, int]
    n_landmarks: int
    landmark_renewals: int
    coverage: dict[str, float]
    n_clusters: Any
    cluster_mapping: Any
    source_cluster_sizes: Any
    target_cluster_sizes: Any
    history: Any
    view: str


@record("alignment")
class Alignment:
    """Maps from each domain's rows to aligned features.

    `facts` says what ran and what it found. `statistics` is the method's own, for `adapt`. A method
    that trains its own predictor gives a `head`. One that has the source's features at hand gives
    `fitted_sources` to save a pass; they are not stored. Features that are not centred come with
    their `centre`, for the built-in models to subtract. Of domains that were pooled, some have
    their `own` maps, and `matched` is what those need to adapt.
    """

    sources: tuple[RowMap, ...]
    target: RowMap
    facts: Facts
    statistics: Any = None
    head: Head | None = None
    fitted_sources: tuple[Array, ...] | None = None
    centre: Array | None = None
    own: OwnMaps | None = None
    matched: Any = None


class Method(Protocol):
    """A record of a method's parameters. Raises `InputError` for what it cannot do."""

    def align(self, problem: Problem) -> Alignment: ...


@runtime_checkable
class DomainWise(Protocol):
    """A method that takes all sources pooled, and gives each domain a map by itself."""

    def takes_logs(self, task: Task, source: Sample, target: Sample, seed: int) -> bool:
        """Whether the rows are counts, which it wants as logs."""

    def task_of(self, alignment: Alignment) -> Task:
        """With its decisions tuned."""

    def hints(self, alignment: Alignment, problem: Problem) -> Mapping[int, Any]:
        """What a fit knows of some targets beside their rows."""

    def decider(self, alignment: Alignment) -> tuple[Any, Mapping[int, Any]]:
        """What decides on a domain in a task, and the domains' fits so far."""

    def joined(
        self,
        alignment: Alignment,
        decided: Mapping[int, Any],
        rows: Rows,
        codes: Rows,
        kept_shares: Array,
        domain_index: DomainIndex,
        pooled: Sample | None = None,
    ) -> Alignment:
        """With the fits that those tasks gave."""

    def widened(self, alignment: Alignment, task: Task) -> Alignment:
        """For a task with further classes."""


@runtime_checkable
class Planned(Protocol):
    """A method that can tell from the domains' shapes, the target's last, that it cannot fit."""

    def require_memory(self, rows: Sequence[Rows]) -> None: ...
