"""Ids and other names of rows: how they are spelled, and which spellings may be one.

Labels join their rows by one rule, in files and in streams. An id finds the row that is spelled
the same. Failing that it finds the only row with its key, so `7` finds `007`.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dkalign.linalg.arrays import Array


def without_fraction(texts: pa.Array) -> pa.Array:
    """7 for "7.0", which is what pandas makes of 7 beside a gap. Otherwise as typed."""
    return pc.replace_substring_regex(texts, r"^(-?\d+)[.,]00?$", r"\1")


def id_texts(ids: Array) -> list[str]:
    """Values of any type as text, with "" for None and NaN."""
    texts = [
        "" if id is None or id != id else f"{id:.0f}" if _is_whole(id) else str(id).strip()
        for id in ids.tolist()
    ]
    return list(without_fraction(pa.array(texts, pa.string())).to_pylist())


def id_keys(texts: Sequence[str]) -> pa.Array:
    """What a spreadsheet leaves of ids: no padding with zeros, and no quote before `=a`."""
    bare = pc.utf8_ltrim(pa.array(texts, pa.string()), "'")
    bare = pc.replace_substring_regex(bare, r"(\d)[.,](00?|0{4,})$", r"\1")  # Not 2,000.
    return pc.replace_substring_regex(bare, r"^\+?0*(\d+)$", r"\1")


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()
