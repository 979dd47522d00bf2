"""Decide what each column of a table is for, from its name and a sample of its cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.data.encoders.weights import Pretrained
from dkalign.data.features import dates
from dkalign.data.features.units import unit_of
from dkalign.errors import InputError, option, warn
from dkalign.formats.batches import Cells
from dkalign.formats.column_names import Header, is_id, is_index, listed, name_key
from dkalign.formats.numbers import FLAGS, is_missing_word, is_number, plain_numbers, to_text
from dkalign.formats.options import ColumnOptions, FileOptions, as_names, declared
from dkalign.records import record

_FEW = 20  # Fewer distinct values than this are categories, whatever their share of the rows.
_DAY, _MONTH = r"\d\d?[-/. ]", r"[^\W\d]{3,9}"
_DATE = re.compile(
    rf"\d{{4}}[-/.]{_DAY}\d|{_DAY}(\d\d?|{_MONTH})[-/. ]\d\d|{_MONTH} \d\d?, \d{{4}}"
    r"|(19|20)\d\d-(0\d|1[012])$"
)
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u309f\u3400-\u9fff]{6}")
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())
_REASONS = {
    "spare": f"(ids). To use one, pass {option('numeric')} or {option('categorical')}",
    "empty": "(empty)",
    "unnamed": "(no name in the header)",
    "counter": f"(numbers the rows). To use it, pass {option('numeric')}",
    "names": f"(most values differ, like ids). To use it, pass {option('categorical')}",
    "prose": f"(free text). To learn from it, pass {option('text')}",
    "temporal": f"(dates or times). To use their hour, weekday and month, pass {option('date')}",
    "nested": "(lists of unequal length, or not of numbers)",
}
_ADDING = f"{option('numeric')}, {option('categorical')}, {option('date')} or {option('text')}"


@record("io.columns")
class Columns:
    """The columns that are read, by role.

    Text is counted as single words; with `terms`, as their pairs too, and perhaps as character
    `grams`. It is embedded if there is an `encoder`.
    With `pictures`, the one text column holds their paths. `day_first` is for each `date`.
    `read_as` says how each domain's file was read: its `FileOptions`, and `day_first` by name.
    Released models have `header` and `sheet` instead, for both. Labels among the words
    `unlabelled` are none. Some numbers are written with `units`. Where several columns name a
    domain, they are `by_parts` and `by` is their title. `notes` say what reading did in the fit.
    """

    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None
    weight: str | None = None
    header: bool = True
    sheet: str | None = None
    date: tuple[str, ...] = ()
    day_first: tuple[bool | None, ...] = ()
    terms: bool = False
    pictures: bool = False
    encoder: Pretrained | None = None
    read_as: dict[str, dict[str, Any]] = field(default_factory=dict)
    by: str | None = None
    pairs: str | None = None
    unlabelled: tuple[str, ...] = ()
    grams: bool = True
    units: dict[str, str] = field(default_factory=dict)
    by_parts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def domains(names: Sequence[str]) -> dict[str, Any]:
        """The fields by which these columns name the domains."""
        return {"by": "/".join(names) or None, "by_parts": tuple(names) if names[1:] else ()}

    @property
    def by_columns(self) -> tuple[str, ...]:
        return self.by_parts or as_names(self.by)

    @property
    def finest_terms(self) -> str:
        return "words" if not self.terms else "grams" if self.grams else "pairs"

    def file_options(self, domain: str) -> dict[str, Any]:
        """How the file of the "source" or the "target" was read."""
        known = {"header": None if self.header else False, "sheet": self.sheet}
        known |= self.read_as.get(domain, {})
        return {name: known[name] for name in declared(FileOptions) if known.get(name) is not None}

    def of_domain(self, domain: str) -> Columns:
        """With that domain's orders of day and month, where its file showed them."""
        if not (orders := self.read_as.get(domain, {}).get("day_first")):
            return self
        pairs = zip(self.date, self.day_first, strict=True)
        return replace(self, day_first=tuple(orders.get(name_key(n), own) for n, own in pairs))

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.date, *self.categorical, *self.text)

    @property
    def numbers(self) -> tuple[str, ...]:
        """The names of the numeric columns, and of the numbers that each date gives."""
        return (*self.numeric, *(f"{name} ({part})" for name in self.date for part in dates.PARTS))

    @property
    def tabular(self) -> Columns:
        """Those that are not text."""
        return Columns(self.numeric, self.categorical, date=self.date, units=self.units)


def find_id(header: Header, columns: Columns, index: tuple[str, ...] = ()) -> str | None:
    """The id column of a new file: the one seen in fitting, its `index`, or one named like it."""
    if columns.id is not None and header.find(columns.id) is not None:
        return columns.id
    taken = set(map(name_key, (*columns.features, columns.label or "", *columns.by_columns)))
    free = [n for n in header.names if name_key(n) not in taken and (n in index or is_id(n))]
    return min(free, key=lambda name: _id_rank(name, index), default=None)


def choose_columns(sample: Cells, place: str, options: ColumnOptions) -> Columns:
    """Give every column a role, and warn of those that are left out unasked."""
    header = Header(sample.table.column_names, place)
    given: dict[int, str] = {}
    for role, name in options.roles:
        earlier = given.setdefault(header.require(name), role)
        if earlier != role and (earlier, role) != ("pairs", "id"):
            raise InputError(
                f"Column {name!r} was given as both {option(earlier)} and {option(role)}."
            )
    by_role: dict[str, list[str]] = {}
    units = {}
    for at, (name, cells) in enumerate(zip(header.names, sample.table.columns, strict=True)):
        role = given.get(at) or (
            "identifier" if name in sample.row_names else _role(name, cells, sample.decimal)
        )
        may_have_unit = role == "numeric" if at in given else role in ("categorical", "names")
        may_have_unit &= cells.type in _STRINGS and not is_id(name)
        if may_have_unit and (unit := unit_of(_counts(cells), f"{place}: {name!r}")):
            role, units[name] = "numeric", unit
        by_role.setdefault(role, []).append(name)

    def of(*roles: str) -> tuple[str, ...]:
        return tuple(name for role in roles for name in by_role.get(role, ()))

    named = sorted(of("identifier"), key=lambda name: _id_rank(name, sample.row_names))
    asked = [header.names[header.require(options.id)]] if options.id else []
    ids = (*asked, *named, *of("counter", "names"), None)
    others: Any = {role: (*of(role), None)[0] for role in ("label", "weight", "pairs")}
    others |= Columns.domains([header.names[header.require(name)] for name in options.by])
    # Free text is learnt from unasked if some is named "text", or if there is nothing else.
    prose = sorted(of("prose"), key=lambda name: name_key(name) != "text")
    is_corpus = (prose and name_key(prose[0]) == "text") or not of("numeric", "categorical")
    if is_corpus and not of("text"):
        by_role |= {"text": prose, "prose": []}
    by_role["spare"] = [name for name in named if name != ids[0] and not is_index(name)]
    for role in filter(of, _REASONS):
        # "Unnamed: 0" is pandas' name for the first column. Messages count from 1.
        shown = (
            f"column {header.names.index(n) + 1}" if role == "unnamed" else n for n in of(role)
        )
        warn(f"{place}: left out {listed(shown)} {_REASONS[role]}.")
    if not of("numeric", "categorical", "date", "text"):
        raise InputError(
            f"{place} has no column of numbers or categories to learn from. Name one with "
            f"{_ADDING}."
        )
    features = Columns(of("numeric"), of("categorical"), of("text"), date=of("date"), units=units)
    return replace(features, terms=bool(features.text), id=ids[0], **others)


def with_date_orders(columns: Columns, sample: Cells, place: str) -> Columns:
    """Each input shows for itself whether days or months come first, if it can."""
    header, orders = Header(sample.table.column_names, place), []
    for name, known in zip_longest(columns.date, columns.day_first):
        cells = sample.table.column(header.require(name))
        orders.append(dates.has_day_first(cells, f"{place}: {name!r}", known))
    return replace(columns, day_first=tuple(orders))


def _role(name: str, cells: Any, mark: str | None) -> str:
    key, declared = name_key(name), pa.types.is_dictionary(cells.type)
    if pa.types.is_nested(cells.type):
        return "nested"
    if not (declared or is_id(name) or key.startswith("unnamed:")) and (
        role := _if_plain(cells, mark)
    ):
        return role
    if not (counts := _counts(cells)):
        return "ignore" if key.startswith("unnamed:") else "empty"
    if key == "id" or (is_index(name) and key != "index"):
        return "identifier"
    if key.startswith("unnamed:"):
        return "unnamed"
    distinct = len(counts) > max(counts.total() / 2, min(_FEW, counts.total() - 1))
    if not declared and _is_meant_as_numbers(counts):
        if not is_id(name) or not all(cell.removesuffix(".0").isdecimal() for cell in counts):
            return "numeric"
        return "identifier" if distinct or is_index(name) else "categorical"
    if pa.types.is_temporal(cells.type) or _mean(_DATE.match, counts) > 0.5:
        return "temporal"
    if is_id(name):
        return "identifier" if distinct or len(counts) == counts.total() else "categorical"
    spaces = sum(cell.count(" ") * count for cell, count in counts.items()) / counts.total()
    if (
        key == "text"
        or spaces >= 8
        or (distinct and (spaces >= 2 or _mean(_UNSPACED.search, counts) > 0.5))
    ):
        return "prose"
    return "names" if distinct else "categorical"


def _counts(cells: Any) -> Counter[str]:
    counts = Counter(cell.strip() for cell in to_text(cells).to_pylist())
    return Counter({cell: count for cell, count in counts.items() if not is_missing_word(cell)})


def _if_plain(cells: Any, mark: str | None) -> str | None:
    """The role of a column that Arrow can read as numbers, which is the usual and quick case."""
    try:
        values = pc.call_function("cast", [cells], _TO_FLOAT).to_numpy()
    except pa.ArrowException:
        if (values := plain_numbers(to_text(cells), mark)) is None:
            return None
    is_rising = len(values) > _FEW and values[1] - values[0] >= 1 and np.all(np.diff(values) >= 1)
    if is_rising and np.mean(np.diff(values) == 1) > 0.75:  # A sample leaps now and then.
        return "counter"
    return "empty" if np.isnan(values).all() else "numeric"


def _is_meant_as_numbers(counts: Counter[str]) -> bool:
    """Slips among numbers are reported, but 0, 1, 2, 3+ are categories and 17, A5, B9 are codes."""
    words = [cell for cell in counts if not is_number(cell)]
    count, total = sum(counts[word] for word in words), counts.total()
    if words and any(cell.lower() in FLAGS for cell in counts):
        return False  # Yes, no, maybe.
    return count < total / 2 and (
        count <= max(total / 20, 1) or (len(counts) > _FEW and len(words) <= 3)
    )


def _mean(test: Any, counts: Counter[str]) -> float:
    return sum(count for cell, count in counts.items() if test(cell)) / counts.total()


def _id_rank(name: str, index: tuple[str, ...]) -> tuple[bool, bool, bool]:
    return is_index(name), name not in index, name_key(name) != "id"
