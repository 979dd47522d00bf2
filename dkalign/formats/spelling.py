"""Which spellings of a name are one, and how messages list names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from dkalign.linalg.arrays import Array

_SEPARATORS = re.compile(r"[\s_\ufeff\u200b]+|(?<=[^\W\d])-")
_NUMBER = re.compile(r"(-?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)([^\W\d]*)")
MANY = 60
"""An atlas has dozens of annotations, and the one that is wanted is seldom among the first."""
_FLOAT_DIGITS = 15


@lru_cache(2**17)
def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces, underscores and hyphens."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[str], most: int = 8) -> str:
    shown = [repr(name[:40]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest or "none"


def repeats(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def positions_of(wanted: Sequence[str], held: Sequence[str], exact: bool) -> Array:
    """Where each wanted name is held, or -1. A name that stands twice on either side is nowhere.

    Unless `exact`, what is left is compared as people retype names, and then as numbers.
    """
    positions, free = np.full(len(wanted), -1), np.ones(len(held), bool)
    keys: list[Callable[[str], object]] = [str] if exact else [str, name_key, _number_key]
    for key in keys:
        if not len(lacking := np.flatnonzero(positions < 0)):
            break
        ours, theirs = _by_key(key, wanted, lacking), _by_key(key, held, np.flatnonzero(free))
        for both in ours.keys() & theirs.keys():
            positions[ours[both]], free[theirs[both]] = theirs[both], False
    return positions


def _by_key(key: Callable[[str], object], names: Sequence[str], among: Array) -> dict[object, int]:
    keys = [key(names[at]) for at in among.tolist()]
    counts = Counter(keys)
    return {each: at for each, at in zip(keys, among.tolist(), strict=True) if counts[each] == 1}


def _number_key(name: str) -> object:
    """1100, 1100.0 and 1100,0 are one number. Long codes are not numbers."""
    found = _NUMBER.fullmatch(key := name_key(name))
    if found is None or (key.isdecimal() and len(key) > _FLOAT_DIGITS):
        return key
    return float(found[1].replace(",", ".")), found[2]
