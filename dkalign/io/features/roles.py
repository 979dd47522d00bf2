"""Decide what each column of a table is for, from its name and its first rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.errors import InputError, warn
from dkalign.io.formats.column_names import Header, listed, name_key
from dkalign.io.formats.numbers import filled, is_numeric, reads_as_number
from dkalign.records import record

SAMPLE_ROWS = 10_000
_FEW = 20  # Fewer distinct values than this are categories, whatever their share of the rows.
_LABEL_NAMES = ("labels", "class", "target", "y")
_INDEX_NAME = re.compile(r"unnamed:\d+|(index)?level\d|index")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|idx))$|[a-z]I[dD]$|^(?i:id[\W_]|rowid$)")
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3,9})[-/. ]\d{2}|\pL{3,9} \d\d?, \d{4})"
_MEASURE = r"^[+-]?\d[\d.,]* ?(?P<unit>[\pL°][\pL°/²³]{0,7})$"
_REASONS = {
    "empty": "empty in the first rows",
    "unnamed": "no name in the header",
    "counter": "numbers the rows; to use it, pass --numeric",
    "names": "most values differ, like ids; to use it, pass --categorical",
    "units": "numbers with a unit; to use it, remove the unit from the cells",
    "prose": "free text; to learn from it, pass --text",
    "date": "dates or times; to use it, convert it to numbers or pass --categorical",
    "nested": "lists of unequal length, or not of numbers",
}


@record("io.columns")
class Columns:
    """The columns that are read, by role. Features are either `text`, or the other two."""

    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categorical, *self.text)


@dataclass(frozen=True)
class Choices:
    """The roles that the user gave."""

    label: str | None = None
    id: str | None = None
    text: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    @property
    def roles(self) -> list[tuple[str, str]]:
        named = [(role, getattr(self, role)) for role in ("label", "id")]
        for role in ("text", "numeric", "categorical", "ignore"):
            named += [(role, name) for name in getattr(self, role)]
        return [(role, name) for role, name in named if name is not None]


def find_label(header: Header, other: Header | None) -> str | None:
    """The column "label"; else the only one that `other` lacks; else one with a usual name."""
    names = ["label", *(name for name in _LABEL_NAMES if name != "y" or header.find("x") is None)]
    usual = [header.names[at] for name in names if (at := header.find(name)) is not None]
    known = set(map(name_key, other.names if other else header.names))
    absent = [name for name in header.names if name_key(name) not in known and not is_id(name)]
    if len(absent) == 1 and header.find("label") is None:
        return absent[0]
    return usual[0] if usual else None


def find_id(header: Header, columns: Columns) -> str | None:
    """The id column of a new file: the one seen in fitting, or else one that is named like it."""
    if columns.id is not None and header.find(columns.id) is not None:
        return columns.id
    taken = {name_key(name) for name in (*columns.features, columns.label or "")}
    free = [name for name in header.names if is_id(name) and name_key(name) not in taken]
    return min(free, key=_id_rank, default=None)


def is_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_index(name)


def is_index(name: str) -> bool:
    """Whether this is what pandas or R calls the row numbers that it writes."""
    key = name_key(name)
    return bool(_INDEX_NAME.fullmatch(key)) and (key == "unnamed:0" or "unnamed" not in key)


def choose_columns(sample: pa.Table, place: str, choices: Choices) -> Columns:
    """Give every column a role, and warn of those that are left out unasked."""
    header = Header(sample.column_names, place)
    given: dict[int, str] = {}
    for role, name in choices.roles:
        if (earlier := given.setdefault(header.require(name), role)) != role:
            raise InputError(f"Column {name!r} was given as both --{earlier} and --{role}.")
    if choices.text and (choices.numeric or choices.categorical):
        raise InputError("--text cannot be combined with --numeric or --categorical.")
    by_role: dict[str, list[str]] = {}
    for position, name in enumerate(header.names):
        role = given.get(position) or _role(name, sample.column(position))
        by_role.setdefault(role, []).append(name)
    _settle_text(by_role)
    return _columns(by_role, place)


def _settle_text(by_role: dict[str, list[str]]) -> None:
    """Free text is the input, unasked, if it is named "text" or there is nothing else."""
    if "text" in by_role:
        return
    named = [name for name in by_role.get("prose", []) if name_key(name) == "text"]
    alone = "numeric" not in by_role and "categorical" not in by_role
    if text := named or (by_role.get("prose") if alone else None):
        by_role["text"] = text
        by_role["prose"] = [name for name in by_role["prose"] if name not in text]


def _columns(by_role: dict[str, list[str]], place: str) -> Columns:
    def of(*roles: str) -> tuple[str, ...]:
        return tuple(name for role in roles for name in by_role.get(role, ()))

    ids = (*of("id"), *sorted(of("identifier"), key=_id_rank), *of("counter", "names"), None)
    label, text = (*of("label"), None)[0], of("text")
    spare = [name for name in of("identifier") if name != ids[0] and not is_index(name)]
    if text:
        if unused := [*of("numeric", "categorical", "prose")]:
            warn(f"{place}: learning from the text in {listed(text)} only, not {listed(unused)}.")
        return Columns(text=text, label=label, id=ids[0])
    if spare:
        warn(
            f"{place}: left out {listed(spare)} (ids; to use one, pass --numeric or --categorical)."
        )
    for role, reason in _REASONS.items():
        if of(role):
            warn(f"{place}: left out {listed(of(role))} ({reason}).")
    if not of("numeric", "categorical"):
        raise InputError(
            f"{place} has no column of numbers or categories to learn from. Name one with --text, "
            "--numeric or --categorical."
        )
    return Columns(of("numeric"), of("categorical"), label=label, id=ids[0])


def _role(name: str, cells: pa.ChunkedArray) -> str:
    if pa.types.is_nested(cells.type):
        return "nested"
    if pa.types.is_floating(cells.type) and not is_id(name):
        return "empty" if np.isnan(cells.to_numpy()).all() else "numeric"
    text, unnamed = filled(cells), name_key(name).startswith("unnamed:")
    if not len(text):
        return "ignore" if unnamed else "empty"
    if name_key(name) == "id" or (is_index(name) and name_key(name) != "index"):
        return "identifier"
    if unnamed:
        return "unnamed"
    if is_numeric(cells.type) or _is_meant_as_numbers(text):
        return _role_of_numbers(name, text)
    if pa.types.is_temporal(cells.type) or _share(pc.match_substring_regex(text, _DATE)) > 0.5:
        return "date"
    return _role_of_words(name, text)


def _is_meant_as_numbers(text: Any) -> bool:
    """Slips among numbers are reported, but 0, 1, 2, 3+ are categories and 17, A5, B9 are codes."""
    words = text.filter(~reads_as_number(text))
    if len(words) <= max(len(text) / 20, 1):
        return len(words) < len(text) / 2
    is_measured = len(pc.unique(text)) > _FEW and len(pc.unique(words)) <= 3
    return is_measured and len(words) < len(text) / 2


def _role_of_numbers(name: str, text: Any) -> str:
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return "numeric"
    if is_id(name):
        return "identifier" if _mostly_distinct(text) or is_index(name) else "categorical"
    steps = np.diff(text.cast(pa.float64()).to_numpy())
    return "counter" if len(steps) >= _FEW and np.all(steps == 1) else "numeric"


def _role_of_words(name: str, text: Any) -> str:
    distinct, spaces = _mostly_distinct(text), pc.mean(pc.count_substring(text, " ")).as_py()
    if is_id(name):
        return "identifier" if distinct or len(pc.unique(text)) == len(text) else "categorical"
    unspaced = _share(pc.match_substring_regex(text, r"[\p{Han}\p{Hiragana}\p{Thai}]{6}")) > 0.5
    if name_key(name) == "text" or spaces >= 8 or (distinct and (spaces >= 2 or unspaced)):
        return "prose"
    if not distinct:
        return "categorical"
    return "units" if _share_one_unit(text) else "names"


def _share_one_unit(text: Any) -> bool:
    units = pc.unique(pc.struct_field(pc.extract_regex(text, _MEASURE), "unit"))
    return len(units) == 1 and not units.null_count


def _mostly_distinct(text: Any) -> bool:
    return len(pc.unique(text)) > max(len(text) / 2, min(_FEW, len(text) - 1))


def _share(mask: Any) -> float:
    return pc.sum(mask).as_py() / len(mask)


def _id_rank(name: str) -> tuple[bool, bool]:
    return name_key(name) != "id", is_index(name)
