"""A table's columns in which the target lies wholly outside the source."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from dkalign.core.geometry.column_maps import CLIPPED_AT, ColumnMap, Profile
from dkalign.core.naming import column_name
from dkalign.core.samples import Sample
from dkalign.errors import option, warn
from dkalign.linalg.arrays import Array

_SHRINKAGE = 0.1
_CHANCE = 1e-3


@dataclass(frozen=True)
class DisjointColumns:
    """Those to be `ignored`, and the `real` quantities. `reach` is both domains' range."""

    ignored: Array
    real: Array
    reach: Array

    @classmethod
    def of(
        cls, profile: Profile, source: Sample, target: Sample, seed: int
    ) -> DisjointColumns | None:
        own = Profile.of(target, seed) if profile.is_table else None
        if own is None or not (apart := _outside(profile, own)).any():
            return None
        scaled = profile.scaled()
        real = _corroborated(source.mapped(scaled), target.mapped(scaled), apart)
        reach = np.array([np.minimum(profile.low, own.low), np.maximum(profile.high, own.high)])
        return cls(apart & ~real, real, reach)

    def tamed(self, column_map: ColumnMap) -> ColumnMap:
        """So that no such column can wreck later rows."""
        low, high = column_map(self.reach)
        low, high = (
            np.where(self.real, low, column_map.low),
            np.where(self.real, high, column_map.high),
        )
        return replace(column_map, factor=column_map.factor * ~self.ignored, low=low, high=high)

    def announce(self) -> None:
        advice = f"If only the units differ, convert them or pass {option('shift', 'instrument')}"
        _name(self.ignored, f"ignores {{}}. {advice}")
        _name(self.real, "extrapolates along {} as far as this target goes, and no further")


def _outside(source: Profile, target: Profile) -> Array:
    """If half of the columns are, the whole target has moved, and none is singled out."""
    apart = (target.low > source.high) | (target.high < source.low)
    apart &= np.abs(target.mean - source.mean) > source.step * source.flag
    orders = (
        gammaln(source.rows + target.rows + 1) - gammaln([source.rows + 1, target.rows + 1]).sum()
    )
    if not source.is_table or orders < np.log(len(apart) / _CHANCE):
        return np.zeros(len(apart), bool)
    measured = ~source.flag
    return (
        apart
        if 2 * np.sum(apart & measured) < measured.sum()
        else apart & ~source.scale.astype(bool)
    )


def _corroborated(source: Sample, target: Sample, apart: Array) -> Array:
    """Those `apart` columns that are real quantities, since the others have moved along with them.

    The rows are on one scale. A column that rises or falls with the source's row order is a clock.
    """
    others, own = source.rows[:, ~apart], source.rows[:, apart]
    others, gaps = others - others.mean(axis=0), target.rows.mean(axis=0) - source.rows.mean(axis=0)
    scatter = others.T @ others + len(source) * _SHRINKAGE * np.eye(others.shape[1])
    slopes = np.linalg.solve(scatter, others.T @ own)
    foretold, spread = gaps[~apart] @ slopes, (others @ slopes).std(axis=0)
    chance = 4 * np.sqrt(1 / len(source) + 1 / len(target))
    rising = np.mean(np.diff(own, axis=0) >= 0, axis=0), np.mean(np.diff(own, axis=0) <= 0, axis=0)
    found = apart.copy()
    found[apart] = (
        (foretold * np.sign(gaps[apart]) > chance * spread)
        & (np.abs(gaps[apart]) < (CLIPPED_AT - 1) * own.std(axis=0))
        & (np.maximum(*rising) < 0.9)
    )
    return found


def _name(columns: Array, consequence: str) -> None:
    if columns.any():
        names = ", ".join(map(column_name, np.flatnonzero(columns)[:10]))
        warn(
            "Some of the target's columns lie wholly outside the source's, as a period or a "
            f"timestamp does. The model {consequence.format(names)}."
        )
