"""One target domain beside the source: all that a candidate or a signal may consult."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.geometry.mixtures import Mixture
from dkalign.core.geometry.neighbours import Graph
from dkalign.core.geometry.novelty import Among, novel_part
from dkalign.learners.ensemble import disagreement, is_linear, reweighed
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.scores import hard_labels, probabilities
from dkalign.selection.frames import ColumnMoments, placed
from dkalign.selection.shares.labellings import Labellings
from dkalign.selection.shares.model import FEWEST_FOR_SHARES
from dkalign.selection.source import SourceModel
from dkalign.selection.target_ridge import TargetRidge

_MEASURED_ROWS = 384
_LINEAR_OUTSIDE = 0.25
_SEPARATE, _SOME_NEAR, _MOSTLY = 0.6, 0.1, 0.75
_MANY_CLASSES, _LIKE_SHARES = 3, 0.3


def ramp(value: float, start: float, end: float) -> float:
    """0 at the `start`, and 1 at the `end`."""
    return min(max(float(value - start) / (end - start), 0.0), 1.0)


def _are_every_class(far: Array, classes: Array) -> bool:
    """Far rows that fall into many classes as the near ones do are those, measured worse."""
    ours, theirs = (np.bincount(classes, rows) / max(rows.sum(), 1) for rows in (far, ~far))
    return bool(_MANY_CLASSES * theirs @ theirs < 1 and abs(ours - theirs).sum() / 2 < _LIKE_SHARES)


@dataclass(frozen=True)
class MappedRows:
    """The target's rows under one `column_map`, and what the learners make of them there."""

    shift: Shift
    column_map: ColumnMap

    @cached_property
    def rows(self) -> Block:
        return self.column_map(self.shift.rows)

    @cached_property
    def compared(self) -> Array:
        return self.shift.source.reference.compared(self.rows)

    @cached_property
    def distances(self) -> Array:
        """From the measured rows to the source's means."""
        return self.shift.source.reference.means.measure(self.compared[self.shift.measured])

    @cached_property
    def mixture(self) -> Mixture:
        return self.shift.source.reference.mixture(self.distances)

    @cached_property
    def nearest(self) -> tuple[Array, Array]:
        """Each measured row's squared distance to the source, and its nearest means."""
        return self.shift.source.reference.means.among(self.distances)

    @cached_property
    def distance(self) -> float:
        """The logarithm of how much farther the source's rows are than they are from each other."""
        usual = self.shift.source.reference.novelty.usual[0]
        return float(np.log(np.clip(np.median(self.nearest[0]) / usual, 0.5, 50)))

    @cached_property
    def outside(self) -> float:
        """The share of rows that are farther from the source's than 95% of those are."""
        limit = self.shift.source.reference.novelty.usual[1]
        return float(np.mean(self.nearest[0] > 1.001 * limit))

    @cached_property
    def among(self) -> tuple[Among, Array]:
        return Among.of(self.shift.source.reference.novelty, self.compared)

    @cached_property
    def novel(self) -> Array:
        """The rows that are like no class, if they are too many to be chance.

        A new class pulls a move by moments astray, or passes for a share of a known one, so it
        may stand out only in another frame.
        """
        shift, source = self.shift, self.shift.source
        # Where the known classes overlap, a far cluster is of other people, not of another class.
        if source.held_out.get("purity", 0.0) < _SEPARATE or len(shift) < 2 * FEWEST_ROWS:
            return np.zeros(len(shift), bool)
        frames = (self, shift.unmoved, *[shift.rescaled] * (self is not shift.unmoved))
        framings = {id(each.column_map): (each.compared, *each.among) for each in frames}
        far = novel_part(source.reference.novelty, [*framings.values()])
        classes = self.scores.argmax(axis=1)
        if _are_every_class(far, classes):
            return np.zeros(len(shift), bool)
        # Far rows that are all there is of some class may well be that class, shifted. If many
        # are, the others are probably shifted too.
        novel = far & (np.bincount(classes, ~far) > _SOME_NEAR * np.bincount(classes))[classes]
        return np.asarray(novel & (novel.sum() > _MOSTLY * far.sum()))

    @cached_property
    def member_scores(self) -> Array:
        members = self.shift.source.members
        return np.array([member.calibrated(self.rows) for member in members.values()])

    @cached_property
    def weights(self) -> Array:
        """The learners'. A table's may go astray here, and only linear ones extrapolate."""
        model = self.shift.source
        on_source = model.held_out["disagreement"]
        on_target = disagreement(
            self.member_scores[:, self.shift.measured], model.coding.has_classes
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


@dataclass(frozen=True)
class Shift:
    """`rows` are in the view, and end with those whose coded labels are `known`."""

    source: SourceModel
    rows: Block
    known: Array | None = None
    is_drifting: bool = False
    _moments: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def clipping(self) -> ColumnMap:
        return self.source.clipping

    @property
    def is_sparse(self) -> bool:
        return self.clipping.keeps_sparse

    @cached_property
    def columns(self) -> ColumnMoments:
        return ColumnMoments.of(self.rows)

    @cached_property
    def measured(self) -> Array:
        """The rows whose distances to the source's are taken."""
        return draw_indices(len(self), _MEASURED_ROWS, self.source.seed, "measured")

    @cached_property
    def unmoved(self) -> MappedRows:
        return MappedRows(self, self.clipping)

    @cached_property
    def rescaled(self) -> MappedRows:
        return MappedRows(
            self, placed(self.source.columns, self.columns, self.clipping, "diagonal")
        )

    @cached_property
    def labellings(self) -> Labellings | None:
        """By the shares model. The learners' answers, unmoved and scaled, are among its starts."""
        source, model = self.source, self.source.shares
        if model is None or len(self) < FEWEST_FOR_SHARES or len(model.knows) < source.coding.width:
            return None
        guesses = [probabilities(e.scores, source.sharpness) for e in (self.unmoved, self.rescaled)]
        known = None if self.known is None else self.known.argmax(axis=1)
        return model(self.rows, guesses, known, source.seed)

    @cached_property
    def geometry(self) -> MappedRows:
        """Where the target's own neighbours are found, and no clipping presses its rows together.

        Drift may turn the classes into a quiet column, which rescaling would turn down again.
        """
        if self.is_drifting and not self.is_sparse:
            return MappedRows(
                self, placed(self.source.columns, self.columns, self.clipping, "mean")
            )
        return self.rescaled

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.geometry.rows)

    @cached_property
    def ridge(self) -> TargetRidge:
        return TargetRidge(self.geometry.rows, self.geometry.column_map, self.source.seed)

    def shares_moved(self, scores: Array) -> float:
        """The share of rows that would have to change class to give the source's shares."""
        return float(np.abs(hard_labels(scores).mean(axis=0) - self.source.priors).sum() / 2)

    def source_moments(self, count: int) -> tuple[Array, Array]:
        """The source's covariance along the target's leading directions, and with its labels."""
        if count not in self._moments:
            along = self.ridge.along(self.ridge.directions(count)[0])
            self._moments[count] = self.source.reference.moments(along)
        return self._moments[count]
