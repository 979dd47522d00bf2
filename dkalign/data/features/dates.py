"""Dates as hour, weekday and month, each a point on a circle. The year is never a feature.

Times are taken as they are written, in their own zone. A date alone stands for its midnight.
"""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil.parser import parse

from dkalign.errors import InputError
from dkalign.formats.numbers import CellError, is_missing_word, to_text
from dkalign.linalg.arrays import Array

PARTS = tuple(f"{unit} {axis}" for unit in ("hour", "weekday", "month") for axis in ("sin", "cos"))

_TIME = (
    r"(?:^|[\sT])(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::\d\d(?:[.,]\d+)?)?"
    r"\s*(?P<half>(?i:[ap]\.?m\b\.?)?)(?:\s*(?:Z|[A-Z]{3,4}\b)?(?:[+-]\d\d(?::?\d\d)?)?)"
)
_UNIX = r"^\d{9,10}(\d{3})?$"  # Seconds, or the milliseconds that pandas writes to JSON.
_SERIAL = r"^\d{5}([.,]\d+)?$"  # A spreadsheet's days, from 1927 to 2173.
_SERIAL_OF_1970, _DAY = 25_569, 86_400
_EITHER_WAY = re.compile(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2 ?\d\d(\d\d)?(?!\d)")
_REMEDY = "Write it as 2024-03-31 or 2024-03-31 14:30"


def has_day_first(cells: Any, place: str, known: bool | None = None) -> bool | None:
    """Whether a column's 01/02/2024 is in February. None if it has no such dates.

    A number above 12 tells, or else the order that is `known` from the source, or else dots.
    """
    found = list(filter(None, map(_EITHER_WAY.match, pc.unique(to_text(cells)).to_pylist())))
    for group, day_first in ((1, True), (3, False)):
        if any(int(date[group]) > 12 for date in found):
            return day_first
    if known is not None or not found:
        return known
    if found[0][2] == ".":
        return True
    raise InputError(
        f"{place} holds dates such as {found[0][0]}, whose day cannot be told from their month. "
        f"{_REMEDY}."
    )


def date_features(cells: Any, name: str, day_first: bool | None) -> Array:
    """A row for each of `PARTS`, with NaN for an empty cell. Python sees each distinct day once."""
    written = pc.utf8_trim_whitespace(to_text(cells))
    text = _without_counts(written)
    hours, timed = _hours(text)
    coded = pc.dictionary_encode(pc.replace_substring_regex(text, _TIME, " ", max_replacements=1))
    codes, days = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    empty = np.array(list(map(is_missing_word, days)), bool)[codes]
    turns = np.array([_weekday_and_month(day, day_first) for day in days]).reshape(-1, 2)[codes]
    for row in np.flatnonzero(np.isnan(turns[:, 0]) & ~empty | (hours > 24))[:1].tolist():
        raise CellError(row, f"{name!r} holds {written[row].as_py()[:40]!r}, not a date. {_REMEDY}")
    angles = 2 * np.pi * np.vstack([hours / 24, turns.T])
    features = np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(len(PARTS), -1)
    features[2:, empty] = 0  # A time alone is as near to one day as to any other.
    features[:, empty & ~timed] = np.nan
    return features.round(12)  # So that a constant, such as sin π, does not vary by rounding.


def _without_counts(text: pa.StringArray) -> pa.StringArray:
    """With Unix times and spreadsheets' serial numbers written out."""
    counted = pc.match_substring_regex(text, f"{_UNIX}|{_SERIAL}")
    if not counted.true_count:
        return text
    counts = pc.replace_substring(text.filter(counted), ",", ".").cast(pa.float64()).to_numpy()
    serial = np.round((counts - _SERIAL_OF_1970) * _DAY)
    seconds = np.select([counts < 10**5, counts < 10**10], [serial, counts], counts // 1000)
    times = pa.array(seconds.astype(np.int64).astype("datetime64[s]"))
    return pc.replace_with_mask(text, counted, times.cast(pa.string()))


def _hours(text: pa.StringArray) -> tuple[Array, Array]:
    """Hours since midnight, and which cells have a time."""
    times = pc.extract_regex(text, _TIME)
    hour, minute, half = (field.fill_null("0") for field in times.flatten())
    hours = hour.cast(pa.float64()).to_numpy()
    morning, afternoon = (np.asarray(pc.starts_with(half, c, ignore_case=True)) for c in "ap")
    hours = np.where(morning | afternoon, hours % 12 + 12 * afternoon, hours)
    return hours + minute.cast(pa.float64()).to_numpy() / 60, np.asarray(times.is_valid())


def _weekday_and_month(day: str, day_first: bool | None) -> tuple[float, float]:
    """As shares of a week from Monday and of a year from January; NaN if it is no date."""
    either = _EITHER_WAY.match(day)
    try:
        date = parse(day, default=datetime.min, dayfirst=bool(either and day_first), ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan, np.nan
    # The parser would make up what is missing, and swap a day and a month that do not fit.
    is_swapped = either and (day_first is None or date.day != int(either[1 if day_first else 3]))
    if is_swapped or date.year == 1 or (day.strip().isdecimal() and len(day.strip()) != 8):
        return np.nan, np.nan
    if str(date.year) not in day:  # Its century would depend on today's date.
        date = date.replace(year=1969 + (date.year - 69) % 100)
    return date.weekday() / 7, (date.month - 1) / 12
