"""What several sources' labels say: leave each out, and see which move helps to predict it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from dkalign.blocks.rows import Rows
from dkalign.core.domains.maps import Moves
from dkalign.core.domains.moments import FEWEST_ROWS, domain_sums, enough_rows
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.problem import Domain
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.transport import Structure
from dkalign.selection.channels import ChannelMap, ChannelMoves
from dkalign.selection.frames import ColumnMoments, moved, moves_of
from dkalign.selection.probe import PROBE_ROWS, Probe
from dkalign.selection.shares.classes import SourceClasses, tamed

_MOVES: dict[str, Structure] = {"centring": "mean", "scaling": "diagonal"}
_WILD = 100  # Times the clipping.
_BEYOND_DOUBT = 2  # Standard errors.
_CLASS_CELLS = 2**22
_ALIKE = 0.05  # The variance of the sources' mean outcomes, as a share of the squared error.


@dataclass(frozen=True)
class LeftOut:
    """Each move's `gains`, and the sources' `moves` if one clearly helps.

    A gain is in accuracy, or a share of a regression's error. `optimism` is how much better rows do
    when their own domain is among those learnt from. If scaling `is_needed` beyond doubt, a target
    is scaled too, whatever its own signals say.
    """

    gains: dict[str, float] = field(default_factory=dict)
    moves: Moves | None = None
    optimism: float = 0.0
    is_needed: bool = False


def left_out_sources(
    source: Domain, count: int, coding: Coding, clipping: ColumnMap, shift: str | None, seed: int
) -> LeftOut:
    """The rows of these `count` sources are in the view. The user's `shift` overrules them."""
    assert source.labelled is not None
    if source.codes is None:
        return LeftOut()
    options: dict[str, Moves | None] = {"unadapted": None}
    if not clipping.keeps_sparse and shift != "population":
        options |= _moves(source, count, coding, clipping)
    sample = source.labelled.thinned(PROBE_ROWS, seed, "sources")
    scored = _shared_with_others(coding, sample)
    if scored.mean() <= 0.5:
        return LeftOut(moves=options.get("scaling") if shift == "instrument" else None)

    group = sample.codes[scored]
    probes = {name: Probe.of(coding, _placed(sample, e, clipping)) for name, e in options.items()}
    scores = {name: probe.held_out(sample.codes) for name, probe in probes.items()}
    gains = {name: e[scored] for name, e in _gains(probes["unadapted"], scores).items()}
    # Domains are the samples, so a gain must exceed its standard error between them.
    errors = {name: _between(e, group) / np.sqrt(len({*group}) - 1) for name, e in gains.items()}
    means = {name: float(np.clip(each.mean(), -1, 1)) for name, each in gains.items()}
    proven = {name: each.mean() - errors[name] for name, each in gains.items()}
    if shift == "instrument" and len(proven) > 1:
        del proven["unadapted"]
    # A target has no labels to be moved by, so the figures are those of the best other move.
    by_class, best = proven.pop("by class", -np.inf), max(proven, key=proven.__getitem__)
    merits = probes[best].merits(scores[best])[scored]
    within = probes[best].merits(probes[best].held_out())[scored].mean()
    if best != "unadapted" and by_class > proven[best]:
        best = "by class"
    is_needed = "scaling" in means and means["scaling"] > _BEYOND_DOUBT * errors["scaling"]
    is_needed &= len({*group}) > 2
    if not coding.has_classes and "scaling" in means and means["scaling"] > -2 * errors["scaling"]:
        error = 1 - probes["unadapted"].merits(scores["unadapted"]).mean()
        if _outcomes_agree(coding, source.labelled, error):
            best, is_needed = "scaling", True
    return LeftOut(means, options[best], max(within - merits.mean(), 0.0), bool(is_needed))


def column_sums(
    rows: Rows, codes: Rows, origin: Array, clipping: ColumnMap, count: int
) -> GroupSums:
    """Of rows in the view. Cells are clipped far enough out to leave a displaced domain whole."""
    tame = replace(clipping, low=_WILD * clipping.low, high=_WILD * clipping.high)
    return domain_sums(rows.map(tame), codes, origin, False, count)


def _moves(source: Domain, count: int, coding: Coding, clipping: ColumnMap) -> dict[str, Moves]:
    sample = source.labelled
    assert sample is not None and source.codes is not None
    pool = ColumnMoments.of(sample.rows, sample.weights)
    sums = column_sums(source.rows, source.codes, pool.mean, clipping, count)
    own = ColumnMoments(*sums.shrunk(sums.pooled, enough_rows(sums)))
    found = {name: moves_of(sums.codes, pool, own, each) for name, each in _MOVES.items()}
    if isinstance(clipping, ChannelMap):
        found["channels"] = ChannelMoves.before(
            found["scaling"], clipping.covariances, own.mean, pool.mean
        )
    if coding.has_classes and (by_class := _by_class(sample, coding.width, pool)):
        found["by class"] = by_class.over(found["scaling"])
    return found


def _by_class(sample: Sample, classes: int, pool: ColumnMoments) -> Moves | None:
    """Each source of enough rows is moved onto what the pool would be at its own class shares."""
    sample = sample[np.flatnonzero(np.bincount(sample.codes)[sample.codes] >= FEWEST_ROWS)]
    codes, source = np.unique(sample.codes, return_inverse=True)
    if not 1 < len(codes) <= _CLASS_CELLS / (classes * len(pool.mean)):
        return None
    common, offset, gain = SourceClasses.of(
        tamed(sample.rows, 0.001), sample.y, source, classes
    ).aligned()
    frame = ColumnMoments(*common.at(common.shares))
    shift, factor = moved(pool, frame, "diagonal")
    flags = pool.same_levels(frame)
    return Moves(
        codes, np.where(flags, 0, offset + gain * shift), np.where(flags, 1, factor / gain)
    )


def _placed(sample: Sample, moves: Moves | None, clipping: ColumnMap) -> Sample:
    return replace(
        sample, rows=clipping(sample.rows if moves is None else moves(sample.rows, sample.codes))
    )


def _shared_with_others(coding: Coding, sample: Sample) -> Array:
    """The rows on which a source can be judged: not those of a class that no other has."""
    strata = coding.task.strata(sample.y)
    return np.bincount(np.unique(np.c_[strata, sample.codes], axis=0)[:, 0])[strata] > 1


def _gains(probe: Probe, scores: dict[str, Array]) -> dict[str, Array]:
    """Each row's. A regression's are not in R², where halving a small error would be nothing."""
    if probe.coding.has_classes:
        plain = probe.merits(scores["unadapted"])
        return {name: probe.merits(each) - plain for name, each in scores.items()}
    errors = {k: np.abs(e - probe.coding(probe.sample.y)).mean(axis=1) for k, e in scores.items()}
    plain = errors["unadapted"]
    return {name: (plain - each) / (plain.mean() or 1) for name, each in errors.items()}


def _outcomes_agree(coding: Coding, sample: Sample, error: float) -> bool:
    """If three or more sources' mean outcomes do, their columns differ by instrument alone."""
    between = np.mean([_between(each, sample.codes) ** 2 for each in coding(sample.y).T])
    return len(np.unique(sample.codes)) > 2 and bool(between < _ALIKE * error)


def _between(values: Array, codes: Array) -> float:
    """The deviation of the domains' means."""
    _, group, counts = np.unique(codes, return_inverse=True, return_counts=True)
    means = np.bincount(group, values) / counts
    return float(np.sqrt(np.average((means - values.mean()) ** 2, weights=counts)))
