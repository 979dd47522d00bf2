"""Where the target lies among the source's rows: as it is, and after each way of moving it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dkalign.alignment.auto.tuning import Tuning, ramp
from dkalign.alignment.core.naming import column_name
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features import moves
from dkalign.alignment.features.neighbours import share_outside
from dkalign.alignment.features.placement import Placement, Profile
from dkalign.alignment.learners.lesson import Coding
from dkalign.errors import warn
from dkalign.linalg.arrays import Array


@dataclass(frozen=True)
class Move:
    """`need` is 1 where the target lies outside the source and this placement brings it inside."""

    placement: Placement
    need: float


@dataclass(frozen=True)
class Positions:
    """`outside` is the share of target rows that are far from the source's, under `shared`.

    `roomy` is `shared` with wider fences, if those would press the target's rows together.
    A stream that drifts gradually `stays` in it.
    """

    shared: Placement
    outside: float
    roomy: Placement
    scaling: Move | None = None
    transport: Move | None = None
    stays: bool = False

    @classmethod
    def of(
        cls,
        profile: Profile | None,
        shared: Placement,
        known: Sample,
        target: Sample,
        coding: Coding,
        tuning: Tuning,
        seed: int,
    ) -> Positions:
        """The `known` source rows are placed already, and the `target` is not."""
        source = known.thinned(2048, seed, "reference").rows
        unclipped = shared.unclipped()(target.rows)
        outside = share_outside(source, unclipped)
        roomy = shared.with_room_for(unclipped)
        if len(target) < tuning.fewest_rows:
            return cls(shared, outside, roomy)
        ratio = moves.unit_ratio(source, unclipped, seed)
        own = profile and Profile.of(target, seed)
        if profile is None or own is None:
            scaled = Move(replace(shared, factor=ratio), 1.0) if ratio != 1 else None
            return cls(shared, outside, roomy, scaled)
        before, columns = ramp(outside, tuning.outside_before), np.ones(len(own.mean), bool)
        if profile.is_table and ratio == 1:
            # Seasons and populations really differ, in a few columns. Instruments move them all.
            least = tuning.class_move if coding.has_classes else tuning.output_move
            moved, incredible = moves.column_changes(profile, own, shared, least)
            broad = ramp(moved, tuning.columns_moved)
            if incredible.any() and not broad:
                columns, broad = incredible, 1.0
            before *= broad

        def move(placement: Placement) -> Move:
            inside = before and ramp(
                share_outside(source, placement(target.rows)), tuning.outside_after
            )
            return Move(placement, max(before * inside, float(ratio != 1)))

        scaling = moves.own_scaling(profile, own, shared, columns)
        transport = moves.transport(source, target.rows, scaling)
        return cls(
            shared, outside, roomy, move(scaling), None if transport is None else move(transport)
        )

    @property
    def need(self) -> float:
        return max((move.need for move in (self.scaling, self.transport) if move), default=0.0)

    @property
    def home(self) -> Move:
        """The placement in which the target's own geometry is studied."""
        scaling = self.scaling
        return (
            scaling if scaling and scaling.need > 0.5 and not self.stays else Move(self.roomy, 0.0)
        )


def shared_placement(
    profile: Profile | None, source: Sample, target: Sample, seed: int
) -> Placement:
    """The one scaling for both domains, in which no stray column can wreck later rows."""
    if profile is None:
        return Placement.for_wide(source.rows)
    plain = profile.shared(np.zeros(len(profile.mean), bool))
    own = Profile.of(target, seed) if profile.is_table else None
    if own is None or not (stray := moves.stray_columns(profile, own)).any():
        return plain
    real = moves.corroborated(source.mapped(plain), target.mapped(plain), stray)
    _name(
        stray & ~real,
        'ignores {}. If only the units differ, convert them or pass normalize="zscore"',
    )
    _name(real, "extrapolates along {} as far as this target goes, and no further")
    shared = profile.shared(stray & ~real)
    low, high = plain(
        np.array([np.minimum(profile.low, own.low), np.maximum(profile.high, own.high)])
    )
    return replace(
        shared, low=np.where(real, low, plain.low), high=np.where(real, high, plain.high)
    )


def _name(columns: Array, consequence: str) -> None:
    if columns.any():
        names = ", ".join(map(column_name, np.flatnonzero(columns)[:10]))
        warn(
            "Some of the target's columns lie wholly outside the source's, as a period or a "
            f"timestamp does. The model {consequence.format(names)}."
        )
