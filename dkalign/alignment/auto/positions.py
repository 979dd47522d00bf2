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
from dkalign.errors import warn


@dataclass(frozen=True)
class Move:
    """`need` is 1 where the target lies outside the source and this placement brings it inside."""

    placement: Placement
    need: float


@dataclass(frozen=True)
class Positions:
    """`outside` is the share of target rows that are far from the source's, under `shared`."""

    shared: Placement
    outside: float
    scaling: Move | None = None
    transport: Move | None = None

    @classmethod
    def of(
        cls,
        profile: Profile | None,
        shared: Placement,
        known: Sample,
        target: Sample,
        tuning: Tuning,
        seed: int,
    ) -> Positions:
        """The `known` source rows are placed already, and the `target` is not."""
        source = known.thinned(2048, seed, "reference").rows
        unclipped = shared.unclipped()(target.rows)
        outside = share_outside(source, unclipped)
        if len(target) < tuning.fewest_rows:
            return cls(shared, outside)
        ratio = moves.unit_ratio(source, unclipped, seed)
        own = profile and Profile.of(target, seed)
        if profile is None or own is None:
            scaled = Move(replace(shared, factor=ratio), 1.0) if ratio != 1 else None
            return cls(shared, outside, scaled)
        before, columns = ramp(outside, tuning.outside_before), np.ones(len(own.mean), bool)
        if profile.is_table and ratio == 1:
            # Seasons and populations really differ, in a few columns. Instruments move them all.
            moved, incredible = moves.column_changes(profile, own, shared)
            broad = ramp(moved, tuning.columns_moved)
            if incredible.any() and broad < 1:
                columns, broad = incredible, 1.0
            before *= broad

        def move(placement: Placement) -> Move:
            inside = before and ramp(
                share_outside(source, placement(target.rows)), tuning.outside_after
            )
            return Move(placement, max(before * inside, float(ratio != 1)))

        scaling = moves.own_scaling(profile, own, shared, columns)
        transport = moves.transport(source, target.rows, scaling)
        return cls(shared, outside, move(scaling), None if transport is None else move(transport))

    @property
    def home(self) -> Move:
        """The placement in which the target's own geometry is studied."""
        scaling = self.scaling
        return scaling if scaling and scaling.need > 0.5 else Move(self.shared, 0.0)


def shared_placement(source: Profile | None, target: Sample, seed: int) -> Placement:
    """The one scaling for both domains."""
    if source is None:
        return Placement()
    own = Profile.of(target, seed) if source.is_table else None
    stray = np.zeros(len(source.mean), bool) if own is None else moves.stray_columns(source, own)
    if stray.any():
        names = ", ".join(map(column_name, np.flatnonzero(stray)[:10]))
        warn(
            f"The model ignores {names}: the target's values lie wholly outside the source's, as "
            "those of a period or a timestamp do. If only the units differ, convert them, or pass "
            'normalize="zscore".'
        )
    return source.shared(stray)
