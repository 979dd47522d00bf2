"""Match column names as people retype them, and know the usual ones of labels and ids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from dkalign.errors import InputError, option
from dkalign.formats.spelling import listed, name_key

NO_HEADER = f"If its first line is data, pass {option('header', False)}."
BY_POSITION = re.compile(r"column\d+")
_LABEL_NAMES = ("label", "labels", "class", "target", "y")
_INDEX_NAME = re.compile(r"unnamed:0|(index)?level\d|index")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|idx))$|[a-z]I[dD]$|^(?i:id[\W_]|rowid$)")


class MissingNameError(InputError):
    name: str
    in_later_file = False  # An earlier file of the same input has it.


def numbered(count: int) -> tuple[str, ...]:
    """The names of columns that have no header."""
    return tuple(f"column {number}" for number in range(1, count + 1))


class Header:
    """The names of the columns, or other `noun`s, in the file `place`."""

    def __init__(self, names: Sequence[str], place: str, noun: str = "column") -> None:
        self.names, self.place, self._noun = list(names), place, noun
        self._by_key = defaultdict(list)
        for position, name in enumerate(self.names):
            self._by_key[name_key(name)].append(position)

    def find(self, name: str) -> int | None:
        """A column's position. An exact match settles between `a` and `A`."""
        alike = self._by_key.get(name_key(name), [])
        if len(alike) == 1:
            return alike[0]
        found = [position for position in alike if self.names[position] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.place} has several {self._noun}s named {name!r}. Rename one.")
        return found[0] if found else None

    def lacks(self, name: str) -> str | None:
        """What `require` would say."""
        try:
            self.require(name)
        except MissingNameError as error:
            return str(error)
        return None

    def require(self, name: str, remedy: str = "") -> int:
        if (position := self.find(name)) is not None:
            return position
        near = get_close_matches(name_key(name), list(self._by_key), n=3)
        spelled = " or ".join(repr(self.names[self._by_key[key][0]]) for key in near)
        hint = f"Did you mean {spelled}?" if near else f"It has {listed(self.names)}."
        if BY_POSITION.fullmatch(name_key(name)) and self.find("column 1") is None:
            remedy = NO_HEADER
        error = MissingNameError(
            f"{self.place} has no {self._noun} {name!r}. {hint} {remedy}".strip()
        )
        error.name = name
        raise error


def find_label(header: Header, other: Header | None, taken: tuple[str, ...] = ()) -> str | None:
    """The column "label"; else one with a usual name or the only one that `other` lacks.

    None if those two differ. Columns that are `taken` have another role.
    """
    spent = set(map(name_key, taken))
    names = [name for name in _LABEL_NAMES if name != "y" or header.find("x") is None]
    usual = [
        header.names[at] for n in names if n not in spent and (at := header.find(n)) is not None
    ]
    known = spent | set(map(name_key, (other or header).names))
    absent = [name for name in header.names if name_key(name) not in known and not is_id(name)]
    if len(absent) != 1 or header.find("label") is not None:
        return usual[0] if usual else None
    return absent[0] if not usual or absent[0] in usual else None


def is_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_index(name)


def is_index(name: str) -> bool:
    """Whether this is what pandas or R calls the row numbers that it writes."""
    return bool(_INDEX_NAME.fullmatch(name_key(name)))
