"""Rows of a table of text that are no samples: empty ones, further headers, and totals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.formats.numbers import is_missing_word, is_number, spelled_number

# The second kind of word may well be a category, so it needs an empty cell beside it.
_SUMMARY = re.compile(
    r"(?i)((grand )?totals?|sum|mean|(?P<usual>average|avg|median|std|min|max)):?"
)
_LEAST_AXIS, _AXIS_COLUMNS, _AXIS_ROWS = 8, 40, 5
_DRIFT = 0.15  # From one step to the next, as between wavenumbers of even wavelengths.
_STEADY, _MARGIN = 0.8, 0.3  # Shares of the steps. A label or an id may be among the numbers.


def without_fillers(table: pa.Table, names: Sequence[str], notes: set[str]) -> pa.Table:
    """Without rows of empty cells, and repeats of the header."""
    if (mask := _rows_equal_to(table, names)) is not None:
        table = table.filter(pc.invert(mask))
    if (mask := _rows_equal_to(table, [""] * len(names))) is not None:
        table = table.filter(pc.invert(mask))
        notes.add("rows that have only empty cells were skipped")
    return table


def without_subheaders(table: pa.Table, mark: str, notes: set[str]) -> pa.Table:
    """Without the rows between the header and the data."""
    while len(table) > 1:
        if _begins_with_units(table):
            notes.add("a row of units under the header was skipped")
        elif _begins_with_axis(table, mark):
            notes.add("a row of wavelengths or channel numbers under the header was skipped")
        else:
            break
        table = table.slice(1)
    return table


def without_totals(table: pa.Table, least_rows: int, notes: set[str]) -> pa.Table:
    while len(table) > least_rows and (word := _summary_word(table)):
        table = table.slice(0, len(table) - 1)
        notes.add(f"a last row named {word!r} was skipped")
    return table


def _begins_with_axis(table: pa.Table, mark: str) -> bool:
    """Whether the first row runs one way in steady steps, and the rows below it plainly do not."""
    spread = range(0, table.num_columns, max(table.num_columns // _AXIS_COLUMNS, 1))
    if len(spread) < _LEAST_AXIS:
        return False
    columns = (table.column(at)[:_AXIS_ROWS].to_pylist() for at in spread)
    values = np.array([[spelled_number(cell, mark) for cell in each] for each in columns], float)
    steps = np.diff(values[np.isfinite(values).all(axis=1)], axis=0)
    if len(steps) + 1 < _LEAST_AXIS:
        return False
    forwards = steps * np.sign(np.median(steps, axis=0))
    first, *below = np.mean(abs(np.diff(steps, axis=0)) < _DRIFT * forwards[1:], axis=0)
    return bool(first >= _STEADY and first - max(below) >= _MARGIN)


def _begins_with_units(table: pa.Table) -> bool:
    """Whether the first row holds nothing but words like "kg", or dashes, above numbers."""
    words = gaps = False
    for column in table.itercolumns():
        cell, below = (each.strip() for each in column[:2].to_pylist())
        is_word = not is_number(cell) and not cell[0].isdigit()
        if cell and not (
            (is_word or cell == "-") and is_number(below) and not is_missing_word(below)
        ):
            return False
        words, gaps = words or is_word, gaps or (not cell and not is_number(below))
    return words or gaps


def _summary_word(table: pa.Table) -> str | None:
    """The first cell of the last row, if that is a word like "Total", seen once, and numbers."""
    word = table.column(0)[-1].as_py()
    if not (found := _SUMMARY.fullmatch(word.strip())) or word in table.column(0)[:-1].to_pylist():
        return None
    rest = [column[-1].as_py() for column in table.columns[1:]]
    gaps = sum(map(is_missing_word, rest))
    return word if all(map(is_number, rest)) and bool(found["usual"]) <= gaps < len(rest) else None


def _rows_equal_to(table: pa.Table, cells: Any) -> Any:
    """A mask of such rows, or None if there are none."""
    mask = None
    for column, cell in zip(table.itercolumns(), cells, strict=True):
        equal = pc.equal(pc.utf8_trim_whitespace(column), pa.scalar(cell, pa.string()))
        if not pc.any(mask := equal if mask is None else pc.and_(mask, equal)).as_py():
            return None
    return mask
