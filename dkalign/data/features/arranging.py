"""Bring an input's columns to those that a model takes, by their names."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dkalign.data.features.extracted import Extracted
from dkalign.data.features.roles import Columns
from dkalign.data.features.units import is_same_unit
from dkalign.data.matching.columns import Match
from dkalign.data.matching.panel import ColumnNames, Panel
from dkalign.errors import InputError, warn
from dkalign.formats.column_names import listed
from dkalign.formats.numbers import spelled_number
from dkalign.linalg.arrays import Block
from dkalign.storage.row_sources import RowData, mapped


def shared(source: Extracted, target: ColumnNames, remedy: str = "") -> Extracted:
    """The source with only the features that the target has too, and with their `panel`."""
    columns = source.columns
    if source.kind == "text":
        return _shared_beside_text(source, target)
    if source.kind not in ("array", "table") or not columns.features:
        return source
    # Dates are read only when the user names them, so the target must have them.
    offer = source.offer._replace(names=(*columns.numeric, *columns.categorical))
    panel = Panel.shared(offer, target, remedy)
    columns = _only(columns, {*panel.names})
    panel = replace(panel, names=(*columns.numbers, *columns.categorical))
    if source.kind == "table":
        return replace(as_table(source, columns, panel), panel=panel)
    values = as_array(source, panel, source.width)
    return replace(source, values=values, columns=columns, panel=panel)


def _shared_beside_text(source: Extracted, target: ColumnNames) -> Extracted:
    """The text alone will do, so the target may lack any number of the other columns."""
    columns = source.columns
    names = (*columns.numeric, *columns.categorical, *columns.text[1:])
    if not (lacking := [names[at] for at in Match.between(names, target.names, False).lacking]):
        return source
    warn(f"{source.name}: left out {listed(lacking)}, which {target.place} lacks.")
    text = tuple(name for name in columns.text if name not in lacking)
    columns = replace(_only(columns, {*names} - {*lacking}), text=text)
    beside, table = columns.tabular, None
    if source.table is not None and beside.features:
        table = as_table(source.table, beside, Panel((*beside.numbers, *beside.categorical)))
    return replace(source, columns=columns, table=table)


def _only(columns: Columns, kept: set[str]) -> Columns:
    numeric, categorical = (
        tuple(name for name in names if name in kept)
        for names in (columns.numeric, columns.categorical)
    )
    return replace(columns, numeric=numeric, categorical=categorical)


def as_array(found: Extracted, panel: Panel, width: int) -> RowData:
    """Columns are matched by name if both sides have names, and otherwise by position."""
    if panel.names and found.offer.names:
        return panel.arranged(found.values, panel.match(found.offer), found.name)
    if found.width != width:
        raise InputError(
            f"{found.name} has {found.width:,} feature columns, but the source has {width:,}. "
            "Both need the same features, in the same order."
        )
    return found.values


def as_table(found: Extracted, columns: Columns, panel: Panel) -> Extracted:
    """A converted store has its own order and units, and may hold a flag as a category."""
    for name, unit in found.columns.units.items():
        if not is_same_unit(unit, known := columns.units.get(name)):
            raise InputError(f"{found.name} has {name!r} in {unit}, not {known}. Use one unit.")
    if (found.columns.numbers, found.columns.categorical) == (columns.numbers, columns.categorical):
        return found
    match, count, flags = panel.match(found.offer), len(found.columns.numbers), {}
    positions = np.full(len(panel.names), -1)
    positions[match.present] = match.positions
    for at, position in zip(match.present.tolist(), match.positions.tolist(), strict=True):
        if (numeric := at < len(columns.numbers)) and position >= count:
            levels = found.levels[position - count]
            flags[position] = [spelled_number(level, ".") for level in levels]
        if None in flags.get(position, ()) or (position < count and not numeric):
            name, role = panel.names[at], "numeric" if numeric else "categorical"
            raise InputError(
                f"{found.name} holds {name!r} as another type than the source does. Convert it "
                f"again with `dkalign convert --{role} {name!r}`."
            )
    values = mapped(found.values, partial(_with_flags, flags)) if flags else found.values
    # Flags have no gaps, and nor has what is filled in, whose position is the last.
    totals = np.hstack([found.totals, np.full((2, len(found.levels) + 1), len(found))])
    numbers, codes = np.split(positions, [len(columns.numbers)])
    return replace(
        found,
        values=panel.arranged(values, match, found.name),
        columns=columns,
        levels=tuple(found.levels[at - count] for at in codes),
        level_counts=found.level_counts and tuple(found.level_counts[at - count] for at in codes),
        totals=totals[:, numbers],
    )


def _with_flags(flags: dict[int, Any], block: Block) -> Block:
    block = block.copy()
    for at, numbers in flags.items():
        block[:, at] = np.take(numbers, block[:, at].astype(int))
    return block
