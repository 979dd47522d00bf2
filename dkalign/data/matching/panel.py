"""The named features that a model takes: chosen at fit, and found again in each later input."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import field, replace
from difflib import get_close_matches
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.passes import Reduction, run, take
from dkalign.blocks.rows import Rows
from dkalign.data.matching.columns import Match
from dkalign.data.matching.donors import (
    HotDeck,
    common_genes,
    detections,
    donors_of,
    is_zero_filled,
    spread,
)
from dkalign.data.matching.grids import grid_of
from dkalign.errors import InputError, warn
from dkalign.formats.spelling import listed, name_key, repeats
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_indices
from dkalign.records import record

_LEAST_SHARE = 0.2
"""Of genes or wavelengths, so much of the shorter list must be shared. Of columns, over half."""
_DONORS, _CELLS = 192, 960  # From each side.
# Where such a name is lacking, those after it have moved up, and no longer mean the same.
_POSITION = re.compile(r"(column|unnamed:|[vx]|)\d\d?\d?|.*\[\d+\]")


class ColumnNames(NamedTuple):
    """The names of one input's columns. Messages call the input `place`."""

    names: Sequence[str]
    place: str
    genes: bool = False


@record("panel")
class Panel:
    """`genes` are matched exactly, and an input may lack some: they come from the `donors`.

    `counts` tell what the fit made of the two sides' names. `by` ends with the column of the
    source's domains, if the target's is another. `layer` is the matrix of an AnnData that holds the
    rows. The `common` genes show whether an input has zeros for those that it did not measure.
    """

    names: tuple[str, ...] = ()
    genes: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    donors: sp.csr_array | None = None
    by: tuple[str, ...] = ()
    layer: str | None = None
    common: Array | None = None

    @classmethod
    def shared(cls, source: ColumnNames, target: ColumnNames, remedy: str = "") -> Panel:
        """The source's features that the target has too. A side without names goes by position."""
        genes = (source.genes or target.genes) and grid_of(source.names) is None
        if not (source.names and target.names):
            return cls(tuple(source.names), genes)
        twice = {*repeats(source.names), *repeats(target.names)} & {*source.names}
        if twice and not genes and tuple(source.names) != tuple(target.names):
            raise _several(source if repeats(source.names) else target, twice)
        names = [name for name in source.names if not (genes and name in twice)]
        match = Match.between(names, target.names, genes)
        panel = cls(tuple(names[at] for at in match.present), genes)
        lacking = [names[at] for at in match.lacking]
        if not _suffices(len(panel.names), source, target, genes or bool(match.grids)):
            raise _too_few(source, target, match, genes, remedy)
        moved = [name for name in lacking if _POSITION.fullmatch(name_key(name))]
        if moved and not (genes or match.grids):
            raise _lacks(target, moved, match, remedy)
        if twice and genes:
            warn(
                f"Left out {len(twice):,} gene name(s) that stand for several columns: "
                f"{listed(sorted(twice))}. To use them, give each column a name of its own."
            )
        if lacking or (genes and not {*target.names} <= {*source.names}):
            noun = "genes" if genes else "columns"
            warn(
                f"Fitting on the {len(panel.names):,} {noun} that are shared, of "
                f"{len(source.names):,} in {source.place} and {len(target.names):,} in "
                f"{target.place}{f', which lacks {listed(lacking)}' * bool(lacking)}."
                f"{'' if genes or match.grids else _slip(lacking, target, match)}"
            )
        if not (genes or lacking or match.n_interpolated):
            return panel
        counts = {"shared": len(panel.names), "source": len(source.names)}
        counts |= {"target": len(target.names), "repeated": len(twice)}
        return replace(panel, counts=counts | {"interpolated": match.n_interpolated})

    def match(self, offer: ColumnNames) -> Match:
        """Where an input holds the features. It is refused if it lacks too much."""
        match = Match.between(self.names, offer.names, self.genes, reach=True)
        if not (lacking := [self.names[at] for at in match.lacking]):
            return match
        if self.genes and len(match.present) >= _LEAST_SHARE * len(self.names):
            return match
        if self.genes:
            remedy = "To use only those, fit again with it as the target."
            raise _too_few(ColumnNames(self.names, "the model"), offer, match, True, remedy)
        if twice := {*lacking} & {*repeats(offer.names)}:
            raise _several(offer, twice)
        if match.grids:
            raise InputError(
                f"{offer.place} lacks {listed(lacking)}: it has {match.grids[1]}, and "
                f"the model has {match.grids[0]}. To use what they share, fit again with it as "
                "the target."
            )
        raise _lacks(offer, lacking, match)

    def arranged(self, values: Block | Rows, match: Match, place: str) -> Block | Rows:
        """The model's features, from rows of the columns that were matched."""
        if match.grids and match.n_interpolated:
            warn(
                f"Interpolated {match.n_interpolated:,} of the model's {match.grids[0]}, because "
                f"{place} has {match.grids[1]}."
            )
        if not match.is_identity:
            values = _mapped(values, match, len(match.present), bool(match.n_interpolated))
        present = match.present
        if self.common is not None and len(zeros := _zeros(values, np.isin(present, self.common))):
            kept = np.delete(np.arange(len(present)), zeros)
            values, present = (
                _mapped(values, partial(_columns, kept), len(kept), False),
                present[kept],
            )
        if not len(lacking := np.delete(np.arange(width := len(self.names)), present)):
            return values
        how = "They were filled in from the most similar cells of the fit"
        fill: Any = partial(spread, present, width)
        if self.donors is None:
            how = "The model has no cells to fill them in from, so they count as zeros"
        else:
            # Earlier releases kept single cells, of which it takes four to fill in a cell.
            fill = HotDeck.of(self.donors, present, 4 if self.common is None else 1)
        warn(
            f"{place} lacks, repeats or has only zeros for {len(lacking):,} of the model's "
            f"{width:,} genes: {listed(self.names[at] for at in lacking)}. {how}."
        )
        return _mapped(values, fill, width, self.donors is not None)

    def with_donors(self, sides: Sequence[Block | Rows]) -> tuple[Panel, Array]:
        """Also gives the genes for which one side has zeros in place of measurements."""
        cells = [sp.csr_array(_drawn(each), dtype="f4") for each in sides]
        own = [donors_of(each, _DONORS) for each in cells]
        if not all(each.shape[0] for each in own):
            own, cells = [donors_of(stack(cells), _DONORS)], cells[:1]
        if not (donors := stack(own)).shape[0]:
            return self, np.empty(0, int)
        found = [detections(each) for each in cells]
        pairs = zip(found, map(common_genes, own[::-1]), strict=True)
        zeros = [counts == 0 for counts, common in pairs if is_zero_filled(counts[common])]
        panel = replace(self, donors=donors, common=common_genes(donors))
        return panel, np.flatnonzero(np.any(zeros, axis=0))


def _zeros(cells: Block | Rows, is_common: Array) -> Array:
    """The unmeasured genes. Lazy cells are read whole only if the first block shows some."""
    if not isinstance(cells, Rows):
        found = detections(cells)
        return np.flatnonzero((found == 0) & is_zero_filled(found[is_common]))
    for rows in (replace(cells, bounds=cells.bounds[:2]), cells):
        (found,) = run("finding genes", Reduction(_detected, add, rows))
        if not is_zero_filled(found[is_common]):
            return np.empty(0, int)
    return np.flatnonzero(found == 0)


def _detected(_start: int, cells: Block) -> Array:
    return detections(cells)


def _columns(kept: Array, block: Block) -> Block:
    return block[:, kept]


def _suffices(count: int, source: ColumnNames, target: ColumnNames, are_many_alike: bool) -> bool:
    if not are_many_alike:
        return 2 * count > len(source.names)
    return count >= _LEAST_SHARE * min(len(source.names), len(target.names))


def _mapped(values: Block | Rows, step: Any, width: int, to_float: bool) -> Block | Rows:
    if not isinstance(values, Rows):
        return step(values)
    dtype = np.result_type(values.dtype, np.float32) if to_float else values.dtype
    wider = values.weighing(values.row_bytes * width / values.tail[0])
    return wider.map(step, tail=(width,), dtype=dtype)


def _drawn(rows: Block | Rows) -> Block:
    chosen = draw_indices(rows.shape[0], _CELLS, 0, "donors")
    return take("donors", rows, chosen) if isinstance(rows, Rows) else rows[chosen]


def _unmatched(offer: ColumnNames, match: Match) -> list[str]:
    used = {*match.used.tolist()}
    return [name for at, name in enumerate(offer.names) if at not in used]


def _slip(lacking: list[str], offer: ColumnNames, match: Match) -> str:
    near = get_close_matches(lacking[0], _unmatched(offer, match), 1)
    return "".join(f" If {name!r} is {lacking[0]!r}, rename it." for name in near)


def _several(offer: ColumnNames, names: set[str]) -> InputError:
    return InputError(
        f"{offer.place} has several columns named {listed(sorted(names))}. Rename one."
    )


def _lacks(offer: ColumnNames, lacking: list[str], match: Match, remedy: str = "") -> InputError:
    others = _unmatched(offer, match)
    return InputError(
        f"{offer.place} has no column {listed(lacking)}"
        f"{f', and adds {listed(others)}' * bool(others)}. It must have every feature of the "
        f"source. {remedy}".strip()
    )


def _too_few(
    ours: ColumnNames, theirs: ColumnNames, match: Match, genes: bool, remedy: str
) -> InputError:
    held = {*theirs.names}
    own = [name for name in ours.names if name not in held] or ours.names
    alike = (
        "Gene names must be the same to the letter: all symbols or all ids, in the same case."
        if genes
        else "Name the same features alike in both."
    )
    return InputError(
        f"Only {len(match.present):,} {'genes' if genes else 'columns'} are shared, which is too "
        f"few: {ours.place} has {listed(own)}, and {theirs.place} has "
        f"{listed(_unmatched(theirs, match) or theirs.names)}. {alike} {remedy}".strip()
    )
