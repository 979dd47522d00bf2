"""Numbers that are written with their unit, such as "120 mmHg"."""

import re
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dkalign.errors import InputError, option
from dkalign.formats.column_names import listed
from dkalign.formats.numbers import is_number, to_text

_MEASURE = re.compile(r"([-+−]?[.,]?\d[\d.,]*)(\s*)((?:[^\W\d_]|°)(?:[^\W_]|[°/·]){0,11})\.?")
_ORDINALS = {"st", "nd", "rd", "th"}
_MOST_UNITS, _FEW = 4, 20


def unit_of(counts: Counter[str], place: str) -> str | None:
    """Of a column with these cells, if they are measures. Codes such as 4G or 12B are not."""
    words = [cell for cell in counts if not is_number(cell)]
    found = list(filter(None, map(_MEASURE.fullmatch, words)))
    if len(found) < max(len(words), len(counts) / 2, 2) or not all(is_number(m[1]) for m in found):
        return None
    units = {_key(match[3]): match[3] for match in found}
    is_set_off = all(
        match[2] or not match[3].isalnum() or match[3][1:].isalpha() for match in found
    )
    if (
        len(units) == 1
        and (is_set_off or len(counts) > _FEW)
        and units.keys().isdisjoint(_ORDINALS)
    ):
        return found[0][3]
    if len(units) <= _MOST_UNITS and len(counts) > _FEW and all(match[2] for match in found):
        raise InputError(
            f"{place} holds numbers in several units: {listed(units.values())}. Write them in "
            f"one, or pass the column to {option('categorical')} or {option('ignore')}."
        )
    return None


def without_unit(cells: Any, unit: str | None) -> Any:
    """A cell in another unit stays as it is, and is then no number."""
    if unit is None:
        return cells
    spelled = re.escape(_key(unit))
    spelled = f"(?i:{spelled}s?)" if _is_word(unit) else spelled
    bare = pc.replace_substring_regex(to_text(cells), rf"(\d)[\s\pZ]*{spelled}\.?\s*$", r"\1")
    return bare.cast(pa.string())


def is_same_unit(first: str | None, second: str | None) -> bool:
    """A bare number is in any."""
    return first is None or second is None or _key(first) == _key(second)


def _is_word(unit: str) -> bool:
    return len(unit) > 3


def _key(unit: str) -> str:
    """Years and year are one unit, but neither mW and MW nor ms and m."""
    return unit.lower().removesuffix("s") if _is_word(unit) else unit
