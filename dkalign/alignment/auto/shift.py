"""One target domain beside the source: all that a candidate or a signal may consult."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.alignment.auto.frames import Columns, centring, rescaling
from dkalign.alignment.auto.source import SourceModel
from dkalign.alignment.auto.student import Student
from dkalign.alignment.core.blends import Composed
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.moments import FEWEST_ROWS
from dkalign.alignment.features.mixtures import ClassEmbedding, Mixture
from dkalign.alignment.features.neighbours import DistancesTo, Graph, smallest
from dkalign.alignment.features.novelty import REFERENCE_ROWS, Novelty
from dkalign.alignment.features.placement import Placement
from dkalign.alignment.learners.ensemble import averaged, dissent, is_linear, reweighed
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices

NEAREST = 5
_REFERENCE_ROWS = 768
_MEASURED_ROWS = 384
_LINEAR_OUTSIDE = 0.25
_SEPARATE, _SOME_NEAR, _MOSTLY = 0.6, 0.1, 0.75


def ramp(value: float, start: float, end: float) -> float:
    """0 at the `start`, and 1 at the `end`."""
    return float(np.clip((value - start) / (end - start), 0, 1))


class Reference:
    """The source's `model`, and a `whole` sample of its rows in the frame."""

    def __init__(self, model: SourceModel, whole: Sample, seed: int) -> None:
        self.model, self.whole, self.coding, self.seed = model, whole, model.coding, seed
        self.sample = whole.stratified(self.coding.task.strata(whole.y), _REFERENCE_ROWS, seed)
        self.measure = DistancesTo(self.sample.rows)
        distances = self.measure(self.sample.rows)
        self.unit = float(distances.mean()) or 1.0
        self.columns = Columns.of(whole.rows, whole.weights)
        self.labels = self.coding(self.sample.y)
        # Without the classes' weights, which a correction for other shares would undo.
        self.priors = np.average(self.coding(whole.y), axis=0, weights=whole.weights)
        self.sharpness = float(model.held_out["sharpness"])
        # Each class's mean is these weights of the rows; a regression has one class.
        members = self.labels if self.coding.has_classes else np.ones((len(self.labels), 1))
        self.class_rows = members / np.maximum(members.sum(axis=0), 1)
        self.class_distances = self.class_rows.T @ distances @ self.class_rows
        self.embedding = ClassEmbedding.of(np.exp(-distances / self.unit), members)
        np.fill_diagonal(distances, np.inf)
        self.nearest = smallest(distances, min(NEAREST, len(distances) - 1))[0]

    @cached_property
    def novelty(self) -> Novelty:
        strata = self.coding.task.strata(self.whole.y)
        return Novelty(self.whole.stratified(strata, REFERENCE_ROWS, self.seed).rows)


_references: WeakKeyDictionary[SourceModel, Reference] = WeakKeyDictionary()


def kept_reference(model: SourceModel, samples: Sequence[Sample], seed: int) -> Reference:
    """From the rows that a model keeps. A stream asks for it with every batch."""
    if model not in _references:
        placed = model.placed(Sample.pooled(samples))
        placed = RowKeys.between(placed.rows, placed.rows).merged(placed)
        _references[model] = Reference(
            replace(model), placed, seed
        )  # A copy, to keep no key alive.
    return _references[model]


@dataclass(frozen=True)
class Framed:
    """The target's rows under one `placement`, and what the learners make of them there."""

    shift: Shift
    placement: Placement

    @cached_property
    def rows(self) -> Block:
        return self.placement(self.shift.rows)

    @cached_property
    def distances(self) -> Array:
        """From the measured rows to the reference's."""
        return self.shift.source.measure(self.rows[self.shift.measured])

    @cached_property
    def own_distances(self) -> Array:
        rows = self.rows[self.shift.measured]
        return DistancesTo(rows)(rows)

    @cached_property
    def mixture(self) -> Mixture:
        source = self.shift.source
        cross, own = (np.exp(-each / source.unit) for each in (self.distances, self.own_distances))
        return source.embedding.mixture(
            cross, own, source.priors if source.coding.has_classes else np.ones(1)
        )

    @cached_property
    def distance(self) -> float:
        """The logarithm of how much farther the source's rows are than they are from each other."""
        source = self.shift.source
        usual = np.median(source.nearest.mean(axis=1)) + 1e-4 * source.unit
        return float(np.log(np.clip(np.median(self.nearest[0].mean(axis=1)) / usual, 0.5, 50)))

    @cached_property
    def nearest(self) -> tuple[Array, Array]:
        return smallest(self.distances, NEAREST)

    @cached_property
    def outside(self) -> float:
        """The share of rows that are farther from the source's than 95% of those are."""
        source = self.shift.source
        limit = np.quantile(source.nearest[:, 0], 0.95) + 1e-6 * source.unit
        return float(np.mean(self.nearest[0][:, 0] > limit))

    @cached_property
    def novel(self) -> Array:
        """The rows that are like no class, if they are too many to be chance."""
        shift, source = self.shift, self.shift.source
        # Where the known classes overlap, a far cluster is of other people, not of another class.
        if source.model.held_out.get("purity", 0.0) < _SEPARATE or len(shift) < 2 * FEWEST_ROWS:
            return np.zeros(len(shift), bool)
        framings = {id(each.placement): each.rows for each in (self, shift.unmoved)}
        far, classes = source.novelty.part(*framings.values()), self.scores.argmax(axis=1)
        # Far rows that are all there is of some class may well be that class, shifted. If many
        # are, the others are probably shifted too.
        novel = far & (np.bincount(classes, ~far) > _SOME_NEAR * np.bincount(classes))[classes]
        return np.asarray(novel & (novel.sum() > _MOSTLY * far.sum()))

    @cached_property
    def member_scores(self) -> Array:
        model = self.shift.source.model
        return np.array([member.calibrated(self.rows) for member in model.members.values()])

    @cached_property
    def weights(self) -> Array:
        """The learners'. A table's may go astray here, and only linear ones extrapolate."""
        model = self.shift.source.model
        on_source, on_target = (
            model.held_out["dissent"],
            dissent(self.member_scores, model.coding.has_classes),
        )
        usual = on_source.mean(axis=0)
        excess = np.maximum(on_target - on_source, 0) / np.where(usual, usual, 1)
        outside = self.outside * model.is_table
        error = min((m.error for m in model.members.values() if is_linear(m.model)), default=np.inf)
        suffices = ramp(error, 1.1, 1.02) * ramp(outside, 0.05, 0.35)
        share = max(_LINEAR_OUTSIDE * outside, suffices)
        return reweighed(model.members, excess, share, self.shift.is_sparse)

    @cached_property
    def scores(self) -> Array:
        return np.einsum("anc,ac->nc", self.member_scores, self.weights)

    @property
    def spread(self) -> float:
        """Of the learners' scores about their mean."""
        squares = np.square(self.member_scores - self.scores)
        return float(np.sqrt(np.einsum("ac,anc->nc", self.weights, squares)).mean())

    @property
    def model(self) -> Composed:
        """Of rows in the view."""
        return Composed(self.placement, averaged(self.shift.source.model.members, self.weights))


@dataclass(frozen=True)
class Shift:
    """`rows` are in the view, and end with those whose coded labels are `known`."""

    source: Reference
    rows: Block
    known: Array | None = None
    is_drifting: bool = False

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def fence(self) -> Placement:
        return self.source.model.fence

    @property
    def is_sparse(self) -> bool:
        return self.fence.shift is None

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.rows)

    @cached_property
    def measured(self) -> Array:
        """The rows whose distances to the source's are taken."""
        return draw_indices(len(self), _MEASURED_ROWS, self.source.seed, "measured")

    @cached_property
    def unmoved(self) -> Framed:
        return Framed(self, self.fence)

    @cached_property
    def rescaled(self) -> Framed:
        return Framed(self, rescaling(self.source.columns, self.columns, self.fence))

    @cached_property
    def geometry(self) -> Framed:
        """Where the target's own neighbours are found, and no fence presses its rows together.

        Drift may turn the classes into a quiet column, which rescaling would turn down again.
        """
        if self.is_drifting and not self.is_sparse:
            return Framed(self, centring(self.source.columns, self.columns, self.fence))
        return self.rescaled

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.geometry.rows)

    @cached_property
    def student(self) -> Student:
        return Student(self.geometry.rows, self.geometry.placement, self.source.seed)
