"""The columns that say where a row belongs: its domain ("by"), and its sample ("pairs")."""

from collections.abc import Sequence
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.core.domains.index import tidy_name
from dkalign.data.files.ids import id_texts, without_fraction
from dkalign.data.selection import zipped
from dkalign.errors import InputError, option
from dkalign.formats.column_names import listed
from dkalign.formats.numbers import MISSING_WORDS, CellError, to_text
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData, reduced

NAMING_ROLES = ("by", "pairs")
MAX_PAIRS = 1_000_000
_REAL_NAMES = ("na", "none")  # North America, and no treatment.
_EMPTY = {"by": sorted(MISSING_WORDS.difference(_REAL_NAMES)), "pairs": sorted(MISSING_WORDS)}


def names_in(cells: Any, role: str, column: str, notes: set[str], gaps: bool = False) -> Array:
    """Text as typed, with "" for none, which domains need `gaps` for. Equal names share memory."""
    coded = pc.dictionary_encode(to_text(cells))
    names = coded.dictionary
    if not pa.types.is_integer(cells.type):
        if role == "by":  # Which are few.
            names = pa.array(map(tidy_name, names.to_pylist()), pa.string())
        names = without_fraction(pc.utf8_trim_whitespace(names))
        lower = pc.utf8_lower(names)
        names = pc.if_else(pc.is_in(lower, pa.array(_EMPTY[role])), "", names)
        for name in filter(None, names.filter(pc.is_in(lower, pa.array(_REAL_NAMES))).to_pylist()):
            notes.add(f"read {name!r} in {column!r} as a domain's name")
    codes = coded.indices.to_numpy()
    if role == "by" and not gaps and (blank := pc.equal(names, "")).true_count:
        row = int(np.argmax(np.asarray(blank)[codes]))
        raise CellError(row, f"{column!r} is empty. Name the row's domain, or remove the row")
    return names.to_numpy(zero_copy_only=False)[codes]


def combined_names(parts: Sequence[RowData]) -> RowData:
    """Each row's names in several columns as one, such as "ann/left"."""
    return zipped(_joined, parts) if parts[1:] else parts[0]


def _joined(*parts: Array) -> Array:
    texts = pc.binary_join_element_wise(*(pa.array(part, pa.string()) for part in parts), "/")
    coded = pc.dictionary_encode(pc.if_else(np.any([e == "" for e in parts], axis=0), "", texts))
    return coded.dictionary.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]


def member_names(
    values: RowData, role: str, column: str, place: str, gaps: bool = False
) -> RowData:
    """`names_in` for a member of an array file. An empty domain is refused now, not when used."""
    if values.shape[1:] not in ((), (1,)):
        raise InputError(f"{place}: {column!r} has shape {values.shape}. Give one name a row.")
    named = partial(_block_names, role, column, place, gaps)
    if isinstance(values, np.ndarray):
        return named(values, 0)
    names = values.map_with_start(named, tail=(), dtype=object, kind="object")
    reduced("checking names", lambda _start, _block: 0, add, names)
    return names


def _block_names(role: str, column: str, place: str, gaps: bool, block: Array, start: int) -> Array:
    texts = pa.array(id_texts(block.ravel()), pa.string())
    try:
        return names_in(texts, role, column, set(), gaps)
    except CellError as error:
        raise InputError(f"{place}, row {start + error.args[0] + 1:,}: {error.args[1]}.") from None


def paired_rows(names: Sequence[RowData], places: Sequence[str], column: str) -> Array:
    """(source row, target row) for each two rows of one name, of shape (n_pairs, 2)."""
    import pandas as pd

    too_many = InputError(
        f"{column!r} makes over {MAX_PAIRS:,} pairs, or names more rows than that. Leave it empty "
        "for the rows that were not measured in both domains."
    )
    merge = partial(_at_most, too_many)
    named = (reduced("pairs", _named_rows, merge, each) for each in names)
    sides = [pd.DataFrame(rows, columns=["row", "name"]) for rows in named]
    counts = [side["name"].value_counts() for side in sides]
    if (total := (counts[0] * counts[1]).sum()) > MAX_PAIRS:
        raise too_many
    if not total:
        examples = (f"{p} has {listed(c.index)}" for p, c in zip(places, counts, strict=True))
        raise InputError(
            f"No value of {column!r} is in both domains: {', and '.join(examples)}. Spell each "
            f"sample alike in both, or leave out {option('pairs')}."
        )
    pairs = sides[0].merge(sides[1], on="name").sort_values(["row_x", "row_y"])
    return pairs[["row_x", "row_y"]].to_numpy(np.int64)


def _named_rows(start: int, names: Array) -> list[tuple[int, str]]:
    rows = np.flatnonzero(names != "")
    return list(zip((start + rows).tolist(), names[rows].tolist(), strict=True))


def _at_most(error: InputError, first: list[Any], second: list[Any]) -> list[Any]:
    if len(first) + len(second) > MAX_PAIRS:
        raise error
    return first + second
