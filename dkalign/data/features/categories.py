"""Which cells of a categorical column are one category, and which categories get a feature."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

from dkalign.data.features.labels import flag_key
from dkalign.formats.numbers import is_missing_word
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS

MAX_LEVELS = 1_000
"""A categorical column has a feature for so many of its values. Rarer ones are pooled."""
RARE = "(rare)"
"""What a model calls a category of so few rows that its name could give one away."""
# Not the hyphen of "A-" or "-1", nor the space of "1 10".
_SEPARATORS = re.compile(
    r"(?<=[^\W\d_])[ _-]+(?=[^\W_])|(?<=\d)[ _-]+(?=[^\W\d_])| (?=\W)|(?<=\W) "
)


def key_of(name: str) -> int:
    """A number for a name that every task agrees on, and that a float holds exactly."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest())


def level_of(cell: str) -> str:
    """One spelling for a category: spreadsheets change letter case, and pandas writes 3 as 3.0."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    if text[-2:] in (".0", ",0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return "" if is_missing_word(text) else text


def spelling_of(level: str) -> int:
    """The same for a level with other spaces, hyphens or underscores."""
    return key_of(_SEPARATORS.sub("", level))


def chosen_levels(counts: Mapping[str, int]) -> tuple[tuple[str, ...], dict[int, int], bool]:
    """The levels that get a feature, the place of each one's spelling, and whether that is all."""
    totals, usual = Counter[int](), dict[int, str]()
    for level in sorted(counts, key=lambda level: -counts[level]):
        totals[spelling := spelling_of(level)] += counts[level]
        usual.setdefault(spelling, level)
    kept = sorted(
        (spelling for spelling, _ in totals.most_common(MAX_LEVELS)), key=usual.__getitem__
    )
    levels = tuple(usual[each] if is_common(usual[each], totals[each]) else RARE for each in kept)
    return levels, {spelling: at for at, spelling in enumerate(kept)}, len(kept) == len(totals)


def is_common(level: str, count: int) -> bool:
    return count >= FEWEST_MEMBERS or not level or flag_key(level) != level


def abbreviations(ours: set[str], theirs: set[str]) -> dict[str, str]:
    """Ours for each of theirs, if one side has just the other's first letters: M for Male."""
    if len(ours) != len(theirs) or len(ours) < 2 or not ours.isdisjoint(theirs):
        return {}
    found = [
        (other, own)
        for other in theirs
        for own in ours
        if min(own, other).isalpha() and max(own, other).startswith(min(own, other))
    ]
    is_one_to_one = len(found) == len(dict(found)) == len({own for _, own in found}) == len(ours)
    return dict(sorted(found)) if is_one_to_one else {}
