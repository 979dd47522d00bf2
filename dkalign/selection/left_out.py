"""What several sources' labels say: leave each out, and see which move helps to predict it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from dkalign.blocks.rows import Rows
from dkalign.core.domains.maps import Moves
from dkalign.core.domains.moments import domain_sums, enough_rows
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.problem import Domain
from dkalign.core.samples import Sample
from dkalign.learners.training_set import Coding
from dkalign.linalg.arrays import Array
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.transport import Structure
from dkalign.selection.frames import ColumnMoments, moves_of
from dkalign.selection.probe import PROBE_ROWS, Probe

_MOVES: dict[str, Structure] = {"centring": "mean", "scaling": "diagonal"}
_WILD = 100  # Times the clipping.


@dataclass(frozen=True)
class LeftOut:
    """Each move's `gains` in accuracy or R², and the sources' `moves` if one clearly helps.

    `optimism` is how much better rows do when their own domain is among those learnt from.
    `scores` is the deviation of the left-out domains' scores.
    """

    gains: dict[str, float] = field(default_factory=dict)
    moves: Moves | None = None
    optimism: float = 0.0
    scores: float = 0.0


def left_out_sources(
    source: Domain, count: int, coding: Coding, clipping: ColumnMap, shift: str | None, seed: int
) -> LeftOut:
    """The rows of these `count` sources are in the view. The user's `shift` overrules them."""
    assert source.labelled is not None
    if source.codes is None:
        return LeftOut()
    sample = source.labelled.thinned(PROBE_ROWS, seed, "sources")
    group = np.unique(sample.codes, return_inverse=True)[1]
    options: dict[str, Moves | None] = {"unadapted": None}
    if clipping.shift is not None and shift != "population":
        pool = ColumnMoments.of(source.labelled.rows, source.labelled.weights)
        sums = column_sums(source.rows, source.codes, pool.mean, clipping, count)
        codes, own = sums.codes, ColumnMoments(*sums.shrunk(sums.pooled, enough_rows(sums)))
        options |= {name: moves_of(codes, pool, own, each) for name, each in _MOVES.items()}
    probes = {
        name: Probe.of(coding, _placed(sample, each, clipping)) for name, each in options.items()
    }
    merits = {name: probe.merits(probe.held_out(group)) for name, probe in probes.items()}
    if not group.any() or not _shares_labels(coding, sample, group):
        return LeftOut(
            moves=options["scaling"] if shift == "instrument" and len(options) > 1 else None
        )
    gains = {name: each - merits["unadapted"] for name, each in merits.items()}
    # Domains are the samples, so a gain must exceed its standard error between them.
    proven = {
        name: each.mean() - _between(each, group) / np.sqrt(group.max())
        for name, each in gains.items()
    }
    if shift == "instrument" and len(proven) > 1:
        del proven["unadapted"]
    best = max(proven, key=proven.__getitem__)
    probe = probes[best]
    optimism = max(float(probe.merits(probe.held_out()).mean() - merits[best].mean()), 0.0)
    means = {name: float(np.clip(each.mean(), -1, 1)) for name, each in gains.items()}
    return LeftOut(means, options[best], optimism, _between(merits[best], group))


def column_sums(
    rows: Rows, codes: Rows, origin: Array, clipping: ColumnMap, count: int
) -> GroupSums:
    """Of rows in the view. Cells are clipped far enough out to leave a displaced domain whole."""
    tame = replace(clipping, low=_WILD * clipping.low, high=_WILD * clipping.high)
    return domain_sums(rows.map(tame), codes, origin, False, count)


def _placed(sample: Sample, moves: Moves | None, clipping: ColumnMap) -> Sample:
    return replace(
        sample, rows=clipping(sample.rows if moves is None else moves(sample.rows, sample.codes))
    )


def _shares_labels(coding: Coding, sample: Sample, group: Array) -> bool:
    """If most rows' classes are in no other source, leaving one out says nothing."""
    if not coding.has_classes:
        return True
    holders = np.bincount(np.unique(np.c_[sample.y, group], axis=0)[:, 0])
    return bool(np.mean(holders[sample.y] > 1) > 0.5)


def _between(values: Array, group: Array) -> float:
    """The deviation of the groups' means."""
    counts = np.bincount(group)
    return float(
        np.sqrt(
            np.average((np.bincount(group, values) / counts - values.mean()) ** 2, weights=counts)
        )
    )
